//! This chart shows each instance's breaker over time, and lists its transitions with their
//! reasons.

use fusebox_api::{BreakerSpan, BreakerTimeline, History};
use fusebox_shared::{protocol::BreakerState, text::count};
use leptos::prelude::*;

use super::charts::ALL;
use crate::{
    browser::{live::LiveUpdates, local_time},
    components::{Timeline, percent, selector},
    derived::Derived,
    model::order::sorted,
};

const QUESTION: &str = "When were breakers open, and why?";
const MAX_LISTED: usize = 3;

fn entered(state: BreakerState) -> &'static str {
    match state {
        BreakerState::Open => "Opened",
        BreakerState::HalfOpen => "Half-opened",
        BreakerState::Closed => "Closed",
    }
}

pub fn breakers(
    timeline: Timeline,
    history: Derived<History>,
    dependency: Derived<String>,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let lanes = selector(history, |history| history.breakers.clone());
    let all = RwSignal::new(false);
    let name = move |lane: &BreakerTimeline| {
        if dependency.get() == ALL {
            format!("{} → {}", lane.instance, lane.dependency)
        } else {
            lane.instance.clone()
        }
    };
    let drawing = move || {
        let axis = timeline.axis.get();
        let bar = |span: &BreakerSpan| {
            let (from, until) = (axis.position(span.from), axis.position(span.until));
            view! { <span class=span.state.as_str() style:left=percent(from) style:width=percent(until - from) /> }
        };
        let lane = |lane: &BreakerTimeline| view! { <div class="lane"><p>{name(lane)}</p><div>{lane.spans.iter().map(bar).collect_view()}</div></div> };
        lanes.read().iter().map(lane).collect_view()
    };
    // The newest transition comes first. While the crosshair is on the charts, the list begins at
    // its step.
    let transitions = Derived::new(move |_| {
        let axis = timeline.axis.get();
        let lanes = lanes.read();
        let end = timeline
            .pointed
            .get()
            .map(|_| axis.start_of(timeline.step() + 1));
        let spans = lanes
            .iter()
            .flat_map(|lane| lane.spans.iter().map(move |span| (lane, span)));
        let told = spans.filter(|(_, span)| end.is_none_or(|end| span.from < end));
        let told = told.filter_map(|(lane, span)| {
            Some((span.from, span.state, name(lane), span.why.clone()?))
        });
        sorted(told, |(at, ..)| std::cmp::Reverse(*at))
    });
    let line = move |(at, state, instance, why): (_, _, String, String)| {
        let when = move || local_time::second(at, live.now());
        view! { <li><span class="dim">{instance}</span>" "{entered(state)}" "<time>{when}</time>{format!(": {why}.")}</li> }
    };
    let listed = move || {
        transitions
            .get()
            .into_iter()
            .take(if all.get() { usize::MAX } else { MAX_LISTED })
            .map(line)
            .collect_view()
    };
    let more = move || {
        let label = if all.get() {
            "Show the last few".into()
        } else {
            format!(
                "Show {}",
                count(transitions.with(Vec::len) as u64, "transition")
            )
        };
        (transitions.with(Vec::len) > MAX_LISTED).then(|| view! { <button type="button" class="fold" on:click=move |_| all.update(|all| *all = !*all)>{label}</button> })
    };
    let answer = move || match (history.read().breakers_left_out, lanes.with(Vec::len)) {
        (_, 0) => "No breaker was reported in this range. They are kept for 3 days.".into(),
        _ if history.read().spans_left_out => "Too many to draw: the oldest are left out".into(),
        (0, _) => String::new(),
        (left_out, _) => format!("{left_out} quieter ones are left out"),
    };
    let has_lanes = selector(lanes, |lanes| !lanes.is_empty());
    let drawn = move || {
        view! {
            {timeline.frame(QUESTION, drawing.into_any())}
            <ul class="legend">
                <li class="area ink-calm">"closed"</li><li class="area ink-red">"open"</li>
                <li class="area ink-amber">"half-open"</li><li class="area unknown">"no data"</li>
            </ul>
            <ol class="transitions">{listed}</ol>
            {more}
        }
    };
    view! {
        <figure class="chart lanes">
            <figcaption><h3>{QUESTION}</h3><span class="dim">{answer}</span></figcaption>
            {move || has_lanes.get().then(drawn)}
        </figure>
    }
    .into_any()
}
