//! The code that parses, lints and rehearses policies is large, and only the editor needs it. This
//! crate builds it as a separate WASM module, which the editor downloads when it opens. Structured
//! values are passed in and out as JSON.
#![cfg(target_arch = "wasm32")]

use fusebox_authoring::{editor, editor::Editor, import::Options};
use fusebox_rehearsal::{self as rehearsal, Rehearsing, SimulationInput};
use fusebox_shared::Name;
use wasm_bindgen::prelude::wasm_bindgen;

#[wasm_bindgen]
pub struct Checker(Editor);

#[wasm_bindgen]
pub struct Rehearser(Rehearsing);

#[wasm_bindgen]
pub fn checker(service: &str) -> Result<Checker, String> {
    Ok(Checker(Editor::new(service.parse()?)))
}

#[wasm_bindgen]
impl Rehearser {
    pub fn assumptions(&self) -> String {
        serde_json::to_string(&self.0.assumptions).unwrap_or_default()
    }

    pub fn simulations(&self) -> u32 {
        self.0.simulations() as u32
    }

    pub fn advance(&mut self, events: u32) -> Result<f64, String> {
        self.0.advance(events)
    }

    pub fn finish(&mut self) -> Result<String, String> {
        self.0
            .finish()
            .map(|result| serde_json::to_string(&result).unwrap_or_default())
    }
}

#[wasm_bindgen]
impl Checker {
    pub fn surround(&mut self, policies: &str) -> Result<(), String> {
        serde_json::from_str(policies)
            .map(|all: Vec<_>| self.0.surround(&all))
            .map_err(|error| error.to_string())
    }

    pub fn observe(&mut self, observed: &str) {
        self.0.observe(serde_json::from_str(observed).ok());
    }

    pub fn view(&self, text: &str, section: &str) -> String {
        serde_json::to_string(&self.0.view(text, section)).unwrap_or_default()
    }

    pub fn conflict(&self, text: &str, base: &str, theirs: &str) -> String {
        serde_json::to_string(&editor::conflict(text, base, theirs)).unwrap_or_default()
    }

    pub fn overwritten(&self, text: &str, base: &str, theirs: &str) -> String {
        serde_json::to_string(&editor::overwritten(text, base, theirs)).unwrap_or_default()
    }

    pub fn set(&self, text: &str, path: &str, typed: &str) -> Result<String, String> {
        editor::set(text, path, typed)
    }

    pub fn add(&self, text: &str, path: &str) -> Result<String, String> {
        editor::add(text, path)
    }

    pub fn remove(&self, text: &str, path: &str) -> Result<String, String> {
        editor::remove(text, path)
    }

    /// A blank `release` means the newest release of Resilience4j.
    pub fn import_settings(
        &self,
        text: &str,
        settings: &str,
        profiles: &str,
        release: &str,
    ) -> Result<String, String> {
        let options = Options {
            service: self.0.service().clone(),
            profiles: profiles
                .split([',', ' '])
                .filter(|profile| !profile.is_empty())
                .map(Into::into)
                .collect(),
            release: Some(release.trim())
                .filter(|release| !release.is_empty())
                .map(str::parse)
                .transpose()?,
            values: Default::default(),
        };
        editor::import(text, settings, &options)
            .map(|imported| serde_json::to_string(&imported).unwrap_or_default())
    }

    /// Returns the services whose observed traffic a rehearsal uses. A blank `entry` means this
    /// service.
    pub fn reached(&self, entry: &str) -> Vec<String> {
        let reached = rehearsal::services_reached(
            &self.0.stable_policies(),
            &entry.parse().unwrap_or(self.0.service().clone()),
        );
        reached.iter().map(Name::to_string).collect()
    }

    pub fn rehearse(
        &self,
        text: &str,
        scenario: &str,
        given: &str,
        observed: &str,
    ) -> Result<Rehearser, String> {
        let draft = self
            .0
            .policy(text)
            .ok_or("Fix the draft's mistakes first.")?;
        let live = self.0.stable_policies();
        let is_changed = live
            .iter()
            .any(|policy| policy.service == draft.service && **policy != draft);
        Ok(Rehearser(Rehearsing::new(SimulationInput {
            draft: &rehearsal::over(&[&draft], &live),
            against: is_changed.then_some(&live),
            entry: Some(self.0.service()),
            observed: &serde_json::from_str(observed).map_err(|error| error.to_string())?,
            scenario: scenario.parse()?,
            given: &serde_json::from_str(given).map_err(|error| error.to_string())?,
        })))
    }

    pub fn merge(&self, text: &str, base: &str, theirs: &str) -> Result<String, String> {
        editor::merge(text, base, theirs)
    }
}
