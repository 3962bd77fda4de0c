//! This module shows an active override. The pinned bar and a service's page both use it.

use fusebox_api::{ActiveOverride, Override, Role, SourceKind, links};
use leptos::prelude::*;

use super::forms;
use crate::{
    browser::{environment::EnvironmentContext, live::LiveUpdates, session::SessionContext},
    components::{ActionButton, Dialogs},
    derived::Derived,
    model::{plan::ControlTarget, tone::Tone},
};

#[component]
pub fn OverrideFacts(active: Derived<ActiveOverride>) -> impl IntoView {
    let live = LiveUpdates::from_context();
    let receipt = move || {
        let engaged = &active.read().engaged;
        match engaged.source.kind {
            SourceKind::Bulk => links::bulk(&engaged.environment, &engaged.source.id),
            _ => links::receipt(&engaged.environment, &engaged.service, engaged.revision),
        }
    };
    let short = move || active.with(|active| active.agents == 0 || active.applied < active.agents);
    let owner = move || active.read().engaged.source.label();
    let reason = move || active.read().engaged.reason.clone();
    view! {
        <span class="facts">
            <q title=reason>{reason}</q>
            <span>{owner}</span>
            {move || active.read().stepping.as_ref().map(|ramp| view! { <strong>{if ramp.gone_back { "its release went back a step" } else { "releasing in steps" }}</strong> })}
            <span class:alarm=move || active.read().engaged.overdue>{move || active.read().engaged.time_left(live.now())}</span>
            <a href=receipt class:alarm=short>{move || active.read().reach()}</a>
        </span>
    }
}

#[component]
pub fn OverrideActions(active: Derived<ActiveOverride>) -> impl IntoView {
    let dialogs = Dialogs::from_context();
    let context = EnvironmentContext::from_context();
    let engaged = active.get_untracked().engaged;
    let about = format!(
        "{}'s override on {} of {}{}",
        engaged.source.label(),
        engaged.control(),
        engaged.service,
        engaged.audience
    );
    let service = engaged.service.clone();
    // Whoever broke glass may change or release their own override.
    let behind_glass =
        SessionContext::from_context().is(&engaged.source) && !engaged.kind.is_permissive();
    let change = move || {
        let engaged = active.get().engaged;
        dialogs.open(move || forms::change(engaged.clone()));
    };
    let release = move || {
        let ActiveOverride {
            engaged, agents, ..
        } = active.get();
        let all = context
            .overrides
            .value
            .get()
            .into_iter()
            .flatten()
            .map(|active| active.engaged);
        let beside = |other: &Override| {
            other.id != engaged.id
                && other.service == engaged.service
                && other.is_on(&engaged.control())
        };
        let staying: Vec<_> = all.filter(beside).collect();
        dialogs.open(move || {
            forms::release(
                ControlTarget::of(&engaged),
                vec![engaged.clone()],
                &staying,
                agents,
                forms::Pace::AtOnce,
            )
        });
    };
    let undo_bulk = (engaged.source.kind == SourceKind::Bulk).then(|| {
        let press = move || {
            let Override {
                environment,
                source,
                ..
            } = active.get().engaged;
            let all = context.overrides.value.read();
            let own = all
                .iter()
                .flatten()
                .filter(|other| other.engaged.source == source);
            let engaged = own.count() as u32;
            dialogs.open(move || super::undo_bulk(&environment, &source.id, engaged));
        };
        view! { <ActionButton label="Undo bulk" about="change" needs=Role::Operator service=service.clone() behind_glass=true press /> }
    });
    view! {
        <span class="buttons">
            {undo_bulk}
            <ActionButton label="Change" about=about.clone() needs=Role::Operator service=service.clone() behind_glass press=change />
            <ActionButton label="Release" about needs=Role::Operator service behind_glass press=release />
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
        format!("{} ", active.get().engaged.control())
    } else {
        String::new()
    };
    view! {
        <div class=move || format!("held {}", Tone::from(&active.read().engaged).class())>
            <strong class="subject">{move || active.with(|active| format!("{name}{}{}", active.engaged.position(), active.engaged.audience.with_keys_named()))}</strong>
            <OverrideFacts active />
            <OverrideActions active />
        </div>
    }
}
