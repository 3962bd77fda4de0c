//! This module holds what surrounds every page, and decides which page an address leads to.

mod header;
mod palette;
mod pinned;
mod shortcuts;
mod steady;

use std::{mem::discriminant, time::Duration};

use fusebox_api::links;
use fusebox_shared::time::humanize;
use leptos::prelude::*;
use leptos_router::{
    NavigateOptions,
    components::{FlatRoutes, Redirect, Route, Router},
    hooks::use_location,
    path,
};

use crate::{
    browser::{
        environment::EnvironmentContext,
        live::{ConnectionState, LiveUpdates},
        session::{AuthState, SessionContext},
    },
    components::{Dialogs, Heading, Toast},
    derived::Derived,
    pages::{self, OnDemandPage, demo_panels, on_demand},
};

/// The root component. The sign-in form appears at whatever address was asked for, so a link still
/// works after signing in.
#[component]
pub fn App() -> impl IntoView {
    let auth = SessionContext::provide();
    // The pages are built again for each user, so that they hold nothing that the previous user
    // typed.
    let stage = Derived::new(move |_| (auth.0.with(discriminant), auth.identity()));
    let page = move || {
        stage.with(|_| ());
        untrack(|| match auth.0.get() {
            AuthState::Unknown => view! { <p class="loading">"Loading…"</p> }.into_any(),
            AuthState::Unreachable(_) => view! { <Unreachable /> }.into_any(),
            AuthState::SignedOut => view! { <pages::LoginPage /> }.into_any(),
            AuthState::SignedIn(_) => view! { <Shell /> }.into_any(),
        })
    };
    view! { <Router>{page}</Router> }
}

#[component]
fn Unreachable() -> impl IntoView {
    let auth = SessionContext::from_context();
    let timer = set_interval_with_handle(move || auth.refresh(), Duration::from_secs(3));
    if let Ok(timer) = timer {
        on_cleanup(move || timer.clear());
    }
    let why = move || match auth.0.get() {
        AuthState::Unreachable(failure) => failure.message(),
        _ => String::new(),
    };
    view! {
        <main class="entrance">
            <Heading title="Out of reach" />
            <p class="notice tone-failing" role="alert">{why}</p>
            <p>"This page keeps trying. Agents keep obeying what they last received."</p>
        </main>
    }
}

#[component]
fn Shell() -> impl IntoView {
    let live = LiveUpdates::provide();
    let auth = SessionContext::from_context();
    let toast = Toast::provide();
    let dialogs = Dialogs::provide();
    EnvironmentContext::provide();
    shortcuts::listen();
    steady::hold_control_under_pointer();
    // An admin can change the user's role while the page is open.
    Effect::watch(
        move || live.changes.get(),
        move |_, _, _| auth.refresh(),
        false,
    );
    let path = use_location().pathname;
    Effect::watch(move || path.get(), move |_, _, _| dialogs.close(), false);
    view! {
        <header::Header />
        <pinned::PinnedOverrides />
        <Outage />
        <main id="main" tabindex="-1">
            {pages::access_review()}
            <FlatRoutes fallback=pages::NotFound>
                <Route path=path!("/") view=Home />
                <Route path=path!("/setup") view=Home />
                <Route path=path!("/envs") view=Home />
                <Route path=path!("/envs/:environment") view=pages::Overview />
                <Route path=path!("/envs/:environment/services/:service") view=|| pages::service_page(|| on_demand(OnDemandPage::Charts), || on_demand(OnDemandPage::Slos), |environment| demo_panels(environment, OnDemandPage::DemoFaults)) />
                <Route path=path!("/envs/:environment/services/:service/policy") view=pages::HistoryPage />
                <Route path=path!("/envs/:environment/services/:service/edit") view=|| on_demand(OnDemandPage::Editor) />
                <Route path=path!("/envs/:environment/services/:service/rollouts/:version") view=|| on_demand(OnDemandPage::Rollout) />
                <Route path=path!("/envs/:environment/services/:service/manage") view=|| on_demand(OnDemandPage::Manage) />
                <Route path=path!("/envs/:environment/retired-services") view=|| on_demand(OnDemandPage::Retired) />
                <Route path=path!("/envs/:environment/timeline") view=|| on_demand(OnDemandPage::Timeline) />
                <Route path=path!("/envs/:environment/switches") view=|| on_demand(OnDemandPage::Switches) />
                <Route path=path!("/envs/:environment/map") view=|| on_demand(OnDemandPage::Map) />
                <Route path=path!("/envs/:environment/bulk") view=|| on_demand(OnDemandPage::Bulk) />
                <Route path=path!("/envs/:environment/bulk/:bulk") view=|| on_demand(OnDemandPage::BulkReceipt) />
                <Route path=path!("/envs/:environment/handoff") view=|| on_demand(OnDemandPage::Handoff) />
                <Route path=path!("/envs/:environment/handoffs/:number") view=|| on_demand(OnDemandPage::Handoff) />
                <Route path=path!("/audit") view=|| on_demand(OnDemandPage::Audit) />
                <Route path=path!("/admin") view=|| instead("/admin/users".into()) />
                <Route path=path!("/admin/users") view=|| on_demand(OnDemandPage::Users) />
                <Route path=path!("/admin/teams") view=|| on_demand(OnDemandPage::Teams) />
                <Route path=path!("/admin/tokens") view=|| on_demand(OnDemandPage::Tokens) />
                <Route path=path!("/admin/environments") view=|| on_demand(OnDemandPage::Environments) />
                <Route path=path!("/admin/targets/:environment?") view=|| on_demand(OnDemandPage::Targets) />
                <Route path=path!("/admin/alerts/:environment?") view=|| on_demand(OnDemandPage::Rules) />
                <Route path=path!("/admin/notices/:environment?") view=|| on_demand(OnDemandPage::Destinations) />
                <Route path=path!("/account") view=|| on_demand(OnDemandPage::Account) />
            </FlatRoutes>
        </main>
        {dialogs.view()}
        {toast.view()}
    }
}

fn instead(path: String) -> impl IntoView {
    view! { <Redirect path options=NavigateOptions { replace: true, ..NavigateOptions::default() } /> }
}

#[component]
fn Home() -> impl IntoView {
    instead(links::environment(
        &EnvironmentContext::from_context()
            .environment
            .get_untracked(),
    ))
}

#[component]
fn Outage() -> impl IntoView {
    let live = LiveUpdates::from_context();
    let words = move || match live.connection() {
        ConnectionState::Lost => Some(format!(
            "No live updates for {}. Dimmed figures may be out of date. Agents keep obeying what they last received.",
            humanize(live.silence())
        )),
        _ => live.server_problem(),
    };
    move || {
        words()
            .map(|words| view! { <p class="outage notice tone-failing" role="status">{words}</p> })
    }
}
