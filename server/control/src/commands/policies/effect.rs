//! Decides what one policy document would do to its service.

use fusebox_domain::{Error, Result, model::service_revision::ServiceRevision};
use fusebox_shared::policy::ParsedPolicy;

use crate::queries::policy_checks;

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    /// The document is the service's latest version already.
    Nothing,
    /// The same, but the service is to be restored, or recorded as coming from the repository.
    Track,
    NewVersion,
    /// The document is the stable version, so it ends the rollout or the wait for approval.
    CancelCandidate,
}

impl Effect {
    /// Fails if the service cannot take the document now. `skips_rollout` is true if a new version
    /// would go to every instance at once.
    pub fn of(
        written: &ParsedPolicy,
        current: &ServiceRevision,
        skips_rollout: bool,
    ) -> Result<Self> {
        // A rollout that has no canary yet gives way to the same text going to every instance.
        let replaces_rollout = skips_rollout
            && current
                .rollout
                .as_ref()
                .is_some_and(|open| !open.is_proposal() && open.record.canaries.is_empty());
        if current.latest().is_some_and(|latest| latest.is(written)) && !replaces_rollout {
            return Ok(Self::Nothing);
        }
        if let Some(open) = &current.rollout {
            if current
                .policy
                .as_ref()
                .is_some_and(|stable| stable.is(written))
            {
                return Ok(Self::CancelCandidate);
            }
            if !open.record.canaries.is_empty() {
                let service = &current.id.name;
                let detail = format!(
                    "{service} has {}. Let that rollout finish, make it stable, or roll it back first.",
                    open.summary().sentence()
                );
                return Err(Error::conflict("rollout_in_progress", detail));
            }
        }
        policy_checks::keeps_engaged_switches(current, &written.policy)?;
        Ok(Self::NewVersion)
    }
}
