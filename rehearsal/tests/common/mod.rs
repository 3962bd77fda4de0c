//! Starts rehearsals from policies and assumptions that are written as text.

use std::collections::BTreeMap;

use fusebox_authoring::lint::Observations;
use fusebox_rehearsal::{Rehearsal, Rehearsing, Scenario, SimulationInput};
use fusebox_shared::policy::{Policy, PolicyFile, parse_files};

pub fn start(
    draft: &str,
    against: Option<&str>,
    scenario: Scenario,
    assume: &str,
    observed: &Observations,
) -> Rehearsing {
    let read = |text: &str| {
        let documents = parse_files(&[PolicyFile {
            name: String::new(),
            text: text.into(),
        }])
        .unwrap();
        Vec::from_iter(documents.into_iter().map(|document| document.policy))
    };
    let (draft, against) = (read(draft), against.map(read));
    let against: Option<Vec<&Policy>> = against.as_ref().map(|all| all.iter().collect());
    let pairs = assume
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    let given = BTreeMap::from_iter(pairs.map(|(key, value)| (key.into(), value.into())));
    let draft = &Vec::from_iter(&draft);
    Rehearsing::new(SimulationInput {
        draft,
        against: against.as_deref(),
        entry: None,
        observed,
        scenario,
        given: &given,
    })
}

pub fn compare(
    draft: &str,
    against: Option<&str>,
    scenario: Scenario,
    assume: &str,
) -> Result<Rehearsal, String> {
    start(draft, against, scenario, assume, &Observations::new()).finish()
}

pub fn calling_db(settings: &str) -> String {
    format!("service: shop\ndependencies:\n  db: {{ idempotent: true, {settings} }}\n")
}
