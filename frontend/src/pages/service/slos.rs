//! This panel shows each of a service's SLOs, with its error budget and its four burn alerts.

use fusebox_api::{Alert, Service, SloStatus, Window};
use fusebox_shared::text::times;
use leptos::prelude::*;

use crate::{
    components::{Badge, empty, percent, rows, selector, table},
    derived::Derived,
};

const HEADINGS: &[&str] = &["Alert", "State", "Long window", "Short window"];

#[component]
pub fn Slos(service: Derived<Service>) -> impl IntoView {
    let slos = selector(service, |service| service.slos.clone());
    view! {
        <Show when=move || slos.with(|all| !all.is_empty()) fallback=|| empty("The policy has no SLO.")>
            <section aria-label="SLOs">
                <div class="heading"><h2>"SLOs"</h2><p class="dim">"An alert fires when both of its windows burn above its threshold."</p></div>
                <div class="slos">{rows(slos, |slo| slo.name.to_string(), slo)}</div>
            </section>
        </Show>
    }
}

fn slo(slo: Derived<SloStatus>) -> AnyView {
    let left = move || percent(100.0 * slo.read().budget_left.unwrap_or(0.0).clamp(0.0, 1.0));
    let coverage = move || {
        slo.read()
            .period
            .shortfall()
            .map(|words| format!(" ({words})"))
    };
    view! {
        <div class="panel slo">
            <div class="padded">
                <h3>{slo.get().name.to_string()}" "<span class="dim">{move || slo.read().objective()}</span></h3>
                <div class="budget" class:spent=move || slo.read().budget_left.is_some_and(|left| left <= 0.0)><span style:width=left /></div>
                <p>{move || slo.read().budget()}<span class="dim">{coverage}</span></p>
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
                <span class="dim">{format!(" in {}", window.length())}</span>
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
