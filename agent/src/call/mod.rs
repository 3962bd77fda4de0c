//! A service wraps each call to a dependency, so that the call runs under that dependency's policy.
//! This module is the public API for that. `driver` connects it to the engine.

mod class;
pub(crate) mod driver;
mod error;
pub(crate) mod fallback;
pub(crate) mod guard;
#[cfg(feature = "tower")]
pub(crate) mod permit;
mod spans;

use std::{fmt, sync::Arc, task::Waker, time::Duration};

pub use class::Class;
use driver::{CallDriver, Success};
pub use error::{CallError, Cause, Rejection};
pub use fallback::{Answer, Degraded, Fallback, LastGood, Slot};
use fusebox_client::log_transition;
use fusebox_engine::{AgentState, DependencyState, Outcome, SharedDependency};
use fusebox_shared::{policy, protocol::Capability};

use crate::{clock::Clock, scope::Deadline, switch::Switch};

/// Something that the service calls, such as another service, a database or a queue. Clones are the
/// same dependency.
#[derive(Clone)]
pub struct Dependency {
    pub(crate) shared: Arc<SharedDependency>,
    pub(crate) agent: Arc<AgentState>,
    pub(crate) clock: Clock,
}

/// One try at a call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// Attempts are numbered from 1. A hedge has the number of the attempt that it runs beside.
    pub number: u32,
    /// How long it has before it is dropped. Pass this on, as a statement timeout for instance.
    pub time_left: Duration,
}

/// A call that has not run yet. See [`Dependency::call`].
#[must_use = "a call does nothing until it is run"]
pub struct Call<'a, F, C> {
    dependency: &'a Dependency,
    operation: F,
    classify: C,
    keyed: bool,
    partition: Option<&'a str>,
}

impl Dependency {
    /// Runs `step` under the dependency's lock, and logs any transition of its breaker.
    #[inline]
    pub(crate) fn with<T>(&self, step: impl FnOnce(&mut DependencyState<Waker>) -> T) -> T {
        self.shared.with(step, |(name, transition)| {
            log_transition(&name, &transition)
        })
    }

    /// Checks the switches that these settings name.
    pub(crate) fn is_switched_off(&self, settings: &policy::Dependency) -> bool {
        settings
            .switches()
            .any(|name| !Switch::new(&self.agent.switches, name).allows())
    }

    /// Prepares a call. `operation` makes one attempt each time it is called, and is dropped when
    /// it times out.
    ///
    /// ```text
    /// deadline → retry loop [ breaker → rate limit → bulkhead → attempt timeout → operation ] → fallback
    /// ```
    ///
    /// ```
    /// use fusebox_agent::{CallError, Class, Dependency, Rejection};
    ///
    /// enum DbError { Unreachable, Deadlock, NoSuchRow }
    /// # async fn query(id: u64) -> Result<u32, DbError> { Ok(1) }
    ///
    /// async fn price(catalog: &Dependency, id: u64) -> Option<u32> {
    ///     let call = catalog.call(|_| query(id)).classify(|error| match error {
    ///         DbError::Unreachable => Class::CONNECT,
    ///         DbError::Deadlock => Class::TRANSIENT,
    ///         DbError::NoSuchRow => Class::BUSINESS,
    ///     });
    ///     match call.run().await {
    ///         Ok(price) => return Some(price),
    ///         Err(CallError::Rejected { by: Rejection::Breaker, .. }) => println!("the catalog's breaker is open"),
    ///         Err(error) => println!("no price: {}", error.cause()),
    ///     }
    ///     None
    /// }
    /// ```
    pub fn call<F, Fut, T, E>(&self, operation: F) -> Call<'_, F, fn(&E) -> Class>
    where
        F: FnMut(Attempt) -> Fut,
        Fut: Future<Output = Result<T, E>>,
    {
        Call {
            dependency: self,
            operation,
            classify: |_| Class::UNKNOWN,
            keyed: false,
            partition: None,
        }
    }
}

impl<'a, F, C, Fut, T, E> Call<'a, F, C>
where
    F: FnMut(Attempt) -> Fut,
    Fut: Future<Output = Result<T, E>>,
    C: Fn(&E) -> Class,
{
    /// Says what each error means. Without this, every error is [`Class::UNKNOWN`].
    pub fn classify<D: Fn(&E) -> Class>(self, classify: D) -> Call<'a, F, D> {
        Call {
            dependency: self.dependency,
            operation: self.operation,
            classify,
            keyed: self.keyed,
            partition: self.partition,
        }
    }

    /// Promises that every attempt carries the same idempotency key. Without this, `idempotent:
    /// keyed` counts as `false`.
    pub fn keyed(self) -> Self {
        self.dependency.shared.provide(Capability::Keyed);
        Self {
            keyed: true,
            ..self
        }
    }

    /// Names the part of the dependency that the call goes to, such as a region or a shard. Under
    /// `breaker.per_partition`, each has its own breaker.
    pub fn partition(self, partition: &'a str) -> Self {
        Self {
            partition: Some(partition),
            ..self
        }
    }

    /// Runs the call. If it fails, the error is the dependency's last real answer.
    #[inline]
    pub async fn run(self) -> Result<T, CallError<E>> {
        let mut driver = CallDriver::new(self.dependency, Deadline::current(), self.keyed);
        driver.route_plain_call(self.partition);
        match driver.run(self.operation, self.classify).await {
            Ok(Success { value, mut attempt }) => {
                attempt.finish(Outcome::Success);
                Ok(value)
            }
            Err(failure) => Err(failure.into_error()),
        }
    }

    /// Runs the call, and turns to `fallback` for the errors that the policy's `fallback` block
    /// lists, and while the dependency's `switch` degrades the call.
    ///
    /// ```
    /// use fusebox_agent::{Answer, CallError, Class, Dependency, LastGood};
    /// # async fn fetch(user: u64) -> std::io::Result<Vec<String>> { Ok(vec![]) }
    ///
    /// async fn suggestions(
    ///     model: &Dependency,
    ///     last_good: &LastGood<u64, Vec<String>>,
    ///     user: u64,
    /// ) -> Result<Answer<Vec<String>>, CallError<std::io::Error>> {
    ///     // This user's last list if it is fresh enough, or else an empty one.
    ///     model.call(|_| fetch(user)).classify(Class::of_io).run_or((last_good.slot(user), Vec::new)).await
    /// }
    /// ```
    pub async fn run_or<B: Fallback<T>>(self, mut fallback: B) -> Result<Answer<T>, CallError<E>> {
        B::capabilities(&mut |capability| self.dependency.shared.provide(capability));
        let mut driver = CallDriver::new(self.dependency, Deadline::current(), self.keyed);
        driver.route_plain_call(self.partition);
        match driver.run(self.operation, self.classify).await {
            Ok(Success { value, mut attempt }) => {
                attempt.finish(Outcome::Success);
                fallback.store(driver.max_staleness().map(|_| &value));
                Ok(Answer {
                    value,
                    degraded: None,
                })
            }
            Err(failure) => driver
                .apply_fallback(&failure, fallback)
                .ok_or_else(|| failure.into_error()),
        }
    }
}

impl fmt::Debug for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dependency")
            .field(&self.shared.name())
            .finish()
    }
}
