//! The last few changes, beside a page.

use fusebox_shared::{
    Name,
    api::{AuditEntry, Page},
};
use leptos::prelude::*;

use super::policy::roll_back;
use crate::{
    browser::{
        fleet::Fleet,
        live::Live,
        local_time,
        watch::{Every, watch},
    },
    derived::Derived,
    kit::{loaded, part, rows},
    model::{
        links::{self, Query},
        rollout::{self, Back},
    },
};

/// Offered for as long as the version is running.
fn undo(back: Back) -> impl IntoView {
    let (fleet, asked) = (Fleet::here(), back.clone());
    let is_running = Derived::new(move |_| {
        fleet.services.value.with(|all| all.iter().flatten().any(|service| asked.is_open_to(service)))
    });
    move || is_running.get().then(|| roll_back(back.clone()))
}

#[component]
pub fn RecentChanges(environment: Name, #[prop(optional)] service: Option<Name>) -> impl IntoView {
    let live = Live::here();
    let query =
        Query::default().with("environment", &environment).with("service", service.as_deref().unwrap_or(""));
    let (all, limit) = (query.at("/audit"), if service.is_some() { "3" } else { "8" });
    let recent =
        watch::<Page<AuditEntry>>(Every::Change, move || query.clone().with("limit", limit).at("/audit"));
    let name_service = service.is_none();
    let change = move |entry: Derived<AuditEntry>| {
        let entry = entry.get();
        let (at, deed) = (entry.at, format!("{} {}", entry.source.name, entry.deed()));
        let service = entry.service.as_ref().filter(|_| name_service).map(Name::to_string);
        let undo = rollout::put_in_force(&entry).map(undo);
        view! {
            <li>
                <time>{move || local_time::minute(at, live.now())}</time>
                <div>
                    {service.map(|service| view! { <strong>{service}</strong> })}
                    <p>{match links::rollout_of(&entry).or_else(|| links::receipt_of(&entry)) {
                        Some(more) => view! { <a class="plain" href=more>{deed}</a> }.into_any(),
                        None => deed.into_any(),
                    }}</p>
                    {entry.reason.map(|reason| view! { <q class="dim">{reason}</q> })}
                </div>
                {undo}
            </li>
        }
        .into_any()
    };
    let list = move |page: Derived<Page<AuditEntry>>| {
        view! {
            <ol class="changes">{rows(part(page, |page| page.items.clone()), |entry| entry.id.to_string(), change)}</ol>
            <Show when=move || page.read().items.is_empty()><p class="empty">"Nothing has been changed yet."</p></Show>
        }
        .into_any()
    };
    view! {
        <section>
            <div class="heading"><h2>"Recent changes"</h2><a href=all>"See all"</a></div>
            <div class="panel">{loaded(recent, list)}</div>
        </section>
    }
}
