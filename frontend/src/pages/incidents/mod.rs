//! This panel shows a card for each incident. The overview, a service's page and the map all lead
//! with it.

mod card;
mod next_step;

use fusebox_api::Incident;
use fusebox_shared::{Name, text::count};
use leptos::prelude::*;

use crate::{
    browser::{address::Address, environment::EnvironmentContext},
    components::{is_outdated, selector, steady_rows},
    derived::Derived,
    model::order::sorted,
};

/// More cards than this are folded, so that they do not push everything else off the screen.
const MAX_UNFOLDED: usize = 3;

/// Returns the environment's incidents, or only those in which `service` takes part.
pub fn incidents_of(service: Option<Name>) -> Derived<Vec<Incident>> {
    let context = EnvironmentContext::from_context();
    Derived::new(move |_| {
        let all = context.incidents.value.read();
        let is_wanted =
            |incident: &&Incident| service.as_ref().is_none_or(|name| incident.involves(name));
        all.iter().flatten().filter(is_wanted).cloned().collect()
    })
}

pub fn incident_cards(incidents: Derived<Vec<Incident>>) -> AnyView {
    let watched = EnvironmentContext::from_context().incidents;
    let old = is_outdated(watched);
    let is_open = RwSignal::new(false);
    // A notice links to one incident, whose card comes first.
    let linked = selector(Address::from_context().query, |query| {
        query.get("incident").to_owned()
    });
    let is_over = Derived::new(move |_| {
        let id = linked.read();
        let all = watched.value.read();
        let is_missing = |all: &Vec<Incident>| all.iter().all(|incident| incident.id != *id);
        !id.is_empty() && all.as_ref().is_some_and(is_missing)
    });
    let over = move || {
        is_over.get().then(|| view! { <p class="notice tone-unknown">"Fusebox no longer sees the incident that this link was about. This page shows what it sees now."</p> })
    };
    let total = selector(incidents, Vec::len);
    let shown = Derived::new(move |_| {
        let limit = if is_open.get() {
            usize::MAX
        } else {
            MAX_UNFOLDED
        };
        let all = sorted(incidents.get(), |incident| incident.id != *linked.read());
        all.into_iter().take(limit).collect()
    });
    let is_foldable = selector(total, |total| *total > MAX_UNFOLDED);
    let fold = move || {
        let label = move || {
            if is_open.get() {
                "Show fewer".into()
            } else {
                let more = total.get().saturating_sub(MAX_UNFOLDED);
                format!("Show {}", count(more as u64, "more incident"))
            }
        };
        is_foldable.get().then(|| view! { <button type="button" class="fold" on:click=move |_| is_open.set(!is_open.get())>{label}</button> })
    };
    // With no diagnosis, an absence of cards must not read as an absence of incidents.
    let failure = move || {
        let has_failed =
            watched.failure.with(Option::is_some) && watched.value.with(Option::is_none);
        has_failed.then(|| view! { <p class="notice tone-unknown">"The diagnosis could not be loaded, so incidents may be missing here."</p> })
    };
    view! {
        <section class="incidents leading" class:old=move || old.get() aria-label="Incidents">
            {steady_rows(shown, |incident: &Incident| incident.id.clone(), card::card)}
            {fold}
            {failure}
            {over}
        </section>
    }
    .into_any()
}
