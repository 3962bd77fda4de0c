//! The sidecar cannot make a call that is not HTTP, such as a database query. So it gets a permit
//! for the service, which makes one attempt itself and then says how that ended.

use std::{convert::Infallible, future::ready};

use fusebox_engine::Outcome;

use super::{CallError, Class, Dependency, driver::CallDriver, guard::AttemptGuard};
use crate::scope::Deadline;

/// The right to make one attempt. If it is dropped, the attempt counts as cancelled.
pub struct Permit {
    guard: AttemptGuard<'static>,
    /// When the attempt times out.
    pub deadline: Deadline,
}

impl Permit {
    /// Asks the dependency's switch, breaker, rate limit and bulkhead.
    pub async fn acquire(
        dependency: &Dependency,
        deadline: Option<Deadline>,
        partition: Option<&str>,
    ) -> Result<Self, CallError<Infallible>> {
        let mut driver = CallDriver::new(dependency, deadline, false);
        driver.route_plain_call(partition);
        match driver.run(|_| ready(Ok(())), |_| Class::UNKNOWN).await {
            Ok(success) => {
                let (guard, deadline) = success.attempt.detach();
                Ok(Self { guard, deadline })
            }
            Err(failure) => Err(failure.into_error()),
        }
    }

    /// Records how the attempt ended.
    pub fn end(mut self, outcome: Outcome) {
        self.guard.finish(outcome);
    }
}
