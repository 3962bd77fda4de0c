//! Writes and searches the audit log, which records who changed what and why.

use std::ops::Range;

use fusebox_api::{Action, AuditEntry, Source};
use fusebox_domain::{
    audit::{AuditEvent, Filter},
    ids::ServiceId,
};
use fusebox_shared::{
    Name, Time,
    limits::NAME_CHARS,
    text::{plain, truncate},
};
use futures_util::TryStreamExt;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, readable, to_raw_json},
    rows::{Rows, Statements, integer, text},
};

pub async fn add(db: &mut Connection, at: Time, source: &Source, event: &AuditEvent) -> Result<()> {
    let mut statements = Statements::default();
    add_all(&mut statements, at, source, std::slice::from_ref(event))?;
    statements.send(db).await
}

/// Appends entries. Only one change runs at a time, so the next ids are free, and ids rise in the
/// order of commit.
pub(super) fn add_all(
    statements: &mut Statements,
    at: Time,
    source: &Source,
    audit_events: &[AuditEvent],
) -> Result<()> {
    let mut rows = Rows::default();
    for event in audit_events {
        rows.push([
            integer("at", at.0),
            text("source_kind", source.kind.as_str()),
            text("source_id", source.id.as_str()),
            text("source_name", source.name.as_str()),
            text("action", event.action.as_str()),
            text("environment", event.environment.as_deref()),
            text("service", event.service.as_deref()),
            text("target", event.target.as_deref()),
            text("reason", event.reason.as_deref()),
            text(
                "reason_lower",
                event.reason.as_deref().map(str::to_lowercase),
            ),
            text("before_json", to_raw_json(&event.before)?),
            text("after_json", to_raw_json(&event.after)?),
            integer("revision", event.revision),
        ]);
    }
    let insert = "INSERT INTO audit (id, at, source_kind, source_id, source_name, action, environment, service, target,
                                     reason, reason_lower, before_json, after_json, revision)
                  SELECT (SELECT COALESCE(MAX(id), 0) FROM audit) + 1 + ordinal, at, source_kind, source_id, source_name,
                         action, environment, service, target, reason, reason_lower, before_json, after_json, revision
                  FROM given";
    statements.add(&rows, insert)
}

/// Returns a `LIKE` pattern for lower-case text that contains `part`, or an empty string if there is
/// no filter. The pattern's escape character is `!`.
fn containing(part: Option<String>) -> String {
    let Some(part) = part else {
        return String::new();
    };
    let literal = part
        .to_lowercase()
        .replace('!', "!!")
        .replace('%', "!%")
        .replace('_', "!_");
    format!("%{literal}%")
}

/// Lists up to `limit` entries with ids under `below`, newest first.
pub async fn list(
    db: &mut Connection,
    filter: &Filter,
    with_access: bool,
    below: i64,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    // No name is this long or has a control character, and a database would refuse such a pattern.
    let service_part = filter
        .service_contains
        .as_deref()
        .map(|part| plain(&truncate(part, NAME_CHARS)));
    let known_actions: String = Action::ALL
        .iter()
        .map(|action| format!(" {action} "))
        .collect();
    let rows = query(
        "SELECT * FROM audit
         WHERE id < $1 AND at >= $2 AND at < $3
           AND ($4 = '' OR environment = $4) AND ($5 = '' OR service = $5) AND ($6 = '' OR target = $6)
           AND ($7 = '' OR LOWER(source_name) = LOWER($7))
           AND ($8 = '' OR action = $8 OR ($8 = 'unknown' AND $12 NOT LIKE '% ' || action || ' %'))
           AND ($9 = '' OR reason_lower LIKE $9 ESCAPE '!')
           AND ($13 = '' OR LOWER(service) LIKE $13 ESCAPE '!')
           AND ($10 = 1 OR (action NOT LIKE 'user.%' AND action NOT LIKE 'token.%'))
         ORDER BY id DESC LIMIT $11",
    )
    .bind(below)
    .bind(filter.since.map_or(i64::MIN, |time| time.0))
    .bind(filter.until.map_or(i64::MAX, |time| time.0))
    .bind(filter.environment.as_deref().unwrap_or_default())
    .bind(filter.service.as_deref().unwrap_or_default())
    .bind(filter.target.as_deref().unwrap_or_default())
    .bind(filter.source.as_deref().unwrap_or_default())
    .bind(filter.action.map_or("", |action| action.as_str()))
    .bind(containing(filter.reason.as_ref().map(ToString::to_string)))
    .bind(i64::from(with_access))
    .bind(limit as i64)
    .bind(known_actions)
    .bind(containing(service_part));
    Ok(readable("audit", &rows.fetch_all(db).await?, entry))
}

