//! When a service is in trouble, this panel suggests what to do, and lists what was changed shortly
//! before.

use fusebox_api::{AuditEntry, Page, Service, links};
use fusebox_shared::Name;
use leptos::prelude::*;

use super::switches::cards;
use crate::{
    browser::watch::{Refresh, watch},
    components::{loaded, selector},
    derived::Derived,
    pages::changes::changes,
};

pub fn advice(environment: Name, service: Derived<Service>) -> AnyView {
    let words = selector(service, Service::advice);
    let in_trouble = selector(service, Service::is_in_trouble);
    let body = move || {
        in_trouble.get().then(|| {
            let path = format!("{}/prior-changes?limit=4", links::service(&environment, &service.read_untracked().summary.name));
            let prior = watch::<Page<AuditEntry>>(Refresh::AfterHistorySave, move || path.clone());
            let none = "Nothing was changed here, or in what is failing, in the 30 minutes before.";
            view! {
                <section class="panel advice" aria-label="What to do now">
                    <div class="padded"><h2>"What to do now"</h2><p>{move || words.get()}</p></div>
                    {cards(environment.clone(), service, selector(service, |service| service.suggestions().cloned().collect()))}
                    <h3>"Changed shortly before"</h3>
                    {loaded(prior, move |page| changes(page, true, none))}
                </section>
            }
        })
    };
    body.into_any()
}
