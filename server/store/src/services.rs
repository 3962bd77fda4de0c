//! Loads services, each with everything that its agents need.
//!
//! A load takes the same few statements for one service as for thousands. Data that this release
//! cannot read is passed on unchanged or skipped, so that one row from a newer replica never keeps
//! other changes from reaching agents.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_domain::{
    diagnosis::RecentChanges,
    fleet::Unsaved,
    ids::{AgentId, ServiceId},
    model::{
        ack_tracker::AckTracker,
        rollout_record::ActiveRollout,
        service_revision::{PolicyVersion, ServiceRevision},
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
    pub current: ServiceRevision,
    pub roster: Vec<AgentId>,
    pub trackers: Vec<AckTracker>,
    /// This is empty until [`crate::recent_changes::recall`] has filled it in.
    pub changes: RecentChanges,
}

/// The rows that were read for one service.
struct Fetched {
    /// The state that is already in memory. Revisions and policy versions never change, so those
    /// that it has are not read again.
    known: Arc<ServiceRevision>,
    service: Vec<AnyRow>,
    open_rollout: Vec<AnyRow>,
    policy_versions: Vec<AnyRow>,
    known_revisions: Vec<AnyRow>,
    trackers: Vec<AnyRow>,
    overrides: Vec<AnyRow>,
    uses: Vec<AnyRow>,
    ramp_downs: Vec<AnyRow>,
}

/// Loads every service from scratch.
pub async fn all(db: &mut Connection) -> Result<Vec<Stored>> {
    let rows = query("SELECT environment, name FROM services")
        .fetch_all(&mut *db)
        .await?;
    let ids = readable("services", &rows, |row| {
        Ok(ServiceId {
            environment: row.parsed("environment")?,
            name: row.parsed("name")?,
        })
    });
    let unknown = ids
        .into_iter()
        .map(|id| Arc::new(ServiceRevision::empty(id)))
        .collect();
    newer_than(db, unknown).await
}

