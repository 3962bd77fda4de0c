//! This panel lists the last few changes beside a page.

use fusebox_api::{AuditEntry, Page, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use super::policy::roll_back;
use crate::{
    browser::{
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch},
    },
    components::{empty, loaded, rows, selector},
    derived::Derived,
    model::{rollout::rollback_for, url::Query},
};

#[component]
pub fn RecentChanges(environment: Name, #[prop(optional)] service: Option<Name>) -> impl IntoView {
    let query = Query::default()
        .with("environment", &environment)
        .with("service", service.as_deref().unwrap_or(""));
    let all = query.at("/audit");
    let limit = if service.is_some() { "3" } else { "8" };
    let recent = watch(Refresh::AfterChange, move || {
        query.clone().with("limit", limit).at("/audit")
    });
    let name_service = service.is_none();
    view! {
        <section>
            <div class="heading"><h2>"Recent changes"</h2><a href=all>"See all"</a></div>
            <div class="panel">{loaded(recent, move |page| changes(page, name_service))}</div>
        </section>
    }
}

fn changes(page: Derived<Page<AuditEntry>>, name_service: bool) -> AnyView {
    let entries = selector(page, |page| page.items.clone());
    view! {
        <ol class="changes">{rows(entries, |entry| entry.id.to_string(), move |entry| change(entry, name_service))}</ol>
        {move || entries.read().is_empty().then(|| empty("Nothing has been changed yet."))}
    }
    .into_any()
}

fn change(entry: Derived<AuditEntry>, name_service: bool) -> AnyView {
    let live = LiveUpdates::from_context();
    let context = EnvironmentContext::from_context();
    let back = selector(entry, move |entry| {
        context.services.value.with(|all| {
            all.iter()
                .flatten()
                .find_map(|service| rollback_for(entry, service))
        })
    });
    let entry = entry.get();
    let at = entry.at;
    let summary = format!("{} {}", entry.source.label(), entry.describe());
    let service = entry
        .service
        .as_ref()
        .filter(|_| name_service)
        .map(Name::to_string);
    view! {
        <li>
            <time>{move || local_time::minute(at, live.now())}</time>
            <div>
                {service.map(|service| view! { <strong>{service}</strong> })}
                <p>{match links::of(&entry) {
                    Some(more) => view! { <a class="plain" href=more>{summary}</a> }.into_any(),
                    None => summary.into_any(),
                }}</p>
                {entry.reason.map(|reason| view! { <q class="dim">{reason}</q> })}
            </div>
            {move || back.get().map(roll_back)}
        </li>
    }
    .into_any()
}
