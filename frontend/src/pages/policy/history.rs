//! This page lists every version of a service's policy, and compares any two.

use fusebox_api::{Diff, Version, VersionStatus, VersionSummary, links};
use fusebox_shared::Name;
use leptos::{html::Div, prelude::*};

use super::{
    diff_with_text, effective::effective, lifecycle_notice, rollback::return_to, rollout_banner,
    service_tabs, summary,
};
use crate::{
    browser::{
        address::Address,
        api::PREFIX,
        environment::EnvironmentContext,
        live::LiveUpdates,
        local_time,
        watch::{Refresh, watch, watch_all},
    },
    components::{Badge, Fold, Heading, Select, empty, loaded, options, section, selector, table},
    derived::Derived,
    model::rollout::{RollbackOffer, running},
    pages::service_route::service_route,
};

const HEADINGS: &[&str] = &["Version", "Status", "Saved", "Reason", ">Actions"];

#[component]
pub fn HistoryPage() -> impl IntoView {
    service_route(|environment, name| {
        let path = links::service(&environment, &name);
        let versions =
            watch_all::<VersionSummary>(Refresh::AfterChange, move || format!("{path}/versions"));
        let editor = links::editor(&environment, &name);
        let shown = summary(&name);
        let here = environment.clone();
        let head = view! {
            {service_tabs(&environment, &name)}
            <Heading title=format!("Policy of {name}")>
                <a class="button" href=editor>"Edit policy"</a>
            </Heading>
            {move || lifecycle_notice(&shown.get()?, &here)}
            {rollout_banner(&environment, &name)}
        };
        let body = loaded(versions, move |all| {
            let environment = environment.clone();
            let name = name.clone();
            let none = selector(all, Vec::is_empty);
            let body = move || {
                if none.get() {
                    empty("This service has no policy yet. Its agents run on their defaults.")
                } else {
                    page(environment.clone(), name.clone(), all)
                }
            };
            body.into_any()
        });
        (head, body).into_any()
    })
}

fn page(environment: Name, name: Name, all: Derived<Vec<VersionSummary>>) -> AnyView {
    let address = Address::from_context();
    let path = links::service(&environment, &name);
    let numbers = selector(all, |all| {
        Vec::from_iter(all.iter().map(|summary| summary.version))
    });
    let asked = move |key| {
        address
            .get(key)
            .parse()
            .ok()
            .filter(|number| numbers.read().contains(number))
    };
    let chosen = selector(numbers, move |all| {
        asked("version").or(all.first().copied()).unwrap_or(1)
    });
    // By default, a version is compared with the one that it was meant to replace.
    let against = selector(all, move |all| {
        let earlier = all
            .iter()
            .find(|summary| summary.was_stable && summary.version < chosen.get());
        asked("against").or(earlier.map(|summary| summary.version))
    });
    let running = selector(summary(&name), |service| service.as_ref().and_then(running));
    let names = StoredValue::new((environment, name));
    let fold = Fold {
        is_quiet: |_| false,
        word: "",
        open: true.into(),
        toggle: Callback::new(|()| ()),
    };
    let comparison = NodeRef::<Div>::new();
    let list = table(
        HEADINGS,
        all,
        |summary| summary.version.to_string(),
        Some(fold),
        move |summary| row(names, summary, chosen, running, comparison),
    );

    let choices = selector(numbers, |all| {
        Vec::from_iter(
            all.iter()
                .map(|number| (number.to_string(), format!("v{number}"))),
        )
    });
    let [to, from] = [
        selector(chosen, u64::to_string),
        selector(against, move |number| {
            number.unwrap_or(chosen.get()).to_string()
        }),
    ];
    let diff_path = path.clone();
    let text_path = path.clone();
    let changes = watch(Refresh::AfterChange, move || {
        format!("{diff_path}/diff?from={}&to={}", from.get(), to.get())
    });
    let compare = view! {
        <div class="key">
            <Select label="From" options=choices value=from choose=move |number: String| address.set("against", &number) />
            <Select label="To" options=choices value=to choose=move |number: String| address.set("version", &number) />
        </div>
        {loaded(changes, |answer: Derived<Diff>| (move || difference(&answer.read())).into_any())}
    };
    let stored = watch(Refresh::AfterChange, move || {
        format!("{text_path}/versions/{}", to.get())
    });
    view! {
        <div class="columns halves">
            <div>
                <div class="panel versions">{list}</div>
                <div node_ref=comparison tabindex="-1">{section("Difference", compare.into_any())}</div>
                {effective(&path)}
            </div>
            <div>{section("YAML", loaded(stored, move |version| text(names, version)))}</div>
        </div>
    }
    .into_any()
}