/// Loads these services as they are now. Each of `known` must be an earlier state in the store's
/// own history.
pub async fn newer_than(
    db: &mut Connection,
    known: Vec<Arc<ServiceRevision>>,
) -> Result<Vec<Stored>> {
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

async fn fetch(db: &mut Connection, known: Vec<Arc<ServiceRevision>>) -> Result<Vec<Fetched>> {
    let mut given = Rows::default();
    for current in &known {
        given.push_for(
            &current.id,
            [integer("known_revision", current.revision.number)],
        );
    }
    let select = "SELECT g.ordinal, s.*, t.team, l.body AS lifecycle FROM given g CROSS JOIN services s
                  LEFT JOIN service_teams t ON t.environment = s.environment AND t.service = s.name
                  LEFT JOIN service_lifecycles l ON l.environment = s.environment AND l.service = s.name
                  WHERE s.environment = g.environment AND s.name = g.service";
    let mut services = given.look_up(db, select).await?;
    let mut open_rollouts = version_status::open(db, &given).await?;
    let mut histories = conflicts::known_revisions(db, &given).await?;
    let mut overrides = overrides::of(db, &given).await?;
    let mut uses = switches::uses(db, &given).await?;
    let mut ramp_downs = switches::ramp_downs(db, &given).await?;

    let mut wanted_policy_versions = Rows::default();
    let mut wanted_trackers = Rows::default();
    for (index, current) in known.iter().enumerate() {
        let missing = |rows: &[AnyRow], column: &str| {
            let version: u64 = rows.first()?.number(column).ok()?;
            current.find_version(version).is_none().then_some(version)
        };
        let stable = integer(
            "stable_version",
            missing(&services[index], "policy_version"),
        );
        let candidate = integer(
            "candidate_version",
            missing(&open_rollouts[index], "version"),
        );
        wanted_policy_versions.push_for(&current.id, [stable, candidate]);
        let first = revisions::first_to_keep(&histories[index]).max(current.next_number());
        wanted_trackers.push_for(&current.id, [integer("first_revision", first)]);
    }
    let mut policy_versions = policies::stable_and_candidate(db, &wanted_policy_versions).await?;
    let mut trackers = revisions::from_first(db, &wanted_trackers).await?;

    let mut fetched = Vec::new();
    for (index, known) in known.into_iter().enumerate() {
        fetched.push(Fetched {
            known,
            service: std::mem::take(&mut services[index]),
            open_rollout: std::mem::take(&mut open_rollouts[index]),
            policy_versions: std::mem::take(&mut policy_versions[index]),
            known_revisions: std::mem::take(&mut histories[index]),
            trackers: std::mem::take(&mut trackers[index]),
            overrides: std::mem::take(&mut overrides[index]),
            uses: std::mem::take(&mut uses[index]),
            ramp_downs: std::mem::take(&mut ramp_downs[index]),
        });
    }
    Ok(fetched)
}

impl Fetched {
    fn decode(&self) -> Result<Stored> {
        let row = self.service.first().ok_or(sqlx::Error::RowNotFound)?;
        let mut current = ServiceRevision::empty(self.known.id.clone());

        let trackers = readable("revisions", &self.trackers, revisions::tracker);
        current.revision = trackers
            .last()
            .map_or(&self.known.revision, |last| &last.revision)
            .clone();
        current.issued_at = trackers
            .last()
            .map_or(self.known.issued_at, |last| last.saved_at);
        current.team = row.optional("team")?;
        current.lifecycle = Arc::new(row.json("lifecycle").unwrap_or_default());
        current.recovery_baseline = row.number("opened_on")?;
        current.known_revisions = self.known.known_revisions.clone();
        current
            .known_revisions
            .extend(&readable("revisions", &self.known_revisions, |row| {
                row.parsed::<String>("id")
            }));

        current.partly_read = self.known.partly_read.clone();
        if let Some(version) = row.integer("policy_version")? {
            current.policy =
                Some(self.find_version(version.cast_unsigned(), &mut current.partly_read)?);
        }
        if let Some(open) = self.open_rollout.first() {
            let candidate = self.find_version(open.number("version")?, &mut current.partly_read)?;
            let record = version_status::open_record(open, current.policy_version())?;
            current.rollout = Some(Arc::new(ActiveRollout { candidate, record }));
        }

        for row in &self.overrides {
            match overrides::decode(row) {
                Ok(active) => current.overrides.push(active),
                Err(_) => current.carried.push(overrides::decode_carried(row)),
            }
        }
        current.uses = readable("switch_uses", &self.uses, |row| row.json("body"));
        current.ramp_downs = readable("stepped_releases", &self.ramp_downs, |row| row.json("body"));
        // Agents report the conflict and their own presence again, so nothing is lost if these
        // columns cannot be read.
        current.conflict = row.json("conflict").ok().map(Arc::new);
        let roster = row.json("roster").unwrap_or_default();
        Ok(Stored {
            current,
            roster,
            trackers,
            changes: RecentChanges::default(),
        })
    }

    fn find_version(
        &self,
        version: u64,
        partly_read: &mut BTreeSet<u64>,
    ) -> Result<Arc<PolicyVersion>> {
        if let Some(known) = self.known.find_version(version) {
            return Ok(known.clone());
        }
        let row = self
            .policy_versions
            .iter()
            .find(|row| row.number("version").ok() == Some(version));
        if let Some(Ok(policy_version)) = row.map(policies::whole_policy_version) {
            return Ok(Arc::new(policy_version));
        }
        partly_read.insert(version);
        policies::partial_policy_version(&self.known.id, version, row).map(Arc::new)
    }
}

/// Inserts new services, and records which policy version is in force with each one's team and
/// lifecycle.
pub(super) fn save(statements: &mut Statements, edits: &[Edit]) -> Result<()> {
    let mut rows = Rows::default();
    let mut teams = Rows::default();
    let mut lifecycles = Rows::default();
    for Edit { before, after } in edits {
        if before.lifecycle != after.lifecycle {
            lifecycles.push_for(&after.id, [text("body", to_json(&*after.lifecycle)?)]);
        }
        if before.team != after.team {
            teams.push_for(&after.id, [text("team", after.team.as_deref())]);
        }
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
    statements.insert(&rows, "services", on_conflict)?;
    let on_conflict = "ON CONFLICT (environment, service) DO UPDATE SET team = excluded.team";
    statements.insert(&teams, "service_teams", on_conflict)?;
    let on_conflict = "ON CONFLICT (environment, service) DO UPDATE SET body = excluded.body";
    statements.insert(&lifecycles, "service_lifecycles", on_conflict)
}

/// Saves each service's list of agents, and their acknowledgements.
pub async fn save_unsaved(db: &mut Connection, services: &[(&ServiceId, &Unsaved)]) -> Result<()> {
    let mut rosters = Rows::default();
    let mut answers = Vec::new();
    for &(id, unsaved) in services {
        if let Some(roster) = &unsaved.roster {
            rosters.push_for(id, [text("roster", to_json(roster)?)]);
        }
        for tracker in &unsaved.trackers {
            answers.push((id, tracker));
        }
    }
    let update = "UPDATE services SET roster = g.roster FROM given g
                  WHERE services.environment = g.environment AND services.name = g.service";
    rosters.execute(db, update).await?;
    revisions::save_answers(db, &answers).await
}
