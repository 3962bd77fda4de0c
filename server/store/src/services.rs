//! Loads services, each with everything that its agents need.
//!
//! A load takes the same few statements for one service as for thousands. Data that this release
//! cannot read is passed on unchanged or skipped, so that one row from a newer replica never keeps
//! other changes from reaching agents.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_domain::{
    fleet::Unsaved,
    ids::{AgentId, ServiceId},
    model::{
        ack_tracker::Tally,
        rollout_record::Open,
        service_revision::{Current, Edition},
    },
};
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, readable, to_json},
    conflicts,
    edit::Edit,
    overrides, policies, revisions,
    rows::{Rows, Statements, integer, text},
    switches, version_status,
};

pub struct Stored {
    pub current: Current,
    pub roster: Vec<AgentId>,
    pub tallies: Vec<Tally>,
}

/// The rows that were read for one service.
struct Fetched {
    /// The state that is already in memory. Revisions and policy versions never change, so those
    /// that it has are not read again.
    known: Arc<Current>,
    service: Vec<AnyRow>,
    open_rollout: Vec<AnyRow>,
    editions: Vec<AnyRow>,
    lineage: Vec<AnyRow>,
    tallies: Vec<AnyRow>,
    overrides: Vec<AnyRow>,
    uses: Vec<AnyRow>,
    descents: Vec<AnyRow>,
}

/// Loads every service from scratch.
pub async fn all(db: &mut Connection) -> Result<Vec<Stored>> {
    let rows = query("SELECT environment, name FROM services").fetch_all(&mut *db).await?;
    let ids = readable("services", &rows, |row| {
        Ok(ServiceId { environment: row.parsed("environment")?, name: row.parsed("name")? })
    });
    let unknown = ids.into_iter().map(|id| Arc::new(Current::before_the_first(id))).collect();
    newer_than(db, unknown).await
}

/// Loads these services as they are now. Each of `known` must be an earlier state in the store's
/// own history.
pub async fn newer_than(db: &mut Connection, known: Vec<Arc<Current>>) -> Result<Vec<Stored>> {
    if known.is_empty() {
        return Ok(Vec::new());
    }
    let fetched = fetch(db, known).await?;
    // Decoding thousands of policies would hold up the other tasks of this thread.
    let decoding = tokio::task::spawn_blocking(move || {
        let mut services = Vec::new();
        for rows in fetched {
            match rows.decode() {
                Ok(stored) => services.push(stored),
                Err(error) => {
                    tracing::error!(%error, service = %rows.known.id.name, "a service cannot be read")
                }
            }
        }
        services
    });
    Ok(decoding.await.map_err(std::io::Error::other)?)
}

async fn fetch(db: &mut Connection, known: Vec<Arc<Current>>) -> Result<Vec<Fetched>> {
    let mut given = Rows::default();
    for current in &known {
        given.push_for(&current.id, [integer("known_revision", current.revision.number)]);
    }
    let select = "SELECT g.ordinal, s.* FROM given g CROSS JOIN services s
                  WHERE s.environment = g.environment AND s.name = g.service";
    let mut services = given.look_up(db, select).await?;
    let mut open_rollouts = version_status::open(db, &given).await?;
    let mut lineages = conflicts::lineage(db, &given).await?;
    let mut overrides = overrides::of(db, &given).await?;
    let mut uses = switches::uses(db, &given).await?;
    let mut descents = switches::descents(db, &given).await?;

    let mut wanted_editions = Rows::default();
    let mut wanted_tallies = Rows::default();
    for (index, current) in known.iter().enumerate() {
        let missing = |rows: &[AnyRow], column: &str| {
            let version: u64 = rows.first()?.number(column).ok()?;
            current.edition(version).is_none().then_some(version)
        };
        let stable = integer("stable_version", missing(&services[index], "policy_version"));
        let candidate = integer("candidate_version", missing(&open_rollouts[index], "version"));
        wanted_editions.push_for(&current.id, [stable, candidate]);
        let first = revisions::first_to_keep(&lineages[index]).max(current.next_number());
        wanted_tallies.push_for(&current.id, [integer("first_revision", first)]);
    }
    let mut editions = policies::stable_and_candidate(db, &wanted_editions).await?;
    let mut tallies = revisions::from_first(db, &wanted_tallies).await?;

    let mut fetched = Vec::new();
    for (index, known) in known.into_iter().enumerate() {
        fetched.push(Fetched {
            known,
            service: std::mem::take(&mut services[index]),
            open_rollout: std::mem::take(&mut open_rollouts[index]),
            editions: std::mem::take(&mut editions[index]),
            lineage: std::mem::take(&mut lineages[index]),
            tallies: std::mem::take(&mut tallies[index]),
            overrides: std::mem::take(&mut overrides[index]),
            uses: std::mem::take(&mut uses[index]),
            descents: std::mem::take(&mut descents[index]),
        });
    }
    Ok(fetched)
}