fn difference(diff: &Diff) -> AnyView {
    if diff.from == diff.to {
        return empty("Choose two different versions to compare.");
    }
    diff_with_text(&diff.changes, &diff.text_diff)
}

/// Scrolls to the comparison unless it begins in the upper half of the screen. On a phone, or below
/// a long list, a tap on a version would otherwise seem to do nothing.
fn reveal(comparison: NodeRef<Div>) -> Option<()> {
    let comparison = comparison.get_untracked()?;
    let top = comparison.get_bounding_client_rect().top();
    if top > window().inner_height().ok()?.as_f64()? / 2.0 {
        comparison.focus().ok()?;
        comparison.scroll_into_view();
    }
    Some(())
}

fn row(
    names: StoredValue<(Name, Name)>,
    summary: Derived<VersionSummary>,
    chosen: Derived<u64>,
    running: Derived<Option<u64>>,
    comparison: NodeRef<Div>,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let (environment, service) = names.get_value();
    let VersionSummary {
        version,
        source,
        reason,
        created_at,
        has_rollout,
        provenance,
        ..
    } = summary.get();
    let own = format!(
        "{}?version={version}",
        links::policy(&environment, &service)
    );
    let status = view! { <Badge look=selector(summary, |summary| summary.fate.into()) /> };
    let status = if has_rollout {
        let link = links::rollout(&environment, &service, version);
        view! { <a class="plain" href=link>{status}</a> }.into_any()
    } else {
        status.into_any()
    };
    let back = move || {
        let (environment, service) = names.get_value();
        let from = running.get().filter(|from| *from != version)?;
        let is_over = !matches!(
            summary.read().fate,
            VersionStatus::AwaitingApproval | VersionStatus::RollingOut
        );
        is_over.then(|| {
            return_to(
                RollbackOffer {
                    environment,
                    service,
                    from,
                    to: version,
                },
                summary.read().was_stable,
            )
        })
    };
    view! {
        <tr class:chosen=move || chosen.get() == version>
            <th scope="row"><a href=own data-noscroll on:click=move |_| _ = reveal(comparison)>{format!("v{version}")}</a></th>
            <td class="corner">{status}</td>
            <td>{source.label()}" "<time class="dim">{move || local_time::minute(created_at, live.now())}</time></td>
            <td class="whole">{reason}{provenance.map(|origin| view! { <span class="note">{format!("From {}", origin.in_words())}</span> })}</td>
            <td class="row-actions">{back}</td>
        </tr>
    }
    .into_any()
}

fn text(names: StoredValue<(Name, Name)>, stored: Derived<Version>) -> AnyView {
    let context = EnvironmentContext::from_context();
    let (environment, name) = names.get_value();
    let Version {
        summary: VersionSummary { version, .. },
        text,
    } = stored.get();
    let file = format!(
        "{PREFIX}{}/versions/{version}/text",
        links::service(&environment, &name)
    );
    let places = Signal::derive(move || options(context.environment_names()));
    // An arrow key changes a closed list's value at once, so choosing must not leave the page.
    let chosen = RwSignal::new(None::<Name>);
    let here = environment.clone();
    let target = Derived::new(move |_| {
        let other = || {
            let names = context.environment_names();
            let other = names.iter().find(|name| *name != here.as_str())?;
            other.parse().ok()
        };
        chosen.get().or_else(other).unwrap_or(here.clone())
    });
    let copy = move || links::copy(&environment, &name, version, &target.read());
    view! {
        <div class="key">
            <strong>{format!("v{version}")}</strong>
            <a class="button" href=file download="">"Export"</a>
            <span class="copy-to">
                <Select label="Copy to a draft in" options=places value=selector(target, Name::to_string) choose=move |to: String| chosen.set(to.parse().ok()) />
                <a class="button" href=copy>"Copy"</a>
            </span>
        </div>
        <pre class="written">{text}</pre>
    }
    .into_any()
}
