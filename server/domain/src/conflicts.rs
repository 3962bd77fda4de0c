//! What agents say that they hold from another history, and how it differs from the store. No I/O.

use std::{collections::BTreeSet, time::Duration};

use fusebox_api::{AtExpiry, Conflict, Difference, Override, Source};
use fusebox_shared::{
    Time,
    lever::{Control, OverrideKind, Position},
    policy,
    policy::Policy,
    protocol::{Snapshot, SnapshotOverride, SnapshotPolicy},
    text::{clipped, plain},
};
use serde::Deserialize;

pub use crate::model::claim::Claim;

use crate::{
    error::{Error, Result},
    model::current::Current,
    overrides::rules,
    secret,
};

const MOST_REVISIONS: usize = 100;
const MOST_UNKNOWN: usize = 100;
/// Far below where a number would stop fitting in the store, or in a browser.
const HIGHEST_NUMBER: u64 = 1 << 40;
const MOST_OVERRIDES: usize = 2000;
/// The least that an adopted override gets if its agent cannot say when it expires.
const ADOPTED_FOR: Duration = Duration::from_secs(3600);
/// What it gets if it expired while the store did not have it, so that nobody could extend it.
const NOTICE: Duration = Duration::from_secs(600);

/// Whether agents in conflict take it.
fn is_fresh(held: &Override, current: &Current) -> bool {
    held.revision > current.opened_on
}

/// When an adopted override expires, and what happens then. `stored` is the store's older record of it.
fn adopted_expiry(held: &SnapshotOverride, stored: Option<&Override>, now: Time) -> (Time, AtExpiry) {
    if let Some(expiry) = &held.expiry {
        let until = if expiry.at > now { expiry.at } else { now + NOTICE };
        return (until, if expiry.release { AtExpiry::Release } else { AtExpiry::Hold });
    }
    let until = stored.map_or(now, |stored| stored.until).max(now + ADOPTED_FOR);
    // One that has changed since was engaged again, with a choice that nobody knows now.
    let unchanged = stored.filter(|stored| stored.kind == held.kind && stored.percent == held.percent);
    (until, unchanged.map_or(AtExpiry::Hold, |stored| stored.at_expiry))
}

impl Claim {
    pub fn of(held: Snapshot, current: &Current) -> Result<Self> {
        let Snapshot { revision, issued_at, policy, overrides, .. } = held;
        if revision.number > HIGHEST_NUMBER || revision.id.parse::<fusebox_shared::Name>().is_err() {
            return Err(Error::invalid("revision", "no server has made such a revision"));
        }
        let unreadable = |field, why: String| Error::invalid(field, clipped(&why, 500));
        let policy: Option<SnapshotPolicy> =
            serde_json::from_value(policy).map_err(|why| unreadable("policy", why.to_string()))?;
        if let Some(it) = &policy {
            let (rules, _) = Policy::from_document(&it.document).map_err(|why| unreadable("policy", why))?;
            if rules.service != current.id.name {
                return Err(Error::invalid("policy", "it is another service's"));
            }
        }
        let offered: Vec<serde_json::Value> =
            serde_json::from_value(overrides).map_err(|why| unreadable("overrides", why.to_string()))?;
        let mut overrides = Vec::new();
        let mut unknown = Vec::new();
        for held in &offered {
            match (SnapshotOverride::deserialize(held), held["kind"].as_str()) {
                (Ok(known), _) => overrides.push(known),
                (Err(_), Some(kind)) if kind.parse::<OverrideKind>().is_err() => {
                    let target = held["target"].as_str().unwrap_or("the service");
                    unknown.push(clipped(&plain(&format!("{kind} on {target}")), 200));
                }
                (Err(why), _) => return Err(unreadable("overrides", why.to_string())),
            }
        }
        unknown.truncate(MOST_UNKNOWN);
        // An override that the agent took as fresh is the store's, unless another restore has made it old since.
        let is_old_now = |id: &str| {
            current.conflict.is_some()
                && current.overrides.iter().any(|stored| stored.id == id && !is_fresh(stored, current))
        };
        overrides.retain(|held| !held.kind.is_permissive() && (!held.fresh || is_old_now(&held.id)));
        rules::has_room(&Current::before_the_first(current.id.clone()), overrides.len())?;
        let (revisions, highest) = ([revision.id.clone()].into(), revision.number);
        Ok(Self { revisions, highest, revision, issued_at, policy, overrides, unknown })
    }

