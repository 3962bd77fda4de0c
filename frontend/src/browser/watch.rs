//! Pages show live data. This module fetches a value from the API, and fetches it again whenever
//! the event stream says that it may have changed.

use fusebox_shared::Time;
use leptos::{prelude::*, task::spawn_local};
use serde::de::DeserializeOwned;

use super::{
    api::{self, ApiError},
    live::LiveUpdates,
    session::SessionContext,
};
use crate::derived::Derived;

pub trait Data: Clone + PartialEq + Send + Sync + 'static {}
impl<T: Clone + PartialEq + Send + Sync + 'static> Data for T {}

/// Says when a value is fetched again.
#[derive(Clone, Copy, PartialEq)]
pub enum Refresh {
    /// Use this for data that agents report.
    EveryEvent,
    /// Use this for stored data.
    AfterChange,
    /// Use this for history.
    AfterHistorySave,
}

pub struct Watched<T: Data> {
    /// The last answer. It is kept while the server cannot be reached, and cleared if the server
    /// refuses the request.
    pub value: RwSignal<Option<T>>,
    /// Why the last fetch failed.
    pub failure: RwSignal<Option<ApiError>>,
    pub fetched_at: StoredValue<Time>,
}

impl<T: Data> Clone for Watched<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Data> Copy for Watched<T> {}

/// Fetches `path` and keeps the value up to date. Nothing is fetched while the path is empty.
pub fn watch<T: Data + DeserializeOwned>(
    refresh: Refresh,
    path: impl Fn() -> String + Send + Sync + 'static,
) -> Watched<T> {
    Watched::start(refresh, Derived::new(move |_| path()), api::get)
}

/// Works like [`watch`], but fetches every page of a list.
pub fn watch_all<T: Data + DeserializeOwned>(
    refresh: Refresh,
    path: impl Fn() -> String + Send + Sync + 'static,
) -> Watched<Vec<T>> {
    Watched::start(refresh, Derived::new(move |_| path()), api::get_all)
}

fn set_if_changed<T: Data>(signal: RwSignal<T>, value: T) {
    if signal.with_untracked(|old| *old != value) {
        signal.set(value);
    }
}

impl<T: Data> Watched<T> {
    fn start<F>(refresh: Refresh, path: Derived<String>, fetch: fn(String) -> F) -> Self
    where
        F: Future<Output = Result<T, ApiError>> + 'static,
    {
        let live = LiveUpdates::from_context();
        let auth = SessionContext::from_context();
        let value = RwSignal::new(None);
        let failure = RwSignal::new(None);
        let watched = Self {
            value,
            failure,
            fetched_at: StoredValue::new(Time(0)),
        };
        let trigger = Derived::new(move |_| match refresh {
            Refresh::AfterChange if failure.with(Option::is_none) => live.changes.get(),
            Refresh::AfterHistorySave
                if failure.with(Option::is_none) && !live.history_is_late() =>
            {
                live.saves.get()
            }
            _ => live.events.get(),
        });
        // Only one request runs at a time, so an older answer cannot replace a newer one.
        let fetching = RwSignal::new(false);
        Effect::new(move |asked: Option<(String, u64)>| {
            let wanted = (path.get(), trigger.get());
            if asked.as_ref().is_some_and(|(last, _)| *last != wanted.0) {
                set_if_changed(value, None);
                set_if_changed(failure, None);
            }
            let is_fetching = fetching.get();
            if let Some(asked) = asked
                && (is_fetching || asked == wanted)
            {
                return asked;
            }
            if wanted.0.is_empty() {
                return wanted;
            }
            fetching.set(true);
            let asked = wanted.0.clone();
            spawn_local(async move {
                let answer = fetch(asked.clone()).await;
                if path.try_read_untracked().as_deref() == Some(&asked) {
                    watched.accept(answer, live, auth);
                }
                fetching.try_set(false);
            });
            wanted
        });
        watched
    }

    fn accept(self, answer: Result<T, ApiError>, live: LiveUpdates, auth: SessionContext) {
        set_if_changed(self.failure, answer.as_ref().err().cloned());
        match answer {
            Ok(value) => {
                self.fetched_at.set_value(untrack(|| live.now()));
                set_if_changed(self.value, Some(value));
            }
            Err(failure) if failure.is_final() => {
                set_if_changed(self.value, None);
                auth.sign_out_if_expired(&failure);
            }
            Err(_) => {}
        }
    }
}
