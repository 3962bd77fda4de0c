//! The first screen has to load quickly on a poor connection, so the pages that are not needed to
//! respond to an incident are downloaded when one of them is first opened.
//!
//! After linking, `scripts/build-ui` moves all the code that only `render` can reach into a second
//! WASM file. That file shares the first one's memory, so these pages are written like any other.
//! A page that is the only place to engage an override or roll back a policy must not be listed
//! here.

use fusebox_shared::Name;
use leptos::{prelude::*, task::spawn_local};
use wasm_split_helpers::SplitLoaderError;

use super::{
    account::Account,
    admin,
    audit::Audit,
    bulk::{Bulk, BulkPage},
    demo,
    editor::EditorPage,
    handoff::HandoffPage,
    lifecycle,
    map::Map,
    policy::RolloutPage,
    service::{Charts, Slos},
    switches::SwitchesPage,
    timeline,
};
use crate::browser::session::SessionContext;

#[derive(Clone, Copy)]
pub enum OnDemandPage {
    Account,
    Audit,
    Bulk,
    BulkReceipt,
    /// This is a tab of a service's page.
    Charts,
    /// The demo's fault panel.
    DemoFaults,
    /// The demo's guide, with its fault panel.
    DemoGuide,
    Destinations,
    Editor,
    Environments,
    Handoff,
    Manage,
    Map,
    Retired,
    Rollout,
    Rules,
    /// This is a tab of a service's page.
    Slos,
    Switches,
    Targets,
    Teams,
    Timeline,
    Tokens,
    Users,
}

type Render = fn(OnDemandPage) -> AnyView;

fn render(page: OnDemandPage) -> AnyView {
    match page {
        OnDemandPage::Account => Account().into_any(),
        OnDemandPage::Audit => Audit().into_any(),
        OnDemandPage::Bulk => Bulk().into_any(),
        OnDemandPage::BulkReceipt => BulkPage().into_any(),
        OnDemandPage::Charts => Charts().into_any(),
        OnDemandPage::DemoFaults => demo::Faults().into_any(),
        OnDemandPage::DemoGuide => (demo::Guide(), demo::Faults()).into_any(),
        OnDemandPage::Destinations => admin::Destinations().into_any(),
        OnDemandPage::Editor => EditorPage().into_any(),
        OnDemandPage::Environments => admin::Environments().into_any(),
        OnDemandPage::Handoff => HandoffPage().into_any(),
        OnDemandPage::Map => Map().into_any(),
        OnDemandPage::Manage => lifecycle::manage_page(),
        OnDemandPage::Retired => lifecycle::retired_page(),
        OnDemandPage::Timeline => timeline::timeline_page(),
        OnDemandPage::Rollout => RolloutPage().into_any(),
        OnDemandPage::Rules => admin::Rules().into_any(),
        OnDemandPage::Slos => view! { <Slos service=expect_context() /> }.into_any(),
        OnDemandPage::Switches => SwitchesPage().into_any(),
        OnDemandPage::Targets => admin::Targets().into_any(),
        OnDemandPage::Teams => admin::Teams().into_any(),
        OnDemandPage::Tokens => admin::Tokens().into_any(),
        OnDemandPage::Users => admin::Users().into_any(),
    }
}

/// The attribute makes this function asynchronous: it downloads the second file before its body
/// runs. A download that failed is tried again at the next call.
#[cfg(split_pages)]
#[wasm_split_helpers::wasm_split(pages, fallible)]
fn download() -> Result<Render, SplitLoaderError> {
    Ok(render)
}

#[cfg(not(split_pages))]
async fn download() -> Result<Render, SplitLoaderError> {
    Ok(render)
}

#[derive(Clone, Copy)]
enum Download {
    Pending,
    Failed,
    Done(Render),
}

/// Shows `page` once its code has arrived, or says that it has not.
pub fn on_demand(page: OnDemandPage) -> AnyView {
    let state = RwSignal::new(Download::Pending);
    spawn_local(async move {
        state.try_set(download().await.map_or(Download::Failed, Download::Done));
    });
    let body = move || {
        match state.get() {
        Download::Pending => view! { <p class="loading">"Loading…"</p> }.into_any(),
        Download::Failed => view! {
            <p class="notice tone-failing" role="alert">
                "This page did not load. Fusebox may be out of reach, or may have been upgraded. Reload the page."
            </p>
        }
        .into_any(),
        Download::Done(render) => untrack(|| render(page)),
    }
    };
    body.into_any()
}

/// Shows `panels` if this server is the demo, and `environment` is the one that its shop runs in.
pub fn demo_panels(environment: &Name, panels: OnDemandPage) -> AnyView {
    let session = untrack(|| SessionContext::from_context().session());
    let is_shop = session.is_some_and(|session| session.demo) && *environment == Name::production();
    is_shop.then(|| on_demand(panels)).into_any()
}
