//! Stores which switches each bulk change moved, so that they can be released together.

use fusebox_api::Bulk;
use sqlx::query;

use crate::{
    Connection, Result,
    codec::{body, to_json},
    rows::{Rows, text},
};

pub async fn find(db: &mut Connection, environment: &str, id: &str) -> Result<Option<Bulk>> {
    let select = query("SELECT body FROM bulk_changes WHERE environment = $1 AND id = $2");
    body(db, select.bind(environment).bind(id)).await
}

pub(super) fn push(rows: &mut Rows, environment: &str, bulk: &Bulk) -> Result<()> {
    rows.push([
        text("id", bulk.id.as_str()),
        text("environment", environment),
        text("body", to_json(bulk)?),
    ]);
    Ok(())
}
