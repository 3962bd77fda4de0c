//! A stepped release as it goes.

use fusebox_api::{Role, Stepping};
use leptos::prelude::*;

use crate::{
    browser::live::Live,
    components::{Act, Dialogs, confirm, part},
    derived::Derived,
    model::plan::Target,
};

pub fn stepping(target: StoredValue<Target>, stepping: Derived<Option<Stepping>>) -> AnyView {
    let (live, dialogs, gone_back) =
        (Live::here(), Dialogs::here(), part(stepping, |it| it.as_ref().map(|it| it.gone_back)));
    let stop = move || {
        let path = target.read_value().steps_path();
        let words = "Leave the switch where it is. Fusebox will not move it again.";
        dialogs.open(move || confirm("Stop the steps", words.into(), "DELETE", path.clone()));
    };
    let line = move || {
        let tone = if gone_back.get()? { "tone-degraded" } else { "tone-progress" };
        Some(view! {
            <div class=format!("notice under-way stepping {tone}")>
                <p>{move || stepping.get().map(|it| it.sentence(live.now()))}</p>
                <Act label="Stop" about="the steps" needs=Role::Operator press=stop />
            </div>
        })
    };
    line.into_any()
}
