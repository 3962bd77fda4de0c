//! This module draws charts. All the charts of a page share one time axis and one crosshair.

use leptos::{
    ev::{KeyboardEvent, PointerEvent},
    prelude::*,
};
use web_sys::Element;

use crate::{
    browser::local_time,
    derived::Derived,
    model::chart::{Axis, Drawing, Marker, Plot, Series, Shape, Unit},
};

#[derive(Clone, Copy)]
pub struct Timeline {
    pub axis: Derived<Axis>,
    /// Returns the position and the label of each tick.
    pub ticks: fn(Axis) -> Vec<(f64, String)>,
    pub markers: Derived<Vec<Marker>>,
    /// The crosshair's position along the axis, in percent.
    pub pointed: RwSignal<Option<f64>>,
}

pub fn percent(position: f64) -> String {
    format!("{position:.2}%")
}

/// Returns ticks at round times in the user's time zone.
pub fn clock_ticks(axis: Axis) -> Vec<(f64, String)> {
    let (times, in_days) = axis.ticks(local_time::minutes_east(axis.until));
    let tick = |time| {
        let date_time = local_time::date_time(time);
        (
            axis.position(time),
            if in_days {
                date_time.day()
            } else {
                date_time.minute(date_time)
            },
        )
    };
    times.into_iter().map(tick).collect()
}

impl Timeline {
    /// Returns the step whose values the legends show: the one under the crosshair, or else the
    /// last.
    pub fn step(self) -> usize {
        self.axis.get().step_at(self.pointed.get().unwrap_or(100.0))
    }

    /// Lays the time ticks, the markers and the crosshair over `drawing`.
    pub fn frame(self, label: &'static str, drawing: AnyView) -> AnyView {
        let Self {
            axis,
            ticks,
            markers,
            pointed,
        } = self;
        let point = move |event: PointerEvent| {
            let width = event_target::<Element>(&event).client_width().max(1);
            pointed.set(Some(100.0 * f64::from(event.offset_x()) / f64::from(width)));
        };
        // On a touch screen the crosshair stays when the finger lifts, so that the values can be
        // read.
        let leave = move |event: PointerEvent| {
            if event.pointer_type() == "mouse" {
                pointed.set(None);
            }
        };
        let on_key = move |event: KeyboardEvent| {
            let step = match event.key().as_str() {
                "ArrowLeft" => self.step().saturating_sub(1),
                "ArrowRight" => self.step() + 1,
                _ => return,
            };
            let (from, until) = axis.get().edges(step);
            pointed.set(Some(from.midpoint(until)));
            event.prevent_default();
        };
        let tick = |(position, words)| view! { <span class="time-tick" style:left=percent(position)>{words}</span> };
        let ticks = move || ticks(axis.get()).into_iter().map(tick).collect_view();
        let marker = |Marker { position, label }| {
            view! { <span class="marker" style:left=percent(position)>{label.map(|number| view! { <b>{number}</b> })}</span> }
        };
        let crosshair = move || {
            let (from, until) = axis.get().edges(self.step());
            pointed.get().map(
                |_| view! { <span class="crosshair" style:left=percent(from.midpoint(until)) /> },
            )
        };
        view! {
            <div
                class="plot"
                role="img"
                aria-label=format!("{label} The arrow keys move through time.")
                tabindex="0"
                on:pointermove=point
                on:pointerdown=point
                on:pointerleave=leave
                on:keydown=on_key
                on:blur=move |_| pointed.set(None)
            >
                {drawing}
                {ticks}
                {move || markers.get().into_iter().map(marker).collect_view()}
                {crosshair}
            </div>
        }
        .into_any()
    }
}

/// Draws SVG paths, each given as its class and its data. Their box of 100 by 100 is stretched over
/// the parent element.
pub fn paths(paths: impl Iterator<Item = (String, String)>) -> AnyView {
    let paths = paths
        .map(|(class, path)| view! { <path class=class d=path /> })
        .collect_view();
    view! { <svg viewBox="0 0 100 100" preserveAspectRatio="none" aria-hidden="true">{paths}</svg> }
        .into_any()
}

fn drawing(plot: &Plot, axis: Axis) -> AnyView {
    let Drawing {
        scale,
        paths: drawn,
        gaps,
    } = plot.draw(axis);
    let gap = |(from, until): (f64, f64)| {
        let words = (until - from > 20.0).then_some("no data");
        view! { <span class="gap" style:left=percent(from) style:width=percent(until - from)>{words}</span> }
    };
    let tick = |value: &f64| {
        view! { <span class="level" style:top=percent(scale.height(*value))><span>{plot.unit.write(*value)}</span></span> }
    };
    view! {
        {gaps.into_iter().map(gap).collect_view()}
        {scale.ticks.iter().map(tick).collect_view()}
        {paths(plot.series.iter().map(Series::class).zip(drawn))}
    }
    .into_any()
}

pub fn chart(timeline: Timeline, plot: Derived<Plot>) -> AnyView {
    let question = plot.get().question;
    let has_series = Derived::new(move |_| !plot.read().series.is_empty());
    let legend = move || {
        let step = timeline.step();
        let plot = plot.read();
        let entry = |series: &Series| {
            let value = series.values.get(step).copied().flatten();
            let is_named_by_it =
                series.shape == Shape::Dashes && matches!(plot.unit, Unit::Times | Unit::Percent);
            let value = (!is_named_by_it)
                .then(|| value.map_or("–".into(), |value| plot.unit.write(value)));
            view! { <li class=series.class()>{series.name.clone()}" "<strong>{value}</strong></li> }
        };
        plot.series.iter().map(entry).collect_view()
    };
    let drawn = move || {
        let drawing = (move || drawing(&plot.read(), timeline.axis.get())).into_any();
        view! { {timeline.frame(question, drawing)}<ul class="legend">{legend}</ul> }
    };
    view! {
        <figure class="chart">
            <figcaption><h3>{question}</h3><span class="dim">{move || plot.read().answer.clone()}</span></figcaption>
            {move || has_series.get().then(drawn)}
        </figure>
    }
    .into_any()
}

/// Draws a sparkline of all the traffic, and of the part that was bad.
pub fn spark(line: &fusebox_api::Sparkline) -> AnyView {
    paths(
        ["area ink-calm", "area ink-red"]
            .map(String::from)
            .into_iter()
            .zip(crate::model::chart::sparkline(line)),
    )
}
