//! These controls choose a timeline's range and services, share it, and add a note to it.

use fusebox_api::{Role, Timeline};
use fusebox_shared::Time;
use leptos::prelude::*;
use serde_json::json;

use crate::{
    browser::{address::Address, api::PREFIX, environment::EnvironmentContext, local_time, screen},
    components::{
        ActionButton, Copyable, Dialogs, Field, FormDialog, Modal, Select, ZoneSelect, options,
    },
    derived::Derived,
    model::plan::{WriteRequest, optional},
};

pub fn range(address: Address) -> AnyView {
    let time = move |label: &'static str, key: &'static str| {
        let value = Derived::new(move |_| {
            address
                .get(key)
                .parse::<Time>()
                .map(|at| local_time::date_time(at).input())
                .unwrap_or_default()
        });
        let choose = move |event| {
            address.set(
                key,
                &local_time::from_input(&event_target_value(&event))
                    .map(|at| at.to_string())
                    .unwrap_or_default(),
            )
        };
        view! { <label class="field"><span>{label}</span><input type="datetime-local" prop:value=move || value.get() on:change=choose /></label> }
    };
    let services = Derived::new(move |_| address.get("services"));
    view! {
        <details class="filters" open=screen::is_wide()>
            <summary>"Range and services"</summary>
            <div>
                <label class="field">
                    <span>"Services, with commas"</span>
                    <input type="text" name="services" placeholder="All" autocapitalize="none" data-filter prop:value=move || services.get() on:change=move |event| address.set("services", event_target_value(&event).trim()) />
                </label>
                {time("From (default: 1 h before)", "since")}
                {time("Until (default: now)", "until")}
                <ZoneSelect />
            </div>
        </details>
    }
    .into_any()
}

pub fn actions(timeline: Derived<Timeline>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let export = move || {
        format!(
            "{PREFIX}{}",
            timeline.read().permalink().replacen('?', "/markdown?", 1)
        )
    };
    let share = move |_| {
        let link = window().location().origin().unwrap_or_default()
            + &timeline.read_untracked().permalink();
        dialogs.open(move || {
            let text = link.clone();
            view! {
                <Modal title="Share this timeline">
                    <p class="sentence">"This link always shows the same range, to anyone who can sign in."</p>
                    <Copyable text />
                </Modal>
            }
            .into_any()
        });
    };
    view! {
        <span class="buttons">
            <ActionButton label="Add a note" needs=Role::Operator press=move || dialogs.open(move || add_note(&timeline.read_untracked())) />
            <button type="button" on:click=share>"Share"</button>
            <a class="button" href=export download="timeline.md">"Export Markdown"</a>
        </span>
    }
    .into_any()
}

fn add_note(timeline: &Timeline) -> AnyView {
    let text = RwSignal::new(String::new());
    let service = RwSignal::new(
        timeline
            .services
            .first()
            .map(ToString::to_string)
            .unwrap_or_default(),
    );
    let mut services = vec![(String::new(), "All services".to_owned())];
    services.extend(options(untrack(|| {
        EnvironmentContext::from_context().service_names()
    })));
    // A note for an earlier range begins at that range's end, so that it is not added out of sight.
    let is_live = untrack(|| Address::from_context().get("until")).is_empty();
    let at = RwSignal::new(if is_live {
        String::new()
    } else {
        local_time::date_time(timeline.until).input()
    });
    let path = format!(
        "{}/notes",
        fusebox_api::links::timeline(&timeline.environment)
    );
    let write = move || {
        let text = optional(&text.get()).ok_or("Write the note.")?;
        Ok(WriteRequest::new(
            "POST",
            &path,
            json!({ "text": text, "service": optional(&service.get()), "at": local_time::from_input(&at.get()) }),
        ))
    };
    view! {
        <FormDialog title="Add a note" act="Add the note" write>
            <Field label="Note" name="text" value=text first=true hint="It cannot be changed or removed." />
            <Select label="About" options=services value=service choose=move |chosen| service.set(chosen) />
            <label class="field"><span>"At (default: now)"</span><input type="datetime-local" step="1" prop:value=at on:change=move |event| at.set(event_target_value(&event)) /></label>
        </FormDialog>
    }
    .into_any()
}
