//! Summarises a service's agents by instance name, which is how a rollout chooses and follows its
//! canaries.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{Name, Time, protocol::STALE_AFTER};

use crate::{
    fleet::{Fleet, clock::WallClock},
    model::service_revision::ServiceRevision,
    secret,
};

/// The state of one instance. If several agents share its name, each field holds the worst of their
/// values.
#[derive(Clone)]
pub struct InstanceStatus {
    pub last_seen: Time,
    pub is_live: bool,
    /// The policy version that it runs.
    pub runs: Option<u64>,
    /// Why it rejected the policy of the current revision.
    pub rejection: Option<String>,
}

/// A service's instances, by name.
#[derive(Clone, Default)]
pub struct Instances(pub BTreeMap<Name, InstanceStatus>);

impl Instances {
    pub fn of(fleet: &Fleet, current: &ServiceRevision, now: Time, clock: WallClock) -> Self {
        let mut instances = BTreeMap::<Name, InstanceStatus>::new();
        for (id, agent) in fleet.agents() {
            let ack = agent
                .ack()
                .filter(|ack| ack.revision == current.revision && ack.conflict.is_none());
            let last_seen = clock.time_of(agent.last_seen);
            let status = InstanceStatus {
                last_seen,
                is_live: agent.heard && now.since(last_seen) < STALE_AFTER,
                runs: agent
                    .status
                    .as_ref()
                    .and_then(|status| status.policy_version)
                    .filter(|_| !agent.is_in_conflict()),
                rejection: ack.and_then(|ack| ack.policy_rejected.clone()),
            };
            let worst = instances
                .entry(id.name.clone())
                .or_insert_with(|| status.clone());
            worst.last_seen = worst.last_seen.min(status.last_seen);
            worst.is_live &= status.is_live;
            worst.runs = worst.runs.min(status.runs);
            worst.rejection = worst.rejection.take().or(status.rejection);
        }
        Self(instances)
    }

    /// Returns the live instances that are not canaries.
    pub fn non_canaries<'a>(
        &'a self,
        canaries: &'a BTreeSet<Name>,
    ) -> impl Iterator<Item = &'a Name> {
        self.0
            .iter()
            .filter(|(name, status)| status.is_live && !canaries.contains(*name))
            .map(|(name, _)| name)
    }

    /// Counts the instances that a stage's percentage is taken of: the canaries, and the others
    /// that are live.
    pub fn count_eligible(&self, canaries: &BTreeSet<Name>) -> u32 {
        (canaries.len() + self.non_canaries(canaries).count()) as u32
    }

    /// Whether every instance that a restarted server remembers has had its time to reconnect.
    pub fn is_settled(&self, now: Time) -> bool {
        self.0
            .values()
            .all(|status| status.is_live || now.since(status.last_seen) >= STALE_AFTER)
    }

    /// Adds canaries until there are `size`, and returns those that it added. The order differs by
    /// version, so that no instance is always first.
    pub fn fill(&self, canaries: &mut BTreeSet<Name>, size: u32, version: u64) -> Vec<Name> {
        let mut added: Vec<_> = self.non_canaries(canaries).cloned().collect();
        added.sort_by_cached_key(|name| {
            (
                self.0[name].rejection.is_some(),
                secret::hash(&format!("{version} {name}")),
            )
        });
        added.truncate((size as usize).saturating_sub(canaries.len()));
        added.sort();
        canaries.extend(added.iter().cloned());
        added
    }
}
