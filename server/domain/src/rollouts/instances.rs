//! Summarises a service's agents by instance name, which is how a rollout chooses and follows its
//! canaries.

use std::collections::{BTreeMap, BTreeSet};

use fusebox_shared::{
    Name, Time,
    labels::{Label, Labels},
    protocol::STALE_AFTER,
};

use crate::{
    fleet::{Fleet, clock::WallClock},
    model::{rollout_record::RolloutRecord, service_revision::ServiceRevision},
    secret,
};

/// The state of one instance. If several agents share its name, each field holds the worst of their
/// values.
#[derive(Clone)]
pub struct InstanceStatus {
    pub last_seen: Time,
    pub is_live: bool,
    pub labels: Labels,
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
                labels: agent.labels().cloned().unwrap_or_default(),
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

    /// Counts the instances that are canaries, or that are live and have any of `labels`.
    pub fn count_with(&self, canaries: &BTreeSet<Name>, labels: &[&Label]) -> u32 {
        let has_one = |name: &&Name| {
            labels
                .iter()
                .any(|label| self.0[*name].labels.contains(label))
        };
        (canaries.len() + self.non_canaries(canaries).filter(has_one).count()) as u32
    }

    /// Returns the stages of a rollout that are still to come, each as its position in the plan and
    /// its size.
    pub fn stages_ahead(&self, record: &RolloutRecord) -> Vec<(usize, u32)> {
        let RolloutRecord {
            plan: Some(plan),
            stage,
            canaries,
            ..
        } = record
        else {
            return Vec::new();
        };
        let eligible = self.count_eligible(canaries);
        plan.stages
            .ahead(stage.next, stage.size, eligible, |labels| {
                self.count_with(canaries, labels)
            })
    }

    /// Returns a label that no live instance has, if the rollout's next step would pass over its
    /// stage for that reason.
    pub fn missing_label<'a>(&self, record: &'a RolloutRecord) -> Option<&'a Label> {
        let next = self
            .stages_ahead(record)
            .first()
            .map_or(usize::MAX, |(position, _)| *position);
        let is_missing = |label: &Label| {
            !self
                .0
                .values()
                .any(|status| status.is_live && status.labels.contains(label))
        };
        let mut stages = record.label_stages();
        let found = stages.find(|(position, label)| {
            (record.stage.next..=next).contains(position) && is_missing(label)
        });
        found.map(|(_, label)| label)
    }

    /// Returns how many canaries the present stage should have if it keeps `canaries`. A stage that
    /// is a label takes every instance that has it, even one that starts later.
    pub fn wanted_canaries(&self, record: &RolloutRecord, canaries: &BTreeSet<Name>) -> u32 {
        let label = record
            .stage
            .next
            .checked_sub(1)
            .and_then(|position| record.label_at(position));
        label.map_or(record.stage.size, |label| {
            self.count_with(canaries, &[label])
        })
    }

    /// Whether every instance that a restarted server remembers has had its time to reconnect.
    pub fn is_settled(&self, now: Time) -> bool {
        self.0
            .values()
            .all(|status| status.is_live || now.since(status.last_seen) >= STALE_AFTER)
    }

    /// Adds canaries until there are `size`, and returns those that it added. Those with the
    /// `preferred` label come first. Otherwise the order differs by version, so that no instance is
    /// always first.
    pub fn fill(
        &self,
        canaries: &mut BTreeSet<Name>,
        size: u32,
        version: u64,
        preferred: Option<&Label>,
    ) -> Vec<Name> {
        let mut added: Vec<_> = self.non_canaries(canaries).cloned().collect();
        added.sort_by_cached_key(|name| {
            (
                preferred.is_some_and(|label| !self.0[name].labels.contains(label)),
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
