//! This panel draws each call's worst-case time as a waterfall, to show whether they fit in the
//! deadline.

use fusebox_api::{Bar, Phase, Segment, Waterfall};
use fusebox_shared::text::figure;
use leptos::prelude::*;

use super::EditorState;
use crate::components::{percent, section, selector};

fn color(phase: Phase) -> &'static str {
    match phase {
        Phase::Attempt => "area ink-blue",
        Phase::Backoff => "area ink-calm",
        Phase::Queue => "area ink-amber",
    }
}

fn drawn(
    Waterfall {
        deadline_ms,
        total_ms,
        bars,
    }: Waterfall,
) -> AnyView {
    let place = move |ms: f64| percent(100.0 * ms / total_ms.max(deadline_ms.unwrap_or(0.0)));
    let segment_bar = move |Segment {
                                phase,
                                from_ms,
                                until_ms,
                            }| {
        view! { <span class=color(phase) style:left=place(from_ms) style:width=place(until_ms - from_ms)></span> }
    };
    let bar = move |Bar {
                        dependency,
                        stretches,
                        arithmetic,
                    }| {
        let line = deadline_ms.map(|ms| view! { <b style:left=place(ms)></b> });
        view! {
            <li>
                <p><strong>{dependency.to_string()}</strong>" "<span class="dim">{arithmetic}</span></p>
                <div>{stretches.into_iter().map(segment_bar).collect_view()}{line}</div>
            </li>
        }
    };
    let against = deadline_ms.map_or("with no deadline".into(), |ms| {
        format!("against a deadline of {} ms", figure(ms))
    });
    let keys = [
        (color(Phase::Attempt), "Attempt"),
        (color(Phase::Backoff), "Backoff"),
        (color(Phase::Queue), "Queue"),
    ];
    let keys = keys
        .into_iter()
        .chain(deadline_ms.map(|_| ("line ink-red", "Deadline")));
    view! {
        <div class="waterfall padded stack">
            <p class:alarm=deadline_ms.is_some_and(|ms| total_ms > ms)>{format!("{} ms at worst, {against}.", figure(total_ms))}</p>
            <ol>{bars.into_iter().map(bar).collect_view()}</ol>
            <ul class="legend">{keys.map(|(class, words)| view! { <li class=class>{words}</li> }).collect_view()}</ul>
        </div>
    }
    .into_any()
}

pub fn waterfall(editor: EditorState) -> AnyView {
    let waterfall = selector(editor.view, |view| view.waterfall.clone());
    (move || {
        waterfall
            .get()
            .map(|waterfall| section("Does the worst case fit the deadline?", drawn(waterfall)))
    })
    .into_any()
}
