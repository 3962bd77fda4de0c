//! This panel shows a service's charts over one time range. The range and the chosen dependency are
//! kept in the address.

use fusebox_api::{AuditEntry, History, Service, links};
use fusebox_shared::{
    Name, Time,
    text::{count, figure},
    time::humanize,
};
use leptos::prelude::*;

use super::breakers::breakers;
use crate::{
    browser::{
        address::Address,
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch},
    },
    components::{Select, Timeline, ZoneSelect, chart, clock_ticks, loaded, rows, selector},
    derived::Derived,
    model::{
        chart::{Axis, Plot, RANGES, call_plots, range_millis, request_plots},
        map::is_troubled,
        url::Query,
    },
};

const DEFAULT_RANGE: &str = "15m";
/// This value in the address selects all dependencies together.
pub const ALL: &str = "*";
const MAX_CHANGES_LISTED: usize = 3;

/// The charts are downloaded on demand, so they get their service from the page's context.
#[component]
pub fn Charts() -> impl IntoView {
    let service = expect_context::<Derived<Service>>();
    let environment = EnvironmentContext::from_context().environment;
    let path = links::service(
        &environment.get_untracked(),
        &service.read_untracked().summary.name,
    );
    let address = Address::from_context();
    let or = move |key, default: &str| {
        Some(address.get(key))
            .filter(|value| !value.is_empty())
            .unwrap_or(default.into())
    };
    let range = Derived::new(move |_| or("range", DEFAULT_RANGE));
    // The first dependency that is in trouble stays selected, so that the charts do not switch away
    // when it recovers.
    let worst = Derived::new(move |last: Option<&String>| {
        match (last.filter(|name| *name != ALL), &service.read().calls[..]) {
            (Some(chosen), _) => chosen.clone(),
            (None, [only]) => only.dependency.clone(),
            (None, calls) => calls
                .iter()
                .find(|edge| is_troubled(edge))
                .map_or(ALL.into(), |edge| edge.dependency.clone()),
        }
    });
    let dependency = Derived::new(move |_| or("dependency", &worst.get()));
    let history = watch::<History>(Refresh::AfterHistorySave, move || {
        let one = Some(dependency.get())
            .filter(|name| name != ALL)
            .unwrap_or_default();
        let query = Query::default()
            .with("last", &range.get())
            .with("until", &address.get("until"));
        query
            .with("dependency", &one)
            .at(&format!("{path}/history"))
    });
    view! {
        <section class="history" aria-label="History">
            <div class="heading"><h2>"History"</h2>{controls(address, range)}</div>
            <div class="panel">{loaded(history, move |history| charts(history, service, dependency))}</div>
        </section>
    }
}

fn controls(address: Address, range: Derived<String>) -> AnyView {
    let live = LiveUpdates::from_context();
    let chip = move |own: &'static str| {
        let pressed = move || (range.get() == own).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| address.set("range", own)>{own}</button> }
    };
    let is_live = move || address.get("until").is_empty();
    let shift = move |direction: i64| {
        let now = live.now();
        let length = range_millis(&range.get()).unwrap_or_default();
        let until =
            address.get("until").parse().unwrap_or(now).0 / 1000 * 1000 + direction * length / 2;
        address.set(
            "until",
            &if until < now.0 - 10_000 {
                Time(until).to_string()
            } else {
                String::new()
            },
        );
    };
    view! {
        <div class="ranges">
            <div class="chips" role="group" aria-label="Range">{RANGES.map(chip)}</div>
            <div class="chips" role="group" aria-label="End of the range">
                <button type="button" on:click=move |_| shift(-1)>"Earlier"</button>
                <button type="button" disabled=is_live on:click=move |_| shift(1)>"Later"</button>
                <button type="button" aria-pressed=move || is_live().to_string() on:click=move |_| address.set("until", "")>"Now"</button>
            </div>
            <ZoneSelect />
        </div>
    }
    .into_any()
}

