//! Connects the inbound layer to the engine's admission controller, and makes sure that every
//! admitted request gives its permit back.

use std::sync::Arc;

use fusebox_engine::{AdmissionPermit, AdmissionRequest, Quota, Rejected, SharedAdmission, Tick};
use fusebox_shared::counters::Served;

use crate::{clock::Clock, scope::Deadline};

/// A handle to the admission controller that all of an agent's inbound layers share.
#[derive(Clone)]
pub struct Admission {
    pub shared: Arc<SharedAdmission>,
    pub clock: Clock,
}

/// A request in progress. If it is dropped unfinished, because its caller left or its handler
/// panicked, it counts as failed.
pub struct RequestGuard {
    admission: Admission,
    permit: Option<AdmissionPermit>,
    pub deadline: Option<Deadline>,
    pub quota: Option<Quota>,
}

impl Admission {
    pub fn admit(&self, request: AdmissionRequest) -> Result<RequestGuard, Rejected> {
        let now = self.clock.now();
        let permit = self.shared.lock().admit(request, now)?;
        let deadline =
            (permit.deadline != Tick::NEVER).then(|| Deadline(self.clock.instant(permit.deadline)));
        Ok(RequestGuard {
            admission: self.clone(),
            deadline,
            quota: permit.quota,
            permit: Some(permit),
        })
    }
}

impl RequestGuard {
    /// Records how the request was served. Only the first call has an effect.
    pub fn finish(&mut self, served: Served) {
        if let Some(permit) = self.permit.take() {
            let now = self.admission.clock.now();
            self.admission.shared.lock().finish(permit, served, now);
        }
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.finish(Served::Failed);
    }
}
