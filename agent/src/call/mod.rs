//! Calls to a dependency, under its policy.

mod class;
pub(crate) mod drive;
mod error;
pub(crate) mod fallback;
pub(crate) mod lease;

use std::{fmt, sync::Arc, time::Duration};

pub use class::Class;
pub use error::{CallError, Cause, Rejection};
pub use fallback::{Answer, Degraded, Fallback, LastGood, Slot};
use fusebox_shared::protocol::Ability;

use crate::{
    Deadline,
    http::{ConnectLayer, HttpLayer},
    lanes::Lane,
};
use drive::{Ended, Request};

/// Something that the service calls: another service, a database, a queue. Clones are the same dependency.
#[derive(Clone)]
pub struct Dependency {
    lane: Arc<Lane>,
}

/// One try at a call.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Attempt {
    /// From 1. A hedge has the number of the attempt that it runs beside.
    pub number: u32,
    /// How long it has before it is dropped. Pass this on, as a statement timeout for instance.
    pub time_left: Duration,
}

/// A call that has not run yet. See [`Dependency::call`].
#[must_use = "a call does nothing until it is run"]
pub struct Call<'a, F, C> {
    lane: &'a Lane,
    operation: F,
    classify: C,
    keyed: bool,
}

impl Dependency {
    pub(crate) fn new(lane: Arc<Lane>) -> Self {
        Self { lane }
    }

    /// Prepares a call. `operation` makes one attempt each time it is called, and is dropped when it times out.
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
    ///         Err(CallError::Rejected { by: Rejection::Breaker, .. }) => println!("the catalog is resting"),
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
        Call { lane: &self.lane, operation, classify: |_| Class::UNKNOWN, keyed: false }
    }

    /// A tower layer that puts an HTTP client under this dependency's policy.
    pub fn http_layer(&self) -> HttpLayer {
        HttpLayer::new(self.lane.clone())
    }

    /// A tower layer that holds a client's connector to this dependency's `connect_timeout`.
    pub fn connect_layer(&self) -> ConnectLayer {
        ConnectLayer::new(self.lane.clone())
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
        Call { lane: self.lane, operation: self.operation, classify, keyed: self.keyed }
    }

    /// Promises that every attempt carries the same idempotency key. Without this, `idempotent: keyed` counts as
    /// `false`.
    pub fn keyed(self) -> Self {
        self.lane.provide(Ability::Keyed);
        Self { keyed: true, ..self }
    }

    /// Runs the call. If it fails, the error is the dependency's last real answer.
    #[inline]
    pub async fn run(self) -> Result<T, CallError<E>> {
        let request = self.request();
        let Ended { result, .. } = drive::run(self.lane, &request, None, self.operation, self.classify).await;
        result.map(|won| won.settle()).map_err(|lost| lost.into_error())
    }

    /// Runs the call, and turns to `fallback` for the errors that the policy's `fallback` block lists. Without that
    /// block it never does.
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
        B::announce(&mut |ability| self.lane.provide(ability));
        let request = self.request();
        let Ended { call, result } =
            drive::run(self.lane, &request, None, self.operation, self.classify).await;
        match result {
            Ok(won) => {
                let value = won.settle();
                fallback.learn(call.max_staleness().map(|_| &value));
                Ok(Answer { value, degraded: None })
            }
            Err(lost) => fallback::stand_in(self.lane, &request, &call, &lost, fallback)
                .ok_or_else(|| lost.into_error()),
        }
    }

    #[inline]
    fn request(&self) -> Request {
        Request::new(self.lane, Deadline::current(), self.keyed)
    }
}

impl fmt::Debug for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Dependency").field(&self.lane.name).finish()
    }
}
