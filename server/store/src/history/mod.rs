//! Stores the history of each service's traffic. History has its own connections and migrations,
//! and on SQLite its own file, so that it never holds a resource that a kill switch needs. It is
//! opened at first use, and the server can run without it.
//!
//! A query reads a row that cannot be decoded as a gap, and logs it.

mod writing;

use std::ops::Range;

use fusebox_domain::ids::ServiceId;
use fusebox_telemetry::{
    Block, BreakerInterval, CursorPages, DAY, DeltaTracker, Part, TIERS, Tier, row::Row,
};
use sqlx::Row as _;
use tokio::sync::OnceCell;

pub use self::writing::{add, due, roll_up};
use crate::{
    Connection, DatabaseUrl, Result, Store, Transaction, codec::RowExt,
    database::migrations::Schema, service_query,
};

pub const BREAKER_INTERVAL_RETENTION: i64 = 3 * DAY;
/// The most breaker intervals that are kept for one service, so that flapping breakers on a large
/// fleet cannot fill the disk.
pub const MAX_BREAKER_INTERVALS: i64 = 20_000;

pub struct History {
    place: DatabaseUrl,
    store: OnceCell<Store>,
}

impl History {
    pub fn beside(main: &Store) -> Self {
        Self {
            place: main.place.of_history(),
            store: OnceCell::new(),
        }
    }

    async fn store(&self) -> Result<&Store> {
        let open = async || {
            Schema::History
                .migrate(&mut self.place.connect(true).await?, None)
                .await?;
            Result::Ok(Store::at(self.place.clone()))
        };
        self.store.get_or_try_init(open).await
    }

    pub async fn begin(&self) -> Result<Transaction> {
        self.store().await?.begin().await
    }

    pub async fn reader(&self) -> Result<Box<Connection>> {
        self.store().await?.reader().await
    }

    /// Begins a transaction in which all reads see the same state, so that no block is missed or
    /// seen twice while it is rolled up.
    pub async fn snapshot(&self) -> Result<Transaction> {
        self.store().await?.reader_snapshot().await
    }

    pub async fn close(&self) {
        if let Some(store) = self.store.get() {
            store.close().await;
        }
    }
}

/// Loads the last totals seen from each instance. Returns `None` if any page cannot be decoded,
/// because an instance without them would be counted again from zero.
pub async fn cursor_pages(db: &mut Connection, id: &ServiceId) -> Result<Option<CursorPages>> {
    let select =
        "SELECT CAST(0 AS BIGINT), packed FROM history_cursors WHERE environment = $1 AND service = $2
         UNION ALL
         SELECT page, packed FROM history_cursor_pages WHERE environment = $1 AND service = $2";
    let mut pages = CursorPages::default();
    for row in service_query(id, select).fetch_all(db).await? {
        if pages
            .add_page(row.try_get(0)?, &row.try_get::<Vec<u8>, _>(1)?)
            .is_err()
        {
            return Ok(None);
        }
    }
    Ok(Some(pages))
}

/// Loads the last totals, in order to show the breakers' current intervals. The result is empty if
/// they cannot be decoded.
pub async fn cursors(db: &mut Connection, id: &ServiceId) -> Result<DeltaTracker> {
    Ok(cursor_pages(db, id).await?.unwrap_or_default().cursors)
}

/// Loads the blocks of one tier that overlap `range`.
pub async fn rows_of(
    db: &mut Connection,
    id: &ServiceId,
    part: Part,
    tier: Tier,
    range: Range<i64>,
) -> Result<Vec<Row>> {
    let select = "SELECT start_at, packed FROM history_blocks
                  WHERE environment = $1 AND service = $2 AND part = $3 AND width = $4
                    AND start_at > $5 AND start_at < $6";
    let select = service_query(id, select).bind(part as i64).bind(tier.width);
    let rows = select
        .bind(range.start.saturating_sub(tier.span))
        .bind(range.end)
        .fetch_all(db)
        .await?;
    let block = |start| Block {
        part,
        width: tier.width,
        start,
    };
    rows.iter()
        .map(|row| {
            Ok(Row {
                block: block(row.try_get(0)?),
                packed: row.try_get(1)?,
            })
        })
        .collect()
}

/// Loads the blocks of every tier that overlap `range`.
pub async fn rows(
    db: &mut Connection,
    id: &ServiceId,
    part: Part,
    range: Range<i64>,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for tier in TIERS {
        rows.extend(rows_of(db, id, part, tier, range.clone()).await?);
    }
    Ok(rows)
}

/// Returns the start of the service's oldest step.
pub async fn first_data(db: &mut Connection, id: &ServiceId) -> Result<Option<i64>> {
    let select = "SELECT start_at, packed FROM history_blocks
                  WHERE environment = $1 AND service = $2 AND part = $3 AND width = $4
                  ORDER BY start_at LIMIT 1";
    let mut starts = Vec::new();
    for tier in TIERS {
        let select = service_query(id, select)
            .bind(Part::Own as i64)
            .bind(tier.width);
        if let Some(found) = select.fetch_optional(&mut *db).await? {
            let row = Row {
                block: tier.block_at(Part::Own, found.try_get(0)?),
                packed: found.try_get(1)?,
            };
            starts.push(row.first_step().unwrap_or(row.block.start));
        }
    }
    Ok(starts.into_iter().min())
}

/// Loads the newest `limit` breaker intervals that have ended and overlap `range`. An empty
/// `dependency` selects all dependencies.
pub async fn spans(
    db: &mut Connection,
    id: &ServiceId,
    dependency: &str,
    range: Range<i64>,
    limit: i64,
) -> Result<Vec<BreakerInterval>> {
    let select = "SELECT * FROM history_spans
                  WHERE environment = $1 AND service = $2 AND ($3 = '' OR dependency = $3)
                    AND until_at > $4 AND from_at < $5
                  ORDER BY until_at DESC LIMIT $6";
    let select = service_query(id, select)
        .bind(dependency.to_owned())
        .bind(range.start)
        .bind(range.end)
        .bind(limit);
    let mut spans = Vec::new();
    for row in select.fetch_all(db).await? {
        // An interval in a state that only a later release knows is shown as a gap.
        let Ok(state) = row.parsed("state") else {
            continue;
        };
        spans.push(BreakerInterval {
            dependency: row.parsed("dependency")?,
            instance: row.parsed("instance")?,
            from: row.time("from_at")?.0,
            until: row.time("until_at")?.0,
            state,
            why: row.text("why")?,
        });
    }
    Ok(spans)
}