    /// The newer stands for both. Under one revision, the stable version does, and not a candidate.
    pub fn with(&self, other: Self) -> Self {
        let rank = |it: &Self| {
            (
                it.issued_at,
                it.revision.number,
                std::cmp::Reverse(it.policy.as_ref().map_or(u64::MAX, |it| it.version)),
            )
        };
        let (mut revisions, highest) = (self.revisions.clone(), self.highest.max(other.highest));
        if revisions.len() >= MOST_REVISIONS && !revisions.contains(&other.revision.id) {
            return self.clone();
        }
        revisions.insert(other.revision.id.clone());
        let (mut newer, older) =
            if rank(&other) > rank(self) { (other, self.clone()) } else { (self.clone(), other) };
        if newer.revision == older.revision {
            // If the store goes backwards again, an agent keeps more overrides under the same revision.
            let known: BTreeSet<String> = newer.overrides.iter().map(|held| held.id.clone()).collect();
            newer.overrides.extend(older.overrides.into_iter().filter(|held| !known.contains(&held.id)));
            newer.overrides.truncate(MOST_OVERRIDES);
        }
        Self { revisions, highest, ..newer }
    }

    /// Its policy, unless it has none or the store's is the same in effect.
    pub fn other_policy(&self, current: &Current) -> Option<Policy> {
        let (rules, _) = Policy::from_document(&self.policy.as_ref()?.document).ok()?;
        Some(rules).filter(|rules| current.rules() != Some(rules))
    }

    /// Whether agents would notice nothing if they took the store's revision, now or when an override expires.
    pub fn is_harmless(&self, current: &Current) -> bool {
        self.overrides.is_empty()
            && self.unknown.is_empty()
            && current.overrides.iter().all(|held| is_fresh(held, current))
            && current.rollout.is_none()
            && self.other_policy(current).is_none()
            && self.policy.is_some() == current.policy.is_some()
    }

    /// The overrides that agents run, as the store would hold them from revision `number` on.
    pub fn adopted(&self, current: &Current, source: &Source, number: u64, now: Time) -> Vec<Override> {
        let adopt = |it: &SnapshotOverride| {
            let known = current.overrides.iter().find(|held| held.id == it.id && !is_fresh(held, current));
            let (until, at_expiry) = adopted_expiry(it, known, now);
            Override {
                id: known.map_or_else(secret::id, |held| held.id.clone()),
                version: known.map_or(1, |held| held.version + 1),
                environment: current.id.environment.clone(),
                service: current.id.name.clone(),
                kind: it.kind,
                target: it.target.clone(),
                percent: it.percent,
                source: known.map_or(source, |held| &held.source).clone(),
                reason: known
                    .map_or("Adopted from the agents, after the store lost it", |held| &held.reason)
                    .into(),
                engaged_at: known.map_or(now, |held| held.engaged_at),
                until,
                at_expiry,
                overdue: false,
                release_at: None,
                revision: number,
            }
        };
        let fresh = current.overrides.iter().filter(|held| is_fresh(held, current)).cloned();
        let mut all = Vec::from_iter(self.overrides.iter().map(adopt).chain(fresh));
        all.sort_by(|a, b| (a.engaged_at, &a.id).cmp(&(b.engaged_at, &b.id)));
        all.dedup_by(|a, b| a.id == b.id);
        all
    }

    pub fn shown(&self, current: &Current, agents: u32) -> Conflict {
        let fresh = current
            .overrides
            .iter()
            .filter(|held| is_fresh(held, current))
            .map(|held| (held.control(), held.position()));
        let theirs =
            Vec::from_iter(self.overrides.iter().map(|held| (held.control(), held.position())).chain(fresh));
        let controls =
            current.overrides.iter().map(Override::control).chain(theirs.iter().map(|(it, _)| it.clone()));
        let of_control = |control: Control| {
            let position =
                theirs.iter().filter(|(it, _)| *it == control).map(|(_, position)| *position).max();
            let (agents, store) =
                (position.unwrap_or(Position::NORMAL).to_string(), current.position(&control).to_string());
            Difference { what: control.to_string(), agents, store }
        };
        let mut differences = Vec::from_iter(BTreeSet::from_iter(controls).into_iter().map(of_control));
        differences.extend(self.unknown.iter().map(|what| Difference {
            what: what.clone(),
            agents: "engaged".into(),
            store: "unknown to this server, so it cannot be adopted".into(),
        }));
        let version = |it: Option<u64>| it.map_or("none".into(), |version| format!("version {version}"));
        let (other, or_none) = (self.other_policy(current), |it: Option<String>| it.unwrap_or("none".into()));
        if other.is_some() || self.policy.is_none() != current.policy.is_none() {
            let (agents, store) =
                (version(self.policy.as_ref().map(|it| it.version)), version(current.policy_version()));
            differences.push(Difference { what: "policy".into(), agents, store });
        }
        let fields = other
            .zip(current.rules())
            .into_iter()
            .flat_map(|(theirs, ours)| policy::diff(Some(ours), &theirs));
        differences.extend(fields.map(|it| Difference {
            what: it.field,
            agents: or_none(it.after),
            store: or_none(it.before),
        }));
        Conflict { revision: self.revision.clone(), issued_at: self.issued_at, agents, differences }
    }
}
