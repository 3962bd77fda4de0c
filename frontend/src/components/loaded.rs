//! Loading, failed and old, as three things that look different.

use fusebox_shared::time::spoken;
use leptos::prelude::*;

use crate::browser::{
    live::{ConnectionState, EVENT_TIMEOUT, LiveUpdates},
    watch::{Data, Watched},
};

use crate::derived::Derived;

/// Follows `current`, and keeps its last value for the moment between its going and its view's going.
pub(super) fn keep_last<T: Data>(
    first: T,
    current: impl Fn() -> Option<T> + Send + Sync + 'static,
) -> Derived<T> {
    Derived::new(move |last: Option<&T>| current().unwrap_or_else(|| last.unwrap_or(&first).clone()))
}

/// One part of a whole, which changes only when that part does.
pub fn selector<T: Data, P: Data>(
    whole: Derived<T>,
    pick: impl Fn(&T) -> P + Send + Sync + 'static,
) -> Derived<P> {
    Derived::new(move |_| whole.with(&pick))
}

/// Whether the value may no longer be true.
pub fn is_outdated<T: Data>(watched: Watched<T>) -> Derived<bool> {
    let live = LiveUpdates::from_context();
    Derived::new(move |_| {
        let unheard = live.connection() == ConnectionState::Lost
            && live.now().since(watched.fetched_at.get_value()) >= EVENT_TIMEOUT;
        watched.value.with(Option::is_some) && (unheard || watched.failure.with(Option::is_some))
    })
}

/// `show` runs once for each time that the value appears, and follows it from there.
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
    let body = move || match present.get().then(|| watched.value.get_untracked()).flatten() {
        Some(first) => untrack(|| show(keep_last(first, move || watched.value.get()))),
        None => absent.into_any(),
    };
    let age = move || {
        let age = || spoken(live.now().since(watched.fetched_at.get_value()));
        old.get().then(|| view! { <p class="age badge tone-unknown">{format!("As of {} ago", age())}</p> })
    };
    view! { <div class="loaded" class:old=move || old.get()>{age}<div>{body}</div></div> }.into_any()
}
