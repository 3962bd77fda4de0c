//! These are the charts of a timeline's services, with a numbered marker for each of its events.

use fusebox_api::{History, Timeline, TimelineKind, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use crate::{
    browser::{
        address::Address,
        watch::{Refresh, watch},
    },
    components::{Timeline as ChartTimeline, chart, clock_ticks, empty, loaded, rows, selector},
    derived::Derived,
    model::{
        chart::{Axis, Plot, call_plots, request_plots},
        url::Query,
    },
};

const MAX_CHARTED: usize = 3;

/// Charts the services that were asked for, or else the first to have had trouble.
pub fn charts(timeline: Derived<Timeline>) -> AnyView {
    let charted = selector(timeline, |timeline| {
        let mut names = timeline.services.clone();
        let troubled = timeline
            .events
            .iter()
            .filter(|event| event.kind == TimelineKind::Trouble);
        for name in troubled.filter_map(|event| event.service.as_ref()) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names.truncate(MAX_CHARTED);
        names
    });
    rows(charted, Name::to_string, move |name| {
        of_service(timeline, name.get())
    })
    .into_any()
}

fn of_service(timeline: Derived<Timeline>, name: Name) -> AnyView {
    let address = Address::from_context();
    let path = links::service(&timeline.read_untracked().environment, &name);
    let more = Query::default().with("tab", "charts").at(&path);
    // The length is in whole minutes, so that a live range does not ask for a new address each time.
    let minutes = selector(timeline, |timeline| {
        timeline.until.since(timeline.since).as_secs().div_ceil(60)
    });
    let history = watch::<History>(Refresh::AfterHistorySave, move || {
        let query = Query::default()
            .with("last", &format!("{}m", minutes.get()))
            .with("until", &address.get("until"));
        query.with("fit", "true").at(&format!("{path}/history"))
    });
    let body = move |history: Derived<History>| {
        let axis = selector(history, |history| Axis::from(history));
        let markers = Derived::new(move |_| {
            let axis = axis.get();
            axis.markers(
                timeline
                    .read()
                    .events
                    .iter()
                    .map(|event| event.at.max(axis.from)),
            )
        });
        let shared = ChartTimeline {
            axis,
            ticks: clock_ticks,
            markers,
            pointed: RwSignal::new(None),
            zooming: None,
        };
        let plots: Derived<Vec<Plot>> = selector(history, |history| {
            let requests = request_plots(history, &[]).into_iter().take(2);
            requests
                .chain(call_plots(history, false).into_iter().take(1))
                .collect()
        });
        view! {
            <div class="charts">
                {rows(plots, |plot| plot.question.into(), move |plot| chart(shared, plot))}
                {move || plots.read().is_empty().then(|| empty("No traffic was reported in this range."))}
            </div>
        }
        .into_any()
    };
    view! {
        <section class="history" aria-label=format!("Charts of {name}")>
            <div class="heading"><h2>{name.to_string()}</h2><a href=more>"All its charts"</a></div>
            <div class="panel">{loaded(history, body)}</div>
        </section>
    }
    .into_any()
}
