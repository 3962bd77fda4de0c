//! These are the fields that the dialogs for one override and for a bulk change have in common.

use fusebox_api::AtExpiry;
use fusebox_shared::{control::OverrideKind, labels::Labels, text::Reason};
use leptos::prelude::*;

use crate::{
    components::{Presets, Select},
    model::{
        audience::Instances,
        plan::{self, TermsInput},
    },
};

pub const SHARES: &[&str] = &["10%", "25%", "50%", "100%"];
pub const DURATIONS: &[&str] = &["15m", "1h", "4h", "24h"];
pub const REASONS: &[&str] = &[
    "Dependency is slow",
    "Dependency is failing",
    "Shedding load",
    "Bad release",
];

/// The fields for an override's share of traffic, its duration, and what happens when it expires.
#[derive(Clone, Copy)]
pub struct TermFields {
    pub share: RwSignal<String>,
    pub lasts: RwSignal<String>,
    at_expiry: RwSignal<AtExpiry>,
}

impl TermFields {
    pub fn new(share: String, lasts: &str, at_expiry: AtExpiry) -> Self {
        Self {
            share: RwSignal::new(share),
            lasts: RwSignal::new(lasts.into()),
            at_expiry: RwSignal::new(at_expiry),
        }
    }

    pub fn typed(self) -> TermsInput {
        TermsInput {
            share: self.share.get(),
            lasts: self.lasts.get(),
            at_expiry: self.at_expiry.get(),
        }
    }

    pub fn view(self, kind: OverrideKind, lasts_label: &'static str) -> impl IntoView {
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

pub fn sentence(words: impl Fn() -> Result<String, String> + Send + 'static) -> impl IntoView {
    view! { <p class="sentence" aria-live="polite">{move || words().unwrap_or_else(|why| why)}</p> }
}

pub fn given(reason: RwSignal<String>) -> Result<Reason, String> {
    plan::optional(&reason.get())
        .ok_or("Pick a reason, or type one.")?
        .parse()
}

/// Lets the user limit a change to the instances that have one label. It shows nothing if no label
/// tells the instances apart.
pub fn where_field(instances: &Instances, selector: RwSignal<Labels>) -> AnyView {
    let chip = move |(own, words): (Labels, String)| {
        let own = StoredValue::new(own);
        let pressed = move || (*selector.read() == *own.read_value()).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| selector.set(own.get_value())>{words}</button> }
    };
    let mut choices = vec![(Labels::default(), "Everywhere".to_owned())];
    choices.extend(
        instances
            .choices()
            .into_iter()
            .map(|(label, words)| (label.into(), words)),
    );
    (choices.len() > 1)
        .then(|| {
            view! {
                <div class="field" role="group" aria-label="Where">
                    <span>"Where"</span>
                    <div class="presets places">{choices.into_iter().map(chip).collect_view()}</div>
                </div>
            }
        })
        .into_any()
}
