//! Bulk changes.

use fusebox_shared::api::Bulk;
use sqlx::query;

use super::{
    Connection, Result,
    cells::{body, to_json},
};

pub async fn find(db: &mut Connection, environment: &str, id: &str) -> Result<Option<Bulk>> {
    let select = query("SELECT body FROM bulk_changes WHERE environment = $1 AND id = $2");
    body(db, select.bind(environment).bind(id)).await
}

pub async fn save(db: &mut Connection, environment: &str, bulk: &Bulk) -> Result<()> {
    let upsert = query(
        "INSERT INTO bulk_changes (id, environment, body) VALUES ($1, $2, $3) ON CONFLICT (id) DO UPDATE SET body = $3",
    );
    upsert.bind(bulk.id.as_str()).bind(environment).bind(to_json(bulk)?).execute(db).await.map(drop)
}
