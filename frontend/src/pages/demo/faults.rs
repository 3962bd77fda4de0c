//! In the demo, this panel shows what the shop's services measure themselves, and has buttons that
//! inject faults into them.

use fusebox_api::{Fault, Role, ShopService, ShopTraffic};
use fusebox_shared::text::share;
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    browser::{
        submit::Submit,
        watch::{Refresh, watch_all},
    },
    components::{ActionButton, Badge, Toast, loaded, selector, table},
    derived::Derived,
    model::plan::WriteRequest,
};

const HEADINGS: &[&str] = &[
    "Service",
    "Fault",
    ">Requests",
    ">Failed",
    ">Mean time",
    ">Make it",
];

#[component]
pub fn Faults() -> impl IntoView {
    let shop = watch_all::<ShopService>(Refresh::EveryEvent, || "/demo/services".into());
    view! {
        <section aria-label="Demo shop">
            <div class="heading">
                <h2>"Break the shop yourself"</h2>
                <p class="dim">"Its services counted these figures, over the last 2 s."</p>
            </div>
            <div class="panel shop">{loaded(shop, |shop| table(HEADINGS, shop, |service| service.name.to_string(), None, row))}</div>
        </section>
    }
}

fn row(service: Derived<ShopService>) -> AnyView {
    let name = service.get().name;
    let submit = Submit::new();
    let toast = Toast::from_context();
    Effect::new(move |_| submit.error.get().map(|words| toast.show(words)));
    let figure = move |pick: fn(&ShopTraffic) -> Option<String>, unit: &'static str| {
        move || match service.read().recent.as_ref().and_then(pick) {
            Some(figure) => view! { {figure}<span class="dim">{unit}</span> }.into_any(),
            None => view! { <span class="dim">"–"</span> }.into_any(),
        }
    };
    let button = |fault: Fault, label: &'static str| {
        let write = WriteRequest::new(
            "PUT",
            format!("/demo/services/{name}/fault"),
            json!({ "fault": fault }),
        );
        let press = move || submit.send(Ok(write.clone()), |_: Value| {});
        let refusal = Signal::derive(move || {
            (service.read().fault == fault).then(|| "It already is.".to_owned())
        });
        view! { <ActionButton label about=name.to_string() needs=Role::Operator service=name.clone() press refusal /> }
    };
    view! {
        <tr>
            <th scope="row">{name.to_string()}</th>
            <td class="corner"><Badge look=selector(service, |service| service.fault.into()) /></td>
            <td class="figure" data-label="Requests">{figure(|traffic| Some(format!("{:.0}", traffic.per_second)), " /s")}</td>
            <td class="figure" data-label="Failed">{figure(|traffic| (traffic.answered > 0).then(|| share(traffic.failed, traffic.answered)), "")}</td>
            <td class="figure" data-label="Mean time">{figure(|traffic| traffic.mean_ms.map(|mean| format!("{mean:.0}")), " ms")}</td>
            <td class="row-actions">
                <span class="buttons">{button(Fault::Slow, "Slow")}{button(Fault::Overloaded, "Overloaded")}{button(Fault::Failing, "Failing")}{button(Fault::None, "Healthy")}</span>
            </td>
        </tr>
    }
    .into_any()
}
