//! Retires the services that a repository applied before, and that its files no longer have.

use std::sync::Arc;

use fusebox_domain::{Result, access::permissions::Permission};

use super::{ApplyRun, MAX_BATCH_SERVICES};
use crate::{
    commands::{retirement, transitions},
    registry::ServiceHandle,
    writer::WriteRequest,
};

impl ApplyRun<'_> {
    fn is_abandoned(&self, service: &ServiceHandle) -> bool {
        let current = service.current();
        self.source.as_ref().is_some_and(|source| {
            source
                .kept
                .as_ref()
                .is_some_and(|kept| !kept.contains(&service.id.name))
                && current
                    .lifecycle
                    .is_managed_by(&source.provenance.repository)
                && !current.is_retired()
        })
    }

    pub(super) fn abandoned(&self) -> Vec<Arc<ServiceHandle>> {
        let mut services = self.registry.services(&self.environment);
        services.retain(|service| self.is_abandoned(service));
        services
    }

    pub(super) fn require_right_to_prune(&self, service: &ServiceHandle) -> Result<()> {
        self.caller.map_or(Ok(()), |caller| {
            caller.require(Permission::EditPolicies, service.current().asset())
        })
    }

    /// Fails if the service cannot be retired now. That stops no other service.
    pub(super) fn require_prunable(&self, service: &ServiceHandle) -> Result<()> {
        if let Some(source) = &self.source {
            source.require_no_drift(&service.current(), None)?;
        }
        retirement::require_unused(service)
    }

    pub(super) async fn prune(&mut self, request: &WriteRequest) -> Result<()> {
        for batch in self.abandoned().chunks(MAX_BATCH_SERVICES) {
            let mut change = request.begin_large().await?;
            let mut retired = Vec::new();
            for service in batch {
                // Someone may have changed it while this waited for the write lock.
                if !self.is_abandoned(service) {
                    continue;
                }
                self.require_right_to_prune(service)?;
                if let Err(obstacle) = self.require_prunable(service) {
                    self.progress.conflicts.push(obstacle);
                    continue;
                }
                let mut transition = transitions::begin(&change, service, Some(&self.reason));
                transition.retire(true, None);
                transitions::save(&mut change, service, transition).await?;
                retired.push(service.id.name.clone());
            }
            change.commit_keeping(None).await?;
            self.progress.record_retired(retired);
        }
        Ok(())
    }
}
