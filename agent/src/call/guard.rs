//! A request that has been answered holds its permits until the answer has been read to its end.
//! The guard returns them however that ends, even by cancellation or a panic.

use std::borrow::Cow;

use fusebox_engine::{AttemptPermit, Outcome};

use super::{Dependency, spans::CallSpans};

/// An attempt that is still open. If it is dropped unfinished, it counts as cancelled.
pub struct AttemptGuard<'a> {
    dependency: Cow<'a, Dependency>,
    permit: Option<AttemptPermit>,
    spans: Option<Box<CallSpans>>,
}

impl<'a> AttemptGuard<'a> {
    #[inline]
    pub fn new(
        dependency: &'a Dependency,
        permit: AttemptPermit,
        spans: Option<Box<CallSpans>>,
    ) -> Self {
        Self {
            dependency: Cow::Borrowed(dependency),
            permit: Some(permit),
            spans,
        }
    }

    /// Records the attempt's outcome. Only the first call has an effect.
    #[inline]
    pub fn finish(&mut self, outcome: Outcome) {
        if let Some(permit) = self.permit.take() {
            finish(&self.dependency, permit, outcome);
        }
        if let Some(mut spans) = self.spans.take() {
            spans.finish(outcome);
        }
    }

    /// Records that the answer is a stream, whose length says nothing about the dependency's speed.
    #[cfg(feature = "tower")]
    pub fn begin_stream(&mut self) {
        if let Some(permit) = &mut self.permit {
            let now = self.dependency.clock.now();
            self.dependency
                .with(|state| state.begin_stream(permit, now));
        }
    }

    /// Returns a guard that can outlive its call, and the moment at which the attempt times out.
    #[cfg(feature = "tower")]
    pub fn detach(mut self) -> (AttemptGuard<'static>, crate::scope::Deadline) {
        let permit = self.permit.take().expect("the attempt has not finished");
        let timeout_at = crate::scope::Deadline(self.dependency.clock.instant(permit.timeout_at()));
        let dependency = Cow::Owned(Dependency::clone(&self.dependency));
        (
            AttemptGuard {
                dependency,
                permit: Some(permit),
                spans: self.spans.take(),
            },
            timeout_at,
        )
    }
}

impl Drop for AttemptGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.finish(Outcome::Cancelled);
    }
}

fn finish(dependency: &Dependency, permit: AttemptPermit, outcome: Outcome) {
    let now = dependency.clock.now();
    dependency.with(|state| state.finish(permit, outcome, now, fastrand::f64));
}
