//! Compares what diverged agents run with what the store holds, so that an operator can adopt or
//! discard it.
//!
//! When the store goes backwards, as after a restore, agents run a revision that it does not have.
//! They keep their policy and their protective overrides, and report them. They also accept *fresh*
//! overrides, which are those written since the server came up on this store.

use std::{collections::BTreeSet, time::Duration};

use fusebox_api::{AtExpiry, Conflict, Difference, Override, Source};
use fusebox_shared::{
    Time,
    audience::Audience,
    control::{Control, ControlState, OverrideKind},
    policy,
    policy::Policy,
    protocol::{Snapshot, SnapshotOverride, SnapshotPolicy},
    text::{plain, truncate},
};
use serde::Deserialize;

use crate::{
    error::{Error, Result},
    fleet::unknown::kind_of,
    model::{diverged_state::DivergedState, service_revision::ServiceRevision},
    overrides::rules,
    secret,
};

/// The ids of what a relay makes from its emergency file begin with this. The store never had them.
pub const EMERGENCY_PREFIX: &str = "emergency-";
const MAX_REVISIONS: usize = 100;
const MAX_UNKNOWN_OVERRIDES: usize = 100;
/// This is far below the largest number that the store and a browser can hold.
const MAX_REVISION_NUMBER: u64 = 1 << 40;
const MAX_OVERRIDES: usize = 2000;
/// An adopted override lasts at least this long if its agent cannot say when it expires.
const MIN_ADOPTED_DURATION: Duration = Duration::from_secs(3600);
/// An adopted override lasts this long if it expired while the store did not have it, since nobody
/// could extend it then.
const NOTICE_PERIOD: Duration = Duration::from_secs(600);

/// Whether diverged agents accept this override.
fn is_fresh(active: &Override, current: &ServiceRevision) -> bool {
    active.revision > current.recovery_baseline
}

/// Returns when an adopted override expires, and what happens then. `stored` is the store's older
/// record of it.
fn adopted_expiry(
    active: &SnapshotOverride,
    stored: Option<&Override>,
    now: Time,
) -> (Time, AtExpiry) {
    if let Some(expiry) = &active.expiry {
        let until = if expiry.at > now {
            expiry.at
        } else {
            now + NOTICE_PERIOD
        };
        return (
            until,
            if expiry.release {
                AtExpiry::Release
            } else {
                AtExpiry::Hold
            },
        );
    }
    let until = stored
        .map_or(now, |stored| stored.until)
        .max(now + MIN_ADOPTED_DURATION);
    // If it has changed since that record, it was engaged again and its choice at expiry is
    // unknown.
    let unchanged =
        stored.filter(|stored| stored.kind == active.kind && stored.percent == active.percent);
    (
        until,
        unchanged.map_or(AtExpiry::Hold, |stored| stored.at_expiry),
    )
}

