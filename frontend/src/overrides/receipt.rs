//! A receipt shows, live, that a change was saved, which agents applied it, and what it did to
//! their traffic.

use fusebox_api::{AgentCounts, Receipt, Straggler, Subject};
use fusebox_shared::text::count;
use leptos::prelude::*;

use crate::{
    browser::{
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time::date_time,
        watch::{Refresh, watch},
    },
    components::{badge, loaded, selector},
    model::tone::{Tone, state_label},
};

const MAX_NAMED_STRAGGLERS: usize = 12;

/// `path` is the receipt's path in the API. `first` is shown until the first answer arrives.
#[component]
pub fn ReceiptView(path: String, #[prop(optional)] first: Option<Receipt>) -> impl IntoView {
    let live = LiveUpdates::from_context();
    let watched = watch::<Receipt>(Refresh::EveryEvent, move || path.clone());
    let context = EnvironmentContext::from_context();
    watched.fetched_at.set_value(untrack(|| live.now()));
    watched.value.set(first);
    loaded(watched, move |receipt| {
        let agents = selector(receipt, move |receipt| context.agents_of(&receipt.service));
        view! { <ol class="receipt" aria-label="Receipt">{move || steps(&receipt.get(), agents.get(), live)}</ol> }
            .into_any()
    })
}

pub fn step(tone: Tone, headline: String, detail: impl IntoView) -> AnyView {
    view! { <li class=tone.class()><strong>{headline}</strong><div>{detail}</div></li> }.into_any()
}

/// `agents` are the service's agents as they are now.
fn steps(receipt: &Receipt, agents: AgentCounts, live: LiveUpdates) -> Vec<AnyView> {
    let at = date_time(receipt.saved_at).second(date_time(untrack(|| live.now())));
    let subject = match &receipt.subject {
        Subject::Service => "The service, with no policy".into_any(),
        Subject::Policy { version } => format!("Policy version {version}").into_any(),
        Subject::Rollout { version, canaries } => format!(
            "Policy version {version}, on {}",
            count(*canaries, "instance")
        )
        .into_any(),
        Subject::Override {
            control,
            position,
            audience,
            ..
        } => (
            format!("{control} "),
            badge(state_label(*position, audience)),
        )
            .into_any(),
    };
    let by = view! { <p class="dim">{format!("{at} by {}, revision {}", receipt.source.label(), receipt.revision)}</p> };
    let named =
        receipt
            .stragglers
            .iter()
            .take(MAX_NAMED_STRAGGLERS)
            .map(|straggler: &Straggler| {
                let name = badge(Tone::from(straggler.state).label(straggler.instance.to_string()));
                view! { <p>{name}" "{straggler.explanation()}</p> }
            });
    let unnamed =
        u64::from(receipt.agents - receipt.applied).saturating_sub(MAX_NAMED_STRAGGLERS as u64);
    let rest = (unnamed > 0)
        .then(|| view! { <p class="dim">{format!("and {}", count(unnamed, "other"))}</p> });

    let mut steps = vec![
        step(
            Tone::Quiet,
            "Saved".into(),
            (view! { <p>{subject}</p> }, by),
        ),
        match receipt.reached_later(agents) {
            Some(headline) => step(
                Tone::Quiet,
                headline,
                view! { <p class="dim">"They connected after it was saved."</p> },
            ),
            None => step(
                receipt.state.into(),
                receipt.headline(),
                (named.collect_view(), rest),
            ),
        },
    ];
    match (&receipt.subject, receipt.traffic) {
        _ if receipt.superseded => {
            steps.push(step(Tone::Human, "Replaced by a later change".into(), ()))
        }
        (
            Subject::Override {
                control, position, ..
            },
            Some(traffic),
        ) => {
            let tone = if traffic.total == 0 {
                Tone::Unknown
            } else {
                Tone::Quiet
            };
            let from = view! { <p class="dim">{format!("As reported by {}", count(traffic.agents, "agent"))}</p> };
            steps.push(step(tone, traffic.sentence(control, position.state), from));
        }
        (Subject::Override { .. }, None) => {
            steps.push(step(Tone::Unknown, "No traffic reported yet".into(), ()))
        }
        _ => {}
    }
    if let Some(usage) = &receipt.relief {
        let tone = if usage.complete {
            Tone::Quiet
        } else {
            Tone::Progress
        };
        steps.push(step(tone, "Before and after".into(), super::relief(usage)));
    }
    steps
}