fn changes(changes: Derived<Vec<AuditEntry>>, own: Derived<Name>) -> AnyView {
    let live = LiveUpdates::from_context();
    let all = RwSignal::new(false);
    let hidden = move || {
        if all.get() {
            0
        } else {
            changes.with(Vec::len).saturating_sub(MAX_CHANGES_LISTED)
        }
    };
    let change = move |(index, entry): (usize, AuditEntry)| {
        let elsewhere = entry
            .service
            .as_ref()
            .filter(|name| **name != *own.read())
            .map(|name| format!("In {name}, "));
        let summary = format!(
            "{}{} {}",
            elsewhere.unwrap_or_default(),
            entry.source.name,
            entry.describe()
        );
        view! { <li><b>{index + 1}</b><time>{move || local_time::second(entry.at, live.now())}</time>{summary}</li> }
    };
    let earlier = move || {
        let label = format!("Show {}", count(hidden() as u64, "earlier change"));
        (hidden() > 0).then(|| view! { <li><button type="button" class="fold" on:click=move |_| all.set(true)>{label}</button></li> })
    };
    view! {
        <ol class="markers" aria-label="Changes marked on the charts">
            {earlier}
            {move || changes.get().into_iter().enumerate().skip(hidden()).map(change).collect_view()}
        </ol>
    }
    .into_any()
}

fn charts(
    history: Derived<History>,
    service: Derived<Service>,
    dependency: Derived<String>,
) -> AnyView {
    let address = Address::from_context();
    let live = LiveUpdates::from_context();
    let axis = selector(history, |history| Axis::from(history));
    let markers = selector(history, |history| {
        Axis::from(history).markers(history.changes.iter().map(|change| change.at))
    });
    let timeline = Timeline {
        axis,
        ticks: clock_ticks,
        markers,
        pointed: RwSignal::new(None),
    };
    let slos = selector(service, |service| service.slos.clone());
    let requests = Derived::new(move |_| request_plots(&history.read(), &slos.read()));
    let calls = Derived::new(move |_| call_plots(&history.read(), dependency.get() != ALL));
    let grid = move |plots: Derived<Vec<Plot>>| {
        rows(
            plots,
            |plot| plot.question.into(),
            move |plot| chart(timeline, plot),
        )
    };
    let readout = move || {
        let axis = axis.get();
        let step = timeline.step();
        let reporting = match history.read().instances.get(step).copied().flatten() {
            Some(instances) => format!("{} reporting", figure(instances)),
            None => "no data".into(),
        };
        let from = axis.start_of(step);
        let length = humanize(axis.start_of(1).since(axis.from));
        format!(
            "Legends show the {length} from {}: {reporting}",
            local_time::second(from, live.now())
        )
    };
    let choices = selector(service, |service| {
        let names = service
            .calls
            .iter()
            .map(|edge| (edge.dependency.clone(), edge.dependency.clone()));
        [(ALL.to_owned(), "all dependencies".to_owned())]
            .into_iter()
            .chain(names)
            .collect::<Vec<_>>()
    });
    let has_calls =
        Derived::new(move |_| choices.with(Vec::len) > 1 || calls.with(|plots| !plots.is_empty()));
    let none = move |plots: Derived<Vec<Plot>>, words: &'static str| {
        move || {
            plots
                .with(Vec::is_empty)
                .then(|| view! { <p class="empty">{words}</p> })
        }
    };
    view! {
        <div class="key">{changes(selector(history, |history| history.changes.clone()), selector(service, |service| service.summary.name.clone()))}<p class="dim readout">{readout}</p></div>
        <div class="charts">{grid(requests)}{none(requests, "No inbound requests were reported in this range.")}</div>
        <Show when=move || has_calls.get()>
            <div class="key" id="calls">
                <Select label="Calls to" options=choices value=dependency choose=move |name: String| address.set("dependency", &name) />
                <p class="dim readout" aria-hidden="true">{readout}</p>
            </div>
            <div class="charts">
                {grid(calls)}
                {none(calls, "No calls were reported in this range.")}
                {breakers(timeline, history, dependency)}
            </div>
        </Show>
    }
    .into_any()
}
