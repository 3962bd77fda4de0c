//! Services, and loading each with all that its agents need.

use sqlx::query;

use super::{
    Connection, Result,
    cells::{Cells, to_json},
    fates, overrides, policies, revisions, switches,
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
        let id = ServiceId { environment: row.parsed("environment")?, name: row.parsed("name")? };
        let policy = match row.integer("policy_version")? {
            Some(version) => Some(
                policies::edition(db, &id, version.cast_unsigned()).await?.ok_or(sqlx::Error::RowNotFound)?,
            ),
            None => None,
        };
        let (overrides, tallies) = (overrides::of(db, &id).await?, revisions::recent(db, &id).await?);
        let last = tallies.last().ok_or(sqlx::Error::RowNotFound)?;
        let rollout = fates::open(db, &id).await?;
        let current = Current::new(id, last.revision.clone(), last.saved_at, policy, rollout, overrides);
        let switched = switches::of(db, &current.id).await?;
        let current = current.annotated(|it| (it.uses, it.descents) = switched);
        services.push(Stored { current, roster: row.json("roster")?, tallies });
    }
    Ok(services)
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
