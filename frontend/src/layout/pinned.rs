//! The environment's overrides are pinned above every page, so that nobody overlooks one.

use fusebox_api::{ActiveOverride, ServiceState, links};
use fusebox_shared::{control::ControlState, text::count};
use leptos::prelude::*;
use leptos_router::hooks::use_location;

use crate::{
    browser::{
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{Badge, is_outdated, rows, selector},
    derived::Derived,
    model::{order::sorted, tone::Tone},
    overrides::{OverrideActions, OverrideFacts},
};

/// The bar takes up a line even when it is empty, so that the first override does not move the page
/// below it.
#[component]
pub fn PinnedOverrides() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let open = RwSignal::new(false);
    let on_phone = window()
        .match_media("(width < 800px)")
        .ok()
        .flatten()
        .is_some_and(|query| query.matches());
    let path = use_location().pathname;
    // The handoff page lists every override itself. Rows that came and went here would move its
    // buttons.
    let unfolded = Derived::new(move |_| {
        if path.read().trim_end_matches('/') == links::handoff(&context.environment.get(), None) {
            0
        } else if on_phone {
            1
        } else {
            3
        }
    });
    let old = is_outdated(context.overrides);
    let total = Derived::new(move |_| {
        context
            .overrides
            .value
            .with(|all| all.as_ref().map(Vec::len))
    });
    let shown = Derived::new(move |_| {
        let mut all = sorted(
            context.overrides.value.get().unwrap_or_default(),
            |active| {
                (
                    !active.engaged.overdue,
                    active.engaged.position() != ControlState::KILLED,
                    active.engaged.engaged_at,
                )
            },
        );
        all.truncate(if open.get() {
            usize::MAX
        } else {
            unfolded.get()
        });
        all
    });
    let in_conflict = Derived::new(move |_| {
        context.services.value.with(|all| {
            all.iter()
                .flatten()
                .any(|service| service.state == ServiceState::Conflict)
        })
    });
    let killed = Derived::new(move |_| {
        context.overrides.value.with(|all| {
            all.iter()
                .flatten()
                .filter(|active| active.engaged.position() == ControlState::KILLED)
                .count()
        })
    });
    let unknown = Derived::new(move |_| {
        let mut sentences: Vec<String> = Vec::new();
        context.services.value.with(|all| {
            for service in all.iter().flatten() {
                sentences.extend_from_slice(&service.unknown_overrides);
            }
        });
        sentences
    });
    let foot = move || {
        match total.get() {
        None if context.overrides.failure.with(Option::is_some) => {
            view! { <p class="dim">"Which overrides are engaged is unknown."</p> }.into_any()
        }
        None => view! { <p class="dim">"Loading…"</p> }.into_any(),
        Some(0) if !in_conflict.get() && unknown.get().is_empty() => {
            view! { <p class="dim">{format!("No override is engaged in {}.", context.environment.get())}</p> }
                .into_any()
        }
        Some(total) if total > unfolded.get() => {
            let label = move || {
                if open.get() {
                    "Show fewer".into()
                } else if unfolded.get() > 0 {
                    format!("Show all {total} overrides")
                } else {
                    let kills =
                        if killed.get() > 0 { format!(", {} KILLED", killed.get()) } else { String::new() };
                    format!("Show {}{kills}", count(total as u64, "engaged override"))
                }
            };
            view! { <button type="button" class="fold" on:click=move |_| open.set(!open.get())>{label}</button> }.into_any()
        }
        Some(_) => ().into_any(),
    }
    };
    let doubt = move || {
        let is_one_line = unfolded.get() == 0 && total.get() != Some(0) && !open.get();
        (in_conflict.get() && !is_one_line)
            .then(|| view! { <p class="dim">"Agents in conflict may hold unlisted overrides."</p> })
    };
    let others = Derived::new(move |_| {
        let mut names = if unfolded.get() == 0 {
            Vec::new()
        } else {
            context.environment_names()
        };
        names.retain(|name| name != context.environment.read().as_str());
        names
    });
    view! {
        <section class="pinned" class:old=move || old.get() aria-label="Engaged overrides">
            {rows(shown, |active| active.engaged.id.clone(), line)}
            {rows(unknown, String::clone, unknown_line)}
            {foot}
            {doubt}
            {rows(others, String::clone, kills_elsewhere)}
        </section>
    }
}

/// Shows an override of a kind that only a newer release knows. The server supplies the sentence.
fn unknown_line(sentence: Derived<String>) -> AnyView {
    view! { <p>{sentence.get()}</p> }.into_any()
}

/// Shows a line for as long as another environment has a kill switch engaged.
fn kills_elsewhere(environment: Derived<String>) -> AnyView {
    let link = move || format!("/envs/{}", environment.get());
    let overrides = watch_all::<ActiveOverride>(Refresh::AfterChange, move || {
        format!("{}/overrides", link())
    });
    let has_kill = Derived::new(move |_| {
        overrides.value.with(|all| {
            all.iter()
                .flatten()
                .any(|active| active.engaged.position() == ControlState::KILLED)
        })
    });
    let notice = move || {
        let words = format!("A kill switch is engaged in {}.", environment.get());
        view! { <p><a href=link()>{words}</a></p> }
    };
    (move || has_kill.get().then(notice)).into_any()
}

fn line(active: Derived<ActiveOverride>) -> AnyView {
    let engaged = active.get().engaged;
    view! {
        <div class=move || format!("held {}", Tone::from(&active.read().engaged).class())>
            <span class="subject">
                <a href=links::service(&engaged.environment, &engaged.service)>{format!("{} / {}", engaged.service, engaged.control())}</a>
                <Badge look=selector(active, |active| active.engaged.position().into()) />
            </span>
            <OverrideFacts active />
            <OverrideActions active />
        </div>
    }
    .into_any()
}
