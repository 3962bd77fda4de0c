//! Fetched data can be loading, failed, current or out of date. This module makes each of those
//! states look different.

use fusebox_shared::time::humanize;
use leptos::prelude::*;

use crate::browser::{
    live::{ConnectionState, EVENT_TIMEOUT, LiveUpdates},
    watch::{Data, Watched},
};

use crate::derived::Derived;

/// Follows `current`, and keeps the last value when that returns `None`. A view can still be read
/// for a moment after its data has gone.
pub(super) fn keep_last<T: Data>(
    first: T,
    current: impl Fn() -> Option<T> + Send + Sync + 'static,
) -> Derived<T> {
    Derived::new(move |last: Option<&T>| {
        current().unwrap_or_else(|| last.unwrap_or(&first).clone())
    })
}

/// Derives one part of `whole`. Its readers are notified only when that part changes.
pub fn selector<T: Data, P: Data>(
    whole: Derived<T>,
    pick: impl Fn(&T) -> P + Send + Sync + 'static,
) -> Derived<P> {
    Derived::new(move |_| whole.with(&pick))
}

/// Is true while the value may be out of date, because the last fetch failed or the event stream is
/// lost.
pub fn is_outdated<T: Data>(watched: Watched<T>) -> Derived<bool> {
    let live = LiveUpdates::from_context();
    Derived::new(move |_| {
        let unheard = live.connection() == ConnectionState::Lost
            && live.now().since(watched.fetched_at.get_value()) >= EVENT_TIMEOUT;
        watched.value.with(Option::is_some) && (unheard || watched.failure.with(Option::is_some))
    })
}

/// Shows the state of `watched`. `show` runs once each time that a value appears, and the `Derived`
/// that it is given follows later updates.
pub fn loaded<T: Data>(
    watched: Watched<T>,
    show: impl Fn(Derived<T>) -> AnyView + Send + 'static,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let old = is_outdated(watched);
    let present = Derived::new(move |_| watched.value.with(Option::is_some));
    let absent = move || match watched.failure.get() {
        Some(failure) => {
            view! { <p class="notice tone-failing" role="alert">{failure.message()}</p> }.into_any()
        }
        None => view! { <p class="loading">"Loading…"</p> }.into_any(),
    };
    let body = move || match present
        .get()
        .then(|| watched.value.get_untracked())
        .flatten()
    {
        Some(first) => untrack(|| show(keep_last(first, move || watched.value.get()))),
        None => absent.into_any(),
    };
    let age = move || {
        let age = || humanize(live.now().since(watched.fetched_at.get_value()));
        old.get().then(
            || view! { <p class="age badge tone-unknown">{format!("As of {} ago", age())}</p> },
        )
    };
    view! { <div class="loaded" class:old=move || old.get()>{age}<div>{body}</div></div> }
        .into_any()
}
