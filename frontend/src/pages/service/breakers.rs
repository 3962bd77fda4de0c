//! This chart shows each instance's breaker over time, and lists its transitions with their
//! reasons.

use fusebox_shared::text::count;
use leptos::prelude::*;

use crate::{
    browser::{live::LiveUpdates, local_time},
    components::{Timeline, percent, selector},
    derived::Derived,
    model::chart::{Bar, BreakerChart, Lane, Transition},
};

const QUESTION: &str = "When were breakers open, and why?";
const MAX_LISTED: usize = 3;

pub fn breakers(timeline: Timeline, chart: Derived<BreakerChart>) -> AnyView {
    let live = LiveUpdates::from_context();
    let all = RwSignal::new(false);
    let drawing = move || {
        let axis = timeline.axis.get();
        let bar = |bar: &Bar| {
            let (from, until) = (axis.position(bar.from), axis.position(bar.until));
            view! { <span class=bar.state style:left=percent(from) style:width=percent(until - from) /> }
        };
        let lane = |lane: &Lane| view! { <div class="lane"><p>{lane.name.clone()}</p><div>{lane.bars.iter().map(bar).collect_view()}</div></div> };
        chart.read().lanes.iter().map(lane).collect_view()
    };
    // While the crosshair is on the charts, the list leaves out what happened after its step.
    let skipped = Derived::new(move |_| {
        let end = timeline.axis.get().start_of(timeline.step() + 1);
        let is_pointed = timeline.pointed.with(Option::is_some);
        let is_later = |transition: &Transition| is_pointed && transition.at >= end;
        chart.read().transitions.partition_point(is_later)
    });
    let line = move |transition: &Transition| {
        let Transition { at, lane, sentence } = transition.clone();
        let when = move || local_time::second(at, live.now());
        view! { <li><time>{when}</time>" "<span class="dim">{lane}</span>" "{sentence}</li> }
    };
    let listed = move || {
        let most = if all.get() { usize::MAX } else { MAX_LISTED };
        let chart = chart.read();
        let transitions = chart.transitions.iter().skip(skipped.get());
        transitions.take(most).map(line).collect_view()
    };
    let total = selector(chart, |chart| chart.transitions.len());
    let has_more = selector(total, |total| *total > MAX_LISTED);
    let label = move || {
        if all.get() {
            "Show the last few".into()
        } else {
            format!("Show {}", count(total.get() as u64, "transition"))
        }
    };
    let more = move || {
        has_more.get().then(|| view! { <button type="button" class="fold" on:click=move |_| all.update(|all| *all = !*all)>{label}</button> })
    };
    let has_lanes = selector(chart, |chart| !chart.lanes.is_empty());
    let drawn = move || {
        view! {
            {timeline.frame(QUESTION, drawing.into_any())}
            <ul class="legend">
                <li class="area closed">"closed"</li>
                <li class="area open">"open"</li>
                <li class="area half_open">"half-open"</li>
                <li class="area forced_open">"forced open"</li>
                <li class="area forced_closed">"forced closed"</li>
                <li class="area unknown">"no data"</li>
            </ul>
            <p class="note">"An open breaker rejects calls, and a half-open one lets a few through as probes. A forced one obeys an override."</p>
            <ol class="transitions">{listed}</ol>
            {more}
        }
    };
    view! {
        <figure class="chart lanes">
            <figcaption><h3>{QUESTION}</h3><span class="dim">{move || chart.read().answer.clone()}</span></figcaption>
            {move || has_lanes.get().then(drawn)}
        </figure>
    }
    .into_any()
}
