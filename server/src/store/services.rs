//! Services, and loading each with all that its agents need.

use std::sync::Arc;

use sqlx::{any::AnyRow, query};

use super::{
    Connection, Result, about,
    cells::{Cells, to_json},
    conflicts, fates, overrides, policies, revisions, switches,
};
use crate::{
    delivery::{AgentId, Tally},
    services::{Current, ServiceId},
};

pub struct Stored {
    pub current: Current,
    pub roster: Vec<AgentId>,
    pub tallies: Vec<Tally>,
}

/// Fails if any part of any service cannot be read, so that no agent is sent less than was stored.
pub async fn all(db: &mut Connection) -> Result<Vec<Stored>> {
    let mut services = Vec::new();
    for row in query("SELECT * FROM services").fetch_all(&mut *db).await? {
        services.push(stored(db, &row).await?);
    }
    Ok(services)
}

pub async fn these(db: &mut Connection, ids: &[ServiceId]) -> Result<Vec<Stored>> {
    let mut services = Vec::new();
    for id in ids {
        let row = about(id, "SELECT * FROM services WHERE environment = $1 AND name = $2")
            .fetch_one(&mut *db)
            .await?;
        services.push(stored(db, &row).await?);
    }
    Ok(services)
}

async fn stored(db: &mut Connection, row: &AnyRow) -> Result<Stored> {
    let id = ServiceId { environment: row.parsed("environment")?, name: row.parsed("name")? };
    let mut it = Current::before_the_first(id.clone());
    if let Some(version) = row.integer("policy_version")? {
        it.policy =
            Some(policies::edition(db, &id, version.cast_unsigned()).await?.ok_or(sqlx::Error::RowNotFound)?);
    }
    let tallies = revisions::recent(db, &id).await?;
    let last = tallies.last().ok_or(sqlx::Error::RowNotFound)?;
    (it.revision, it.issued_at, it.opened_on) =
        (last.revision.clone(), last.saved_at, row.number("opened_on")?);
    (it.overrides, it.rollout) = (overrides::of(db, &id).await?, fates::open(db, &id).await?);
    (it.uses, it.descents) = switches::of(db, &id).await?;
    it.lineage.extend(&conflicts::lineage(db, &id).await?);
    it.conflict = row.text("conflict")?.map(|_| row.json("conflict").map(Arc::new)).transpose()?;
    Ok(Stored { current: it.encoded(), roster: row.json("roster")?, tallies })
}

/// Adds the service if it is new, and records which policy is in force.
pub async fn save(db: &mut Connection, current: &Current) -> Result<()> {
    query(
        "INSERT INTO services (environment, name, policy_version, roster) VALUES ($1, $2, $3, '[]')
         ON CONFLICT (environment, name) DO UPDATE SET policy_version = $3",
    )
    .bind(current.id.environment.as_str())
    .bind(current.id.name.as_str())
    .bind(current.policy_version().map(u64::cast_signed))
    .execute(db)
    .await
    .map(drop)
}

pub async fn save_roster(db: &mut Connection, id: &ServiceId, roster: &[AgentId]) -> Result<()> {
    query("UPDATE services SET roster = $1 WHERE environment = $2 AND name = $3")
        .bind(to_json(&roster)?)
        .bind(id.environment.as_str())
        .bind(id.name.as_str())
        .execute(db)
        .await
        .map(drop)
}