/// Lists a service's newest `limit` entries within `range`.
pub async fn of_service(
    db: &mut Connection,
    id: &ServiceId,
    range: Range<i64>,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    let select = query(
        "SELECT * FROM audit WHERE environment = $1 AND service = $2 AND at >= $3 AND at < $4
         ORDER BY at DESC, id DESC LIMIT $5",
    );
    let select = select
        .bind(id.environment.as_str())
        .bind(id.name.as_str())
        .bind(range.start)
        .bind(range.end);
    Ok(readable(
        "audit",
        &select.bind(limit as i64).fetch_all(db).await?,
        entry,
    ))
}

/// Lists the newest `limit` entries from `since` on that changed or ended an override which forced
/// one of a service's breakers. The newest comes first.
pub async fn of_forced_breakers(
    db: &mut Connection,
    id: &ServiceId,
    since: Time,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    let select = query(
        "SELECT * FROM audit WHERE environment = $1 AND service = $2 AND at >= $3
           AND before_json LIKE '%\"kind\":\"force%'
         ORDER BY at DESC, id DESC LIMIT $4",
    );
    let rows = select
        .bind(id.environment.as_str())
        .bind(id.name.as_str())
        .bind(since.0)
        .bind(limit as i64)
        .fetch_all(db)
        .await?;
    Ok(readable("audit", &rows, entry))
}

/// Lists an environment's newest `limit` entries from `since` on, newest first.
pub async fn of_environment(
    db: &mut Connection,
    environment: &str,
    since: Time,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    of_environment_within(db, environment, since.0..i64::MAX, limit).await
}

/// Lists up to `limit` of the timeline's notes that are about a time in `range`, and about the whole
/// environment or a service that `is_wanted`. Each entry has the time that it is about.
///
/// A note may have been written long after that time, so every later one is looked at.
pub async fn notes(
    db: &mut Connection,
    environment: &str,
    range: Range<i64>,
    is_wanted: impl Fn(&Name) -> bool,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    let select = query(
        "SELECT * FROM audit WHERE environment = $1 AND at >= $2 AND action = 'timeline.note'
         ORDER BY at DESC",
    );
    let mut rows = select.bind(environment).bind(range.start).fetch(db);
    let mut notes = Vec::new();
    while notes.len() < limit
        && let Some(row) = rows.try_next().await?
    {
        for mut note in readable("audit", &[row], entry) {
            note.at = note.happened_at();
            if range.contains(&note.at.0) && note.service.as_ref().is_none_or(&is_wanted) {
                notes.push(note);
            }
        }
    }
    Ok(notes)
}

/// Lists an environment's newest `limit` entries within `range`, newest first.
pub async fn of_environment_within(
    db: &mut Connection,
    environment: &str,
    range: Range<i64>,
    limit: usize,
) -> Result<Vec<AuditEntry>> {
    let select = query(
        "SELECT * FROM audit WHERE environment = $1 AND at >= $2 AND at < $3 AND action NOT LIKE 'token.%'
         ORDER BY at DESC, id DESC LIMIT $4",
    );
    let select = select.bind(environment).bind(range.start).bind(range.end);
    Ok(readable(
        "audit",
        &select.bind(limit as i64).fetch_all(db).await?,
        entry,
    ))
}

/// Finds the entry that ended an override.
pub async fn ending_of(
    db: &mut Connection,
    service: &ServiceId,
    id: &str,
) -> Result<Option<AuditEntry>> {
    if id.is_empty() || !id.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(None);
    }
    let row = query(
        "SELECT * FROM audit WHERE environment = $1 AND service = $2 AND after_json = 'null' AND before_json LIKE $3
         ORDER BY id DESC LIMIT 1",
    )
    .bind(service.environment.as_str())
    .bind(service.name.as_str())
    .bind(format!("%\"id\":\"{id}\"%"));
    row.fetch_optional(db)
        .await?
        .as_ref()
        .map(entry)
        .transpose()
}

/// An entry that this release does not understand is still listed, with its time, its source and
/// its reason.
fn entry(row: &AnyRow) -> Result<AuditEntry> {
    Ok(AuditEntry {
        id: row.number("id")?,
        at: row.time("at")?,
        source: row.source()?,
        action: row.parsed("action").unwrap_or(Action::Unknown),
        environment: row.optional("environment").unwrap_or_default(),
        service: row.optional("service").unwrap_or_default(),
        target: row.optional("target").unwrap_or_default(),
        reason: row.text("reason")?,
        before: row.raw_json("before_json").unwrap_or_default(),
        after: row.raw_json("after_json").unwrap_or_default(),
        revision: row.integer("revision")?.map(i64::cast_unsigned),
    })
}
