//! Adds readings to the stored history, and rolls it up.
//!
//! A row that cannot be decoded is never overwritten. It may be damaged, or a later release may
//! have written it. Each write decodes all that it needs before its first change, so one that fails
//! for this reason has changed nothing.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_domain::ids::ServiceId;
use fusebox_shared::Time;
use fusebox_telemetry::{
    ALWAYS, Block, BlockContents, BreakerInterval, CumulativeSample, DeltaTracker, PageWrite, Part,
    STEP, SeriesSet, TIERS, Tier, peaks::PeakSet, row::Row,
};
use sqlx::query;

use super::{BREAKER_INTERVAL_RETENTION, MAX_BREAKER_INTERVALS, cursor_pages, rows_of};
use crate::{Connection, Result, codec::RowExt, service_query};

/// On PostgreSQL this holds back other writers of the service's history until the transaction ends.
async fn lock(db: &mut Connection, id: &ServiceId) -> Result<()> {
    let upsert = "INSERT INTO history_cursors (environment, service, packed) VALUES ($1, $2, $3)
                  ON CONFLICT (environment, service) DO UPDATE SET service = history_cursors.service";
    service_query(id, upsert)
        .bind(DeltaTracker::default().pack())
        .execute(db)
        .await?;
    Ok(())
}

/// Loads a block, which is empty if it is not stored yet. Returns `None` if it cannot be decoded.
async fn contents(
    db: &mut Connection,
    id: &ServiceId,
    tier: Tier,
    block: Block,
) -> Result<Option<BlockContents>> {
    let rows = rows_of(db, id, block.part, tier, block.start..block.start + 1).await?;
    Ok(match rows.first() {
        Some(row) => decode(row, id),
        None => Some(BlockContents::empty(block)),
    })
}

async fn save_block(
    db: &mut Connection,
    id: &ServiceId,
    block: Block,
    packed: Vec<u8>,
) -> Result<()> {
    let upsert = "INSERT INTO history_blocks (environment, service, part, width, start_at, packed)
                  VALUES ($1, $2, $3, $4, $5, $6)
                  ON CONFLICT (environment, service, part, width, start_at) DO UPDATE SET packed = $6";
    let Block { part, width, start } = block;
    let upsert = service_query(id, upsert)
        .bind(part as i64)
        .bind(width)
        .bind(start);
    upsert.bind(packed).execute(db).await?;
    Ok(())
}

async fn delete_block(db: &mut Connection, id: &ServiceId, block: Block) -> Result<()> {
    let delete = "DELETE FROM history_blocks
                  WHERE environment = $1 AND service = $2 AND part = $3 AND width = $4 AND start_at = $5";
    let delete = service_query(id, delete)
        .bind(block.part as i64)
        .bind(block.width)
        .bind(block.start);
    delete.execute(db).await?;
    Ok(())
}

/// Loads a block of peaks, which is empty if it is not stored yet. Returns `None` if it cannot be
/// decoded.
async fn stored_peaks(
    db: &mut Connection,
    id: &ServiceId,
    tier: Tier,
    block: Block,
) -> Result<Option<PeakSet>> {
    let rows = rows_of(db, id, Part::Peaks, tier, block.start..block.start + 1).await?;
    let mut peaks = PeakSet::new(tier.width);
    let is_whole = rows.iter().all(|row| row.add_peaks_to(&mut peaks, ALWAYS));
    Ok(is_whole.then_some(peaks))
}

async fn save_page(db: &mut Connection, id: &ServiceId, (number, bytes): PageWrite) -> Result<()> {
    let statement = match bytes {
        Some(bytes) if number == 0 => service_query(
            id,
            "UPDATE history_cursors SET packed = $3 WHERE environment = $1 AND service = $2",
        )
        .bind(bytes),
        Some(bytes) => {
            let upsert = "INSERT INTO history_cursor_pages (environment, service, page, packed)
                          VALUES ($1, $2, $3, $4)
                          ON CONFLICT (environment, service, page) DO UPDATE SET packed = $4";
            service_query(id, upsert).bind(number).bind(bytes)
        }
        None => service_query(
            id,
            "DELETE FROM history_cursor_pages WHERE environment = $1 AND service = $2 AND page = $3",
        )
        .bind(number),
    };
    statement.execute(db).await?;
    Ok(())
}

