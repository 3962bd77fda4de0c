//! This panel shows a service's health for each of its labels, such as each region.

use fusebox_api::{LabelGroup, Service};
use leptos::prelude::*;

use crate::{
    components::{Badge, section, selector, table},
    derived::Derived,
    model::url::Query,
};

const HEADINGS: &[&str] = &["Where", "Traffic", ">Instances", ">Burn 5m / 1h", ">Req/s"];

/// `path` is that of the service's page.
pub fn groups(path: String, service: Derived<Service>) -> AnyView {
    let groups = selector(service, |service| service.groups.clone());
    let is_split = selector(groups, |groups| !groups.is_empty());
    let body = move || {
        let path = path.clone();
        let key = |group: &LabelGroup| group.label.to_string();
        is_split.get().then(|| {
            section(
                "By label",
                table(HEADINGS, groups, key, None, move |group| row(&path, group)),
            )
        })
    };
    body.into_any()
}

fn row(path: &str, group: Derived<LabelGroup>) -> AnyView {
    let label = group.get().label.to_string();
    let charts = Query::default()
        .with("tab", "charts")
        .with("where", &label)
        .at(path);
    let figure = move |title: &'static str, pick: fn(&LabelGroup) -> String| {
        view! { <td class="figure" data-label=title>{move || group.with(pick)}</td> }
    };
    view! {
        <tr>
            <th scope="row"><a href=charts>{label}</a></th>
            <td class="corner"><Badge look=selector(group, |group| group.health.condition.into()) /></td>
            {figure("Instances", |group| group.instances.to_string())}
            {figure("Burn 5m / 1h", |group| group.health.burn_pair())}
            {figure("Req/s", |group| group.health.per_second())}
        </tr>
    }
    .into_any()
}
