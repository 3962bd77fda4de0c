//! This panel shows each of a rehearsal's assumptions as a field: first the general ones, and then
//! a folded group for each service.

use fusebox_rehearsal::{Assumption, Basis};
use leptos::prelude::*;

use super::{ASSUME, RehearsalState};
use crate::{
    browser::address::Address,
    components::{rows, selector},
    derived::Derived,
    model::rehearsal::field_name,
};

pub fn assumptions(state: RehearsalState, all: Derived<Vec<Assumption>>) -> AnyView {
    let address = state.editor.address;
    let of = move |service: String| {
        selector(all, move |all| {
            Vec::from_iter(
                all.iter()
                    .filter(|assumption| assumption.service().unwrap_or("") == service)
                    .cloned(),
            )
        })
    };
    let fields = move |own: Derived<Vec<Assumption>>| view! { <div class="inputs">{rows(own, |assumption| format!("{} {:?}", assumption.key, assumption.choices), move |assumption| field(address, assumption))}</div> };
    let services = selector(all, |all| {
        let mut services = Vec::from_iter(
            all.iter()
                .filter_map(|assumption| assumption.service().map(str::to_owned))
                .filter(|service| !service.is_empty()),
        );
        services.dedup();
        services
    });
    let service = move |name: Derived<String>| {
        let own = of(name.get());
        let basis = selector(own, |own| {
            let has = |basis| own.iter().any(|assumption| assumption.basis == basis);
            if own.iter().any(|assumption| assumption.mistake.is_some()) {
                "has a mistake"
            } else if has(Basis::Given) {
                "changed"
            } else if has(Basis::Observed) {
                "partly observed"
            } else {
                "defaults"
            }
        });
        view! { <details class="block"><summary><strong>{name.get()}</strong>" "<span class="dim">{move || basis.get()}</span></summary>{fields(own)}</details> }.into_any()
    };
    let unread = move || {
        let unread = state.unread.get().join(", ");
        (!unread.is_empty()).then(|| view! { <p class="notice tone-degraded">{format!("The traffic of {unread} could not be read, so the rehearsal uses defaults instead.")}</p> })
    };
    let reset = move |_| {
        address.change(|query| {
            query.under(ASSUME).keys().fold(query, |query, key| {
                query.with(&format!("{ASSUME}{key}"), "")
            })
        })
    };
    view! {
        {unread}
        <div class="block heading">
            <span class="dim">"Observed values cover the last 10 minutes."</span>
            <button type="button" disabled=move || address.query.read().under(ASSUME).is_empty() on:click=reset>"Reset"</button>
        </div>
        <div class="block">{fields(of(String::new()))}</div>
        {rows(services, String::clone, service)}
    }
    .into_any()
}

fn field(address: Address, assumption: Derived<Assumption>) -> AnyView {
    let first = assumption.get();
    let key = StoredValue::new(format!("{ASSUME}{}", first.key));
    let label = first.label();
    let name = field_name(&first);
    let set = move |event| address.set(&key.read_value(), event_target_value(&event).trim());
    let value = selector(assumption, move |assumption| {
        if assumption.mistake.is_some() {
            address.get(&key.read_value())
        } else {
            assumption.value.clone()
        }
    });
    let invalid = move || assumption.read().mistake.as_ref().map(|_| "true");
    let option = move |own: String| {
        let words = own.clone();
        view! { <option value=own.clone() prop:selected=move || *value.read() == own>{words}</option> }
    };
    let control = if first.choices.is_empty() {
        view! {
            <input type="text" aria-label=name autocomplete="off" autocapitalize="none" spellcheck="false" aria-invalid=invalid prop:value=move || value.get() on:change=set />
        }
        .into_any()
    } else {
        view! { <select aria-label=name aria-invalid=invalid on:change=set>{first.choices.into_iter().map(option).collect_view()}</select> }.into_any()
    };
    let basis = move || match assumption.read().basis {
        Basis::Default => "",
        Basis::Observed => "Observed. ",
        Basis::Given => "Changed. ",
    };
    view! {
        <label class="field">
            <span>{label}</span>
            {control}
            <small class="alarm">{move || assumption.read().mistake.clone().unwrap_or_default()}</small>
            <small><strong>{basis}</strong>{move || assumption.read().about.clone()}</small>
        </label>
    }
    .into_any()
}