/// Returns the stored blocks with `delta` added. Steps whose block cannot be decoded go to the
/// next tier, where queries also find them. Returns `None` if some steps fit in no tier.
async fn with_delta(
    db: &mut Connection,
    id: &ServiceId,
    mut delta: SeriesSet,
) -> Result<Option<Vec<BlockContents>>> {
    let mut blocks = Vec::new();
    for tier in TIERS {
        let mut left_over = SeriesSet::new(tier.width);
        for (block, steps) in tier.blocks(&delta) {
            match contents(db, id, tier, block).await? {
                Some(mut contents) => {
                    contents.add_series_set(&steps);
                    blocks.push(contents);
                }
                None => left_over.absorb(&steps, ALWAYS),
            }
        }
        delta = left_over;
    }
    Ok(delta.series.is_empty().then_some(blocks))
}

/// Adds what is new in these readings. Returns false, having changed nothing, if a row that it
/// needs cannot be decoded.
pub async fn add(
    db: &mut Connection,
    id: &ServiceId,
    readings: &[Arc<CumulativeSample>],
    may_add_pages: bool,
) -> Result<bool> {
    lock(db, id).await?;
    let Some(mut pages) = cursor_pages(db, id).await? else {
        return Ok(false);
    };
    let delta = pages.cursors.advance(readings.iter().map(Arc::as_ref));
    let Some(blocks) = with_delta(db, id, delta.series_set).await? else {
        return Ok(false);
    };

    for contents in &blocks {
        save_block(db, id, contents.block, contents.pack()).await?;
    }
    for BreakerInterval {
        dependency,
        instance,
        from,
        until,
        state,
        why,
    } in delta.spans
    {
        let insert = "INSERT INTO history_spans (environment, service, dependency, instance, from_at, until_at, state, why)
                      VALUES ($1, $2, $3, $4, $5, $6, $7, $8)";
        let insert = service_query(id, insert)
            .bind(dependency)
            .bind(instance)
            .bind(from)
            .bind(until);
        insert
            .bind(state.as_str())
            .bind(why)
            .execute(&mut *db)
            .await?;
    }
    for write in pages.into_writes(may_add_pages) {
        save_page(db, id, write).await?;
    }
    Ok(true)
}

/// Lists the services that have blocks to roll up or to delete.
pub async fn due(db: &mut Connection, now: Time) -> Result<Vec<ServiceId>> {
    let mut select = query(
        "SELECT DISTINCT environment, service FROM history_blocks WHERE part IN (0, 1, 2)
         AND ((width = $1 AND start_at < $2) OR (width = $3 AND start_at < $4) OR (width = $5 AND start_at < $6))",
    );
    for tier in TIERS {
        select = select.bind(tier.width).bind(tier.due_before(now.0));
    }
    let rows = select.fetch_all(db).await?;
    rows.iter()
        .map(|row| {
            Ok(ServiceId {
                environment: row.parsed("environment")?,
                name: row.parsed("service")?,
            })
        })
        .collect()
}

/// Loads the rows that are due to leave `tier`, grouped by the block of `next` that they go to.
async fn due_by_target(
    db: &mut Connection,
    id: &ServiceId,
    part: Part,
    [tier, next]: [Tier; 2],
    now: Time,
) -> Result<BTreeMap<Block, Vec<Row>>> {
    let mut by_target = BTreeMap::<Block, Vec<Row>>::new();
    for row in rows_of(db, id, part, tier, i64::MIN..tier.due_before(now.0)).await? {
        by_target
            .entry(next.block_at(part, row.block.start))
            .or_default()
            .push(row);
    }
    Ok(by_target)
}

