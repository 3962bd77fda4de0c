//! This panel shows a rehearsal's result: its verdict, its figures and its charts.

use fusebox_rehearsal::{Cell, Change, Rehearsal, Row, Scenario, TargetResult};
use leptos::prelude::*;

use super::RehearsalState;
use crate::{
    components::{Timeline, chart, rows, selector},
    derived::Derived,
    model::{
        chart::rehearsal,
        rehearsal::{split_verdict, tone},
    },
};

pub fn outcome(state: RehearsalState) -> AnyView {
    let is_busy = Derived::new(move |_| state.progress.get().done().is_some());
    let body = move || match state.result.get() {
        None => view! { <p class="loading">"The verdict will appear here."</p> }.into_any(),
        Some(Err(why)) => {
            view! { <p class="notice tone-failing" role="alert">{why}</p> }.into_any()
        }
        Some(Ok(result)) => untrack(|| found(result, state.editor.has_stable.get())),
    };
    view! {
        <section class="panel found" aria-label="Rehearsal" aria-busy=move || is_busy.get().to_string()>
            <progress aria-label="Rehearsing" max="1" value=move || state.progress.get().done().unwrap_or(1.0)></progress>
            <p class="status dim">{move || state.progress.get().words()}</p>
            <div>{body}</div>
        </section>
    }
    .into_any()
}

fn verdict(result: &Rehearsal, sides: &'static str) -> AnyView {
    let (deciding, rest) = split_verdict(&result.verdict);
    let left_out: String = result
        .left_out
        .iter()
        .map(|note| format!(" {note}"))
        .collect();
    view! {
        <div class="padded">
            <p class=format!("verdict {}", tone(result.judgement).class()) role="status">
                <strong>{deciding.to_owned()}</strong>{rest.to_owned()}
            </p>
            <p class="dim">{sides}{left_out}</p>
        </div>
    }
    .into_any()
}

fn target(result: &TargetResult) -> AnyView {
    let (deciding, _) = split_verdict(&result.verdict);
    view! {
        <li class=tone(result.judgement).class()>
            <strong>{result.target.to_string()}</strong>
            <span>{deciding.to_owned()}</span>
        </li>
    }
    .into_any()
}

fn targets(results: &[TargetResult]) -> AnyView {
    view! {
        <div class="padded">
            <h2>"Each dependency that the draft changes"</h2>
            <ul class="outages">{results.iter().map(target).collect_view()}</ul>
            <p class="dim">"The figures below are for the first. To see another's, choose it as the Target under Assumptions."</p>
        </div>
    }
    .into_any()
}

fn cell(side: &'static str, Cell { median, range }: Cell) -> AnyView {
    view! { <td data-label=side>{median}" "<span class="dim">{range}</span></td> }.into_any()
}

fn row(row: Row, own: &'static str) -> AnyView {
    let change = row.against.is_some().then(|| {
        let is_worse = row.change == Some(Change::Worse);
        view! { <td class="change" class:alarm=is_worse class:blank=row.change.is_none()>{row.change.map_or("", Change::word)}</td> }
    });
    let live = row.against.map(|live| cell("Live", live));
    view! { <tr><th scope="row">{row.label}</th>{live}{cell(own, row.draft)}{change}</tr> }
        .into_any()
}

fn figures(result: &Rehearsal, own: &'static str) -> AnyView {
    let headings = match result.against {
        Some(_) => vec!["Figure", "Live", own, "The draft is"],
        None => vec!["Figure", own],
    };
    let heading = |words: &'static str| view! { <th scope="col">{words}</th> };
    view! {
        <div class="padded">
            <h2>{format!("Figures {}", result.scenario.situation(&result.target))}</h2>
            <p class="dim">{result.story.clone()}</p>
        </div>
        <table class="compared">
            <thead><tr>{headings.into_iter().map(heading).collect_view()}</tr></thead>
            <tbody>{result.rows().into_iter().map(|each| row(each, own)).collect_view()}</tbody>
        </table>
        <p class="padded terms dim">{result.notes().join(" ")}</p>
    }
    .into_any()
}

/// Says what the charts' dashed lines mean, and which seed they show.
fn chart_key(result: &Rehearsal) -> String {
    let period = match result.scenario {
        Scenario::Steady => "measured period",
        scenario => scenario.event(),
    };
    format!(
        "The dashed lines are where the {period} begins and ends. The charts show seed {}.",
        result.seeds[0]
    )
}

fn found(result: Rehearsal, has_stable: bool) -> AnyView {
    let (own, sides) = match (&result.against, has_stable) {
        (Some(_), _) => (
            "Draft",
            "This simulation compares the draft with the live version.",
        ),
        (None, true) => (
            "Live",
            "This is a simulation of the live version. Change the draft to compare the two.",
        ),
        (None, false) => (
            "Draft",
            "This is a simulation of the draft. There is no live version to compare it with.",
        ),
    };
    let words = view! {
        {verdict(&result, sides)}
        {(result.targets.len() > 1).then(|| targets(&result.targets))}
        {figures(&result, own)}
    };
    let key = chart_key(&result);
    let result = Derived::new(move |_| result.clone());
    let axis = selector(result, rehearsal::axis);
    let markers = selector(result, rehearsal::markers);
    let timeline = Timeline {
        axis,
        ticks: rehearsal::ticks,
        markers,
        pointed: RwSignal::new(None),
        zooming: None,
    };
    let plots = selector(result, move |result| rehearsal::plots(result, own));
    view! {
        {words}
        <div class="history">
            <div class="charts">{rows(plots, |plot| plot.question.into(), move |plot| chart(timeline, plot))}</div>
            <p class="key dim">
                {key}
                <span class="readout">{move || format!("Figures at {} s", timeline.step())}</span>
            </p>
        </div>
    }
    .into_any()
}
