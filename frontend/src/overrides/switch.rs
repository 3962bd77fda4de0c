//! These are the actions on a whole switch. A service's page and the page of all switches both offer
//! them.

use fusebox_api::{Role, Switch};
use fusebox_shared::control::OverrideKind;
use leptos::prelude::*;

use super::{Pace, forms};
use crate::{
    browser::{environment::EnvironmentContext, session::SessionContext},
    components::{ActionButton, Dialogs},
    derived::Derived,
    model::plan::{self, ControlTarget},
};

/// `about` names the switch for a screen reader.
pub fn engage_button(target: ControlTarget, switch: Derived<Switch>, about: String) -> AnyView {
    let service = target.service.clone();
    let dialogs = Dialogs::from_context();
    let auth = SessionContext::from_context();
    let label = plan::verb(target.kind);
    let class = if target.kind == OverrideKind::Kill {
        "kill"
    } else {
        ""
    };
    let press = move || {
        let target = target.clone();
        let switch = switch.get();
        dialogs.open(move || {
            forms::engage(
                target.clone(),
                switch.users_lose.clone(),
                switch.warnings(),
                "",
            )
        });
    };
    let refusal = Signal::derive(move || {
        let switch = switch.read();
        let mut all = switch.overrides.iter().map(|active| &active.engaged);
        all.any(|engaged| auth.is(&engaged.source) && engaged.audience.is_everyone())
            .then(|| {
                "You have already engaged this. Change or release your override instead.".to_owned()
            })
    });
    view! { <ActionButton label about needs=Role::Operator service behind_glass=true press refusal class /> }.into_any()
}

/// Returns the action that opens the dialog to release every override on the switch.
pub fn release_switch(
    target: StoredValue<ControlTarget>,
    switch: Derived<Switch>,
    pace: Pace,
) -> Callback<()> {
    let context = EnvironmentContext::from_context();
    let dialogs = Dialogs::from_context();
    Callback::new(move |()| {
        let overrides = switch.get().overrides;
        let (target, agents) = match &overrides[..] {
            [only] => (ControlTarget::of(&only.engaged), only.agents),
            _ => (
                target.get_value(),
                context.agents_of(&target.read_value().service).total,
            ),
        };
        let ending: Vec<_> = overrides.into_iter().map(|active| active.engaged).collect();
        dialogs.open(move || forms::release(target.clone(), ending.clone(), &[], agents, pace));
    })
}
