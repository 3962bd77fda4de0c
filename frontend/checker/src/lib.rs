//! `fusebox_shared::editor` as a module of its own, which only the editor's page loads. The YAML reader and lint
//! would otherwise hold up every page. What is not text crosses as JSON.
#![cfg(target_arch = "wasm32")]

use fusebox_shared::editor::{self, Editor};
use wasm_bindgen::prelude::wasm_bindgen;

#[wasm_bindgen]
pub struct Checker(Editor);

#[wasm_bindgen]
pub fn checker(service: &str) -> Result<Checker, String> {
    Ok(Checker(Editor::new(service.parse()?)))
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

    pub fn sheet(&self, text: &str, section: &str) -> String {
        serde_json::to_string(&self.0.sheet(text, section)).unwrap_or_default()
    }

    pub fn conflict(&self, text: &str, base: &str, theirs: &str) -> String {
        serde_json::to_string(&editor::conflict(text, base, theirs)).unwrap_or_default()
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

    pub fn merge(&self, text: &str, base: &str, theirs: &str) -> Result<String, String> {
        editor::merge(text, base, theirs)
    }
}
