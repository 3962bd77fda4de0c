//! The stored history. On SQLite it has its own file, and on both its own connections and migrations, so that it
//! never holds what a kill switch needs. It is opened at first use: the server runs without it.
//!
//! A row that cannot be unpacked is logged and read as a gap.

use std::{ops::Range, sync::Arc};

use fusebox_history::{
    ALWAYS, Block, Cursors, DAY, Part, Reading, Sheet, Span, Subject, TIERS, Tier, pack, unpack,
};
use fusebox_shared::Time;
use sqlx::{Any, Row as _, pool::PoolConnection, query};
use tokio::sync::OnceCell;

use super::{Connection, Place, Result, Schema, Store, Transaction, about, cells::Cells};
use crate::services::ServiceId;

pub const SPANS_KEPT: i64 = 3 * DAY;
/// For one service, so that flapping breakers on a large fleet cannot fill the disk.
pub const MOST_SPANS: i64 = 20_000;

pub struct History {
    place: Place,
    store: OnceCell<Store>,
}

pub struct Row {
    block: Block,
    packed: Vec<u8>,
}

impl History {
    pub fn beside(main: &Store) -> Self {
        Self { place: main.place.of_history(), store: OnceCell::new() }
    }

    async fn store(&self) -> Result<&Store> {
        let open = async || {
            Schema::History.migrate(&mut self.place.connect(true).await?, None).await?;
            Store::at(self.place.clone())
        };
        self.store.get_or_try_init(open).await
    }

    pub async fn begin(&self) -> Result<Transaction> {
        self.store().await?.begin().await
    }

    pub async fn reader(&self) -> Result<PoolConnection<Any>> {
        self.store().await?.reader().await
    }

    /// For several reads that see the same moment, so that no block is missed or seen twice as it is rolled up.
    pub async fn snapshot(&self) -> Result<Transaction> {
        self.store().await?.readers.begin_with(self.place.to_read()).await
    }

    pub async fn close(&self) {
        if let Some(store) = self.store.get() {
            store.close().await;
        }
    }
}

impl Row {
    /// Adds to `sheet` its steps that start within `range`, of the subjects that are `wanted`.
    pub fn add_to(&self, sheet: &mut Sheet, wanted: impl Fn(&Subject) -> bool, range: Range<i64>) {
        if let Err(error) = unpack(self.block, &self.packed, &wanted, range, sheet) {
            tracing::warn!(%error, start = %Time(self.block.start), "passed over");
        }
    }

    pub fn width(&self) -> i64 {
        self.block.width
    }
}

fn unpacked(packed: &[u8]) -> Cursors {
    Cursors::unpack(packed).inspect_err(|error| tracing::warn!(%error, "passed over")).unwrap_or_default()
}

pub async fn cursors(db: &mut Connection, id: &ServiceId) -> Result<Cursors> {
    let select = about(id, "SELECT packed FROM history_cursors WHERE environment = $1 AND service = $2");
    select
        .fetch_optional(db)
        .await?
        .map_or(Ok(Cursors::default()), |row| Ok(unpacked(&row.try_get::<Vec<u8>, _>(0)?)))
}

/// On PostgreSQL this holds back other writers of the service's history until the transaction ends.
async fn lock(db: &mut Connection, id: &ServiceId) -> Result<()> {
    let upsert = "INSERT INTO history_cursors (environment, service, packed) VALUES ($1, $2, $3)
                  ON CONFLICT (environment, service) DO UPDATE SET service = history_cursors.service";
    about(id, upsert).bind(Cursors::default().pack()).execute(db).await.map(drop)
}

/// The blocks of one tier that hold any of `range`.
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
    let select = about(id, select).bind(part as i64).bind(tier.width);
    let rows = select.bind(range.start.saturating_sub(tier.span)).bind(range.end).fetch_all(db).await?;
    let block = |start| Block { part, width: tier.width, start };
    rows.iter().map(|row| Ok(Row { block: block(row.try_get(0)?), packed: row.try_get(1)? })).collect()
}

/// The blocks of every tier that hold any of `range`.
pub async fn rows(db: &mut Connection, id: &ServiceId, part: Part, range: Range<i64>) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for tier in TIERS {
        rows.extend(rows_of(db, id, part, tier, range.clone()).await?);
    }
    Ok(rows)
}

