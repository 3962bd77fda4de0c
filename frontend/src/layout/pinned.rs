//! The environment's overrides are pinned above every page, so that nobody overlooks one.
//!
//! The bar always has the same height, so that a new override moves nothing below it. It shows the
//! most urgent override. Its button lays the list of all of them over the page, with those of the
//! other environments that the user may see.

use fusebox_api::{ActiveOverride, ServiceState, links};
use fusebox_shared::text::count;
use leptos::{ev, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::Element;

use crate::{
    browser::{
        environment::EnvironmentContext,
        watch::{Refresh, watch_all},
    },
    components::{Badge, badge, is_outdated, rows, selector, steady_rows},
    derived::Derived,
    model::{
        pinned::{Pinned, by_urgency, elsewhere_sentence, show_all_label},
        tone::{Tone, state_label},
    },
    overrides::{OverrideActions, OverrideFacts},
};

#[component]
pub fn PinnedOverrides() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let old = is_outdated(context.overrides);
    let all = Derived::new(move |_| {
        by_urgency(
            context
                .overrides
                .value
                .read()
                .as_deref()
                .unwrap_or_default(),
        )
    });
    let first = selector(all, |all| Vec::from_iter(all.first().cloned()));
    let notes = Derived::new(move |_| notes(context));
    let elsewhere = RwSignal::new(Vec::<ActiveOverride>::new());
    let has_own = Derived::new(move |_| !all.read().is_empty() || !notes.read().is_empty());
    let has_list = Derived::new(move |_| has_own.get() || !elsewhere.read().is_empty());
    let nothing = move || {
        let words = if context.overrides.value.with(Option::is_some) {
            format!("No override is engaged in {}.", context.environment.get())
        } else if context.overrides.failure.with(Option::is_some) {
            "Which overrides are engaged is unknown.".into()
        } else {
            "Loading…".into()
        };
        (!has_own.get()).then(|| view! { <p class="dim">{words}</p> })
    };
    let others = Derived::new(move |_| {
        let mut names = context.environment_names();
        names.retain(|name| name != context.environment.read().as_str());
        names
    });
    let is_open = closable();
    let toggle = move || {
        let label = move || {
            if is_open.get() {
                "Hide".into()
            } else if elsewhere.read().is_empty() || all.read().is_empty() {
                show_all_label(&all.read())
            } else {
                format!(
                    "{}, {} elsewhere",
                    show_all_label(&all.read()),
                    elsewhere.read().len()
                )
            }
        };
        let is_whole =
            move || all.read().len() == 1 && notes.read().is_empty() && elsewhere.read().is_empty();
        view! {
            <button type="button" class="toggle" class:whole=is_whole aria-expanded=move || is_open.get().to_string() on:click=move |_| is_open.set(!is_open.get())>
                {label}
            </button>
        }
    };
    let id = |pinned: &Pinned| pinned.active.engaged.id.clone();
    let list = move || {
        view! { <div class="list">{steady_rows(all, id, line)}{rows(notes, String::clone, note)}{move || elsewhere.get().iter().map(line_elsewhere).collect_view()}</div> }
    };
    view! {
        <section class="pinned" class:old=move || old.get() aria-label="Engaged overrides">
            <div class="bar">
                <div class="gist">
                    {rows(first, id, line)}
                    {nothing}
                    {rows(notes, String::clone, note)}
                    {rows(others, String::clone, move |environment| other_environment(environment.get(), elsewhere))}
                </div>
                {move || has_list.get().then(toggle)}
                {incident_link(context)}
            </div>
            {move || (is_open.get() && has_list.get()).then(list)}
        </section>
    }
}

/// Returns whether the list is open. Escape closes it, and so does a click on anything but its text.
fn closable() -> RwSignal<bool> {
    let is_open = RwSignal::new(false);
    let clicking = window_event_listener(ev::click, move |event| {
        let target = event_target::<Element>(&event);
        let is_within = |selector| matches!(target.closest(selector), Ok(Some(_)));
        if !is_within(".pinned .toggle, .pinned .list") || is_within(".list :is(a, button)") {
            is_open.set(false);
        }
    });
    let typing = window_event_listener(ev::keyup, move |event| {
        if event.is_instance_of::<ev::KeyboardEvent>() && event.key() == "Escape" {
            is_open.set(false);
        }
    });
    on_cleanup(move || {
        clicking.remove();
        typing.remove();
    });
    is_open
}