/// Moves the blocks that are due from `tier` to `next`, and stores the peaks of those that leave
/// the finest tier. A block stays where it is if it cannot be decoded, or if the block that it
/// would be added to cannot.
async fn move_blocks(
    db: &mut Connection,
    id: &ServiceId,
    part: Part,
    [tier, next]: [Tier; 2],
    now: Time,
) -> Result<()> {
    for (block, rows) in due_by_target(db, id, part, [tier, next], now).await? {
        let Some(mut target) = contents(db, id, next, block).await? else {
            continue;
        };
        let mut finest_steps = SeriesSet::new(STEP);
        let mut has_grown = false;
        for row in rows {
            let Some(source) = decode(&row, id) else {
                continue;
            };
            target.add_block(&source);
            has_grown = true;
            if tier.width == STEP {
                row.add_to(&mut finest_steps, |_| true, ALWAYS);
            }
            delete_block(db, id, row.block).await?;
        }
        if has_grown {
            save_block(db, id, block, target.pack()).await?;
        }

        let peak_block = next.block_at(Part::Peaks, block.start);
        if !finest_steps.series.is_empty()
            && let Some(mut peaks) = stored_peaks(db, id, next, peak_block).await?
        {
            peaks.add_steps(&finest_steps);
            save_block(db, id, peak_block, peaks.pack(peak_block)).await?;
        }
    }
    Ok(())
}

/// Does for blocks of peaks what [`move_blocks`] does for the others.
async fn move_peaks(
    db: &mut Connection,
    id: &ServiceId,
    [tier, next]: [Tier; 2],
    now: Time,
) -> Result<()> {
    for (block, rows) in due_by_target(db, id, Part::Peaks, [tier, next], now).await? {
        let Some(mut target) = stored_peaks(db, id, next, block).await? else {
            continue;
        };
        for row in rows {
            if row.add_peaks_to(&mut target, ALWAYS) {
                delete_block(db, id, row.block).await?;
            }
        }
        save_block(db, id, block, target.pack(block)).await?;
    }
    Ok(())
}

pub async fn roll_up(db: &mut Connection, id: &ServiceId, now: Time) -> Result<()> {
    let [steps, minutes, hours] = TIERS;
    lock(db, id).await?;
    for part in [Part::Own, Part::Dependencies] {
        move_blocks(db, id, part, [steps, minutes], now).await?;
        move_blocks(db, id, part, [minutes, hours], now).await?;
    }
    move_peaks(db, id, [minutes, hours], now).await?;

    // Anything older than the last tier's retention is deleted from every tier.
    let delete = "DELETE FROM history_blocks
                  WHERE environment = $1 AND service = $2 AND part IN (0, 1, 2) AND start_at < $3";
    service_query(id, delete)
        .bind(hours.due_before(now.0))
        .execute(&mut *db)
        .await?;
    let delete =
        "DELETE FROM history_spans WHERE environment = $1 AND service = $2 AND (until_at < $3 OR until_at < (
                      SELECT until_at FROM history_spans WHERE environment = $1 AND service = $2
                      ORDER BY until_at DESC LIMIT 1 OFFSET $4))";
    service_query(id, delete)
        .bind(now.0 - BREAKER_INTERVAL_RETENTION)
        .bind(MAX_BREAKER_INTERVALS)
        .execute(db)
        .await?;
    Ok(())
}

/// Decodes a row, or returns `None` if that fails. Such a row must be left unchanged.
fn decode(row: &Row, id: &ServiceId) -> Option<BlockContents> {
    let contents = row.contents();
    if let Err(error) = &contents {
        let start = fusebox_shared::Time(row.block.start);
        tracing::warn!(%error, environment = %id.environment, service = %id.name, %start, "left as it is");
    }
    contents.ok()
}
