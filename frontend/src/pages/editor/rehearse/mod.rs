//! The Rehearse tab simulates the draft under a fault. The scenario and every changed assumption
//! are kept in the URL, so a rehearsal can be shared as a link.

mod assumptions;
mod outcome;

use std::collections::BTreeMap;

use fusebox_api::links;
use fusebox_rehearsal::{Assumption, Rehearsal, Scenario};
use js_sys::Date;
use leptos::{prelude::*, task::spawn_local};
use serde_json::{Map, Value};

use super::EditorState;
use crate::{
    browser::api,
    components::{section, selector},
    derived::Derived,
    model::rehearsal::{Progress, failure},
};

const ASSUME: &str = "assume.";
const FIRST: Scenario = Scenario::Recovery;

#[derive(Clone, Copy)]
struct RehearsalState {
    editor: EditorState,
    assumptions: RwSignal<Vec<Assumption>>,
    /// The result of the last rehearsal that finished. It is dimmed while the next one runs.
    result: RwSignal<Option<Result<Rehearsal, String>>>,
    progress: RwSignal<Progress>,
    /// Each service's observed traffic. It is fetched once, so that one rehearsal can be compared
    /// with the next.
    observed: StoredValue<Map<String, Value>>,
    /// Services whose traffic could not be read.
    unread: RwSignal<Vec<String>>,
    runs: StoredValue<u32>,
}

impl RehearsalState {
    /// Runs a rehearsal. It stops early if another has begun, or if the user has left the tab.
    async fn run(
        self,
        text: String,
        scenario: Scenario,
        given: BTreeMap<String, String>,
    ) -> Option<()> {
        let own = self.runs.try_get_value()? + 1;
        self.runs.set_value(own);
        let is_wanted = move || self.runs.try_get_value() == Some(own);
        let checker = self.editor.checker.try_get_value()?;
        let (environment, _) = self.editor.names.try_get_value()?;
        self.progress.set(Progress::Preparing);
        let mut unread = Vec::new();
        for service in checker.reached(given.get("entry").map_or("", |entry| entry)) {
            if !self.observed.read_value().contains_key(&service) {
                let path = format!(
                    "{}/observed",
                    links::service(&environment, &service.parse().ok()?)
                );
                let answer = api::get(path).await;
                if !is_wanted() {
                    return None;
                }
                match answer {
                    Ok(traffic) => {
                        self.observed.write_value().insert(service, traffic);
                    }
                    Err(_) => unread.push(service),
                }
            }
        }
        self.unread.set(unread);
        let given = Value::from_iter(given).to_string();
        let observed = Value::from(self.observed.get_value()).to_string();
        let began = Date::now();
        let rehearsing = match checker.rehearse(&text, scenario.name(), &given, &observed) {
            Ok(rehearsing) => rehearsing,
            Err(why) => {
                self.result.set(Some(Err(why)));
                self.progress.set(Progress::Failed);
                return None;
            }
        };
        let assumptions = rehearsing.assumptions();
        self.assumptions.set(assumptions.clone());
        let simulations = rehearsing.simulations();
        let show_progress = |done| {
            let progress = Progress::Running { simulations, done };
            is_wanted() && self.progress.try_set(progress).is_none()
        };
        let result = rehearsing.run(show_progress).await?;
        self.progress.set(match result {
            Ok(_) => Progress::Finished {
                simulations,
                seconds: (Date::now() - began) / 1000.0,
            },
            Err(_) => Progress::Failed,
        });
        self.result
            .set(Some(result.map_err(|why| failure(&why, &assumptions))));
        Some(())
    }
}

pub fn rehearse(editor: EditorState) -> AnyView {
    let state = RehearsalState {
        editor,
        assumptions: RwSignal::new(Vec::new()),
        result: RwSignal::new(None),
        progress: RwSignal::new(Progress::Preparing),
        observed: StoredValue::new(Map::new()),
        unread: RwSignal::new(Vec::new()),
        runs: StoredValue::new(0),
    };
    let scenario = selector(editor.address.query, |query| {
        query.get("scenario").parse().unwrap_or(FIRST)
    });
    let text = selector(editor.draft, |draft| draft.text.clone());
    let given = selector(editor.address.query, |query| query.under(ASSUME));
    Effect::new(move || {
        let text = text.get();
        let scenario = scenario.get();
        let given = given.get();
        let _ = editor.policy_updates.get();
        spawn_local(async move { _ = state.run(text, scenario, given).await });
    });
    let chip = move |own: Scenario| {
        let pressed = move || (scenario.get() == own).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| editor.address.set("scenario", own.name())>{own.title()}</button> }
    };
    let assumed = Derived::new(move |_| state.assumptions.get());
    view! {
        <div class="columns editor rehearsal">
            <div class="stack">
                <div class="scenarios" role="group" aria-label="Scenario">{Scenario::ALL.map(chip)}</div>
                {outcome::outcome(state)}
            </div>
            <aside>{section("Assumptions", assumptions::assumptions(state, assumed))}</aside>
        </div>
    }
    .into_any()
}
