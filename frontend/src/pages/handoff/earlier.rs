//! This panel leads to every handoff that has been accepted, newest first.

use fusebox_api::{Acceptance, links};
use fusebox_shared::{Name, text::count};
use leptos::prelude::*;

use crate::{
    browser::{
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch_all},
    },
    components::{empty, loaded},
    derived::Derived,
    model::url::Query,
};

/// Older handoffs are listed on request.
const LISTED_AT_FIRST: usize = 10;

pub fn earlier(team: Option<Name>) -> AnyView {
    let environment = EnvironmentContext::from_context().environment;
    let all = watch_all(Refresh::AfterChange, move || {
        let path = format!("{}/handoffs", links::environment(&environment.get()));
        Query::default()
            .with("team", team.as_deref().unwrap_or_default())
            .at(&path)
    });
    loaded(all, list)
}

fn list(all: Derived<Vec<Acceptance>>) -> AnyView {
    let environment = EnvironmentContext::from_context().environment;
    let live = LiveUpdates::from_context();
    let shows_all = RwSignal::new(false);
    let row = move |Acceptance { number, at, source }| {
        let link = links::handoff(&environment.get(), Some(number));
        let words = format!("Handoff {number}, accepted by {}", source.label());
        view! { <li><time>{local_time::minute(at, untrack(|| live.now()))}</time><a href=link>{words}</a></li> }
    };
    let body = move || {
        let mut listed = all.get();
        if listed.is_empty() {
            return empty("No handoff has been accepted yet.");
        }
        if !shows_all.get() {
            listed.truncate(LISTED_AT_FIRST);
        }
        view! { <ol class="changes">{listed.into_iter().map(row).collect_view()}</ol> }.into_any()
    };
    let older = move || all.read().len().saturating_sub(LISTED_AT_FIRST) as u64;
    let label = move || {
        let verb = if shows_all.get() { "Hide" } else { "Show" };
        format!("{verb} {}", count(older(), "older handoff"))
    };
    view! {
        {body}
        <Show when=move || older() != 0>
            <button type="button" class="fold" on:click=move |_| shows_all.set(!shows_all.get())>{label}</button>
        </Show>
    }
    .into_any()
}
