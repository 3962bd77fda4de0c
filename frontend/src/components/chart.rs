//! This module draws charts. All the charts of a page share one time axis, one crosshair, and one
//! selection to zoom in on.

use fusebox_shared::Time;
use leptos::{
    ev::{FocusEvent, KeyboardEvent, PointerEvent},
    prelude::*,
};
use wasm_bindgen::JsCast;
use web_sys::Element;

use crate::{
    browser::local_time,
    derived::Derived,
    model::chart::{Axis, Drawing, Marker, Plot, Series, Shape, TickUnit, Unit, Zoom},
};

/// A press that moves fewer pixels than this is a tap, which only places the crosshair.
const MIN_DRAG: f64 = 12.0;

#[derive(Clone, Copy)]
pub struct Timeline {
    pub axis: Derived<Axis>,
    /// Returns the position and the label of each tick.
    pub ticks: fn(Axis) -> Vec<(f64, String)>,
    pub markers: Derived<Vec<Marker>>,
    /// The crosshair's position along the axis, in percent.
    pub pointed: RwSignal<Option<f64>>,
    /// This is `None` if the charts cannot be zoomed.
    pub zooming: Option<Zooming>,
}

#[derive(Clone, Copy)]
pub struct Zooming {
    /// Where the selection began. It ends at the crosshair. It is a time and not a position,
    /// because a live axis moves during a drag.
    pub anchor: RwSignal<Option<Time>>,
    /// Zooms in on a range, or out again if it is given `None`.
    pub choose: Callback<Option<Zoom>>,
}

pub fn percent(position: f64) -> String {
    format!("{position:.2}%")
}

/// Returns ticks at round times in the user's time zone.
pub fn clock_ticks(axis: Axis) -> Vec<(f64, String)> {
    let (times, unit) = axis.ticks(local_time::minutes_east(axis.until));
    let tick = |time| {
        let date_time = local_time::date_time(time);
        (
            axis.position(time),
            match unit {
                TickUnit::Second => date_time.second(date_time),
                TickUnit::Minute => date_time.minute(date_time),
                TickUnit::Day => date_time.day(),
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

    fn selection(self) -> Option<Zoom> {
        let anchor = self.zooming?.anchor.get()?;
        Some(self.axis.get().zoom(anchor, self.step()))
    }

    fn set_anchor(self, anchor: Option<Time>) {
        if let Some(zooming) = self.zooming {
            zooming.anchor.set(anchor);
        }
    }

    fn zoom_to(self, zoom: Option<Zoom>) {
        if let Some(zooming) = self.zooming {
            zooming.anchor.set(None);
            self.pointed.set(None);
            zooming.choose.run(zoom);
        }
    }

    fn point_at(self, event: &PointerEvent) {
        let width = event_target::<Element>(event).client_width().max(1);
        let position = 100.0 * f64::from(event.offset_x()) / f64::from(width);
        self.pointed.set(Some(position.clamp(0.0, 100.0)));
    }

    /// The arrow keys, Home and End move the crosshair, and with Shift they select. Enter zooms in
    /// on the selection. Escape drops it, or else zooms out.
    fn handle_key(self, event: &KeyboardEvent) {
        let axis = self.axis.get();
        let selection = self.selection();
        let step = match event.key().as_str() {
            "ArrowLeft" => self.step().saturating_sub(1),
            "ArrowRight" => self.step() + 1,
            "Home" => 0,
            "End" => axis.steps,
            "Enter" if selection.is_some() => return self.zoom_to(selection),
            "Escape" if selection.is_some() => return self.set_anchor(None),
            "Escape" => return self.zoom_to(None),
            _ => return,
        };
        if !event.shift_key() {
            self.set_anchor(None);
        } else if selection.is_none() {
            self.set_anchor(Some(axis.start_of(self.step())));
        }
        let (from, until) = axis.edges(step);
        self.pointed.set(Some(from.midpoint(until)));
        event.prevent_default();
    }

    /// Lays the time ticks, the markers, the selection and the crosshair over `drawing`.
    pub fn frame(self, label: &'static str, drawing: AnyView) -> AnyView {
        let Self {
            axis,
            ticks,
            markers,
            pointed,
            zooming,
        } = self;
        // While a button or a finger is down, this has the pixel and the time where it went down.
        let pressed = StoredValue::new(None::<(f64, Time)>);
        let press = move |event: PointerEvent| {
            self.point_at(&event);
            self.set_anchor(None);
            if zooming.is_some() && event.button() == 0 && event.is_primary() {
                let time = axis.get().start_of(self.step());
                pressed.set_value(Some((event.client_x().into(), time)));
                // A drag may end outside the chart.
                let _ = event_target::<Element>(&event).set_pointer_capture(event.pointer_id());
            }
        };
        let drag = move |event: PointerEvent| {
            self.point_at(&event);
            if let Some((pixel, time)) = pressed.get_value() {
                let distance = (f64::from(event.client_x()) - pixel).abs();
                self.set_anchor((distance >= MIN_DRAG).then_some(time));
            }
        };
        let release = move |_: PointerEvent| {
            pressed.set_value(None);
            if let Some(zoom) = self.selection() {
                self.zoom_to(Some(zoom));
            }
        };
        // The browser cancels a touch that turns out to scroll the page.
        let cancel = move |_: PointerEvent| {
            pressed.set_value(None);
            self.set_anchor(None);
        };
        // On a touch screen the crosshair stays when the finger lifts, so that the values can be
        // read.
        let leave = move |event: PointerEvent| {
            if event.pointer_type() == "mouse" {
                pointed.set(None);
            }
        };
        // The crosshair also stays while the focus moves from one chart to another.
        let blur = move |event: FocusEvent| {
            let next = event.related_target();
            let next = next.as_ref().and_then(|next| next.dyn_ref::<Element>());
            if next.is_none_or(|next| next.class_name() != "plot") {
                pointed.set(None);
                self.set_anchor(None);
            }
        };
        let selection = move || {
            let zoom = self.selection()?;
            let [from, until] = [zoom.from, zoom.until].map(|time| axis.get().position(time));
            Some(
                view! { <span class="selection" style:left=percent(from) style:width=percent(until - from) /> },
            )
        };
        let keys = match zooming {
            Some(_) => {
                "The arrow keys move through time. With Shift they select, and Enter zooms in."
            }
            None => "The arrow keys move through time.",
        };
        let tick = |(position, words)| view! { <span class="time-tick" style:left=percent(position)>{words}</span> };
        let ticks = move || ticks(axis.get()).into_iter().map(tick).collect_view();
        let marker = |Marker { position, label }| {
            view! { <span class="marker" style:left=percent(position)>{label.map(|numbers| view! { <b>{numbers}</b> })}</span> }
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
                aria-label=format!("{label} {keys}")
                tabindex="0"
                on:pointerdown=press
                on:pointermove=drag
                on:pointerup=release
                on:pointercancel=cancel
                on:pointerleave=leave
                on:keydown=move |event| self.handle_key(&event)
                on:blur=blur
            >
                {drawing}
                {ticks}
                {move || markers.get().into_iter().map(marker).collect_view()}
                {selection}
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
            <p class="note">{move || plot.read().note}</p>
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
