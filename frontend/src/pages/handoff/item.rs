//! This module shows one line of a handoff.

use fusebox_api::{Event, Item, MiniChart, Role, links};
use leptos::prelude::*;

use crate::{
    browser::{environment::EnvironmentContext, live::LiveUpdates, local_time},
    components::{ActionButton, Badge, Dialogs, confirm, selector, spark},
    derived::Derived,
};

/// `side` is shown at the end of the line.
pub fn item(item: Derived<Item>, side: AnyView) -> AnyView {
    let live = LiveUpdates::from_context();
    let environment = EnvironmentContext::from_context().environment;
    let clock = move |at| local_time::minute(at, untrack(|| live.now()));
    let events = selector(item, |item| item.events.clone());
    let sketch = selector(item, |item| item.sketch.clone());
    let events = move || {
        let event = |Event { at, words }| view! { <li><time>{clock(at)}</time>" "{words}</li> };
        (!events.read().is_empty()).then(
            || view! { <ol class="events dim">{events.get().into_iter().map(event).collect_view()}</ol> },
        )
    };
    let sketch = move || {
        sketch.get().map(|MiniChart { title, line }| view! { <figure class="sketch"><div class="spark">{spark(&line)}</div><figcaption>{title}</figcaption></figure> })
    };
    view! {
        <article class="item">
            <header><Badge look=selector(item, |item| item.matter.into()) /><time class="dim">{move || item.read().at.map(clock)}</time></header>
            <div>
                <p>
                    <a href=move || item.read().link.clone()>{move || item.read().service.clone().unwrap_or(environment.get()).to_string()}</a>
                    <span class="dim">" · "</span>{move || item.read().words.clone()}
                </p>
                {move || item.read().reason.clone().map(|reason| view! { <q class="dim">{reason}</q> })}
                {events}
            </div>
            {sketch}
            {side}
        </article>
    }
    .into_any()
}

/// Shows the button that takes broken glass out of the handoff, if that is what the item is about.
pub fn acknowledge_button(item: Derived<Item>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let environment = EnvironmentContext::from_context().environment;
    let glass = selector(item, |item| {
        item.glass_id().map(String::from).zip(item.service.clone())
    });
    let button = move || {
        let (id, service) = glass.get()?;
        let path = format!(
            "{}/broken-glass/{id}/acknowledge",
            links::environment(&environment.get())
        );
        let words = "Confirm that your team knows of this. The override itself stays as it is.";
        let press = move || {
            let path = path.clone();
            dialogs.open(move || confirm("Acknowledge", words.into(), "POST", path.clone()));
        };
        Some(
            view! { <ActionButton label="Acknowledge" about=format!("the broken glass on {service}") class="screen" needs=Role::Operator service press /> },
        )
    };
    button.into_any()
}