async fn merge(db: &mut Connection, id: &ServiceId, tier: Tier, growth: &Sheet) -> Result<()> {
    for (block, mut sheet) in tier.blocks(growth) {
        for stored in rows_of(db, id, block.part, tier, block.start..block.start + 1).await? {
            stored.add_to(&mut sheet, |_| true, ALWAYS);
        }
        let upsert = "INSERT INTO history_blocks (environment, service, part, width, start_at, packed)
                      VALUES ($1, $2, $3, $4, $5, $6)
                      ON CONFLICT (environment, service, part, width, start_at) DO UPDATE SET packed = $6";
        let upsert = about(id, upsert).bind(block.part as i64).bind(block.width).bind(block.start);
        upsert.bind(pack(block, &sheet)).execute(&mut *db).await?;
    }
    Ok(())
}

/// Adds what is new in these readings.
pub async fn add(db: &mut Connection, id: &ServiceId, readings: &[Arc<Reading>]) -> Result<()> {
    lock(db, id).await?;
    let mut cursors = cursors(db, id).await?;
    let growth = cursors.advance(readings.iter().map(|reading| &**reading));
    merge(db, id, TIERS[0], &growth.sheet).await?;
    for Span { dependency, instance, from, until, state, why } in growth.spans {
        let insert = "INSERT INTO history_spans (environment, service, dependency, instance, from_at, until_at, state, why)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let insert = about(id, insert).bind(dependency).bind(instance).bind(from).bind(until);
        insert.bind(state.as_str()).bind(why).execute(&mut *db).await?;
    }
    let update = about(id, "UPDATE history_cursors SET packed = $3 WHERE environment = $1 AND service = $2");
    update.bind(cursors.pack()).execute(db).await.map(drop)
}

/// The services that have blocks to roll up or to drop.
pub async fn due(db: &mut Connection, now: Time) -> Result<Vec<ServiceId>> {
    let select = query(
        "SELECT DISTINCT environment, service FROM history_blocks
         WHERE (width = $1 AND start_at < $2) OR (width = $3 AND start_at < $4) OR (width = $5 AND start_at < $6)",
    );
    let select = TIERS.iter().fold(select, |select, it| select.bind(it.width).bind(it.due_before(now.0)));
    let rows = select.fetch_all(db).await?;
    rows.iter()
        .map(|row| Ok(ServiceId { environment: row.parsed("environment")?, name: row.parsed("service")? }))
        .collect()
}

pub async fn roll_up(db: &mut Connection, id: &ServiceId, now: Time) -> Result<()> {
    lock(db, id).await?;
    for (index, tier) in TIERS.into_iter().enumerate() {
        let before = tier.due_before(now.0);
        if let Some(next) = TIERS.get(index + 1) {
            let mut moved = Sheet::new(next.width);
            for part in [Part::Own, Part::Dependencies] {
                let rows = rows_of(db, id, part, tier, i64::MIN..before).await?;
                rows.iter().for_each(|row| row.add_to(&mut moved, |_| true, ALWAYS));
            }
            merge(db, id, *next, &moved).await?;
        }
        let delete = "DELETE FROM history_blocks
                      WHERE environment = $1 AND service = $2 AND part IN (0, 1) AND width = $3 AND start_at < $4";
        about(id, delete).bind(tier.width).bind(before).execute(&mut *db).await?;
    }
    let delete =
        "DELETE FROM history_spans WHERE environment = $1 AND service = $2 AND (until_at < $3 OR until_at < (
                      SELECT until_at FROM history_spans WHERE environment = $1 AND service = $2
                      ORDER BY until_at DESC LIMIT 1 OFFSET $4))";
    about(id, delete).bind(now.0 - SPANS_KEPT).bind(MOST_SPANS).execute(db).await.map(drop)
}

/// The newest `most` of the spans that have ended and touch `range`. An empty `dependency` stands for all.
pub async fn spans(
    db: &mut Connection,
    id: &ServiceId,
    dependency: &str,
    range: Range<i64>,
    most: i64,
) -> Result<Vec<Span>> {
    let select = "SELECT * FROM history_spans
                  WHERE environment = $1 AND service = $2 AND ($3 = '' OR dependency = $3)
                    AND until_at > $4 AND from_at < $5
                  ORDER BY until_at DESC LIMIT $6";
    let select = about(id, select).bind(dependency.to_owned()).bind(range.start).bind(range.end).bind(most);
    let span = |row: &sqlx::any::AnyRow| {
        Ok(Span {
            dependency: row.parsed("dependency")?,
            instance: row.parsed("instance")?,
            from: row.time("from_at")?.0,
            until: row.time("until_at")?.0,
            state: row.parsed("state")?,
            why: row.text("why")?,
        })
    };
    select.fetch_all(db).await?.iter().map(span).collect()
}
