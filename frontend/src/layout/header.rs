//! The header shows the environment, how many of its services are in each state, whether the page
//! is live, and the links to the main pages.

use fusebox_api::{ServiceState, links};
use fusebox_shared::{text::grouped, time::humanize};
use leptos::prelude::*;
use leptos_router::{
    components::A,
    hooks::{use_location, use_navigate},
};
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use super::palette::palette;
use crate::{
    browser::{
        environment::EnvironmentContext,
        live::{ConnectionState, LiveUpdates},
        session::SessionContext,
    },
    components::{Badge, Dialogs, Select, badge, is_outdated, options},
    derived::Derived,
    model::{
        tone::{StatusLabel, Tone},
        url,
    },
};

#[component]
pub fn Header() -> impl IntoView {
    let context = EnvironmentContext::from_context();
    let live = LiveUpdates::from_context();
    let auth = SessionContext::from_context();
    let dialogs = Dialogs::from_context();
    let navigate = use_navigate();
    let path = use_location().pathname;
    let home = move || links::environment(&context.environment.get());
    let map = move || format!("{}/map", home());
    let switches = move || links::switches(&context.environment.get());
    let handoff = move || links::handoff(&context.environment.get(), None);
    let timeline = move || links::timeline(&context.environment.get());
    let in_handoff = move || path.read().starts_with(&handoff());
    let old = is_outdated(context.services);
    let counts = Derived::new(move |_| {
        let services = context.services.value.read();
        let number = |state| {
            services
                .iter()
                .flatten()
                .filter(|service| service.state == state)
                .count() as u64
        };
        Vec::from_iter(
            ServiceState::ALL
                .iter()
                .map(|state| (*state, number(*state)))
                .filter(|(_, number)| *number > 0),
        )
    });
    let count_badge = |(state, number): (ServiceState, u64)| {
        let StatusLabel { tone, words } = state.into();
        use ServiceState::*;
        let with = if matches!(
            state,
            NoAgents | Emergency | NoData | NoTraffic | TooFew | SlowBurn
        ) {
            "with "
        } else {
            ""
        };
        badge(tone.label(format!(
            "{} {with}{}",
            grouped(number),
            words.to_lowercase()
        )))
    };
    let link = Signal::derive(move || match live.connection() {
        ConnectionState::Connecting => Tone::Progress.label("Connecting"),
        ConnectionState::Live => Tone::Quiet.label("Live"),
        ConnectionState::Lost => {
            Tone::Failing.label(format!("Lost contact {} ago", humanize(live.silence())))
        }
    });
    let skip = |_| {
        let main = document().get_element_by_id("main");
        if let Some(Ok(main)) = main.map(JsCast::dyn_into::<HtmlElement>) {
            let _ = main.focus();
        }
    };
    view! {
        <header class="top">
            <button type="button" class="skip" on:click=skip>"Skip to the page"</button>
            <a class="brand" href=home>"Fusebox"</a>
            <div class="place">
                <Select
                    label="Environment"
                    options=Signal::derive(move || options(context.environment_names()))
                    value=Signal::derive(move || context.environment.get().to_string())
                    choose=move |name: String| navigate(&url::in_environment(&path.get_untracked(), &name), Default::default())
                />
            </div>
            <div class="tally" class:old=move || old.get()>
                {move || counts.get().into_iter().map(count_badge).collect_view()}
            </div>
            <div class="link"><Badge look=link /></div>
            <nav aria-label="Pages">
                <a href=home aria-current=move || (path.read().starts_with("/envs/") && ![map(), switches(), timeline()].contains(&path.get()) && !in_handoff()).then_some("page")>"Services"</a>
                <A href=switches>"Switches"</A>
                <A href=map>"Map"</A>
                <a href=handoff aria-current=move || in_handoff().then_some("page")>"Handoff"</a>
                <A href=timeline>"Timeline"</A>
                <A href="/audit">"Audit"</A>
                <A href="/admin">"Admin"</A>
            </nav>
            <nav class="account" aria-label="Account"><A href="/account" attr:title="Your account">{move || auth.session().map(|session| session.source.name)}</A></nav>
            <button type="button" on:click=move |_| dialogs.open(palette)>"Jump to"<kbd>"⌘K"</kbd></button>
        </header>
    }
}
