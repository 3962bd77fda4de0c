//! Remembers how a service has recently been changed.
//!
//! A diagnosis must work while the store is down, so it cannot read the audit log. Each server
//! instead notes the differences between the revisions that it publishes. When it starts, it
//! reads the earlier ones from the store.

use std::{sync::Arc, time::Duration};

use fusebox_api::{Action, Override, Subject};
use fusebox_shared::Time;

use crate::model::{
    ack_tracker::AckTracker,
    service_revision::{PolicyVersion, ServiceRevision},
};

/// How long before an incident a change is still worth mentioning.
pub const CHANGE_WINDOW: Duration = Duration::from_secs(30 * 60);
const MAX_RELEASED: usize = 20;

#[derive(Clone, Default)]
pub struct RecentChanges {
    pub(super) policy: Option<PolicyChange>,
    /// The overrides that have ended, oldest first.
    pub(super) released: Vec<Released>,
}

/// The latest policy version to have reached any of a service's instances.
#[derive(Clone)]
pub(super) struct PolicyChange {
    /// The version that was stable before it.
    pub from: Arc<PolicyVersion>,
    pub to: Arc<PolicyVersion>,
    pub steps: PolicySteps,
}

/// How a policy version spread over a service's instances.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PolicySteps {
    pub version: u64,
    /// When it reached its first instance.
    pub first_at: Time,
    /// When it last reached more of them.
    pub last_at: Time,
    pub rolled_back_at: Option<Time>,
}

#[derive(Clone)]
pub(super) struct Released {
    pub ended: Override,
    pub at: Time,
}

/// Returns the newest version that any instance has been given, and the number of its canaries.
fn newest_running(revision: &ServiceRevision) -> Option<(&Arc<PolicyVersion>, usize)> {
    match &revision.rollout {
        Some(open) if !open.record.canaries.is_empty() => {
            Some((&open.candidate, open.record.canaries.len()))
        }
        _ => Some((revision.policy.as_ref()?, 0)),
    }
}

impl PolicySteps {
    fn begin(version: u64, at: Time) -> Self {
        Self {
            version,
            first_at: at,
            last_at: at,
            rolled_back_at: None,
        }
    }

    /// Finds the latest change of policy among a service's revisions, if it is recent.
    pub fn latest_in(revisions: &[AckTracker], now: Time) -> Option<Self> {
        let mut latest: Option<Self> = None;
        // This is the newest version that any instance runs, and the number of its canaries.
        let mut running = (0, 0);
        for revision in revisions {
            let at = revision.saved_at;
            let next = match revision.subject {
                Subject::Policy { version } => (version, 0),
                // With no canary, only earlier versions run.
                Subject::Rollout {
                    version,
                    canaries: 0,
                } => (running.0.min(version.saturating_sub(1)), 0),
                Subject::Rollout { version, canaries } => (version, canaries),
                Subject::Service | Subject::Override { .. } => continue,
            };
            // If the list begins with a rollback, the version that it undid is not in the list.
            let is_first_rollback = running.0 == 0 && revision.action == Action::RollBack;
            if next.0 > running.0 && !is_first_rollback {
                latest = Some(Self::begin(next.0, at));
            } else if let Some(steps) = &mut latest
                && steps.version == running.0
            {
                if next.0 < running.0 {
                    steps.rolled_back_at = Some(at);
                } else if next != running {
                    steps.last_at = at;
                }
            }
            running = next;
        }
        latest.filter(|steps| now.since(steps.last_at) < CHANGE_WINDOW)
    }
}

impl RecentChanges {
    /// Adds an override that ended before this server started. Call it for the oldest first.
    pub fn recall_release(&mut self, ended: Override, at: Time) {
        if self.released.len() == MAX_RELEASED {
            self.released.remove(0);
        }
        self.released.push(Released { ended, at });
    }

    /// Adds a change of policy from before this server started.
    pub fn recall_policy(
        &mut self,
        from: Arc<PolicyVersion>,
        to: Arc<PolicyVersion>,
        steps: PolicySteps,
    ) {
        self.policy = Some(PolicyChange { from, to, steps });
    }

