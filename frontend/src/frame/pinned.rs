//! The environment's overrides, pinned above every page.

use fusebox_shared::{
    api::{ActiveOverride, ServiceState},
    lever::Position,
};
use leptos::prelude::*;

use crate::{
    browser::fleet::Fleet,
    derived::Derived,
    flip::{OverrideActions, OverrideFacts},
    kit::{Badge, is_old, part, rows},
    model::order::sorted,
    model::{links, tone::Tone},
};

/// It takes a line even when it is empty, so that the first override moves nothing below.
#[component]
pub fn Pinned() -> impl IntoView {
    let (fleet, open) = (Fleet::here(), RwSignal::new(false));
    let on_phone =
        window().match_media("(width < 800px)").ok().flatten().is_some_and(|query| query.matches());
    let unfolded = if on_phone { 1 } else { 3 };
    let old = is_old(fleet.overrides);
    let total = Derived::new(move |_| fleet.overrides.value.with(|all| all.as_ref().map(Vec::len)));
    let shown = Derived::new(move |_| {
        let mut all = sorted(fleet.overrides.value.get().unwrap_or_default(), |active| {
            (!active.held.overdue, active.held.position() != Position::KILLED, active.held.engaged_at)
        });
        all.truncate(if open.get() { usize::MAX } else { unfolded });
        all
    });
    let in_conflict = Derived::new(move |_| {
        fleet.services.value.with(|all| all.iter().flatten().any(|it| it.state == ServiceState::Conflict))
    });
    let foot = move || match total.get() {
        None if fleet.overrides.failure.with(Option::is_some) => {
            view! { <p class="dim">"Which overrides are engaged is unknown."</p> }.into_any()
        }
        None => view! { <p class="dim">"Loading…"</p> }.into_any(),
        Some(0) if !in_conflict.get() => {
            view! { <p class="dim">{format!("No override is engaged in {}.", fleet.environment.get())}</p> }
                .into_any()
        }
        Some(total) if total > unfolded => {
            let label =
                move || if open.get() { "Show fewer".into() } else { format!("Show all {total} overrides") };
            view! { <button type="button" class="fold" on:click=move |_| open.set(!open.get())>{label}</button> }.into_any()
        }
        Some(_) => ().into_any(),
    };
    let doubt = move || {
        in_conflict
            .get()
            .then(|| view! { <p class="dim">"Agents in conflict may hold unlisted overrides."</p> })
    };
    view! {
        <section class="pinned" class:old=move || old.get() aria-label="Engaged overrides">
            {rows(shown, |active| active.held.id.clone(), line)}
            {foot}
            {doubt}
        </section>
    }
}

fn line(active: Derived<ActiveOverride>) -> AnyView {
    let held = active.get().held;
    view! {
        <div class=move || format!("held {}", Tone::from(&active.read().held).class())>
            <span class="subject">
                <a href=links::service(&held.environment, &held.service)>{format!("{} / {}", held.service, held.control())}</a>
                <Badge look=part(active, |active| active.held.position().into()) />
            </span>
            <OverrideFacts active />
            <OverrideActions active />
        </div>
    }
    .into_any()
}
