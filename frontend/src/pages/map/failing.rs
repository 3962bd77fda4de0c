//! This panel lists what callers have trouble with, and offers to act on all its callers at once.

use fusebox_api::{CallersOf, Edge, Role};
use fusebox_shared::{Name, control::OverrideKind, text::count};
use leptos::prelude::*;

use crate::{
    components::{ActionButton, Dialogs, selector, steady_rows},
    derived::Derived,
    model::map::{self, Callee},
    overrides,
};

/// `focus` is listed too, even if it is healthy.
pub fn callees(edges: Derived<Vec<Edge>>, focus: Derived<String>) -> AnyView {
    let failing = selector(edges, move |edges| map::failing(edges, &focus.read()));
    view! {
        <section class="panel callees" aria-label="Every caller" hidden=move || failing.read().is_empty()>
            {steady_rows(failing, |callee: &Callee| callee.name.clone(), row)}
        </section>
    }
    .into_any()
}

fn row(callee: Derived<Callee>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let name = callee.get().name;
    let words = move || {
        let callee = callee.read();
        let callers = count(callee.callers.len() as u64, "caller");
        match callee.troubled {
            0 => format!("It has {callers}."),
            1 if callee.callers.len() == 1 => "Its only caller's calls fail or are refused.".into(),
            troubled => format!("Calls fail or are refused in {troubled} of its {callers}."),
        }
    };
    // A scraped name that Fusebox could not have cannot be overridden either.
    let button = |label: &'static str, kind| {
        let service: Name = name.parse().ok()?;
        let about = format!("to {service}");
        let press = move || {
            let wanted = CallersOf {
                service: service.clone(),
                kind,
            };
            let callers = callee.get().callers;
            dialogs.open(move || overrides::engage_callers(wanted.clone(), &callers));
        };
        Some(view! { <ActionButton label about needs=Role::Operator press /> })
    };
    view! {
        <div class="callee">
            <p><strong>{name.clone()}</strong>" "<span class="dim">{words}</span></p>
            <span class="buttons">
                {button("Open all breakers", OverrideKind::ForceOpen)}
                {button("Stop all retries", OverrideKind::StopRetries)}
            </span>
        </div>
    }
    .into_any()
}
