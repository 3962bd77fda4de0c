//! This panel shows each of a service's SLOs, with its error budget and its four burn alerts.

use fusebox_api::{Alert, Service, SloStatus, Window};
use fusebox_shared::text::times;
use leptos::prelude::*;

use crate::{
    components::{Badge, empty, percent, rows, selector, table},
    derived::Derived,
};

const HEADINGS: &[&str] = &["Alert", "State", "Long window", "Short window"];
const TERMS: &str = "An SLO allows a share of requests to be bad over its period. That share is its \
    error budget, and burn is how fast it is spent: at 1× it lasts exactly the period. An alert \
    fires while the burn is above its threshold in both a long and a short window.";

#[component]
pub fn Slos(service: Derived<Service>) -> impl IntoView {
    let slos = selector(service, |service| service.slos.clone());
    view! {
        <Show when=move || slos.with(|all| !all.is_empty()) fallback=|| empty("The policy has no SLO.")>
            <section aria-label="SLOs">
                <div class="heading"><h2>"SLOs"</h2></div>
                <p class="dim slo-terms">{TERMS}</p>
                <div class="slos">{rows(slos, |slo| slo.name.to_string(), slo)}</div>
            </section>
        </Show>
    }
}

fn slo(slo: Derived<SloStatus>) -> AnyView {
    // An empty bar would say that the budget is spent, so there is no bar while that is not known.
    let bar = move || {
        let left = slo.read().budget_left?;
        let (is_spent, width) = (left <= 0.0, percent(100.0 * left.clamp(0.0, 1.0)));
        Some(view! { <div class="budget" class:spent=is_spent><span style:width=width /></div> })
    };
    view! {
        <div class="panel slo">
            <div class="padded">
                <h3>{slo.get().name.to_string()}" "<span class="dim">{move || slo.read().objective()}</span></h3>
                {bar}
                <p>{move || slo.read().budget()}"."</p>
            </div>
            {table(HEADINGS, selector(slo, |slo| slo.alerts.clone()), |alert| format!("{} {}", alert.long.seconds, alert.factor), None, pair)}
        </div>
    }
    .into_any()
}

/// Formats a burn rate with enough digits to show which side of 14.4 it is on.
fn exact(burn: f64) -> String {
    if (10.0..100.0).contains(&burn) {
        format!("{burn:.1}×")
    } else {
        times(burn)
    }
}

fn pair(alert: Derived<Alert>) -> AnyView {
    let Alert {
        severity, factor, ..
    } = alert.get();
    let window = move |pick: fn(&Alert) -> Window| {
        move || {
            let window = alert.with(pick);
            let coverage = window
                .shortfall()
                .map(|words| view! { <p class="note">{words}</p> });
            let is_above = window.burn.is_some_and(|burn| burn > factor);
            view! {
                <span class:alarm=is_above>{window.burn.map_or("–".into(), exact)}</span>
                <span class="dim">{format!(" over {}", window.length())}</span>
                {coverage}
            }
        }
    };
    view! {
        <tr>
            <th scope="row">{format!("{} above {factor}×", severity.title())}</th>
            <td class="corner"><Badge look=selector(alert, |alert| (*alert).into()) /></td>
            <td class="half">{window(|alert| alert.long)}</td>
            <td class="half">{window(|alert| alert.short)}</td>
        </tr>
    }
    .into_any()
}
