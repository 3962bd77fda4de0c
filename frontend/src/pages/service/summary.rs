//! The panel at the top of a service's page says why the service is in its state, and shows the
//! last minute's figures.

use fusebox_api::{Service, ServiceState, TargetState};
use leptos::prelude::*;

use crate::{
    browser::{live::LiveUpdates, local_time},
    components::{Badge, explained, figure_key, selector},
    derived::Derived,
    model::{figures::ServiceFigure, tone::StatusLabel},
};

/// `has_incident` says that a card above the panel already explains the service's state.
#[component]
pub fn Summary(service: Derived<Service>, has_incident: Derived<bool>) -> impl IntoView {
    let live = LiveUpdates::from_context();
    let health = selector(service, |service| service.summary.health.clone());
    let why = move || {
        health
            .read()
            .sentence(|time| local_time::second(time, live.now()))
    };
    // If an override decides the service's state, the condition of its traffic is shown as well.
    let condition = selector(service, |service| {
        Some(service.summary.health.condition)
            .filter(|own| *own != service.summary.state && *own != ServiceState::Normal)
    });
    let notes = selector(service, |service| {
        let observed =
            "Observed only: it is scraped and has no agent, so no policy or override reaches it.";
        let observed = service
            .summary
            .health
            .observed_only
            .then(|| observed.to_owned());
        let outliers = service
            .outliers
            .iter()
            .map(|outlier| format!("{}.", outlier.sentence()));
        let silent_targets = service
            .targets
            .iter()
            .filter(|target| target.state < TargetState::Waiting)
            .map(|target| {
                format!(
                    "The target {} gives no figures, so part of the traffic is missing here.",
                    target.instance
                )
            });
        observed
            .into_iter()
            .chain(silent_targets)
            .chain(outliers)
            .chain(service.losses())
            .collect::<Vec<_>>()
    });
    let figure = |figure: ServiceFigure| {
        let value = selector(service, move |service| figure.value(&service.summary));
        let explain = Callback::new(move |()| figure.explain(&service.read().summary));
        view! { <div><dt>{figure.title()}</dt><dd>{explained(value, explain)}</dd></div> }
    };
    view! {
        <div class="panel vitals leading">
            <div class="why">
                <p hidden=move || has_incident.get()>{move || condition.get().map(|state| view! { <Badge look=StatusLabel::from(state) />" " })}{why}</p>
                {move || notes.get().into_iter().map(|note| view! { <p class="note">{note}</p> }).collect_view()}
            </div>
            <dl>{ServiceFigure::OF_SERVICE.map(figure)}</dl>
            {figure_key(ServiceFigure::OF_SERVICE.map(|figure| (figure.title(), figure.definition())).into())}
        </div>
    }
}

#[component]
pub fn Targets(service: Derived<Service>) -> impl IntoView {
    let targets = selector(service, |service| service.targets.clone());
    let list = move || {
        let target = |target: fusebox_api::TargetHealth| {
            view! { <li class="facts"><strong>{target.instance.clone()}</strong><Badge look=StatusLabel::from(target.state) /><span>{target.sentence()}</span></li> }
        };
        targets.get().into_iter().map(target).collect_view()
    };
    view! {
        <Show when=move || targets.with(|all| !all.is_empty())>
            <section aria-label="Scrape targets">
                <div class="heading"><h2>"Scrape targets"</h2><a href="/admin/targets">"Manage"</a></div>
                <ul class="panel padded">{list}</ul>
            </section>
        </Show>
    }
}
