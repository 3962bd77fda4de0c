//! This panel shows a service's charts over one time range. The range, the zoom and the chosen
//! dependency are kept in the address.

use fusebox_api::{AuditEntry, History, Service, links};
use fusebox_shared::{
    Name,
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
        watch::{Refresh, Watched, watch},
    },
    components::{
        Select, Timeline, ZoneSelect, Zooming, chart, clock_ticks, loaded, options, rows, selector,
    },
    derived::Derived,
    model::{
        chart::{
            Axis, BreakerChart, Plot, RANGES, TimeRange, Zoom, call_plots, explain_limit,
            request_plots, resolution,
        },
        map::is_troubled,
    },
};

/// This value in the address selects all dependencies together.
const ALL: &str = "*";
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
    let range = selector(address.query, TimeRange::of);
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
    let dependency = Derived::new(move |_| match address.get("dependency") {
        name if name.is_empty() => worst.get(),
        name => name,
    });
    let fetched = watch::<History>(Refresh::AfterHistorySave, move || {
        let one = Some(dependency.get())
            .filter(|name| name != ALL)
            .unwrap_or_default();
        let query = range
            .read()
            .request()
            .with("dependency", &one)
            .with("where", &address.get("where"));
        query.at(&format!("{path}/history"))
    });
    let is_loading = move || fetched.value.with(Option::is_none).to_string();
    let history = kept_while_loading(fetched);
    let has_earlier = Derived::new(move |_| {
        let has_earlier =
            |history: &History| history.first_data.is_some_and(|first| first < history.from);
        history
            .value
            .with(|history| history.as_ref().is_none_or(has_earlier))
    });
    view! {
        <section class="history" aria-label="History">
            <div class="heading"><h2>"History"</h2>{label_select(address, service)}{controls(address, range, has_earlier)}</div>
            <div class="panel" aria-busy=is_loading>{loaded(history, move |history| charts(history, service, dependency))}</div>
            {zoom_bar(address, selector(range, |range| range.zoom))}
        </section>
    }
}

/// Keeps the last history until that of a new range has arrived. If the charts were removed in
/// between, the page would jump, and the chart that was zoomed would lose the focus.
fn kept_while_loading(fetched: Watched<History>) -> Watched<History> {
    let value = RwSignal::new(None);
    Effect::new(move |_| {
        let latest = fetched.value.get();
        if latest.is_some() || fetched.failure.with(Option::is_some) {
            value.set(latest);
        }
    });
    Watched { value, ..fetched }
}

/// Lets the user chart only the instances that have one label, if the service is split by any.
fn label_select(address: Address, service: Derived<Service>) -> AnyView {
    let choices = selector(service, |service| {
        let mut choices = vec![(String::new(), "all instances".to_owned())];
        choices.extend(options(service.groups.iter().map(|group| &group.label)));
        choices
    });
    let value = Derived::new(move |_| address.get("where"));
    let is_offered = Derived::new(move |_| choices.read().len() > 1 || !value.read().is_empty());
    let select = move || {
        view! {
            <div class="key"><Select label="Where" options=choices value choose=move |label: String| address.set("where", &label) /></div>
        }
    };
    (move || is_offered.get().then(select)).into_any()
}

fn change_range(address: Address, change: impl FnOnce(&mut TimeRange)) {
    address.change(|query| {
        let mut range = TimeRange::of(&query);
        change(&mut range);
        range.held_in(query)
    });
}

