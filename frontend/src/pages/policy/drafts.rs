//! This panel lists the user's unsaved drafts. A draft is only in the browser, and that of a new
//! service has no other page that leads to it.

use fusebox_api::links;
use fusebox_shared::Name;
use leptos::prelude::*;

use crate::{
    browser::unsent,
    components::section,
    derived::Derived,
    model::{draft::Draft, order::sorted},
};

#[component]
pub fn Drafts(environment: Name) -> impl IntoView {
    let stored = unsent::watch_subjects(&format!("draft/{environment}/"));
    let drafts = Derived::new(move |_| {
        let describe = |(service, text): &(String, String)| {
            Some((
                service.parse::<Name>().ok()?,
                Draft::from_stored(text)?.provenance(),
            ))
        };
        let all: Vec<_> = stored.read().iter().filter_map(describe).collect();
        sorted(all, |(service, _)| service.clone())
    });
    move || {
        let item = |(service, provenance): (Name, String)| {
            let editor = links::editor(&environment, &service);
            view! { <li><a href=editor>{service.to_string()}</a><span class="dim">{provenance}</span></li> }
        };
        let items = drafts.get().into_iter().map(item).collect_view();
        (!items.is_empty()).then(|| {
            section(
                "Your unsaved drafts",
                view! { <ul class="changes drafts">{items}</ul> }.into_any(),
            )
        })
    }
}
