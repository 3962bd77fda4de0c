//! Stores the overrides that are in force.
//!
//! A write touches only the overrides that it changes, so an override that this release cannot read
//! stays as it was stored.

use std::collections::HashMap;

use fusebox_api::{AtExpiry, Override};
use fusebox_domain::model::carried::CarriedOverride;
use fusebox_shared::{Time, audience::Audience, control::OverrideKind, protocol::SCOPED_KIND};
use sqlx::any::AnyRow;

use crate::{
    Connection, Result,
    codec::{RowExt, to_json},
    edit::Edit,
    records::scope::ScopeRecord,
    rows::{Cell, Rows, Statements, integer, text},
};

/// Selects each given service's overrides, oldest first.
pub(super) async fn of(db: &mut Connection, given: &Rows) -> Result<Vec<Vec<AnyRow>>> {
    let select = "SELECT g.ordinal, o.*, s.scope FROM given g CROSS JOIN overrides o
                  LEFT JOIN override_scopes s ON s.override_id = o.id
                  WHERE o.environment = g.environment AND o.service = g.service ORDER BY o.engaged_at, o.id";
    given.look_up(db, select).await
}

pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut added = Rows::default();
    let mut changed = Rows::default();
    let mut ended = Rows::default();
    let mut scopes = Rows::default();
    for Edit { before, after } in edits {
        let mut stored: HashMap<_, _> = before
            .overrides
            .iter()
            .map(|active| (&active.id, active))
            .collect();
        for active in &after.overrides {
            let old = stored.remove(&active.id);
            if !active.audience.is_everyone() && old != Some(active) {
                let scope = to_json(&ScopeRecord::of(active))?;
                scopes.push([
                    text("override_id", active.id.as_str()),
                    text("scope", scope),
                ]);
            }
            match old {
                None => added.push_for(&after.id, to_cells(active, None)),
                Some(old) if old != active => {
                    changed.push_for(&after.id, to_cells(active, Some(old)))
                }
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
    statements.add(
        &ended,
        "DELETE FROM overrides WHERE id IN (SELECT id FROM given)",
    )?;
    let update = "UPDATE overrides
                  SET version = g.version, kind = g.kind, target = g.target, percent = g.percent,
                      source_kind = COALESCE(g.source_kind, overrides.source_kind), source_id = g.source_id,
                      source_name = g.source_name, reason = g.reason, engaged_at = g.engaged_at, until_at = g.until_at,
                      at_expiry = COALESCE(g.at_expiry, overrides.at_expiry), overdue = g.overdue,
                      release_at = g.release_at, revision = g.revision
                  FROM given g WHERE overrides.id = g.id";
    statements.add(&changed, update)?;
    statements.insert(&added, "overrides", "")?;
    let on_conflict = "ON CONFLICT (override_id) DO UPDATE SET scope = excluded.scope";
    statements.insert(&scopes, "override_scopes", on_conflict)
}

/// Encodes an override. Memory may hold only a substitute for a `source_kind` or an `at_expiry`
/// that this release does not know. Those columns are therefore `NULL`, which keeps the stored
/// value, unless they differ from `old`.
fn to_cells(active: &Override, old: Option<&Override>) -> [Cell; 15] {
    let has_new_source_kind = old.is_none_or(|old| old.source.kind != active.source.kind);
    let has_new_at_expiry = old.is_none_or(|old| old.at_expiry != active.at_expiry);
    [
        text("id", active.id.as_str()),
        integer("version", active.version),
        text(
            "kind",
            if active.audience.is_everyone() {
                active.kind.as_str()
            } else {
                SCOPED_KIND
            },
        ),
        text("target", active.target.as_str()),
        integer("percent", active.percent.get()),
        text(
            "source_kind",
            has_new_source_kind.then_some(active.source.kind.as_str()),
        ),
        text("source_id", active.source.id.as_str()),
        text("source_name", active.source.name.as_str()),
        text("reason", active.reason.as_str()),
        integer("engaged_at", active.engaged_at.0),
        integer("until_at", active.until.0),
        text(
            "at_expiry",
            has_new_at_expiry.then_some(active.at_expiry.as_str()),
        ),
        integer("overdue", u8::from(active.overdue)),
        integer("release_at", active.release_at.map(|time| time.0)),
        integer("revision", active.revision),
    ]
}

pub(super) fn decode(row: &AnyRow) -> Result<Override> {
    let (kind, audience) = if row.parsed::<String>("kind")? == SCOPED_KIND {
        row.json::<ScopeRecord>("scope")?.into_parts()
    } else {
        (row.parsed::<OverrideKind>("kind")?, Audience::default())
    };
    let safest_at_expiry = if kind.is_permissive() {
        AtExpiry::Release
    } else {
        AtExpiry::Hold
    };
    Ok(Override {
        id: row.parsed("id")?,
        version: row.number("version")?,
        environment: row.parsed("environment")?,
        service: row.parsed("service")?,
        audience,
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

/// Reads an override that [`decode`] refuses. Its values are passed on unchanged, and agents decide
/// whether they understand them.
pub(super) fn decode_carried(row: &AnyRow) -> CarriedOverride {
    CarriedOverride {
        id: row.parsed("id").unwrap_or_default(),
        version: row.number("version").unwrap_or_default(),
        kind: row.parsed("kind").unwrap_or_default(),
        scope: row
            .raw_json("scope")
            .ok()
            .and_then(|scope| scope.as_object().cloned())
            .unwrap_or_default(),
        target: row.parsed("target").unwrap_or_default(),
        percent: row.integer("percent").unwrap_or_default(),
        until: row.integer("until_at").unwrap_or_default().map(Time),
        owner: row.parsed("source_name").unwrap_or_default(),
        reason: row.parsed("reason").unwrap_or_default(),
        revision: row.number("revision").unwrap_or_default(),
    }
}
