//! These are the forms that confirm engaging, changing and releasing an override.

use fusebox_api::{AtExpiry, BulkReceipt, Override, links, strongest};
use fusebox_shared::{
    Name,
    control::OverrideKind,
    switch::Percent,
    text::{Reason, count},
    time::humanize,
};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde_json::{Value, json};

use super::dialog::OverrideDialog;
use crate::{
    browser::{live::LiveUpdates, local_time},
    components::{Dialogs, Field, Form, Modal, Presets, Select},
    model::{
        bulk::Selection,
        plan::{self, ControlTarget, TermsInput, WriteRequest},
    },
};

const SHARES: &[&str] = &["10%", "25%", "50%", "100%"];
const DURATIONS: &[&str] = &["15m", "1h", "4h", "24h"];
const REASONS: &[&str] = &[
    "Dependency is slow",
    "Dependency is failing",
    "Shedding load",
    "Bad release",
];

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

/// The fields for an override's share of traffic, its duration, and what happens when it expires.
#[derive(Clone, Copy)]
struct TermFields {
    share: RwSignal<String>,
    lasts: RwSignal<String>,
    at_expiry: RwSignal<AtExpiry>,
}

impl TermFields {
    fn new(share: String, lasts: &str, at_expiry: AtExpiry) -> Self {
        Self {
            share: RwSignal::new(share),
            lasts: RwSignal::new(lasts.into()),
            at_expiry: RwSignal::new(at_expiry),
        }
    }

    fn typed(self) -> TermsInput {
        TermsInput {
            share: self.share.get(),
            lasts: self.lasts.get(),
            at_expiry: self.at_expiry.get(),
        }
    }

    fn view(self, kind: OverrideKind, lasts_label: &'static str) -> impl IntoView {
        let endings = [
            (AtExpiry::Release, "Release it"),
            (AtExpiry::Hold, "Keep it on, and show it as overdue"),
        ];
        let possible = endings
            .into_iter()
            .filter(|(ending, _)| *ending == AtExpiry::Release || !kind.is_permissive());
        let endings: Vec<_> = possible
            .map(|(ending, words)| (ending.to_string(), words.to_owned()))
            .collect();
        let choose = move |chosen: String| {
            if let Ok(ending) = chosen.parse() {
                self.at_expiry.set(ending);
            }
        };
        let note = move || {
            let may_be_held = self.at_expiry.get() == AtExpiry::Release && !kind.is_permissive();
            if may_be_held {
                AtExpiry::PAGING_NOTE.to_owned()
            } else {
                String::new()
            }
        };
        view! {
            {(kind == OverrideKind::Brownout).then(|| view! { <Presets label="Share" name="percent" value=self.share presets=SHARES /> })}
            <Presets label=lasts_label name="for" value=self.lasts presets=DURATIONS placeholder="90m" />
            <Select
                label="When the time is up"
                options=endings
                value=Signal::derive(move || self.at_expiry.get().to_string())
                choose
            />
            <p class="dim">{note}</p>
        }
    }
}

fn sentence(words: impl Fn() -> Result<String, String> + Send + 'static) -> impl IntoView {
    view! { <p class="sentence" aria-live="polite">{move || words().unwrap_or_else(|why| why)}</p> }
}

fn given(reason: RwSignal<String>) -> Result<Reason, String> {
    plan::optional(&reason.get())
        .ok_or("Pick a reason, or type one.")?
        .parse()
}

/// Confirms a new override. Its reason begins as `suggested_reason`, which may be empty.
pub fn engage(
    target: ControlTarget,
    users_lose: Option<String>,
    warnings: Vec<String>,
    agents: u32,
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
    let target = StoredValue::new(target);
    let words = move || {
        let terms = fields.typed().terms()?;
        let now = live.now();
        let clock = local_time::minute(now + terms.lasts.duration(), now);
        Ok(target.read_value().engage_sentence(terms, agents, &clock))
    };
    let write = move || {
        let reason = given(reason)?;
        Ok(target.read_value().engage(fields.typed().terms()?, &reason))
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
            <Presets label="Reason" name="reason" value=reason presets=if kind.is_permissive() { PERMISSIVE_REASONS } else { REASONS } placeholder="Or say it in your own words" wide=true />
            {fields.view(kind, "For")}
        </OverrideDialog>
    }
    .into_any()
}

pub fn engage_bulk(chosen: Selection) -> AnyView {
    let reason = RwSignal::new(String::new());
    let navigate = use_navigate();
    let fields = TermFields::new("100%".into(), "1h", AtExpiry::Release);
    let chosen = StoredValue::new(chosen);
    let words = move || {
        let terms = fields.typed().terms()?;
        let chosen = chosen.read_value();
        let percent = terms.percent.get();
        let lasts = humanize(terms.lasts.duration());
        Ok(format!(
            "Degrade {} of {} for {percent}% of their traffic, for {lasts}.",
            chosen.reach(),
            chosen.environment
        ))
    };
    let write = move || {
        Ok(chosen
            .read_value()
            .write(fields.typed().terms()?, &given(reason)?))
    };
    let done = move |receipt: BulkReceipt| {
        navigate(
            &links::bulk(&chosen.read_value().environment, &receipt.change.id),
            Default::default(),
        )
    };
    view! {
        <Modal title="Degrade several services">
            <Form act="Degrade them all" write done cancellable=true>
                {sentence(words)}
                <Presets label="Reason" name="reason" value=reason presets=REASONS placeholder="Or say it in your own words" wide=true />
                <Presets label="Share" name="percent" value=fields.share presets=SHARES />
                <Presets label="For" name="for" value=fields.lasts presets=DURATIONS placeholder="90m" />
                <p class="dim">{AtExpiry::PAGING_NOTE}</p>
            </Form>
        </Modal>
    }
    .into_any()
}

/// Confirms the release of a bulk change's `engaged` overrides, and then opens its receipt.
pub fn undo_bulk(environment: &Name, id: &str, engaged: u32) -> AnyView {
    let dialogs = Dialogs::from_context();
    let navigate = use_navigate();
    let reason = RwSignal::new(String::new());
    let page = links::bulk(environment, id);
    let path = format!("{page}/release");
    let write = move || {
        let body = json!({ "reason": plan::optional(&reason.get()) });
        Ok(WriteRequest::new("POST", &path, body))
    };
    let done = move |_: Value| {
        navigate(&page, Default::default());
        dialogs.close();
    };
    let words = format!(
        "Release the {} of this bulk change. All other overrides stay.",
        count(engaged, "override")
    );
    view! {
        <Modal title="Undo the bulk change">
            <Form act="Undo the bulk change" write done cancellable=true>
                <p class="sentence">{words}</p>
                <Field label="Reason (optional)" name="reason" value=reason first=true />
            </Form>
        </Modal>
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
    let words = target.release_sentence(agents, strongest(staying, &target.control()));
    let owners: Vec<_> = ending
        .iter()
        .map(|active| format!("Engaged by {}: “{}”", active.source.label(), active.reason))
        .collect();
    let whole = staying.is_empty();
    let can_step = whole && target.kind == OverrideKind::Brownout;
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
