//! This page shows the handoff of the current shift, which can be annotated and accepted, or an
//! accepted handoff as it was at the time.

mod accept;
mod item;
mod notes;

use fusebox_api::{Acceptance, HandedOverride, Handoff, Page, links};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use self::{accept::Review, item::item};
use crate::{
    browser::{
        address::Address,
        api::PREFIX,
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch},
    },
    components::{Heading, Select, empty, loaded, options, rows, section, selector},
    derived::Derived,
    model::url::Query,
};

const SHIFTS: [&str; 4] = ["8h", "12h", "24h", "7d"];

#[component]
pub fn HandoffPage() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let address = Address::from_context();
    let parameters = use_params_map();
    let number = Derived::new(move |_| {
        parameters
            .read()
            .get("number")
            .map(|text| text.parse::<u64>().unwrap_or(0))
    });
    move || {
        let path = links::handoff(&context.environment.get(), number.get());
        let every = if number.get().is_some() {
            Refresh::AfterChange
        } else {
            Refresh::AfterHistorySave
        };
        let at = StoredValue::new(path);
        let with_shift = move |ending: &str| {
            Query::default()
                .with("shift", &address.get("shift"))
                .at(&(at.get_value() + ending))
        };
        loaded(watch(every, move || with_shift("")), move |handoff| {
            page(
                handoff,
                Derived::new(move |_| format!("{PREFIX}{}", with_shift("/markdown"))),
            )
        })
    }
}

fn page(handoff: Derived<Handoff>, export: Derived<String>) -> AnyView {
    let address = Address::from_context();
    let Handoff {
        environment,
        accepted,
        ..
    } = handoff.get();
    let review = accepted.is_none().then(|| Review::new(handoff));
    let title = accepted
        .as_ref()
        .map_or(format!("Handoff of {environment}"), |accepted| {
            format!("Handoff {} of {environment}", accepted.number)
        });
    let period = move || {
        let handoff = handoff.read();
        let day = |time| local_time::date_time(time).dated();
        let by = handoff
            .accepted
            .as_ref()
            .map(|accepted| format!(" Accepted by {}.", accepted.source.name))
            .unwrap_or_default();
        format!("{} to {}.{by}", day(handoff.from), day(handoff.until))
    };
    let shift = Signal::derive(move || {
        Some(address.get("shift"))
            .filter(|shift| !shift.is_empty())
            .unwrap_or("12h".into())
    });
    let choose = move |shift: String| address.set("shift", &shift);
    let overrides = review.map_or_else(
        || selector(handoff, |handoff| handoff.overrides.clone()),
        |review| review.overrides,
    );
    let handed = move |handed: Derived<HandedOverride>| {
        let outcome = handed.get().outcome;
        let side = review.map_or_else(
            || view! { <strong>{outcome}</strong> }.into_any(),
            |review| review.choices(handed),
        );
        item(selector(handed, |handed| handed.item.clone()), side)
    };
    let overrides = (
        review.map(Review::age),
        rows(overrides, |handed| handed.id.clone(), handed),
        move || {
            overrides
                .read()
                .is_empty()
                .then(|| empty(handoff.read().without_overrides()))
        },
    );
    let list = move |place: usize| {
        let (title, _, none) = handoff
            .read_untracked()
            .sections()
            .map(|(title, _, none)| (title, (), none))[place];
        let items = selector(handoff, move |handoff| {
            Vec::from_iter((0..).zip(handoff.sections()[place].1.to_vec()))
        });
        let row = |entry: Derived<(u32, _)>| {
            item(
                selector(entry, |(_, item)| Clone::clone(item)),
                ().into_any(),
            )
        };
        section(
            title,
            (
                rows(items, |(place, _)| place.to_string(), row),
                move || items.read().is_empty().then(|| empty(none)),
            )
                .into_any(),
        )
    };
    let gaps = selector(handoff, |handoff| handoff.gaps.clone());
    view! {
        <div class="reading handoff">
            <div>
                <Heading title>
                    <span class="buttons steps screen">
                        <a class="button" href=move || export.get() download="">"Markdown"</a>
                        <button type="button" on:click=|_| _ = window().print()>"Print"</button>
                    </span>
                </Heading>
                <div class="key">
                    <p class="dim">{period}</p>
                    {review.map(|_| view! { <span class="screen"><Select label="Next shift" options=options(SHIFTS) value=shift choose /></span> })}
                </div>
            </div>
            {section("Overrides", overrides.into_any())}
            {[0, 1, 2, 3].map(list)}
            {move || gaps.get().into_iter().map(|gap| view! { <p class="notice tone-unknown">{gap}</p> }).collect_view()}
            {section("Notes", notes::notes(handoff))}
            <div class="screen">{section("Accepted handoffs", earlier())}</div>
            {review.map(Review::bar)}
        </div>
    }
    .into_any()
}

fn earlier() -> AnyView {
    let context = EnvironmentContext::from_context();
    let live = LiveUpdates::from_context();
    let all = watch(Refresh::AfterChange, move || {
        format!(
            "{}/handoffs?limit=10",
            links::environment(&context.environment.get())
        )
    });
    let row = move |Acceptance { number, at, source }| {
        let link = links::handoff(&context.environment.get(), Some(number));
        view! { <li><time>{local_time::minute(at, untrack(|| live.now()))}</time><a href=link>{format!("Handoff {number}, accepted by {}", source.name)}</a></li> }
    };
    loaded(all, move |page: Derived<Page<Acceptance>>| {
        let body = move || match page.get().items {
            none if none.is_empty() => empty("None yet."),
            all => view! { <ol class="changes">{all.into_iter().map(row).collect_view()}</ol> }
                .into_any(),
        };
        body.into_any()
    })
}
