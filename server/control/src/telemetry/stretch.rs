//! A stretch of one service's stored history, as totals.

use std::{self, ops::Range};

use fusebox_domain::ids::ServiceId;
use fusebox_store as store;
use fusebox_store::history;
use fusebox_telemetry::{Part, stretch::Stretch};

use super::Telemetry;

pub async fn rows(
    telemetry: &Telemetry,
    id: &ServiceId,
    range: Range<i64>,
) -> store::Result<Vec<fusebox_telemetry::row::Row>> {
    let db = &mut *telemetry.history.snapshot().await?;
    let mut rows = history::rows(db, id, Part::Own, range.clone()).await?;
    rows.extend(history::rows(db, id, Part::Dependencies, range).await?);
    Ok(rows)
}

pub async fn read(telemetry: &Telemetry, id: &ServiceId, range: Range<i64>) -> store::Result<Stretch> {
    if range.is_empty() {
        return Ok(Stretch::default());
    }
    Ok(Stretch::of(&rows(telemetry, id, range.clone()).await?, range, |_| true))
}