    /// Notes what has changed from the revision `last` to `next`.
    pub fn record(&mut self, last: &ServiceRevision, next: &ServiceRevision) {
        let at = next.issued_at;
        self.record_policy(last, next);
        for ended in &last.overrides {
            if next.overrides.iter().all(|active| active.id != ended.id) {
                let ended = ended.clone();
                self.released.push(Released { ended, at });
            }
        }
        self.released
            .retain(|released| at.since(released.at) < CHANGE_WINDOW);
        let excess = self.released.len().saturating_sub(MAX_RELEASED);
        self.released.drain(..excess);
    }

    fn record_policy(&mut self, last: &ServiceRevision, next: &ServiceRevision) {
        let at = next.issued_at;
        let (Some((before, canaries_before)), Some((after, canaries_after)), Some(stable)) =
            (newest_running(last), newest_running(next), &last.policy)
        else {
            return;
        };
        if after.version > before.version {
            self.policy = Some(PolicyChange {
                from: stable.clone(),
                to: after.clone(),
                steps: PolicySteps::begin(after.version, at),
            });
        } else if let Some(change) = &mut self.policy
            && change.to.version == before.version
        {
            if after.version < before.version {
                change.steps.rolled_back_at = Some(at);
            } else if canaries_after != canaries_before {
                change.steps.last_at = at;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use fusebox_shared::protocol::Revision;

    use super::*;
    use crate::access::user_source;

    /// Returns the version, and the seconds of its first step, its last step and its rollback. The
    /// revisions are a second apart.
    fn latest(revisions: &[(Action, Subject)], now: i64) -> Option<(u64, i64, i64, Option<i64>)> {
        let mut trackers = Vec::new();
        for (second, (action, subject)) in (0..).zip(revisions) {
            trackers.push(AckTracker {
                revision: Revision {
                    number: 1,
                    id: String::new(),
                },
                saved_at: Time(second * 1000),
                source: user_source(&"ana".parse().unwrap()),
                action: *action,
                subject: subject.clone(),
                applied: 0,
                pending: Default::default(),
            });
        }
        let steps = PolicySteps::latest_in(&trackers, Time(now * 1000))?;
        let second = |time: Time| time.0 / 1000;
        Some((
            steps.version,
            second(steps.first_at),
            second(steps.last_at),
            steps.rolled_back_at.map(second),
        ))
    }

    #[test]
    fn the_latest_change_of_policy_is_found_among_stored_revisions() {
        let apply = |version| (Action::ApplyPolicy, Subject::Policy { version });
        let roll_back = |version| (Action::RollBack, Subject::Policy { version });
        let stage =
            |version, canaries| (Action::StartRollout, Subject::Rollout { version, canaries });

        assert_eq!(latest(&[apply(1), apply(2)], 9), Some((2, 1, 1, None)));
        assert_eq!(latest(&[apply(1), apply(2)], 1801), None);
        assert_eq!(
            latest(&[apply(2), roll_back(1)], 9),
            Some((2, 0, 0, Some(1)))
        );
        assert_eq!(latest(&[roll_back(1)], 9), None);
        assert_eq!(
            latest(&[apply(2), roll_back(1), roll_back(2)], 9),
            Some((2, 2, 2, None))
        );
        assert_eq!(
            latest(&[stage(2, 1), stage(2, 0), stage(2, 1)], 9),
            Some((2, 2, 2, None))
        );
        assert_eq!(latest(&[apply(1), stage(2, 0)], 9), Some((1, 0, 0, None)));
        assert_eq!(
            latest(&[stage(2, 1), stage(2, 3), stage(2, 3)], 9),
            Some((2, 0, 1, None))
        );
        assert_eq!(latest(&[stage(2, 1), apply(2)], 9), Some((2, 0, 1, None)));
        assert_eq!(
            latest(&[stage(2, 1), stage(2, 0)], 9),
            Some((2, 0, 0, Some(1)))
        );
    }
}
