//! Data from the API that keeps itself current.

use fusebox_shared::Time;
use leptos::{prelude::*, task::spawn_local};
use serde::de::DeserializeOwned;

use super::{
    api::{self, Failure},
    live::Live,
    session::Visitor,
};
use crate::derived::Derived;

pub trait Data: Clone + PartialEq + Send + Sync + 'static {}
impl<T: Clone + PartialEq + Send + Sync + 'static> Data for T {}

/// When to fetch again.
#[derive(Clone, Copy, PartialEq)]
pub enum Every {
    /// For what agents report.
    Pulse,
    /// For what is stored.
    Change,
    /// For history.
    Save,
}

pub struct Watched<T: Data> {
    /// The last answer. It outlasts a failure to reach the server, but not a refusal.
    pub value: RwSignal<Option<T>>,
    /// Why the last fetch failed.
    pub failure: RwSignal<Option<Failure>>,
    pub fetched_at: StoredValue<Time>,
}

impl<T: Data> Clone for Watched<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Data> Copy for Watched<T> {}

/// While the path is empty, nothing is fetched.
pub fn watch<T: Data + DeserializeOwned>(
    every: Every,
    path: impl Fn() -> String + Send + Sync + 'static,
) -> Watched<T> {
    Watched::start(every, Derived::new(move |_| path()), api::get)
}

/// Every page of a list.
pub fn watch_all<T: Data + DeserializeOwned>(
    every: Every,
    path: impl Fn() -> String + Send + Sync + 'static,
) -> Watched<Vec<T>> {
    Watched::start(every, Derived::new(move |_| path()), api::get_all)
}

fn set_if_changed<T: Data>(signal: RwSignal<T>, value: T) {
    if signal.with_untracked(|old| *old != value) {
        signal.set(value);
    }
}

impl<T: Data> Watched<T> {
    fn start<F>(every: Every, path: Derived<String>, fetch: fn(String) -> F) -> Self
    where
        F: Future<Output = Result<T, Failure>> + 'static,
    {
        let (live, visitor) = (Live::here(), Visitor::here());
        let (value, failure) = (RwSignal::new(None), RwSignal::new(None));
        let watched = Self { value, failure, fetched_at: StoredValue::new(Time(0)) };
        let due = Derived::new(move |_| match every {
            Every::Change if failure.with(Option::is_none) => live.changes.get(),
            Every::Save if failure.with(Option::is_none) && !live.history_is_late() => live.saves.get(),
            _ => live.pulses.get(),
        });
        // One request at a time, so that answers cannot overtake one another.
        let fetching = RwSignal::new(false);
        Effect::new(move |asked: Option<(String, u64)>| {
            let wanted = (path.get(), due.get());
            if asked.as_ref().is_some_and(|(last, _)| *last != wanted.0) {
                set_if_changed(value, None);
                set_if_changed(failure, None);
            }
            match (asked, fetching.get()) {
                (Some(asked), busy) if busy || asked == wanted => return asked,
                _ if wanted.0.is_empty() => return wanted,
                _ => fetching.set(true),
            }
            let asked = wanted.0.clone();
            spawn_local(async move {
                let answer = fetch(asked.clone()).await;
                if path.try_read_untracked().as_deref() == Some(&asked) {
                    watched.take(answer, live, visitor);
                }
                fetching.try_set(false);
            });
            wanted
        });
        watched
    }

    fn take(self, answer: Result<T, Failure>, live: Live, visitor: Visitor) {
        set_if_changed(self.failure, answer.as_ref().err().cloned());
        match answer {
            Ok(value) => {
                self.fetched_at.set_value(untrack(|| live.now()));
                set_if_changed(self.value, Some(value));
            }
            Err(failure) if failure.is_final() => {
                set_if_changed(self.value, None);
                visitor.heed(&failure);
            }
            Err(_) => {}
        }
    }
}
