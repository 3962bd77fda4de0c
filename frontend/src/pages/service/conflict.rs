//! After a restore, agents may hold changes that the database has lost. This panel shows the
//! differences, and lets an operator adopt or discard them.

use fusebox_api::{Conflict, Difference, Role};
use leptos::prelude::*;
use serde_json::json;

use crate::{
    browser::live::LiveUpdates,
    components::{ActionButton, Dialogs, confirm_with, selector, table},
    derived::Derived,
    model::plan::WriteRequest,
};

const HEADINGS: &[&str] = &["What", "On the agents", "In the store"];

/// `path` is the service's path in the API.
pub fn conflict(path: String, conflict: Derived<Option<Conflict>>) -> AnyView {
    let live = LiveUpdates::from_context();
    let dialogs = Dialogs::from_context();
    let path = StoredValue::new(path);
    let is_open = selector(conflict, Option::is_some);
    let differences = selector(conflict, |conflict| {
        conflict
            .iter()
            .flat_map(|conflict| conflict.differences.clone())
            .collect()
    });
    let settle = move |verb: &'static str, act: &'static str, sentence: fn(&Conflict) -> String| {
        move || {
            let Some(seen) = conflict.get() else { return };
            let write = WriteRequest::new(
                "POST",
                format!("{}/conflict/{verb}", path.get_value()),
                json!({ "seen": seen.revision.id }),
            );
            dialogs.open(move || confirm_with(act, sentence(&seen), write.clone()));
        }
    };
    let body = move || {
        is_open.get().then(|| view! {
            <section class="panel conflict" aria-label="Conflict">
                <div class="padded">
                    <h2>"The agents and the store disagree"</h2>
                    <p>{move || conflict.read().as_ref().as_ref().map(|conflict| conflict.sentence(live.now()))}</p>
                </div>
                {table(HEADINGS, differences, |difference: &Difference| format!("{} {} {}", difference.what, difference.agents, difference.store), None, row)}
                <div class="padded buttons">
                    <ActionButton label="Adopt theirs" class="primary" needs=Role::Operator press=settle("adopt", "Adopt what the agents hold", Conflict::if_adopted) />
                    <ActionButton label="Discard theirs" needs=Role::Operator press=settle("discard", "Discard what the agents hold", Conflict::if_discarded) />
                </div>
            </section>
        })
    };
    body.into_any()
}

fn row(difference: Derived<Difference>) -> AnyView {
    let Difference {
        what,
        agents,
        store,
    } = difference.get();
    view! { <tr><th scope="row">{what}</th><td data-label="Agents"><strong>{agents}</strong></td><td data-label="Store">{store}</td></tr> }.into_any()
}