impl DivergedState {
    /// Reads and validates the snapshot that a diverged agent says it runs.
    pub fn of(snapshot: Snapshot, current: &ServiceRevision) -> Result<Self> {
        let Snapshot {
            revision,
            issued_at,
            policy,
            overrides,
            ..
        } = snapshot;
        if revision.number > MAX_REVISION_NUMBER
            || revision.id.parse::<fusebox_shared::Name>().is_err()
        {
            return Err(Error::invalid(
                "revision",
                "no server has made such a revision",
            ));
        }
        let unreadable = |field, why: String| Error::invalid(field, truncate(&why, 500));
        let policy: Option<SnapshotPolicy> =
            serde_json::from_value(policy).map_err(|why| unreadable("policy", why.to_string()))?;
        if let Some(reported) = &policy {
            let (parsed, _) = Policy::from_document(&reported.document)
                .map_err(|why| unreadable("policy", why))?;
            if parsed.service != current.id.name {
                return Err(Error::invalid("policy", "it is another service's"));
            }
        }
        let offered: Vec<serde_json::Value> = serde_json::from_value(overrides)
            .map_err(|why| unreadable("overrides", why.to_string()))?;
        let mut overrides = Vec::new();
        let mut unknown = Vec::new();
        for active in &offered {
            match (
                SnapshotOverride::deserialize(active),
                kind_of(active).as_str(),
            ) {
                (Ok(known), _) => overrides.push(known),
                (Err(_), Some(kind)) if kind.parse::<OverrideKind>().is_err() => {
                    let target = active["target"].as_str().unwrap_or("the service");
                    unknown.push(truncate(&plain(&format!("{kind} on {target}")), 200));
                }
                (Err(why), _) => return Err(unreadable("overrides", why.to_string())),
            }
        }
        unknown.truncate(MAX_UNKNOWN_OVERRIDES);
        // An override that the agent accepted as fresh is already in the store. It is part of the
        // conflict only if a second restore has made it old since.
        let is_old_now = |id: &str| {
            current.conflict.is_some()
                && current
                    .overrides
                    .iter()
                    .any(|stored| stored.id == id && !is_fresh(stored, current))
        };
        overrides.retain(|active| {
            !active.kind.is_permissive()
                && !active.id.starts_with(EMERGENCY_PREFIX)
                && (!active.fresh || is_old_now(&active.id))
        });
        rules::has_room(&ServiceRevision::empty(current.id.clone()), overrides.len())?;
        Ok(Self {
            revisions: [revision.id.clone()].into(),
            highest: revision.number,
            revision,
            issued_at,
            policy,
            overrides,
            unknown,
        })
    }

    /// Merges another agent's report into this one. The newer report wins. If both have the same
    /// revision, the stable version wins over a candidate.
    pub fn with(&self, other: Self) -> Self {
        let rank = |state: &Self| {
            let version = state
                .policy
                .as_ref()
                .map_or(u64::MAX, |policy| policy.version);
            (
                state.issued_at,
                state.revision.number,
                std::cmp::Reverse(version),
            )
        };
        let mut revisions = self.revisions.clone();
        let highest = self.highest.max(other.highest);
        if revisions.len() >= MAX_REVISIONS && !revisions.contains(&other.revision.id) {
            return self.clone();
        }
        revisions.insert(other.revision.id.clone());
        let (mut newer, older) = if rank(&other) > rank(self) {
            (other, self.clone())
        } else {
            (self.clone(), other)
        };
        if newer.revision == older.revision {
            // If the store goes backwards again, an agent keeps more overrides under the same
            // revision.
            let known: BTreeSet<String> = newer
                .overrides
                .iter()
                .map(|active| active.id.clone())
                .collect();
            newer.overrides.extend(
                older
                    .overrides
                    .into_iter()
                    .filter(|active| !known.contains(&active.id)),
            );
            newer.overrides.truncate(MAX_OVERRIDES);
        }
        Self {
            revisions,
            highest,
            ..newer
        }
    }

    /// Returns the agents' policy, unless they have none or it behaves the same as the store's.
    pub fn other_policy(&self, current: &ServiceRevision) -> Option<Policy> {
        let (policy, _) = Policy::from_document(&self.policy.as_ref()?.document).ok()?;
        (current.stable_policy() != Some(&policy)).then_some(policy)
    }

    /// Whether agents would notice nothing if they took the store's revision, now or when an
    /// override expires.
    pub fn is_harmless(&self, current: &ServiceRevision) -> bool {
        self.overrides.is_empty()
            && self.unknown.is_empty()
            && current
                .overrides
                .iter()
                .all(|active| is_fresh(active, current))
            && current.rollout.is_none()
            && self.other_policy(current).is_none()
            && self.policy.is_some() == current.policy.is_some()
    }

