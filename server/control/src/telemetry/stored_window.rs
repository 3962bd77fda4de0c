//! Reads one service's stored history over a range of time, given in milliseconds since 1970.

use std::ops::Range;

use fusebox_domain::ids::ServiceId;
use fusebox_store as store;
use fusebox_store::history;
use fusebox_telemetry::{Part, row::Row, window_totals::WindowTotals};

use super::Telemetry;

/// Reads the rows of the service's own requests, and of its calls to dependencies.
pub async fn rows(
    telemetry: &Telemetry,
    id: &ServiceId,
    range: Range<i64>,
) -> store::Result<Vec<Row>> {
    let db = &mut *telemetry.history.snapshot().await?;
    let mut rows = history::rows(db, id, Part::Own, range.clone()).await?;
    rows.extend(history::rows(db, id, Part::Dependencies, range).await?);
    Ok(rows)
}

/// Adds up the service's traffic over `range`.
pub async fn read(
    telemetry: &Telemetry,
    id: &ServiceId,
    range: Range<i64>,
) -> store::Result<WindowTotals> {
    if range.is_empty() {
        return Ok(WindowTotals::default());
    }
    Ok(WindowTotals::of(
        &rows(telemetry, id, range.clone()).await?,
        range,
        |_| true,
    ))
}
