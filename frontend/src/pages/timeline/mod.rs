//! This page shows an incident's events in order of time, beside the charts of its services. Its range
//! and its services are kept in the address.

mod charts;
mod controls;

use fusebox_api::{Timeline, TimelineEvent, TimelineKind, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use crate::{
    browser::{
        address::Address,
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch},
    },
    components::{Heading, badge, empty, loaded, selector},
    derived::Derived,
    model::tone::Tone,
};

pub fn timeline_page() -> AnyView {
    let address = Address::from_context();
    let environment = EnvironmentContext::from_context().environment;
    let timeline = watch::<Timeline>(Refresh::AfterHistorySave, move || {
        address
            .query
            .read()
            .at(&links::timeline(&environment.get()))
    });
    view! {
        <Heading title="Timeline" />
        {controls::range(address)}
        {loaded(timeline, page)}
    }
    .into_any()
}

fn page(timeline: Derived<Timeline>) -> AnyView {
    let milestones = selector(timeline, |timeline| timeline.milestones.measures());
    let measures = move || {
        let measure = |[name, value, definition]: [String; 3]| view! { <div><dt>{name}</dt><dd>{value}</dd><dd class="note">{definition}</dd></div> };
        let all = milestones.get();
        if all.is_empty() {
            empty(Timeline::NO_TROUBLE)
        } else {
            view! { <dl>{all.into_iter().map(measure).collect_view()}</dl> }.into_any()
        }
    };
    let events = selector(timeline, |timeline| timeline.events.clone());
    let list = move || {
        events
            .get()
            .into_iter()
            .zip(1..)
            .map(|(event, number)| item(number, event))
            .collect_view()
    };
    let gaps = selector(timeline, |timeline| timeline.gaps.clone());
    view! {
        <div class="stack">
            <section class="panel milestones" aria-label="Times">{measures}</section>
            <div class="timeline">
                <section aria-label="Events">
                    <div class="heading"><h2>"Events"</h2>{controls::actions(timeline)}</div>
                    <div class="panel">
                        <ol class="moments">{list}</ol>
                        {move || events.read().is_empty().then(|| empty("Nothing happened in this range."))}
                    </div>
                    {move || gaps.get().into_iter().map(|gap| view! { <p class="note">{gap}</p> }).collect_view()}
                </section>
                <div class="stack">{charts::charts(timeline)}</div>
            </div>
        </div>
    }
    .into_any()
}

/// `number` is that of the event's marker on the charts.
fn item(number: u32, event: TimelineEvent) -> AnyView {
    let live = LiveUpdates::from_context();
    let TimelineEvent {
        at,
        kind,
        service,
        words,
        reason,
        receipt,
        link,
    } = event;
    let tone = match kind {
        TimelineKind::Trouble | TimelineKind::Alert | TimelineKind::Breaker => Tone::Failing,
        TimelineKind::Change => Tone::Progress,
        TimelineKind::Note | TimelineKind::Relief | TimelineKind::Recovery => Tone::Quiet,
    };
    let words = match link {
        Some(link) => view! { <a class="plain" href=link>{words}</a> }.into_any(),
        None => words.into_any(),
    };
    view! {
        <li>
            <b>{number}</b>
            <time datetime=at.to_string()>{move || local_time::second(at, live.now())}</time>
            {badge(tone.label(kind.title()))}
            <p>
                <strong>{service.as_ref().map_or("All services".into(), Name::to_string)}</strong>" "{words}
                {receipt.map(|receipt| view! { " "<span class="dim">{receipt}</span> })}
                {reason.map(|reason| view! { " "<q class="dim">{reason}</q> })}
            </p>
        </li>
    }
    .into_any()
}
