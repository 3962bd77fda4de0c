//! This panel shows a rehearsal's result: its verdict, its figures and its charts.

use fusebox_rehearsal::{Rehearsal, Row};
use leptos::prelude::*;

use super::RehearsalState;
use crate::{
    components::{Timeline, chart, rows, selector},
    derived::Derived,
    model::chart::rehearsal,
};

pub fn outcome(state: RehearsalState) -> AnyView {
    let is_busy = Derived::new(move |_| state.progress.read().is_some());
    let body = move || match state.result.get() {
        None => view! { <p class="loading">"Rehearsing…"</p> }.into_any(),
        Some(Err(why)) => {
            view! { <p class="notice tone-failing" role="alert">{why}</p> }.into_any()
        }
        Some(Ok(result)) => untrack(|| found(result, state.editor.has_stable.get())),
    };
    view! {
        <section class="panel found" aria-label="Rehearsal" aria-busy=move || is_busy.get().to_string()>
            <progress aria-label="Rehearsing" max="1" value=move || state.progress.get().unwrap_or(1.0)></progress>
            <div>{body}</div>
        </section>
    }
    .into_any()
}

fn row(
    Row {
        label,
        draft,
        against,
        is_better,
    }: Row,
) -> AnyView {
    let judged = is_better.map(|is_better| {
        if is_better {
            view! { <span class="dim">"better"</span> }
        } else {
            view! { <span class="alarm">"worse"</span> }
        }
    });
    let live = against.map(|before| view! { <del>{before}</del>" → " });
    view! { <li><span>{label}</span><span>{judged}" "{live}<ins>{draft}</ins></span></li> }
        .into_any()
}

fn found(result: Rehearsal, has_stable: bool) -> AnyView {
    let (own, sides) = match (&result.against, has_stable) {
        (Some(_), _) => ("Draft", "A simulation of the live version → the draft."),
        (None, true) => (
            "Live",
            "A simulation of the live version. Change the draft to compare the two.",
        ),
        (None, false) => (
            "Draft",
            "A simulation of the draft. There is no live version to compare it with.",
        ),
    };
    let words = view! {
        <div class="padded">
            <p class="dim">{result.story.clone()}</p>
            <p class="verdict" role="status">{result.verdict.clone()}</p>
            <p class="dim">{sides}{result.left_out.iter().map(|note| format!(" {note}")).collect::<String>()}</p>
        </div>
        <ul class="diff">{result.rows().into_iter().map(row).collect_view()}</ul>
    };
    let result = Derived::new(move |_| result.clone());
    let axis = selector(result, rehearsal::axis);
    let markers = selector(result, rehearsal::markers);
    let timeline = Timeline {
        axis,
        ticks: rehearsal::ticks,
        markers,
        pointed: RwSignal::new(None),
    };
    let plots = selector(result, move |result| rehearsal::plots(result, own));
    view! {
        {words}
        <div class="history">
            <div class="charts">{rows(plots, |plot| plot.question.into(), move |plot| chart(timeline, plot))}</div>
            <p class="key dim">
                "The dashed lines are where the trouble begins and ends."
                <span class="readout">{move || format!("Figures at {} s", timeline.step())}</span>
            </p>
        </div>
    }
    .into_any()
}
