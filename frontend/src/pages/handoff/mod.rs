//! The handoff: the shift under way, to write and to accept, or an accepted one as it was.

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
    let (context, address, parameters) =
        (EnvironmentContext::from_context(), Address::from_context(), use_params_map());
    let number =
        Derived::new(move |_| parameters.read().get("number").map(|it| it.parse::<u64>().unwrap_or(0)));
    move || {
        let (path, every) = (
            links::handoff(&context.environment.get(), number.get()),
            if number.get().is_some() { Refresh::OnChange } else { Refresh::OnHistorySave },
        );
        let at = StoredValue::new(path);
        let with_shift = move |ending: &str| {
            Query::default().with("shift", &address.get("shift")).at(&(at.get_value() + ending))
        };
        loaded(watch(every, move || with_shift("")), move |it| {
            page(it, Derived::new(move |_| format!("{PREFIX}{}", with_shift("/markdown"))))
        })
    }
}

fn page(handoff: Derived<Handoff>, export: Derived<String>) -> AnyView {
    let (address, Handoff { environment, accepted, .. }) = (Address::from_context(), handoff.get());
    let review = accepted.is_none().then(|| Review::new(handoff));
    let title = accepted
        .as_ref()
        .map_or(format!("Handoff of {environment}"), |it| format!("Handoff {} of {environment}", it.number));
    let period = move || {
        let (it, day) = (handoff.read(), |time| local_time::date_time(time).dated());
        let by =
            it.accepted.as_ref().map(|it| format!(" Accepted by {}.", it.source.name)).unwrap_or_default();
        format!("{} to {}.{by}", day(it.from), day(it.until))
    };
    let shift = Signal::derive(move || {
        Some(address.get("shift")).filter(|it| !it.is_empty()).unwrap_or("12h".into())
    });
    let choose = move |it: String| address.set("shift", &it);
    let overrides =
        review.map_or_else(|| selector(handoff, |it| it.overrides.clone()), |review| review.overrides);
    let handed = move |it: Derived<HandedOverride>| {
        let outcome = it.get().outcome;
        let side = review
            .map_or_else(|| view! { <strong>{outcome}</strong> }.into_any(), |review| review.choices(it));
        item(selector(it, |it| it.item.clone()), side)
    };
    let overrides = (review.map(Review::age), rows(overrides, |it| it.id.clone(), handed), move || {
        overrides.read().is_empty().then(|| empty(handoff.read().without_overrides()))
    });
    let list = move |place: usize| {
        let (title, _, none) =
            handoff.read_untracked().sections().map(|(title, _, none)| (title, (), none))[place];
        let items = selector(handoff, move |it| Vec::from_iter((0..).zip(it.sections()[place].1.to_vec())));
        let row = |it: Derived<(u32, _)>| item(selector(it, |(_, item)| Clone::clone(item)), ().into_any());
        section(
            title,
            (rows(items, |(place, _)| place.to_string(), row), move || {
                items.read().is_empty().then(|| empty(none))
            })
                .into_any(),
        )
    };
    let gaps = selector(handoff, |it| it.gaps.clone());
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
    let (context, live) = (EnvironmentContext::from_context(), LiveUpdates::from_context());
    let all = watch(Refresh::OnChange, move || {
        format!("{}/handoffs?limit=10", links::environment(&context.environment.get()))
    });
    let row = move |Acceptance { number, at, source }| {
        let link = links::handoff(&context.environment.get(), Some(number));
        view! { <li><time>{local_time::minute(at, untrack(|| live.now()))}</time><a href=link>{format!("Handoff {number}, accepted by {}", source.name)}</a></li> }
    };
    loaded(all, move |page: Derived<Page<Acceptance>>| {
        let body = move || match page.get().items {
            none if none.is_empty() => empty("None yet."),
            all => view! { <ol class="changes">{all.into_iter().map(row).collect_view()}</ol> }.into_any(),
        };
        body.into_any()
    })
}
