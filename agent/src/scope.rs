//! An inbound request passes its deadline down to the calls that it makes, and learns from them
//! whether its answer is degraded. Both travel in a task-local scope, so that the service's code
//! does not have to pass them along.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;

pub const MAX_DEADLINE: Duration = Duration::from_secs(365 * 86_400);

tokio::task_local! {
    static SCOPE: Scope;
}

#[derive(Clone, Default)]
pub struct Scope {
    pub deadline: Option<Deadline>,
    /// This is set when a switch or a fallback leaves something out of an inbound request's answer.
    pub degraded: Option<Arc<AtomicBool>>,
}

impl Scope {
    pub fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        SCOPE.scope(self, work)
    }

    /// Runs work that happens before a future is first polled, such as a middleware's `call`.
    #[cfg(feature = "tower")]
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(self, work)
    }
}

pub fn mark_degraded() {
    let _ = SCOPE.try_with(|scope| {
        if let Some(flag) = &scope.degraded {
            flag.store(true, Relaxed);
        }
    });
}

/// The moment after which nobody wants an answer.
///
/// The [inbound layer](crate::InboundLayer) sets one for each request, and every call made while
/// serving it keeps to it. A spawned task does not inherit it, so carry it over:
///
/// ```
/// # use std::time::Duration;
/// # use fusebox_agent::Deadline;
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let deadline = Deadline::current().unwrap_or(Deadline::after(Duration::from_secs(2)));
/// let task = tokio::spawn(deadline.scope(async { Deadline::current() }));
/// assert_eq!(task.await.unwrap(), Some(deadline));
/// # }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline(pub(crate) Instant);

impl Deadline {
    /// Returns the deadline that is this long from now, or a year from now if that is sooner.
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time.min(MAX_DEADLINE))
    }

    /// Returns the deadline of the work that this task is doing.
    #[inline]
    pub fn current() -> Option<Self> {
        SCOPE.try_with(|scope| scope.deadline).ok().flatten()
    }

    /// Returns the time until the deadline, which is zero once it has passed.
    pub fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// Runs `work` so that its calls keep to this deadline, or to the current one if that is
    /// sooner. The work itself is not interrupted.
    pub async fn scope<F: Future>(self, work: F) -> F::Output {
        let outer = SCOPE.try_with(Scope::clone).unwrap_or_default();
        Scope {
            deadline: Self::sooner(outer.deadline, Some(self)),
            ..outer
        }
        .around(work)
        .await
    }

    pub(crate) fn sooner(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).min()
    }
}
