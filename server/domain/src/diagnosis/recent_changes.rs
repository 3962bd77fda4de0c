//! Remembers how a service has recently been changed.
//!
//! A diagnosis must work while the store is down, so it cannot read the audit log. Each server
//! instead notes the differences between the revisions that it publishes.

use std::{sync::Arc, time::Duration};

use fusebox_api::Override;
use fusebox_shared::Time;

use crate::model::service_revision::{PolicyVersion, ServiceRevision};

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

impl RecentChanges {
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
                first_at: at,
                last_at: at,
                rolled_back_at: None,
            });
        } else if let Some(change) = &mut self.policy
            && change.to.version == before.version
        {
            if after.version < before.version {
                change.rolled_back_at = Some(at);
            } else if canaries_after != canaries_before {
                change.last_at = at;
            }
        }
    }
}
