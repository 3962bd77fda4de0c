//! Every assumption as a field: the general ones, and then each service's, folded.

use fusebox_rehearsal::{Assumption, Basis};
use leptos::prelude::*;

use super::{ASSUME, RehearsalState};
use crate::{
    browser::address::Address,
    components::{rows, selector},
    derived::Derived,
};

/// The service that it is about, or nothing, and the rest of its key.
fn halves(it: &Assumption) -> (&str, &str) {
    it.key.split_once('/').unwrap_or(("", &it.key))
}

pub fn assumptions(state: RehearsalState, all: Derived<Vec<Assumption>>) -> AnyView {
    let address = state.editor.address;
    let of = move |service: String| {
        selector(all, move |all| Vec::from_iter(all.iter().filter(|it| halves(it).0 == service).cloned()))
    };
    let fields = move |own: Derived<Vec<Assumption>>| view! { <div class="inputs">{rows(own, |it| format!("{} {:?}", it.key, it.choices), move |it| field(address, it))}</div> };
    let services = selector(all, |all| {
        let mut services =
            Vec::from_iter(all.iter().map(|it| halves(it).0.to_owned()).filter(|it| !it.is_empty()));
        services.dedup();
        services
    });
    let service = move |name: Derived<String>| {
        let own = of(name.get());
        let basis = selector(own, |own| {
            match [Basis::Given, Basis::Observed].map(|basis| own.iter().any(|it| it.basis == basis)) {
                _ if own.iter().any(|it| it.mistake.is_some()) => "has a mistake",
                [true, _] => "changed",
                [_, true] => "partly observed",
                _ => "defaults",
            }
        });
        view! { <details class="block"><summary><strong>{name.get()}</strong>" "<span class="dim">{move || basis.get()}</span></summary>{fields(own)}</details> }.into_any()
    };
    let unread = move || {
        let unread = state.unread.get().join(", ");
        (!unread.is_empty()).then(|| view! { <p class="notice tone-degraded">{format!("The traffic of {unread} could not be read, so defaults stand for it.")}</p> })
    };
    let reset = move |_| {
        address.change(|query| {
            query.under(ASSUME).keys().fold(query, |query, key| query.with(&format!("{ASSUME}{key}"), ""))
        })
    };
    view! {
        {unread}
        <div class="block heading">
            <span class="dim">"Observed figures are of the last 10 minutes."</span>
            <button type="button" disabled=move || address.query.read().under(ASSUME).is_empty() on:click=reset>"Reset"</button>
        </div>
        <div class="block">{fields(of(String::new()))}</div>
        {rows(services, String::clone, service)}
    }
    .into_any()
}

fn field(address: Address, it: Derived<Assumption>) -> AnyView {
    let first = it.get();
    let (key, label) = (StoredValue::new(format!("{ASSUME}{}", first.key)), halves(&first).1.to_owned());
    let set = move |event| address.set(&key.read_value(), event_target_value(&event).trim());
    let value =
        selector(
            it,
            move |it| if it.mistake.is_some() { address.get(&key.read_value()) } else { it.value.clone() },
        );
    let invalid = move || it.read().mistake.as_ref().map(|_| "true");
    let option = move |own: String| {
        let words = own.clone();
        view! { <option value=own.clone() prop:selected=move || *value.read() == own>{words}</option> }
    };
    let control = match first.choices.is_empty() {
        true => view! {
            <input type="text" aria-label=first.key autocomplete="off" autocapitalize="none" spellcheck="false" aria-invalid=invalid prop:value=move || value.get() on:change=set />
        }
        .into_any(),
        false => view! { <select aria-label=first.key aria-invalid=invalid on:change=set>{first.choices.into_iter().map(option).collect_view()}</select> }.into_any(),
    };
    let basis = move || match it.read().basis {
        Basis::Default => "",
        Basis::Observed => "Observed. ",
        Basis::Given => "Changed. ",
    };
    view! {
        <label class="field">
            <span>{label}</span>
            {control}
            <small class="alarm">{move || it.read().mistake.clone().unwrap_or_default()}</small>
            <small><strong>{basis}</strong>{move || it.read().about.clone()}</small>
        </label>
    }
    .into_any()
}
