//! This module shows the progress of a brownout that is being released in steps, with a button to
//! stop it.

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
        let tone = if gone_back.get()? {
            "tone-degraded"
        } else {
            "tone-progress"
        };
        Some(view! {
            <div class=format!("notice under-way stepping {tone}")>
                <p>{move || stepping.get().map(|ramp| ramp.sentence(live.now()))}</p>
                <ActionButton label="Stop" about="the steps" needs=Role::Operator press=stop />
            </div>
        })
    };
    line.into_any()
}
