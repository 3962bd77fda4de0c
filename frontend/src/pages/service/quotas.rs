//! This panel shows how much of each quota a service's fleet is using, and who is being limited.

use fusebox_api::{Quota, Service};
use fusebox_shared::text::capitalized;
use leptos::prelude::*;

use crate::{components::selector, derived::Derived};

fn line(quota: &Quota) -> AnyView {
    let subject = capitalized(&quota.subject());
    let width = format!("{:.0}%", 100.0 * (quota.used / quota.rate).min(1.0));
    let class = if quota.limited.is_empty() {
        "budget"
    } else {
        "budget limited"
    };
    view! {
        <li>
            <b>{subject}</b>
            <span class=class aria-hidden="true"><span style:width=width></span></span>
            <span>{quota.sentences()}</span>
        </li>
    }
    .into_any()
}

pub fn quotas(service: Derived<Service>) -> AnyView {
    let has_any = selector(service, |service| !service.quotas.is_empty());
    let lines = move || service.read().quotas.iter().map(line).collect_view();
    let panel = move || {
        view! {
            <section aria-label="Quotas">
                <div class="heading"><h2>"Quotas"</h2><p class="dim">"The whole fleet shares each rate. The figures are for the last few seconds."</p></div>
                <ul class="panel quotas">{lines}</ul>
            </section>
        }
    };
    (move || has_any.get().then(panel)).into_any()
}