/// Returns a sentence for each thing that is in force, or may soon be, and is not a listed override.
fn notes(context: EnvironmentContext) -> Vec<String> {
    let services = context.services.value.read();
    let mut notes = Vec::new();
    if services
        .iter()
        .flatten()
        .any(|service| service.state == ServiceState::Conflict)
    {
        notes.push("Agents in conflict may hold unlisted overrides.".into());
    }
    for service in services.iter().flatten() {
        notes.extend_from_slice(&service.unknown_overrides);
        notes.extend(service.releasing_notes());
    }
    notes
}

fn note(sentence: Derived<String>) -> AnyView {
    view! { <p>{sentence.get()}</p> }.into_any()
}

/// Links to the overview while an incident is going on, because its card may be out of sight.
fn incident_link(context: EnvironmentContext) -> impl IntoView {
    let active = Derived::new(move |_| {
        let incidents = context.incidents.value.read();
        incidents
            .iter()
            .flatten()
            .filter(|incident| incident.is_active())
            .count() as u64
    });
    let label = move || count(active.get(), "incident");
    let link = move || {
        let overview = links::environment(&context.environment.get());
        view! { <a class="badge tone-failing alerting" href=overview>{label}</a> }
    };
    // The place is kept while there is no link, so that the buttons beside it do not move.
    view! { <span class="incident-place">{move || (active.get() > 0).then(link)}</span> }
}

/// Shows a line for as long as another environment has an override, and keeps its overrides in `all`.
fn other_environment(name: String, all: RwSignal<Vec<ActiveOverride>>) -> AnyView {
    let link = format!("/envs/{name}");
    let path = format!("{link}/overrides");
    let overrides = watch_all::<ActiveOverride>(Refresh::AfterChange, move || path.clone());
    let replace = move |own: Vec<ActiveOverride>| {
        all.try_update(|all| {
            all.retain(|active| *active.engaged.environment != *name);
            all.extend(own);
        });
    };
    let clear = replace.clone();
    Effect::new(move || replace(overrides.value.get().unwrap_or_default()));
    on_cleanup(move || clear(Vec::new()));
    let words = Derived::new(move |_| elsewhere_sentence(overrides.value.read().as_deref()?));
    (move || {
        words
            .get()
            .map(|words| view! { <p><a href=link.clone()>{words}</a></p> })
    })
    .into_any()
}

/// An override of another environment has no buttons, so that nobody acts in the wrong one.
fn line_elsewhere(active: &ActiveOverride) -> AnyView {
    let engaged = &active.engaged;
    let name = format!(
        "{} / {} / {}",
        engaged.environment,
        engaged.service,
        engaged.control()
    );
    view! {
        <div class=format!("held {}", Tone::from(engaged).class())>
            <span class="subject">
                <a href=links::service(&engaged.environment, &engaged.service)>{name}</a>
                {badge(state_label(engaged.position(), &engaged.audience))}
            </span>
            <span class="facts"><q>{engaged.reason.clone()}</q><span>{engaged.source.label()}</span></span>
        </div>
    }
    .into_any()
}

fn line(pinned: Derived<Pinned>) -> AnyView {
    let active = selector(pinned, |pinned| pinned.active.clone());
    let engaged = active.get().engaged;
    let weaker = move || {
        let own = active.read().engaged.position();
        (own != pinned.read().in_force)
            .then(|| view! { <span class="dim">{format!("This override alone: {own}")}</span> })
    };
    view! {
        <div class=move || format!("held {}", Tone::from(&active.read().engaged).class())>
            <span class="subject">
                <a href=links::service(&engaged.environment, &engaged.service)>{format!("{} / {}", engaged.service, engaged.control())}</a>
                <Badge look=selector(pinned, |pinned| state_label(pinned.in_force, &pinned.active.engaged.audience)) />
                {weaker}
            </span>
            <OverrideFacts active />
            <OverrideActions active />
        </div>
    }
    .into_any()
}
