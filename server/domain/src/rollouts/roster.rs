//! A service's instances by name, as a rollout sees them.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{Name, Time, protocol::SILENCE};

use crate::{
    fleet::{Fleet, clock::WallClock},
    model::current::Current,
    secret,
};

/// Of namesakes, the worst that is true of any.
#[derive(Clone)]
pub struct Standing {
    pub quiet_since: Time,
    pub is_live: bool,
    pub runs: Option<u64>,
    /// Why it rejected the policy of the current revision.
    pub rejection: Option<String>,
}

#[derive(Clone, Default)]
pub struct Roster(pub BTreeMap<Name, Standing>);

impl Roster {
    pub fn of(fleet: &Fleet, current: &Current, now: Time, clock: WallClock) -> Self {
        let mut roster = BTreeMap::<Name, Standing>::new();
        for (id, member) in fleet.members() {
            let ack = member.ack().filter(|ack| ack.revision == current.revision && ack.conflict.is_none());
            let quiet_since = clock.time_of(member.quiet_since);
            let standing = Standing {
                quiet_since,
                is_live: member.heard && now.since(quiet_since) < SILENCE,
                runs: member
                    .status
                    .as_ref()
                    .and_then(|status| status.policy_version)
                    .filter(|_| !member.is_in_conflict()),
                rejection: ack.and_then(|ack| ack.policy_rejected.clone()),
            };
            let worst = roster.entry(id.name.clone()).or_insert_with(|| standing.clone());
            worst.quiet_since = worst.quiet_since.min(standing.quiet_since);
            worst.is_live &= standing.is_live;
            worst.runs = worst.runs.min(standing.runs);
            worst.rejection = worst.rejection.take().or(standing.rejection);
        }
        Self(roster)
    }

    /// The live instances that are not canaries.
    pub fn spares<'a>(&'a self, canaries: &'a BTreeSet<Name>) -> impl Iterator<Item = &'a Name> {
        self.0.iter().filter(|(name, it)| it.is_live && !canaries.contains(*name)).map(|(name, _)| name)
    }

    /// What a stage's percentage is taken of.
    pub fn instances(&self, canaries: &BTreeSet<Name>) -> u32 {
        (canaries.len() + self.spares(canaries).count()) as u32
    }

    /// Whether every instance that a restarted server remembers has had its time to reconnect.
    pub fn is_settled(&self, now: Time) -> bool {
        self.0.values().all(|it| it.is_live || now.since(it.quiet_since) >= SILENCE)
    }

    /// Adds canaries until there are `size`. The order differs by version, so no instance is always first.
    pub fn fill(&self, canaries: &mut BTreeSet<Name>, size: u32, version: u64) -> Vec<Name> {
        let mut spares: Vec<_> = self.spares(canaries).cloned().collect();
        spares.sort_by_cached_key(|name| {
            (self.0[name].rejection.is_some(), secret::hash(&format!("{version} {name}")))
        });
        spares.truncate((size as usize).saturating_sub(canaries.len()));
        spares.sort();
        canaries.extend(spares.iter().cloned());
        spares
    }
}
