//! What a rehearsal found: its verdict, its figures and its charts.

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
        Some(Err(why)) => view! { <p class="notice tone-failing" role="alert">{why}</p> }.into_any(),
        Some(Ok(it)) => untrack(|| found(it, state.editor.has_stable.get())),
    };
    view! {
        <section class="panel found" aria-label="Rehearsal" aria-busy=move || is_busy.get().to_string()>
            <progress aria-label="Rehearsing" max="1" value=move || state.progress.get().unwrap_or(1.0)></progress>
            <div>{body}</div>
        </section>
    }
    .into_any()
}

fn row(Row { label, draft, against, is_better }: Row) -> AnyView {
    let judged = is_better.map(|is_better| match is_better {
        true => view! { <span class="dim">"better"</span> },
        false => view! { <span class="alarm">"worse"</span> },
    });
    let live = against.map(|it| view! { <del>{it}</del>" → " });
    view! { <li><span>{label}</span><span>{judged}" "{live}<ins>{draft}</ins></span></li> }.into_any()
}

fn found(it: Rehearsal, has_stable: bool) -> AnyView {
    let (own, sides) = match (&it.against, has_stable) {
        (Some(_), _) => ("Draft", "A simulation of the live version → the draft."),
        (None, true) => ("Live", "A simulation of the live version. Change the draft to compare the two."),
        (None, false) => ("Draft", "A simulation of the draft. There is no live version to compare it with."),
    };
    let words = view! {
        <div class="padded">
            <p class="dim">{it.story.clone()}</p>
            <p class="verdict" role="status">{it.verdict.clone()}</p>
            <p class="dim">{sides}{it.left_out.iter().map(|note| format!(" {note}")).collect::<String>()}</p>
        </div>
        <ul class="diff">{it.rows().into_iter().map(row).collect_view()}</ul>
    };
    let it = Derived::new(move |_| it.clone());
    let (axis, markers) = (selector(it, rehearsal::axis), selector(it, rehearsal::markers));
    let timeline = Timeline { axis, ticks: rehearsal::ticks, markers, pointed: RwSignal::new(None) };
    let plots = selector(it, move |it| rehearsal::plots(it, own));
    view! {
        {words}
        <div class="history">
            <div class="charts">{rows(plots, |it| it.question.into(), move |it| chart(timeline, it))}</div>
            <p class="key dim">
                "The dashed lines are where the trouble begins and ends."
                <span class="readout">{move || format!("Figures at {} s", timeline.step())}</span>
            </p>
        </div>
    }
    .into_any()
}