fn controls(address: Address, range: Derived<TimeRange>, has_earlier: Derived<bool>) -> AnyView {
    let live = LiveUpdates::from_context();
    let chip = move |own: &'static str| {
        let pressed = move || {
            range
                .with(|range| range.last == own && range.zoom.is_none())
                .to_string()
        };
        let choose = move |_| {
            change_range(address, |range| {
                range.last = own.into();
                range.zoom = None;
            });
        };
        view! { <button type="button" aria-pressed=pressed on:click=choose>{own}</button> }
    };
    let is_live = move || range.read().is_live();
    let shift = move |direction| change_range(address, |range| range.shift(direction, live.now()));
    let follow = move |_| {
        change_range(address, |range| {
            range.until.clear();
            range.zoom = None;
        });
    };
    view! {
        <div class="ranges">
            <div class="chips" role="group" aria-label="Range">{RANGES.map(chip)}</div>
            <div class="chips" role="group" aria-label="End of the range">
                <button type="button" disabled=move || !has_earlier.get() on:click=move |_| shift(-1)>"Earlier"</button>
                <button type="button" disabled=is_live on:click=move |_| shift(1)>"Later"</button>
                <button type="button" aria-pressed=move || is_live().to_string() on:click=follow>"Now"</button>
            </div>
            <ZoneSelect />
        </div>
    }
    .into_any()
}

/// Shows the way back from a zoom. The bar stays at the bottom of the screen, so it is in sight
/// whichever chart was zoomed, and it moves none of them when it appears.
fn zoom_bar(address: Address, zoom: Derived<Option<Zoom>>) -> AnyView {
    let live = LiveUpdates::from_context();
    let bar = move |Zoom { from, until }| {
        let words = move || {
            let length = humanize(until.since(from));
            format!(
                "Zoomed in on {length} from {}.",
                local_time::second(from, live.now())
            )
        };
        view! {
            <div class="zoomed">
                <p>{words}</p>
                <button type="button" class="primary" on:click=move |_| change_range(address, |range| range.zoom = None)>"Reset zoom"</button>
            </div>
        }
    };
    (move || zoom.get().map(bar)).into_any()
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
            entry.source.label(),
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
        zooming: Some(Zooming {
            anchor: RwSignal::new(None),
            choose: Callback::new(move |zoom| change_range(address, |range| range.zoom = zoom)),
        }),
    };
    let slos = selector(service, |service| service.slos.clone());
    let limits = selector(service, |service| service.adaptive_limits.clone());
    let explained = move |mut plots: Vec<Plot>, dependency: Option<&str>| {
        explain_limit(
            &mut plots,
            &limits.read(),
            dependency,
            untrack(|| live.now()),
        );
        plots
    };
    let requests =
        Derived::new(move |_| explained(request_plots(&history.read(), &slos.read()), None));
    let calls = Derived::new(move |_| {
        let name = dependency.get();
        explained(call_plots(&history.read(), name != ALL), Some(&name))
    });
    let scraped = selector(service, |service| {
        Vec::from_iter(service.targets.iter().map(|target| target.instance.clone()))
    });
    let routes = selector(service, |service| {
        Vec::from_iter(service.routes.iter().map(|route| route.name.to_string()))
    });
    let breaker_chart = Derived::new(move |_| {
        BreakerChart::of(
            &history.read(),
            dependency.get() != ALL,
            &scraped.read(),
            &routes.read(),
        )
    });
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
            Some(1.0) => "1 instance reporting".into(),
            Some(instances) => format!("{} instances reporting", figure(instances)),
            None => "no data".into(),
        };
        let from = axis.start_of(step);
        let length = humanize(axis.start_of(1).since(axis.from));
        format!(
            "Legends show the {length} from {}: {reporting}",
            local_time::second(from, live.now())
        )
    };
    let coverage = move || {
        let history = history.read();
        let first = history.first_data.filter(|first| *first >= history.from);
        let begins = first.map(|first| {
            let time = local_time::second(first, live.now());
            format!("This service has no data before {time}. ")
        });
        begins.unwrap_or_default() + &resolution(&history)
    };
    let choices = selector(service, |service| {
        let names = service
            .calls_and_slices()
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
        <p class="key dim guide">
            {coverage}" Drag across a chart to zoom in."
            <span>" By keyboard, select with Shift and the arrow keys, and press Enter. Escape zooms out."</span>
        </p>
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
                {breakers(timeline, breaker_chart)}
            </div>
        </Show>
    }
    .into_any()
}
