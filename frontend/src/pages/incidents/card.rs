//! A card tells the story of one incident: what is wrong and why, who suffers, and what to do. Once
//! someone has acted, the same card shows the receipt, the relief and the way back.

use fusebox_api::{ActiveOverride, Incident, PriorChange, ServiceEffect, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use super::next_step::button;
use crate::{
    browser::{environment::EnvironmentContext, live::LiveUpdates, local_time},
    components::{Badge, rows, selector},
    derived::Derived,
    model::tone::StatusLabel,
    overrides::{self, OverrideFacts},
};

/// A card lists at most this many overrides. The pinned bar has all of them.
const MAX_OVERRIDES: usize = 3;

pub fn card(incident: Derived<Incident>) -> AnyView {
    let live = LiveUpdates::from_context();
    let environment = EnvironmentContext::from_context().environment;
    let look = selector(incident, |incident| StatusLabel::from(incident));
    let text = |pick: fn(&Incident) -> Option<&String>| {
        let text = selector(incident, move |incident| pick(incident).cloned());
        move || text.get()
    };
    let next = selector(incident, |incident| incident.next.clone());
    let active = selector(incident, |incident| {
        Vec::from_iter(incident.overrides.iter().take(MAX_OVERRIDES).cloned())
    });
    let relief = selector(incident, |incident| incident.relief.clone());
    view! {
        <article class=move || format!("incident panel {}", look.read().tone.class())>
            <p class="facts"><Badge look /><span class="dim">{move || incident.read().age(live.now())}</span></p>
            <h2>{text(|incident| Some(&incident.headline))}</h2>
            <p class="harm">{text(|incident| incident.effects.first().map(|worst| &worst.text))}</p>
            <div class="next">{button(next)}<p>{text(|incident| Some(&incident.next.text))}</p></div>
            {rows(active, |active: &ActiveOverride| active.engaged.id.clone(), receipt)}
            {move || relief.get().map(|usage| view! { <div class="measured">{overrides::relief(&usage)}</div> })}
            <details>
                <summary>"Evidence"</summary>
                {move || evidence(&environment.get(), &incident.read(), live)}
            </details>
        </article>
    }
    .into_any()
}

fn receipt(active: Derived<ActiveOverride>) -> AnyView {
    let subject = move || {
        let engaged = &active.read().engaged;
        format!("{} {}", engaged.control(), engaged.state())
    };
    view! { <p class="facts applied"><strong>{subject}</strong><OverrideFacts active /></p> }
        .into_any()
}

fn evidence(environment: &Name, incident: &Incident, live: LiveUpdates) -> AnyView {
    let line = |service: Option<&Name>, text: String| {
        let link = service.map(
            |name| view! { <a href=links::service(environment, name)>{name.to_string()}</a>": " },
        );
        view! { <li>{link}{text}</li> }.into_any()
    };
    let list = |title: &'static str, lines: Vec<AnyView>| {
        (!lines.is_empty()).then(|| view! { <h3>{title}</h3><ul>{lines}</ul> })
    };
    let effect = |effect: &ServiceEffect| line(Some(&effect.service), effect.text.clone());
    let change = |change: &PriorChange| {
        let at = local_time::second(change.at, untrack(|| live.now()));
        line(Some(&change.service), format!("{at}. {}", change.text))
    };
    let facts = incident.evidence.iter();
    view! {
        {list("What points to the cause", facts.map(|text| line(None, text.clone())).collect())}
        {list("Who is affected", incident.effects.iter().map(effect).collect())}
        {list("Changed shortly before", incident.changes.iter().map(change).collect())}
    }
    .into_any()
}
