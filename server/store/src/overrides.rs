//! The overrides in force.
//!
//! A write touches only the overrides that it changes. So one that this release cannot read stays as it was stored.

use std::collections::HashMap;

use fusebox_api::{AtExpiry, Override};
use fusebox_domain::model::carried::CarriedOverride;
use fusebox_shared::{Time, lever::OverrideKind};
use sqlx::any::AnyRow;

use crate::{
    Connection, Result,
    cells::Cells,
    edit::Edit,
    rows::{Cell, Rows, Statements, integer, text},
};

/// Each given service's overrides, oldest first.
pub(super) async fn of(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, o.* FROM given g CROSS JOIN overrides o
                  WHERE o.environment = g.environment AND o.service = g.service ORDER BY o.engaged_at, o.id";
    given.look_up(db, select).await
}

pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut added = Rows::default();
    let mut changed = Rows::default();
    let mut ended = Rows::default();
    for Edit { before, after } in edits {
        let mut stored: HashMap<_, _> = before.overrides.iter().map(|held| (&held.id, held)).collect();
        for held in &after.overrides {
            match stored.remove(&held.id) {
                None => added.push_for(&after.id, cells(held, None)),
                Some(old) if old != held => changed.push_for(&after.id, cells(held, Some(old))),
                Some(_) => {}
            }
        }
        for id in stored.into_keys() {
            ended.push([text("id", id.as_str())]);
        }
        for carried in &before.carried {
            if after.carried.iter().all(|staying| staying.id != carried.id) {
                ended.push([text("id", carried.id.as_str())]);
            }
        }
    }
    statements.add(&ended, "DELETE FROM overrides WHERE id IN (SELECT id FROM given)")?;
    let update = "UPDATE overrides
                  SET version = g.version, kind = g.kind, target = g.target, percent = g.percent,
                      source_kind = COALESCE(g.source_kind, overrides.source_kind), source_id = g.source_id,
                      source_name = g.source_name, reason = g.reason, engaged_at = g.engaged_at, until_at = g.until_at,
                      at_expiry = COALESCE(g.at_expiry, overrides.at_expiry), overdue = g.overdue,
                      release_at = g.release_at, revision = g.revision
                  FROM given g WHERE overrides.id = g.id";
    statements.add(&changed, update)?;
    statements.insert(&added, "overrides", "")
}

/// The two words that memory may hold only a stand-in for are `NULL` unless they differ from the `old` ones.
fn cells(held: &Override, old: Option<&Override>) -> [Cell; 15] {
    let has_new_source_kind = old.is_none_or(|old| old.source.kind != held.source.kind);
    let has_new_at_expiry = old.is_none_or(|old| old.at_expiry != held.at_expiry);
    [
        text("id", held.id.as_str()),
        integer("version", held.version),
        text("kind", held.kind.as_str()),
        text("target", held.target.as_str()),
        integer("percent", held.percent.get()),
        text("source_kind", has_new_source_kind.then_some(held.source.kind.as_str())),
        text("source_id", held.source.id.as_str()),
        text("source_name", held.source.name.as_str()),
        text("reason", held.reason.as_str()),
        integer("engaged_at", held.engaged_at.0),
        integer("until_at", held.until.0),
        text("at_expiry", has_new_at_expiry.then_some(held.at_expiry.as_str())),
        integer("overdue", u8::from(held.overdue)),
        integer("release_at", held.release_at.map(|time| time.0)),
        integer("revision", held.revision),
    ]
}

pub(super) fn held(row: &AnyRow) -> Result<Override> {
    let kind: OverrideKind = row.parsed("kind")?;
    let safest_at_expiry = if kind.is_permissive() { AtExpiry::Release } else { AtExpiry::Hold };
    Ok(Override {
        id: row.parsed("id")?,
        version: row.number("version")?,
        environment: row.parsed("environment")?,
        service: row.parsed("service")?,
        kind,
        target: row.parsed("target")?,
        percent: row.number("percent")?,
        source: row.source()?,
        reason: row.parsed("reason")?,
        engaged_at: row.time("engaged_at")?,
        until: row.time("until_at")?,
        at_expiry: row.parsed("at_expiry").unwrap_or(safest_at_expiry),
        overdue: row.flag("overdue")?,
        release_at: row.integer("release_at")?.map(Time),
        revision: row.number("revision")?,
    })
}

/// Reads an override that [`held`] refuses. Its cells are taken as they are, for agents to judge.
pub(super) fn carried(row: &AnyRow) -> CarriedOverride {
    CarriedOverride {
        id: row.parsed("id").unwrap_or_default(),
        version: row.number("version").unwrap_or_default(),
        kind: row.parsed("kind").unwrap_or_default(),
        target: row.parsed("target").unwrap_or_default(),
        percent: row.integer("percent").unwrap_or_default(),
        until: row.integer("until_at").unwrap_or_default().map(Time),
        owner: row.parsed("source_name").unwrap_or_default(),
        reason: row.parsed("reason").unwrap_or_default(),
        revision: row.number("revision").unwrap_or_default(),
    }
}