impl Fetched {
    fn decode(&self) -> Result<Stored> {
        let row = self.service.first().ok_or(sqlx::Error::RowNotFound)?;
        let mut current = Current::before_the_first(self.known.id.clone());

        let tallies = readable("revisions", &self.tallies, revisions::tally);
        current.revision = tallies.last().map_or(&self.known.revision, |last| &last.revision).clone();
        current.issued_at = tallies.last().map_or(self.known.issued_at, |last| last.saved_at);
        current.opened_on = row.number("opened_on")?;
        current.lineage = self.known.lineage.clone();
        current.lineage.extend(&readable("revisions", &self.lineage, |row| row.parsed::<String>("id")));

        current.partly_read = self.known.partly_read.clone();
        if let Some(version) = row.integer("policy_version")? {
            current.policy = Some(self.edition(version.cast_unsigned(), &mut current.partly_read)?);
        }
        if let Some(open) = self.open_rollout.first() {
            let candidate = self.edition(open.number("version")?, &mut current.partly_read)?;
            let course = version_status::open_course(open, current.policy_version())?;
            current.rollout = Some(Arc::new(Open { candidate, course }));
        }

        for row in &self.overrides {
            match overrides::decode(row) {
                Ok(active) => current.overrides.push(active),
                Err(_) => current.carried.push(overrides::decode_carried(row)),
            }
        }
        current.uses = readable("switch_uses", &self.uses, |row| row.json("body"));
        current.descents = readable("stepped_releases", &self.descents, |row| row.json("body"));
        // Agents report the conflict and their own presence again, so nothing is lost if these
        // columns cannot be read.
        current.conflict = row.json("conflict").ok().map(Arc::new);
        let roster = row.json("roster").unwrap_or_default();
        Ok(Stored { current, roster, tallies })
    }

    fn edition(&self, version: u64, partly_read: &mut BTreeSet<u64>) -> Result<Arc<Edition>> {
        if let Some(known) = self.known.edition(version) {
            return Ok(known.clone());
        }
        let row = self.editions.iter().find(|row| row.number("version").ok() == Some(version));
        if let Some(Ok(edition)) = row.map(policies::whole_edition) {
            return Ok(Arc::new(edition));
        }
        partly_read.insert(version);
        policies::partial_edition(&self.known.id, version, row).map(Arc::new)
    }
}

/// Inserts new services, and records which policy version is in force.
pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut rows = Rows::default();
    for Edit { before, after } in edits {
        if before.revision.number == 0 || before.policy_version() != after.policy_version() {
            rows.push([
                text("environment", after.id.environment.as_str()),
                text("name", after.id.name.as_str()),
                integer("policy_version", after.policy_version()),
                text("roster", "[]"),
            ]);
        }
    }
    let on_conflict =
        "ON CONFLICT (environment, name) DO UPDATE SET policy_version = excluded.policy_version";
    statements.insert(&rows, "services", on_conflict)
}

/// Saves each service's list of agents, and their acknowledgements.
pub async fn save_unsaved(db: &mut Connection, services: &[(&ServiceId, &Unsaved)]) -> Result<()> {
    let mut rosters = Rows::default();
    let mut answers = Vec::new();
    for &(id, unsaved) in services {
        if let Some(roster) = &unsaved.roster {
            rosters.push_for(id, [text("roster", to_json(roster)?)]);
        }
        for tally in &unsaved.tallies {
            answers.push((id, tally));
        }
    }
    let update = "UPDATE services SET roster = g.roster FROM given g
                  WHERE services.environment = g.environment AND services.name = g.service";
    rosters.execute(db, update).await?;
    revisions::save_answers(db, &answers).await
}
