//! These pages degrade several services at once, and show one receipt for the whole change.

use fusebox_api::{Brownout, BulkReceipt, BulkStraggler, Role, links};
use fusebox_shared::{Name, audience::Audience, text::count};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use crate::{
    browser::{
        address::Address,
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch, watch_all},
    },
    components::{ActionButton, Dialogs, Heading, Select, empty, loaded, rows, selector},
    derived::Derived,
    model::{
        bulk::{Selection, Ticks},
        tone::Tone,
    },
    overrides::{self, step},
};

#[component]
pub fn Bulk() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let address = Address::from_context();
    let dialogs = Dialogs::from_context();
    let all = watch_all::<Brownout>(Refresh::AfterChange, move || {
        format!(
            "{}/brownouts",
            links::environment(&context.environment.get())
        )
    });
    let body = move |all: Derived<Vec<Brownout>>| {
        let tier = Derived::new(move |_| {
            address
                .get("tier")
                .parse()
                .ok()
                .filter(|tier| (1..=3).contains(tier))
                .unwrap_or(1)
        });
        let selection = selector(all, move |all| {
            Selection::new(context.environment.get(), all, tier.get())
        });
        let ticked = RwSignal::new(Ticks::default());
        let chosen = selector(selection, move |selection| selection.only(&ticked.read()));
        let offered = selector(selection, |selection| selection.offered.clone());
        let tiers = ["Tier 1, which hurts least", "Tiers 1 and 2", "Tiers 1 to 3"];
        let tiers = Vec::from_iter(
            (1..)
                .zip(tiers)
                .map(|(tier, words): (u32, _)| (tier.to_string(), words.to_owned())),
        );
        let refusal = Signal::derive(move || {
            chosen
                .read()
                .offered
                .is_empty()
                .then(|| "Tick at least one service.".to_owned())
        });
        let press = move || {
            let chosen = chosen.get();
            dialogs.open(move || overrides::engage_bulk(chosen.clone()));
        };
        view! {
            <div class="panel">
                <div class="key">
                    <Select label="Brownouts of" options=tiers value=selector(tier, u32::to_string) choose=move |tier: String| address.set("tier", &tier) />
                    <button type="button" on:click=move |_| ticked.set(Ticks::all())>"Tick all"</button>
                    <button type="button" on:click=move |_| ticked.set(Ticks::default())>"Tick none"</button>
                </div>
                {rows(offered, |(name, _)| name.to_string(), move |offer| row(offer, ticked))}
                {move || offered.read().is_empty().then(|| empty("No policy declares a brownout of these tiers."))}
            </div>
            <div class="save-bar">
                <p class="tally">{move || chosen.read().reach()}</p>
                <ActionButton label="Degrade these" class="primary" needs=Role::Operator press refusal />
            </div>
        }
        .into_any()
    };
    view! { <div class="reading"><Heading title="Degrade several services" />{loaded(all, body)}</div> }
}

fn row(offer: Derived<(Name, Vec<Brownout>)>, ticked: RwSignal<Ticks>) -> AnyView {
    let name = offer.get().0;
    let loss = |brownout: &Brownout| view! { <p>{brownout.name.to_string()}" "<span class="dim">{brownout.users_lose.clone()}</span></p> };
    let tick = move |_| ticked.update(|ticks| ticks.toggle(offer.get().0));
    view! {
        <label class="offer">
            <input type="checkbox" aria-label=name.to_string() prop:checked=move || ticked.read().contains(&offer.read().0) on:change=tick />
            <strong>{name.to_string()}</strong>
            <div>{move || offer.read().1.iter().map(loss).collect_view()}</div>
        </label>
    }
    .into_any()
}

#[component]
pub fn BulkPage() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let parameters = use_params_map();
    let dialogs = Dialogs::from_context();
    let path = Derived::new(move |_| {
        let id = parameters
            .read()
            .get("bulk")
            .and_then(|id| id.parse::<Name>().ok());
        links::bulk(
            &context.environment.get(),
            id.as_deref().unwrap_or("unknown"),
        )
    });
    let body = move |whole: Derived<BulkReceipt>| {
        let refusal = Signal::derive(move || {
            (whole.read().engaged == 0).then(|| "None of its overrides is in force.".to_owned())
        });
        let press = move || {
            let BulkReceipt {
                change, engaged, ..
            } = whole.get();
            let environment = context.environment.get();
            dialogs.open(move || overrides::undo_bulk(&environment, &change.id, engaged));
        };
        view! {
            <Heading title="Bulk change"><ActionButton label="Undo" needs=Role::Operator press refusal /></Heading>
            <div class="panel padded"><ol class="receipt" aria-label="Receipt">{move || receipt(&context.environment.get(), whole.get())}</ol></div>
        }
        .into_any()
    };
    view! { <div class="reading">{loaded(watch(Refresh::EveryEvent, move || path.get()), body)}</div> }
}

fn receipt(environment: &Name, whole: BulkReceipt) -> Vec<AnyView> {
    let bulk = &whole.change;
    let line = |words: String| view! { <p>{words}</p> };
    let at = local_time::second(bulk.at, untrack(|| LiveUpdates::from_context().now()));
    let parts = bulk.parts.iter().map(|part| {
        let switches = Vec::from_iter(part.switches.iter().map(Name::as_str)).join(", ");
        view! { <p><a href=links::service(environment, &part.service)>{part.service.to_string()}</a>": "{switches}</p> }
    });
    let skipped = bulk
        .skipped
        .iter()
        .map(|name| line(format!("{name} had no brownout up to tier {}.", bulk.tier)));
    let by = view! { <p class="dim">{format!("{at} by {}: ", bulk.source.label())}<q>{bulk.reason.clone()}</q></p> };
    let saved = match bulk.callers_of {
        Some(_) => format!("Saved: {}", bulk.reach()),
        None => format!("Saved: {} at {}%", bulk.reach(), bulk.percent.get()),
    };
    let late = whole
        .stragglers
        .iter()
        .map(|BulkStraggler { service, straggler }| {
            format!(
                "{service} / {} {}.",
                straggler.instance,
                straggler.explanation()
            )
        });
    let late = late
        .chain(whole.unheard.iter().map(|name| {
            format!(
                "{name} had no agent{} to tell.",
                Audience::from(bulk.selector.clone())
            )
        }))
        .map(line);
    let mut steps = vec![step(
        Tone::Quiet,
        saved,
        (by, parts.collect_view(), skipped.collect_view()),
    )];
    if let Some(source) = &bulk.released_by {
        steps.push(step(
            Tone::Human,
            format!("Undone by {}", source.label()),
            (),
        ));
    }
    steps.push(step(
        whole.state.into(),
        whole.headline(),
        late.collect_view(),
    ));
    steps.push(step(
        if whole.engaged > 0 {
            Tone::Degraded
        } else {
            Tone::Quiet
        },
        format!("{} still in force", count(whole.engaged, "override")),
        whole.others.iter().cloned().map(line).collect_view(),
    ));
    steps
}
