//! These are the forms that confirm engaging, changing and releasing an override.

use fusebox_api::{AtExpiry, Override, strongest_for};
use fusebox_shared::{
    audience::Audience,
    control::{ControlKind, OverrideKind},
    labels::Labels,
    switch::Percent,
};
use leptos::prelude::*;

use super::{
    dialog::OverrideDialog,
    fields::{REASONS, TermFields, given, sentence, where_field},
};
use crate::{
    browser::{environment::EnvironmentContext, live::LiveUpdates, local_time},
    components::{Field, Presets},
    model::{
        audience::typed_keys,
        plan::{self, ControlTarget},
    },
};

const AT_ONCE: &str = "Now";
const SUGGESTED_STEP: &str = "2m";
const PACES: &[&str] = &[AT_ONCE, "30s", SUGGESTED_STEP, "5m"];
const PERMISSIVE_REASONS: &[&str] = &["Dependency is back", "Opened wrongly"];

/// How quickly a brownout is released.
#[derive(Clone, Copy)]
pub enum Pace {
    AtOnce,
    InSteps,
}

/// Confirms a new override. Its reason begins as `suggested_reason`, which may be empty.
pub fn engage(
    target: ControlTarget,
    users_lose: Option<String>,
    warnings: Vec<String>,
    suggested_reason: &str,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let kind = target.kind;
    let reason = RwSignal::new(suggested_reason.to_owned());
    let fields = TermFields::new(
        "100%".into(),
        if kind.is_permissive() { "15m" } else { "1h" },
        AtExpiry::default_for(kind),
    );
    let act = target.act();
    let instances =
        EnvironmentContext::from_context().instances_of(std::slice::from_ref(&target.service));
    let instances = StoredValue::new(instances);
    let selector = RwSignal::new(Labels::default());
    let keys = RwSignal::new(String::new());
    let target = StoredValue::new(target);
    let chosen = move || {
        let audience = Audience {
            selector: selector.get(),
            keys: typed_keys(&keys.read())?,
        };
        Ok::<_, String>(ControlTarget {
            audience,
            ..target.get_value()
        })
    };
    let words = move || {
        let terms = fields.typed().terms()?;
        let now = live.now();
        let clock = local_time::minute(now + terms.lasts.duration(), now);
        Ok(chosen()?.engage_sentence(terms, &instances.read_value(), &clock))
    };
    let write = move || {
        let reason = given(reason)?;
        Ok(chosen()?.engage(fields.typed().terms()?, &reason))
    };
    let class = if matches!(kind, OverrideKind::Kill | OverrideKind::ForceClosed) {
        "danger"
    } else {
        "primary"
    };
    view! {
        <OverrideDialog title=act.clone() act class write>
            {sentence(words)}
            {users_lose.clone().map(|loss| view! { <p><span class="dim">"Users lose: "</span>{loss}</p> })}
            {warnings.clone().into_iter().map(|words| view! { <p class="notice tone-degraded">{words}</p> }).collect_view()}
            {where_field(&instances.read_value(), selector)}
            <Presets label="Reason" name="reason" value=reason presets=if kind.is_permissive() { PERMISSIVE_REASONS } else { REASONS } placeholder="Or say it in your own words" wide=true />
            {fields.view(kind, "For")}
            {(kind.control_kind() == ControlKind::Switch).then(|| view! {
                <Field label="Only these keys (optional)" name="keys" value=keys hint="Tenants or other keys that the service checks with, with commas between them." />
            })}
        </OverrideDialog>
    }
    .into_any()
}

pub fn change(active: Override) -> AnyView {
    let live = LiveUpdates::from_context();
    let kind = active.kind;
    let reason = RwSignal::new(String::new());
    let fields = TermFields::new(format!("{}%", active.percent.get()), "", active.at_expiry);
    let title = format!("Extend or change {}", active.control());
    let active = StoredValue::new(active);
    let words = move || {
        let amendment = fields.typed().amendment()?;
        let now = live.now();
        let active = active.read_value();
        Ok(amendment.sentence(
            &active,
            now,
            &local_time::minute(amendment.until(&active, now), now),
        ))
    };
    let write = move || {
        fields
            .typed()
            .amendment()?
            .write(&active.read_value(), &reason.get())
    };
    view! {
        <OverrideDialog title act="Change the override".into() write>
            {sentence(words)}
            {fields.view(kind, "From now, for")}
            <Field label="Reason (optional)" name="reason" value=reason />
        </OverrideDialog>
    }
    .into_any()
}

/// Confirms the release of `ending`, which is one of the control's overrides or all of them.
/// `staying` are the overrides that remain.
pub fn release(
    target: ControlTarget,
    ending: Vec<Override>,
    staying: &[Override],
    agents: u32,
    suggested_pace: Pace,
) -> AnyView {
    let reason = RwSignal::new(String::new());
    let act = format!("Release {}", target.control());
    let words = target.release_sentence(
        agents,
        strongest_for(staying, &target.control(), &target.audience),
    );
    let owners: Vec<_> = ending
        .iter()
        .map(|active| {
            format!(
                "Engaged by {}{}: “{}”",
                active.source.label(),
                active.audience.with_keys_named(),
                active.reason
            )
        })
        .collect();
    let whole = staying.is_empty();
    let can_step = whole
        && ending.iter().all(|active| active.audience.keys.is_empty())
        && target.kind == OverrideKind::Brownout;
    let pace = RwSignal::new(match suggested_pace {
        Pace::InSteps if can_step => SUGGESTED_STEP.to_owned(),
        _ => AT_ONCE.to_owned(),
    });
    let every = move || Some(pace.get()).filter(|pace| pace != AT_ONCE);
    let first = target.clone();
    let highest = ending
        .iter()
        .map(|active| active.percent)
        .max()
        .unwrap_or(Percent::ALL);
    let words = Signal::derive(move || {
        every().map_or(words.clone(), |every| {
            first.steps_sentence(highest, agents, &every)
        })
    });
    let write = move || match ending.as_slice() {
        all if every().is_some() => Ok(target.steps(all, &pace.get(), &reason.get())),
        [one] if !whole => Ok(plan::release(one, &reason.get())),
        all => Ok(target.release_all(all, &reason.get())),
    };
    view! {
        <OverrideDialog title=act.clone() act write>
            <p class="sentence" aria-live="polite">{words}</p>
            {owners.iter().map(|owner| view! { <p class="dim">{owner.clone()}</p> }).collect_view()}
            {can_step.then(|| view! { <Presets label="Release now, or in steps that each last" name="every" value=pace presets=PACES /> })}
            <Field label="Reason (optional)" name="reason" value=reason first=true />
        </OverrideDialog>
    }
    .into_any()
}
