//! This panel shows the settings that one instance runs: its policy with the defaults filled in,
//! and whatever overrides them.

use fusebox_api::{Effective, Instance};
use fusebox_shared::policy::settings::Setting;
use leptos::prelude::*;

use crate::{
    browser::{
        address::Address,
        watch::{Refresh, watch, watch_all},
    },
    components::{Select, empty, loaded, section, selector},
    derived::Derived,
};

fn settings(all: Vec<Setting>) -> AnyView {
    let row = |setting: Setting| view! { <li><code>{setting.field}</code><span>{setting.value}</span></li> };
    view! { <ul class="diff" tabindex="0">{all.into_iter().map(row).collect_view()}</ul> }
        .into_any()
}

fn shown(effective: Effective) -> AnyView {
    let above = (!effective.above.is_empty()).then(|| {
        (
            view! { <h3>"Overrides, which take precedence"</h3> },
            settings(effective.above.clone()),
            view! { <h3>"The policy"</h3> },
        )
    });
    (
        empty(effective.sentence()),
        above,
        settings(effective.settings),
    )
        .into_any()
}

/// `path` is the service's path in the API.
pub fn effective(path: &str) -> AnyView {
    let address = Address::from_context();
    let list = StoredValue::new(format!("{path}/instances"));
    let instances = watch_all::<Instance>(Refresh::EveryEvent, move || list.get_value());
    let body = loaded(instances, move |all| {
        let label = |instance: &Instance| match instance.policy_version {
            Some(version) => (
                instance.name.to_string(),
                format!("{}: v{version}", instance.name),
            ),
            None => (instance.name.to_string(), instance.name.to_string()),
        };
        let choices = selector(all, move |all| {
            let mut choices: Vec<_> = all.iter().map(label).collect();
            choices.dedup();
            choices
        });
        let chosen = selector(choices, move |choices| {
            let asked = address.get("instance");
            choices
                .iter()
                .find(|choice| choice.0 == asked)
                .or(choices.first())
                .map(|choice| choice.0.clone())
                .unwrap_or_default()
        });
        let is_empty = selector(chosen, String::is_empty);
        let body = move || {
            if is_empty.get() {
                return empty("No agent is connected.");
            }
            let policy = watch(Refresh::EveryEvent, move || {
                format!("{}/{}/policy", list.get_value(), chosen.get())
            });
            let choose = move |name: String| address.set("instance", &name);
            let select = view! { <div class="key"><Select label="Instance" options=choices value=chosen choose /></div> };
            (
                select,
                loaded(policy, |effective: Derived<Effective>| {
                    (move || shown(effective.get())).into_any()
                }),
            )
                .into_any()
        };
        body.into_any()
    });
    section("In force on each instance", body)
}
