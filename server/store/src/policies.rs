//! Stores policy versions, which never change once they are written.

use std::sync::Arc;

use fusebox_api::{Provenance, Source, Version, VersionStatus, VersionSummary};
use fusebox_domain::{ids::ServiceId, model::service_revision::PolicyVersion};
use fusebox_shared::{
    Time,
    policy::{ParsedPolicy, Policy},
};
use serde_json::{Value, json};
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, decode_error, readable, readable_part, to_raw_json},
    rows::{Rows, integer, text},
};

/// Adds a row of the `policy_versions` table to `rows`.
pub(super) fn push(
    rows: &mut Rows,
    id: &ServiceId,
    PolicyVersion { version, written }: &PolicyVersion,
    source: &Source,
    reason: &str,
    now: Time,
) -> Result<()> {
    rows.push_for(
        id,
        [
            integer("version", *version),
            text("text", written.text.as_str()),
            text("document", to_raw_json(&written.document)?),
            text("source_kind", source.kind.as_str()),
            text("source_id", source.id.as_str()),
            text("source_name", source.name.as_str()),
            text("reason", reason),
            integer("created_at", now.0),
        ],
    );
    Ok(())
}

/// Adds a row of the `version_sources` table to `rows`.
pub(super) fn push_source(rows: &mut Rows, id: &ServiceId, version: u64, provenance: &Provenance) {
    rows.push_for(
        id,
        [
            integer("version", version),
            text("repository", provenance.repository.as_str()),
            text("commit_id", provenance.commit.as_deref()),
        ],
    );
}

/// Returns the service's highest version number, or 0 if it has no policy.
pub async fn highest(db: &mut Connection, id: &ServiceId) -> Result<u64> {
    Ok(highest_of_each(db, std::slice::from_ref(id))
        .await?
        .pop()
        .unwrap_or(0))
}

/// Like [`highest`] for several services. The results are in the order of `ids`.
pub async fn highest_of_each(db: &mut Connection, ids: &[ServiceId]) -> Result<Vec<u64>> {
    let mut given = Rows::default();
    for id in ids {
        given.push_for(id, []);
    }
    let select =
        "SELECT g.ordinal, MAX(v.version) AS version FROM given g CROSS JOIN policy_versions v
                  WHERE v.environment = g.environment AND v.service = g.service GROUP BY g.ordinal";
    let found = given.look_up(db, select).await?;
    found
        .iter()
        .map(|rows| rows.first().map_or(Ok(0), |row| row.number("version")))
        .collect()
}

/// Selects each given service's `stable_version` and `candidate_version`, where those are not
/// `NULL`.
pub(super) async fn stable_and_candidate(
    db: &mut Connection,
    given: &Rows,
) -> Result<Vec<Vec<AnyRow>>> {
    let select =
        "SELECT g.ordinal, v.version, v.text, v.document FROM given g CROSS JOIN policy_versions v
                  WHERE v.environment = g.environment AND v.service = g.service
                    AND v.version IN (g.stable_version, g.candidate_version)";
    given.look_up(db, select).await
}

async fn row(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<AnyRow>> {
    let select = query(
"SELECT v.*, repository, commit_id, fate, stable_at, CAST(CASE WHEN course IS NULL THEN 0 ELSE 1 END AS BIGINT) AS has_course
         FROM policy_versions v JOIN fates USING (environment, service, version)
         LEFT JOIN version_sources USING (environment, service, version)
         WHERE environment = $1 AND service = $2 AND version = $3",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(version.cast_signed())
    ;
    Ok(select.fetch_optional(db).await?)
}

pub async fn version(db: &mut Connection, id: &ServiceId, version: u64) -> Result<Option<Version>> {
    let row = row(db, id, version).await?;
    row.map(|row| {
        Ok(Version {
            summary: summary(&row)?,
            text: row.parsed("text")?,
        })
    })
    .transpose()
}

pub async fn policy_version(
    db: &mut Connection,
    id: &ServiceId,
    version: u64,
) -> Result<Option<Arc<PolicyVersion>>> {
    let Some(row) = row(db, id, version).await? else {
        return Ok(None);
    };
    let policy_version =
        whole_policy_version(&row).or_else(|_| partial_policy_version(id, version, Some(&row)))?;
    Ok(Some(Arc::new(policy_version)))
}

/// Decodes a version, and fails unless this release understands every field and value of its
/// document.
pub(super) fn whole_policy_version(row: &AnyRow) -> Result<PolicyVersion> {
    let document = row.raw_json("document")?;
    let (policy, ignored) =
        Policy::from_document(&document).map_err(|why| decode_error("document", why))?;
    if let Some(field) = ignored.first() {
        return Err(decode_error(
            "document",
            format!("{field} is not understood"),
        ));
    }
    let written = ParsedPolicy {
        policy,
        document,
        text: row.parsed("text")?,
    };
    Ok(PolicyVersion {
        version: row.number("version")?,
        written,
    })
}

/// Decodes a version that [`whole_policy_version`] refuses. The server uses the parts that it can
/// read, so that the service's switches can still be engaged. Agents get the document unchanged. If
/// they cannot read it either, or if it is lost, they reject it and keep their last good policy.
pub(super) fn partial_policy_version(
    id: &ServiceId,
    version: u64,
    row: Option<&AnyRow>,
) -> Result<PolicyVersion> {
    let document: Value = row
        .and_then(|row| row.raw_json("document").ok())
        .unwrap_or_default();
    let text: String = row
        .and_then(|row| row.parsed("text").ok())
        .unwrap_or_default();
    let known = readable_part(json!({ "service": id.name }), &document, |part| {
        Policy::from_document(part).is_ok()
    });
    let (policy, _) = Policy::from_document(&known).map_err(|why| decode_error("document", why))?;
    Ok(PolicyVersion {
        version,
        written: ParsedPolicy {
            policy,
            document,
            text,
        },
    })
}

/// Lists up to `limit` versions with numbers under `below`, newest first.
pub async fn list(
    db: &mut Connection,
    id: &ServiceId,
    below: i64,
    limit: usize,
) -> Result<Vec<VersionSummary>> {
    let rows = query(
        "SELECT version, source_kind, source_id, source_name, reason, created_at, repository, commit_id, fate, stable_at,
                CAST(CASE WHEN course IS NULL THEN 0 ELSE 1 END AS BIGINT) AS has_course
         FROM policy_versions JOIN fates USING (environment, service, version)
         LEFT JOIN version_sources USING (environment, service, version)
         WHERE environment = $1 AND service = $2 AND version < $3 ORDER BY version DESC LIMIT $4",
    )
    .bind(id.environment.as_str())
    .bind(id.name.as_str())
    .bind(below)
    .bind(limit as i64);
    Ok(readable(
        "policy_versions",
        &rows.fetch_all(db).await?,
        summary,
    ))
}

fn summary(row: &AnyRow) -> Result<VersionSummary> {
    let commit = row.text("commit_id")?;
    Ok(VersionSummary {
        version: row.number("version")?,
        source: row.source()?,
        reason: row.parsed("reason")?,
        created_at: row.time("created_at")?,
        fate: row.parsed("fate").unwrap_or(VersionStatus::Unknown),
        was_stable: row.integer("stable_at")?.is_some(),
        has_rollout: row.flag("has_course")?,
        provenance: row
            .text("repository")?
            .map(|repository| Provenance { repository, commit }),
    })
}
