//! Connects the inbound layer to the engine's admission controller, and makes sure that every
//! admitted request gives its permit back.

use std::{sync::Arc, time::Duration};

use fusebox_engine::{AdmissionPermit, AdmissionRequest, AgentState, BucketLevel, Rejected, Tick};
use fusebox_shared::counters::Served;

use crate::{clock::Clock, scope::Deadline};

/// A handle to the admission controller that all of an agent's inbound layers share.
#[derive(Clone)]
pub struct Admission {
    pub agent: Arc<AgentState>,
    pub clock: Clock,
}

/// A request in progress. If it is dropped unfinished, because its caller left or its handler
/// panicked, it counts as failed.
pub struct RequestGuard {
    admission: Admission,
    permit: Option<AdmissionPermit>,
    /// The time that the head of the response took. It is `None` until then, and for a stream.
    latency: Option<Duration>,
    is_stream: bool,
    is_counted: bool,
    pub deadline: Option<Deadline>,
    pub level: Option<BucketLevel>,
}

impl Admission {
    /// `deadline` is the time that the policy allows the request.
    pub fn admit(
        &self,
        request: AdmissionRequest,
        deadline: Option<Duration>,
        is_stream: bool,
    ) -> Result<RequestGuard, Rejected> {
        let now = self.clock.now();
        let permit = self
            .agent
            .admission
            .lock()
            .admit_within(deadline, is_stream, request, now)?;
        let deadline =
            (permit.deadline != Tick::NEVER).then(|| Deadline(self.clock.instant(permit.deadline)));
        Ok(RequestGuard {
            admission: self.clone(),
            latency: None,
            is_stream,
            is_counted: false,
            deadline,
            level: permit.level,
            permit: Some(permit),
        })
    }
}

impl RequestGuard {
    /// Makes room for another request, because the head of the response is ready.
    pub fn release(&mut self, is_answered: bool) {
        if let Some(permit) = self.permit.take() {
            let now = self.admission.clock.now();
            let latency = self
                .admission
                .agent
                .admission
                .lock()
                .release(permit, is_answered, now);
            self.latency = (!self.is_stream).then_some(latency);
        }
    }

    /// Records how the request was served. Only the first call has an effect.
    pub fn finish(&mut self, served: Served) {
        self.release(served != Served::Failed);
        if !std::mem::replace(&mut self.is_counted, true) {
            self.admission
                .agent
                .admission
                .lock()
                .count(served, self.latency);
        }
    }
}

impl Drop for RequestGuard {
    fn drop(&mut self) {
        self.finish(Served::Failed);
    }
}
