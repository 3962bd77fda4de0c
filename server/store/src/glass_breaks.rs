//! Stores each time that someone broke glass, until an owner of the service acknowledges it.

use fusebox_domain::{ids::ServiceId, model::glass_break::GlassBreak};
use sqlx::query;

use crate::{
    Connection, Result,
    codec::{RowExt, readable},
    rows::{Rows, integer, text},
};

/// Lists those of an environment, oldest first.
pub async fn all(db: &mut Connection, environment: &str) -> Result<Vec<GlassBreak>> {
    let select = query("SELECT * FROM glass_breaks WHERE environment = $1 ORDER BY at, id");
    let rows = select.bind(environment).fetch_all(db).await?;
    Ok(readable("glass_breaks", &rows, |row| {
        Ok(GlassBreak {
            id: row.parsed("id")?,
            service: ServiceId {
                environment: row.parsed("environment")?,
                name: row.parsed("service")?,
            },
            at: row.time("at")?,
            by: row.parsed("by_name")?,
            what: row.parsed("what")?,
            reason: row.parsed("reason")?,
        })
    }))
}

pub(super) fn push(rows: &mut Rows, glass: &GlassBreak) {
    let cells = [
        text("id", glass.id.as_str()),
        integer("at", glass.at.0),
        text("by_name", glass.by.as_str()),
        text("what", glass.what.as_str()),
        text("reason", glass.reason.as_str()),
    ];
    rows.push_for(&glass.service, cells);
}

pub async fn remove(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM glass_breaks WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}
