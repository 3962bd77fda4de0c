//! This module shows an active override. The pinned bar and a service's page both use it.

use fusebox_api::{ActiveOverride, Override, Role, SourceKind, links};
use leptos::prelude::*;

use super::forms;
use crate::{
    browser::{environment::EnvironmentContext, live::LiveUpdates},
    components::{ActionButton, Dialogs},
    derived::Derived,
    model::{plan::ControlTarget, tone::Tone},
};

#[component]
pub fn OverrideFacts(active: Derived<ActiveOverride>) -> impl IntoView {
    let live = LiveUpdates::from_context();
    let receipt = move || {
        let held = &active.read().held;
        match held.source.kind {
            SourceKind::Bulk => links::bulk(&held.environment, &held.source.id),
            _ => links::receipt(&held.environment, &held.service, held.revision),
        }
    };
    let reach = move || match active.with(|active| (active.applied, active.agents)) {
        (_, 0) => "no agents".into(),
        (applied, agents) => format!("{applied} of {agents} applied"),
    };
    let short = move || active.with(|active| active.agents == 0 || active.applied < active.agents);
    let owner = move || {
        let source = &active.read().held.source;
        format!(
            "{}{}",
            if source.kind == SourceKind::AlertRule {
                "alert rule "
            } else {
                ""
            },
            source.name
        )
    };
    let reason = move || active.read().held.reason.clone();
    view! {
        <span class="facts">
            <q title=reason>{reason}</q>
            <span>{owner}</span>
            {move || active.read().stepping.as_ref().map(|ramp| view! { <strong>{if ramp.gone_back { "steps went back" } else { "releasing in steps" }}</strong> })}
            <span class:alarm=move || active.read().held.overdue>{move || active.read().held.time_left(live.now())}</span>
            <a href=receipt class:alarm=short>{reach}</a>
        </span>
    }
}

#[component]
pub fn OverrideActions(active: Derived<ActiveOverride>) -> impl IntoView {
    let dialogs = Dialogs::from_context();
    let context = EnvironmentContext::from_context();
    let held = active.get_untracked().held;
    let about = format!(
        "{}'s override on {} of {}",
        held.source.name,
        held.control(),
        held.service
    );
    let change = move || {
        let held = active.get().held;
        dialogs.open(move || forms::change(held.clone()));
    };
    let release = move || {
        let ActiveOverride { held, agents, .. } = active.get();
        let all = context
            .overrides
            .value
            .get()
            .into_iter()
            .flatten()
            .map(|active| active.held);
        let beside = |other: &Override| {
            other.id != held.id && other.service == held.service && other.is_on(&held.control())
        };
        let staying: Vec<_> = all.filter(beside).collect();
        dialogs.open(move || {
            forms::release(
                ControlTarget::of(&held),
                vec![held.clone()],
                &staying,
                agents,
            )
        });
    };
    view! {
        <span class="buttons">
            <ActionButton label="Change" about=about.clone() needs=Role::Operator press=change />
            <ActionButton label="Release" about needs=Role::Operator press=release />
        </span>
    }
}

/// Shows an override on its service's page. Set `named` unless the line is already under its
/// control's name.
#[component]
pub fn OverrideLine(
    active: Derived<ActiveOverride>,
    #[prop(optional)] named: bool,
) -> impl IntoView {
    let name = if named {
        format!("{} ", active.get().held.control())
    } else {
        String::new()
    };
    view! {
        <div class=move || format!("held {}", Tone::from(&active.read().held).class())>
            <strong class="subject">{move || format!("{name}{}", active.read().held.position())}</strong>
            <OverrideFacts active />
            <OverrideActions active />
        </div>
    }
}
