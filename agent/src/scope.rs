//! What a request passes on to the calls that it makes, and learns from them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use http::{HeaderMap, HeaderValue};
use tokio::time::Instant;

use crate::http::DEADLINE;

const LONGEST: Duration = Duration::from_secs(365 * 86_400);

tokio::task_local! {
    static SCOPE: Scope;
}

#[derive(Clone, Default)]
pub struct Scope {
    pub deadline: Option<Deadline>,
    /// Set when a switch or a fallback leaves something out of an inbound request's answer.
    pub degraded: Option<Arc<AtomicBool>>,
}

impl Scope {
    pub fn around<F: Future>(self, work: F) -> impl Future<Output = F::Output> {
        SCOPE.scope(self, work)
    }

    /// For work that is done before its future is first polled, such as a middleware's `call`.
    pub fn during<T>(self, work: impl FnOnce() -> T) -> T {
        SCOPE.sync_scope(self, work)
    }
}

pub fn mark_degraded() {
    let _ = SCOPE.try_with(|scope| scope.degraded.iter().for_each(|flag| flag.store(true, Relaxed)));
}

/// The moment after which nobody wants an answer.
///
/// The [inbound layer](crate::InboundLayer) sets one for each request, and every call made while serving it keeps
/// to it. A spawned task does not inherit it, so carry it over:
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
    /// This long from now, and a year at most.
    pub fn after(time: Duration) -> Self {
        Self(Instant::now() + time.min(LONGEST))
    }

    /// The deadline of the work that this task is doing.
    #[inline]
    pub fn current() -> Option<Self> {
        SCOPE.try_with(|scope| scope.deadline).ok().flatten()
    }

    /// Zero once it has passed.
    pub fn time_left(self) -> Duration {
        self.0.saturating_duration_since(Instant::now())
    }

    /// Runs `work` so that its calls keep to this deadline, or to the current one if that is sooner. The work
    /// itself is not interrupted.
    pub async fn scope<F: Future>(self, work: F) -> F::Output {
        let outer = SCOPE.try_with(Scope::clone).unwrap_or_default();
        Scope { deadline: Self::sooner(outer.deadline, Some(self)), ..outer }.around(work).await
    }

    pub(crate) fn sooner(a: Option<Self>, b: Option<Self>) -> Option<Self> {
        a.into_iter().chain(b).min()
    }
}

/// The time that a request's header gives it. Of several values the shortest counts, whether they are on separate
/// lines or joined by commas. A value that is not a whole number gives no limit.
pub fn time_allowed(headers: &HeaderMap) -> Option<Duration> {
    let lines = headers.get_all(DEADLINE).into_iter().filter_map(|line| line.to_str().ok());
    let values = lines.flat_map(|line| line.split(','));
    let shortest = values.filter_map(|value| value.trim().parse::<u64>().ok()).min()?;
    Some(LONGEST.min(Duration::from_millis(shortest)))
}

/// Rounded up, so that the callee never gives up before its caller has.
pub fn header_for(time_left: Duration) -> HeaderValue {
    (time_left.as_micros().div_ceil(1000) as u64).into()
}