    /// Returns the overrides that the agents run, as the store would hold them from revision
    /// `number` on.
    pub fn adopted(
        &self,
        current: &ServiceRevision,
        source: &Source,
        number: u64,
        now: Time,
    ) -> Vec<Override> {
        let adopt = |reported: &SnapshotOverride| {
            let known = current
                .overrides
                .iter()
                .find(|active| active.id == reported.id && !is_fresh(active, current));
            let (until, at_expiry) = adopted_expiry(reported, known, now);
            Override {
                id: known.map_or_else(secret::id, |active| active.id.clone()),
                version: known.map_or(1, |active| active.version + 1),
                environment: current.id.environment.clone(),
                service: current.id.name.clone(),
                kind: reported.kind,
                audience: reported.audience.clone(),
                target: reported.target.clone(),
                percent: reported.percent,
                source: known.map_or(source, |active| &active.source).clone(),
                reason: known
                    .map_or(
                        "Adopted from the agents, after the store lost it",
                        |active| &active.reason,
                    )
                    .into(),
                engaged_at: known.map_or(now, |active| active.engaged_at),
                until,
                at_expiry,
                overdue: false,
                release_at: None,
                revision: number,
            }
        };
        let fresh = current
            .overrides
            .iter()
            .filter(|active| is_fresh(active, current))
            .cloned();
        let mut all: Vec<_> = self.overrides.iter().map(adopt).chain(fresh).collect();
        all.sort_by(|a, b| (a.engaged_at, &a.id).cmp(&(b.engaged_at, &b.id)));
        all.dedup_by(|a, b| a.id == b.id);
        all
    }

    /// Describes the conflict for the API. `agents` is how many live agents have diverged.
    pub fn to_conflict(&self, current: &ServiceRevision, agents: u32) -> Conflict {
        let mut differences = self.override_differences(current);
        differences.extend(self.policy_differences(current));
        Conflict {
            revision: self.revision.clone(),
            issued_at: self.issued_at,
            agents,
            differences,
        }
    }

    /// Returns a row for each control that either side overrides, and for each override that this
    /// release cannot read.
    fn override_differences(&self, current: &ServiceRevision) -> Vec<Difference> {
        let mut on_agents: Vec<(Control, &Audience, ControlState)> = self
            .overrides
            .iter()
            .map(|active| (active.control(), &active.audience, active.position()))
            .collect();
        for active in &current.overrides {
            if is_fresh(active, current) {
                on_agents.push((active.control(), &active.audience, active.position()));
            }
        }
        let mut rows: BTreeSet<(Control, &Audience)> = current
            .overrides
            .iter()
            .map(|active| (active.control(), &active.audience))
            .collect();
        rows.extend(
            on_agents
                .iter()
                .map(|(control, audience, _)| (control.clone(), *audience)),
        );

        let mut differences = Vec::new();
        for (control, audience) in rows {
            let strongest = on_agents
                .iter()
                .filter(|(other, wider, _)| *other == control && wider.covers(audience))
                .map(|(.., position)| *position)
                .max();
            differences.push(Difference {
                what: format!("{control}{}", audience.with_keys_named()),
                agents: strongest.unwrap_or(ControlState::NORMAL).to_string(),
                store: current.position_for(&control, audience).to_string(),
            });
        }
        for what in &self.unknown {
            differences.push(Difference {
                what: what.clone(),
                agents: "engaged".into(),
                store: "unknown to this server, so it cannot be adopted".into(),
            });
        }
        differences
    }

    /// Returns a row for the version and one for each setting that differs, unless the policies
    /// behave the same.
    fn policy_differences(&self, current: &ServiceRevision) -> Vec<Difference> {
        let describe = |version: Option<u64>| {
            version.map_or("none".into(), |version| format!("version {version}"))
        };
        let other = self.other_policy(current);
        let mut differences = Vec::new();
        if other.is_some() || self.policy.is_none() != current.policy.is_none() {
            differences.push(Difference {
                what: "policy".into(),
                agents: describe(self.policy.as_ref().map(|policy| policy.version)),
                store: describe(current.policy_version()),
            });
        }
        if let Some(on_agents) = &other
            && let Some(stored) = current.stable_policy()
        {
            for change in policy::diff(Some(stored), on_agents) {
                differences.push(Difference {
                    what: change.field,
                    agents: change.after.unwrap_or("none".into()),
                    store: change.before.unwrap_or("none".into()),
                });
            }
        }
        differences
    }
}
