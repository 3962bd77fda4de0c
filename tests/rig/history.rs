//! Writes a constructed history where a stopped server will find it. The benchmarks use this too.

use std::ops::Range;

use fusebox_api::Figure;
use fusebox_telemetry::{Block, Key, MetricValues, SeriesSet, TIERS, floor, pack};
use sqlx::{AnyConnection, Connection};

pub type Rows = Vec<(Block, Vec<u8>)>;

/// The rows of a server that heard everything in `range`, and has rolled up what was due at the
/// range's end.
///
/// `step` is given a series, a step's start and its width.
pub fn rows(
    keys: &[Key],
    range: Range<i64>,
    mut step: impl FnMut(&Key, i64, i64) -> MetricValues,
) -> Rows {
    let (mut rows, mut until) = (Rows::new(), range.end);
    for tier in TIERS {
        let from = floor(tier.due_before(range.end) + tier.span, tier.span);
        let (mut series_set, millis) = (SeriesSet::new(tier.width), tier.width.unsigned_abs());
        let starts = (from..until)
            .step_by(tier.width as usize)
            .filter(|start| *start >= range.start);
        for key in keys {
            let heard = |start| {
                let width = tier.width.min(until - start);
                let covered = millis.min(width.unsigned_abs());
                (
                    start,
                    step(key, start, width)
                        .with(Figure::CoveredMs, covered)
                        .with(Figure::ReportedMs, covered),
                )
            };
            series_set.add(key, starts.clone().map(heard));
        }
        rows.extend(
            tier.blocks(&series_set)
                .iter()
                .map(|(block, series_set)| (*block, pack(*block, series_set))),
        );
        until = from;
    }
    rows
}

/// `database` is the server's own URL. The server must have run once, to make the tables.
pub async fn connect(database: &str) -> sqlx::Result<AnyConnection> {
    sqlx::any::install_default_drivers();
    let beside = if database.starts_with("sqlite") {
        ".history"
    } else {
        ""
    };
    AnyConnection::connect(&format!("{database}{beside}")).await
}

pub async fn store(database: &str, services: &[String], rows: &Rows) -> sqlx::Result<()> {
    let mut connection = connect(database).await?;
    for service in services {
        let mut transaction = connection.begin().await?;
        for (block, packed) in rows {
            let insert =
                sqlx::query("INSERT INTO history_blocks VALUES ('production', $1, $2, $3, $4, $5)");
            let insert = insert
                .bind(service)
                .bind(block.part as i64)
                .bind(block.width)
                .bind(block.start);
            insert.bind(packed).execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
    }
    connection.close().await
}
