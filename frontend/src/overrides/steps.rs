//! This module shows the progress of a brownout that is being released in steps, with a button to
//! stop it, and one to try again if it has gone back.

use fusebox_api::{Role, Stepping};
use leptos::prelude::*;

use crate::{
    browser::live::LiveUpdates,
    components::{ActionButton, Dialogs, confirm, selector},
    derived::Derived,
    model::plan::ControlTarget,
};

pub fn stepping(
    target: StoredValue<ControlTarget>,
    stepping: Derived<Option<Stepping>>,
    try_again: Callback<()>,
) -> AnyView {
    let live = LiveUpdates::from_context();
    let dialogs = Dialogs::from_context();
    let gone_back = selector(stepping, |ramp| ramp.as_ref().map(|ramp| ramp.gone_back));
    let stop = move || {
        let path = target.read_value().steps_path();
        let words = "Leave the switch where it is. Fusebox will not move it again.";
        dialogs.open(move || confirm("Stop the steps", words.into(), "DELETE", path.clone()));
    };
    let line = move || {
        let gone_back = gone_back.get()?;
        let tone = if gone_back {
            "tone-degraded"
        } else {
            "tone-progress"
        };
        let again = gone_back.then(|| view! { <ActionButton label="Try again" about="in steps" needs=Role::Operator press=try_again /> });
        Some(view! {
            <div class=format!("notice under-way stepping {tone}")>
                <p>{move || stepping.get().map(|ramp| ramp.sentence(live.now()))}</p>
                <span class="buttons">{again}<ActionButton label="Stop" about="the steps" needs=Role::Operator press=stop /></span>
            </div>
        })
    };
    line.into_any()
}
