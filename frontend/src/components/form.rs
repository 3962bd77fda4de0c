//! This module provides forms and their fields. When a write fails, the form stays open and keeps
//! what was typed.

use std::fmt::Display;

use fusebox_api::Problem;
use leptos::{
    ev::{MouseEvent, SubmitEvent},
    prelude::*,
};
use serde::de::DeserializeOwned;
use web_sys::Element;

use super::Dialogs;
use crate::{browser::submit::Submit, derived::Derived, model::plan::WriteRequest};

#[component]
pub fn Form<T: DeserializeOwned + 'static>(
    /// The label of the submit button, which names the action.
    #[prop(into)]
    act: String,
    #[prop(default = "primary")] class: &'static str,
    #[prop(into)] write: Callback<(), Result<WriteRequest, String>>,
    #[prop(into)] done: Callback<(T,)>,
    #[prop(optional)] cancellable: bool,
    children: Children,
) -> impl IntoView {
    let submit = Submit::new();
    // A waiver that has been given is kept for the next step, since a request may need both.
    let waivers = StoredValue::new(Vec::<&'static str>::new());
    let send_write = move || {
        let mut write = write.run(());
        if let Ok(write) = &mut write {
            for field in waivers.get_value() {
                write.body[field] = true.into();
            }
        }
        submit.send(write, move |answer| done.run((answer,)));
    };
    let send = move |event: SubmitEvent| {
        event.prevent_default();
        waivers.set_value(Vec::new());
        send_write();
    };
    let insist = Callback::new(move |field| {
        waivers.write_value().push(field);
        send_write();
    });
    // A preset changes its field without an input event.
    let on_click = move |event: MouseEvent| {
        if event_target::<Element>(&event).has_attribute("aria-pressed") {
            submit.error.set(None);
        }
    };
    let cancel = cancellable.then(Dialogs::from_context).map(|dialogs| {
        view! { <button type="button" on:click=move |_| dialogs.close()>"Cancel"</button> }
    });
    view! {
        <form class="settling" novalidate on:submit=send on:input=move |_| submit.error.set(None) on:click=on_click>
            <div class="fields">{children()}</div>
            <div class="actions">
                {cancel}
                <button type="submit" class=class aria-busy=move || submit.busy.get().to_string()>{act}</button>
                {error_of(submit)}
                {second_step(submit, insist)}
            </div>
        </form>
    }
    .into_any()
}

/// After a refusal that a person may pass, offers to send the write again with the field that passes
/// it. The button appears below the reason, where a second tap on the first button cannot reach it.
fn second_step(submit: Submit, insist: Callback<&'static str>) -> AnyView {
    let button = move || {
        let (field, label) = match submit.refused_as.read().as_str() {
            _ if submit.error.read().is_none() => return None,
            Problem::OTHER_TEAM => ("break_glass", "Break glass"),
            Problem::GUARDED => ("force", "Force it past the guard"),
            Problem::NO_MATCHING_AGENT => ("force", "Force it"),
            _ => return None,
        };
        Some(
            view! { <button type="button" class="danger insist settling" on:click=move |_| insist.run(field)>{label}</button> },
        )
    };
    button.into_any()
}

/// Shows why a write failed. It belongs in the bar of buttons, which is always in sight.
pub fn error_of(submit: Submit) -> AnyView {
    let notice = |words| view! { <p class="notice tone-failing" role="alert">{words}</p> };
    (move || submit.error.get().map(notice)).into_any()
}

#[component]
pub fn Field(
    label: &'static str,
    /// The field's name in the API, so that a refusal of it can name the label.
    #[prop(optional)]
    name: Option<&'static str>,
    value: RwSignal<String>,
    #[prop(default = "text")] kind: &'static str,
    #[prop(default = "off")] autocomplete: &'static str,
    #[prop(optional, into)] hint: String,
    /// If this is true, the field takes the focus when its dialog opens.
    #[prop(optional)]
    first: bool,
) -> impl IntoView {
    view! {
        <label class="field">
            <span>{label}</span>
            <input type=kind name=name data-field=label autocomplete=autocomplete autocapitalize="none" spellcheck="false" data-first=first bind:value=value />
            {(!hint.is_empty()).then(|| view! { <small>{hint}</small> })}
        </label>
    }
}

/// Builds the options of a [`Select`], with each value as its own label.
pub fn options(values: impl IntoIterator<Item = impl Display>) -> Vec<(String, String)> {
    values
        .into_iter()
        .map(|value| (value.to_string(), value.to_string()))
        .collect()
}

#[component]
pub fn Select(
    label: &'static str,
    /// Each option's value and label.
    #[prop(into)]
    options: Signal<Vec<(String, String)>>,
    #[prop(into)] value: Signal<String>,
    #[prop(into)] choose: Callback<(String,)>,
) -> impl IntoView {
    let options = Derived::new(move |_| {
        let mut options = options.get();
        let value = value.get();
        // A value that came from a link may match no option. It is added, because the browser would
        // otherwise show the first option as chosen.
        if options.iter().all(|(known, _)| *known != value) {
            options.push((value.clone(), value));
        }
        options
    });
    let option = move |(own, words): (String, String)| {
        view! { <option value=own.clone() prop:selected=move || value.get() == own>{words}</option> }
    };
    view! {
        <label class="field">
            <span>{label}</span>
            <select on:change=move |event| choose.run((event_target_value(&event),))>
                <For each=move || options.get() key=Clone::clone children=option />
            </select>
        </label>
    }
}

/// A text field with a button for each common value. A second tap on a button changes nothing.
#[component]
pub fn Presets(
    label: &'static str,
    /// The field's name in the API, so that a refusal of it can name the label.
    #[prop(optional)]
    name: Option<&'static str>,
    value: RwSignal<String>,
    presets: &'static [&'static str],
    #[prop(optional)] placeholder: &'static str,
    /// Makes the field wide enough for a sentence. Such a field takes the focus when its dialog
    /// opens.
    #[prop(optional)]
    wide: bool,
) -> impl IntoView {
    let chip = move |preset: &'static &'static str| {
        let pressed = move || value.with(|value| value == preset).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| value.set((*preset).into())>{*preset}</button> }
    };
    view! {
        <div class="field" role="group" aria-label=label>
            <span>{label}</span>
            <div class="presets" class:wide=wide>
                {presets.iter().map(chip).collect_view()}
                <input type="text" name=name data-field=label aria-label=label autocomplete="off" placeholder=placeholder data-first=wide bind:value=value />
            </div>
        </div>
    }
}
