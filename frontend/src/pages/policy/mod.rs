//! These pages show the versions of a service's policy and their rollouts. The editor and the
//! service's page also use the components here.

mod changes;
mod drafts;
mod effective;
mod history;
mod review;
mod rollback;
mod rollout;

pub use changes::{diff, diff_with_text};
pub use drafts::Drafts;
use fusebox_api::{RolloutState, ServiceSummary, links};
use fusebox_shared::Name;
pub use history::HistoryPage;
use leptos::prelude::*;
use leptos_router::components::A;
pub use review::finding;
pub use rollback::{roll_back, rollback_dialog};
pub use rollout::RolloutPage;

use crate::{
    browser::environment::EnvironmentContext,
    components::selector,
    derived::Derived,
    model::{rollout::RollbackOffer, tone::StatusLabel},
};

/// Returns the service's summary. It is `None` until the list of services has loaded, and for a
/// service that is not in the list.
pub fn summary(name: &Name) -> Derived<Option<ServiceSummary>> {
    let context = EnvironmentContext::from_context();
    let name = name.clone();
    Derived::new(move |_| {
        context.services.value.with(|all| {
            all.iter()
                .flatten()
                .find(|service| service.name == name)
                .cloned()
        })
    })
}

/// Shows the tabs that lead to a service's page, its versions and its editor.
pub fn service_tabs(environment: &Name, name: &Name) -> AnyView {
    let policy = links::policy(environment, name);
    let editor = links::editor(environment, name);
    let manage = links::manage(environment, name);
    view! {
        <nav class="tabs trail" aria-label="Service">
            <a href=links::service(environment, name)>{format!("← {name}")}</a>
            <A href=policy>"Versions"</A>
            <A href=editor>"Edit"</A>
            <A href=manage>"Retire or rename"</A>
        </nav>
    }
    .into_any()
}

/// Says that the service is retired, or that it was changed by hand since its repository applied it.
pub fn lifecycle_notice(summary: &ServiceSummary, environment: &Name) -> Option<AnyView> {
    let (title, words, link) = match (&summary.retired, &summary.drift) {
        (Some(retired), _) => (
            "Retired",
            retired.clone(),
            links::manage(environment, &summary.name),
        ),
        (None, drift) => (
            "Differs from git",
            drift.clone()?,
            links::policy(environment, &summary.name),
        ),
    };
    Some(view! { <p class="notice lifecycle"><a href=link>{title}</a>": "{words}</p> }.into_any())
}

/// Shows a banner for as long as the service has a candidate version.
pub fn rollout_banner(environment: &Name, name: &Name) -> AnyView {
    let environment = environment.clone();
    let service = name.clone();
    let open = selector(summary(name), |service| {
        service
            .as_ref()
            .and_then(|service| Some((service.rollout.clone()?, service.policy_version)))
    });
    let line = move || {
        let (rollout, stable) = open.get()?;
        let back = stable
            .filter(|_| rollout.state != RolloutState::AwaitingApproval)
            .map(|to| {
                let environment = environment.clone();
                let service = service.clone();
                roll_back(RollbackOffer {
                    environment,
                    service,
                    from: rollout.version,
                    to,
                })
            });
        Some(view! {
            <div class=format!("notice under-way {}", StatusLabel::from(rollout.state).tone.class())>
                <a href=links::rollout(&environment, &service, rollout.version)>{format!("Policy {}", rollout.sentence())}</a>
                {back}
            </div>
        })
    };
    line.into_any()
}
