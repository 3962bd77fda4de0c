//! The top line: where you are, how it stands, and whether the page is live.

use fusebox_api::{ServiceState, links};
use fusebox_shared::{text::grouped, time::spoken};
use leptos::prelude::*;
use leptos_router::{
    components::A,
    hooks::{use_location, use_navigate},
};

use super::palette::palette;
use crate::{
    browser::{
        environment::Fleet,
        live::{Link, Live},
        session::Visitor,
    },
    components::{Badge, Dialogs, Select, badge, is_old, options},
    derived::Derived,
    model::tone::{Look, Tone},
};

#[component]
pub fn Header() -> impl IntoView {
    let (fleet, live, visitor, dialogs) = (Fleet::here(), Live::here(), Visitor::here(), Dialogs::here());
    let (navigate, path) = (use_navigate(), use_location().pathname);
    let home = move || links::environment(&fleet.environment.get());
    let map = move || format!("{}/map", home());
    let handoff = move || links::handoff(&fleet.environment.get(), None);
    let in_handoff = move || path.read().starts_with(&handoff());
    let old = is_old(fleet.services);
    let tally = Derived::new(move |_| {
        let services = fleet.services.value.read();
        let number =
            |state| services.iter().flatten().filter(|service| service.state == state).count() as u64;
        Vec::from_iter(
            ServiceState::ALL.iter().map(|state| (*state, number(*state))).filter(|(_, number)| *number > 0),
        )
    });
    let tallied = |(state, number): (ServiceState, u64)| {
        let Look { tone, words } = state.into();
        use ServiceState::*;
        let with = if matches!(state, NoAgents | Emergency | NoData | NoTraffic | TooFew | SlowBurn) {
            "with "
        } else {
            ""
        };
        badge(tone.saying(format!("{} {with}{}", grouped(number), words.to_lowercase())))
    };
    let link = Signal::derive(move || match live.link() {
        Link::Connecting => Tone::Progress.saying("Connecting"),
        Link::Live => Tone::Quiet.saying("Live"),
        Link::Lost => Tone::Failing.saying(format!("Lost {} ago", spoken(live.silence()))),
    });
    view! {
        <header class="top">
            <a class="brand" href=home>"Fusebox"</a>
            <div class="place">
                <Select
                    label="Environment"
                    options=Signal::derive(move || options(fleet.environment_names()))
                    value=Signal::derive(move || fleet.environment.get().to_string())
                    choose=move |name: String| navigate(&format!("/envs/{name}"), Default::default())
                />
            </div>
            <div class="tally" class:old=move || old.get()>
                {move || tally.get().into_iter().map(tallied).collect_view()}
            </div>
            <div class="link"><Badge look=link /></div>
            <nav aria-label="Pages">
                <a href=home aria-current=move || (path.read().starts_with("/envs/") && path.get() != map() && !in_handoff()).then_some("page")>"Services"</a>
                <A href=map>"Map"</A>
                <a href=handoff aria-current=move || in_handoff().then_some("page")>"Handoff"</a>
                <A href="/audit">"Audit"</A>
                <A href="/admin">"Admin"</A>
                <A href="/account" attr:title="Your account">{move || visitor.session().map(|session| session.source.name)}</A>
            </nav>
            <button type="button" on:click=move |_| dialogs.open(palette)>"Jump to"<kbd>"⌘K"</kbd></button>
        </header>
    }
}
