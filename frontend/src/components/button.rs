//! This module provides the button for every action that needs a role.

use fusebox_api::{Asset, Role, Session};
use fusebox_shared::Name;
use leptos::prelude::*;

use super::Toast;
use crate::{
    browser::{environment::EnvironmentContext, live::LiveUpdates, session::SessionContext},
    derived::Derived,
    model::rights,
};

/// What an action is about, which decides whose role is enough for it. A page may provide one as
/// context for all its buttons.
#[derive(Clone)]
pub enum Ownership {
    Service(Name),
    /// A whole team, or else the whole environment.
    Team(Option<Name>),
}

/// Explains why the user may not act. With no `ownership`, the role anywhere in the environment is enough.
fn missing_role(
    session: &Session,
    needs: Role,
    ownership: Option<&Ownership>,
    context: EnvironmentContext,
) -> Option<String> {
    let environment = context.environment.read();
    match ownership {
        _ if session.can(needs, Asset::of_team(&environment, None)) => None,
        Some(Ownership::Team(team)) => {
            rights::refusal(session, needs, Asset::of_team(&environment, team.as_ref()))
        }
        Some(Ownership::Service(name)) => {
            let services = context.services.value.read();
            match services
                .iter()
                .flatten()
                .find(|service| service.name == *name)
            {
                Some(service) if service.team.is_some() || service.policy_version.is_some() => {
                    rights::refusal(session, needs, service.asset(&environment))
                }
                _ => rights::refusal_anywhere(session, needs, &environment),
            }
        }
        None => rights::refusal_anywhere(session, needs, &environment),
    }
}

/// A button that checks the user's role. When the action is not allowed, the button stays in place,
/// and pressing it shows the reason. A tooltip would not do, because a phone has no hover.
#[component]
pub fn ActionButton(
    #[prop(into)] label: String,
    /// Names what the button acts on, for a screen reader that reads the button apart from its row.
    #[prop(optional, into)]
    about: String,
    needs: Role,
    /// The service that it acts on, if that is not the page's own.
    #[prop(optional)]
    service: Option<Name>,
    /// Whether someone who can break glass may press it, whichever team the service is in.
    #[prop(optional)]
    behind_glass: bool,
    #[prop(into)] press: Callback<()>,
    #[prop(optional)] class: &'static str,
    #[prop(optional, into)] refusal: Signal<Option<String>>,
) -> impl IntoView {
    let auth = SessionContext::from_context();
    let live = LiveUpdates::from_context();
    let toast = Toast::from_context();
    let context = EnvironmentContext::from_context();
    let ownership = service.map(Ownership::Service).or_else(use_context);
    let refusal = Derived::new(move |_| {
        let session = auth.session()?;
        let has_way_in = behind_glass && session.can_break_glass(&context.environment.read());
        let missing =
            missing_role(&session, needs, ownership.as_ref(), context).filter(|_| !has_way_in);
        let outage = || {
            live.store_is_down()
                .then(|| "Nothing can be changed until the database is back.".into())
        };
        missing.or_else(|| refusal.get()).or_else(outage)
    });
    view! {
        <button
            type="button"
            class=class
            aria-label=(!about.is_empty()).then(|| format!("{label} {about}"))
            aria-disabled=move || refusal.with(Option::is_some).then_some("true")
            title=move || refusal.get()
            on:click=move |click| match refusal.get() {
                Some(why) => toast.answer(&click, why),
                None => press.run(()),
            }
        >
            {label.clone()}
        </button>
    }
}
