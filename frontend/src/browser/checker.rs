//! The code that parses, lints and rehearses policies is large, so it is a separate WASM module,
//! built from `frontend/checker`. This module downloads it when the editor first opens, and calls
//! it.

use fusebox_authoring::{
    editor::{Conflict, EditorView, Overwritten},
    import::Imported,
};
use fusebox_rehearsal::{Assumption, Rehearsal};
use js_sys::{Date, Object, Promise, Reflect};
use leptos::prelude::document;
use serde::de::DeserializeOwned;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::api::pause;
use crate::model::json::from_json;

#[wasm_bindgen]
extern "C" {
    type Module;
    #[wasm_bindgen(js_name = import)]
    fn load(address: &str) -> Promise;
    #[wasm_bindgen(method, js_name = default)]
    fn start(this: &Module, options: &Object) -> Promise;
    #[wasm_bindgen(method)]
    fn checker(this: &Module, service: &str) -> Checker;

    #[derive(Clone)]
    pub type Checker;
    #[wasm_bindgen(method, catch)]
    pub fn surround(this: &Checker, policies: &str) -> Result<(), JsValue>;
    #[wasm_bindgen(method)]
    pub fn observe(this: &Checker, observed: &str);
    #[wasm_bindgen(method, js_name = view)]
    fn view_json(this: &Checker, text: &str, section: &str) -> String;
    #[wasm_bindgen(method, js_name = conflict)]
    fn conflict_json(this: &Checker, text: &str, base: &str, theirs: &str) -> String;
    #[wasm_bindgen(method, js_name = overwritten)]
    fn overwritten_json(this: &Checker, text: &str, base: &str, theirs: &str) -> String;
    #[wasm_bindgen(method, catch)]
    pub fn set(this: &Checker, text: &str, path: &str, typed: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn add(this: &Checker, text: &str, path: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn remove(this: &Checker, text: &str, path: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn merge(this: &Checker, text: &str, base: &str, theirs: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn import_settings(
        this: &Checker,
        text: &str,
        settings: &str,
        profiles: &str,
        release: &str,
    ) -> Result<String, JsValue>;
    #[wasm_bindgen(method)]
    pub fn reached(this: &Checker, entry: &str) -> Vec<String>;
    #[wasm_bindgen(method, catch, js_name = rehearse)]
    fn rehearser(
        this: &Checker,
        text: &str,
        scenario: &str,
        given: &str,
        observed: &str,
    ) -> Result<Rehearser, JsValue>;

    type Rehearser;
    #[wasm_bindgen(method)]
    fn assumptions(this: &Rehearser) -> String;
    #[wasm_bindgen(method)]
    fn simulations(this: &Rehearser) -> u32;
    #[wasm_bindgen(method, catch)]
    fn advance(this: &Rehearser, events: u32) -> Result<f64, JsValue>;
    #[wasm_bindgen(method, catch)]
    fn finish(this: &Rehearser) -> Result<String, JsValue>;
    #[wasm_bindgen(method)]
    fn free(this: &Rehearser);
}

/// A rehearsal yields to the browser after running for this long.
const SLICE_MS: f64 = 20.0;
const EVENTS_PER_BATCH: u32 = 4000;

/// A rehearsal that is in progress.
pub struct Rehearsing(Rehearser);

impl Drop for Rehearsing {
    fn drop(&mut self) {
        self.0.free();
    }
}

pub fn error_message(error: JsValue) -> String {
    error.as_string().unwrap_or_default()
}

fn decoded<T: DeserializeOwned>(json: String) -> T {
    from_json(&json).expect("both modules come from one build")
}

impl Rehearsing {
    pub fn assumptions(&self) -> Vec<Assumption> {
        decoded(self.0.assumptions())
    }

    pub fn simulations(&self) -> u32 {
        self.0.simulations()
    }

    /// Runs the rehearsal to its end. `should_continue` is called now and then with the fraction
    /// that is done. If it returns false, the rehearsal stops and the result is `None`.
    pub async fn run(
        self,
        should_continue: impl Fn(f64) -> bool,
    ) -> Option<Result<Rehearsal, String>> {
        // Planning, simulating and drawing the result each get tasks of their own.
        pause().await;
        let mut slice_began = Date::now();
        loop {
            let progress = match self.0.advance(EVENTS_PER_BATCH) {
                Ok(progress) => progress,
                Err(error) => return should_continue(1.0).then(|| Err(error_message(error))),
            };
            if progress >= 1.0 {
                pause().await;
                let result = self.0.finish().map(decoded).map_err(error_message);
                pause().await;
                return should_continue(progress).then_some(result);
            }
            if Date::now() - slice_began >= SLICE_MS {
                pause().await;
                if !should_continue(progress) {
                    return None;
                }
                slice_began = Date::now();
            }
        }
    }
}

impl Checker {
    pub async fn load(service: &str) -> Option<Self> {
        let stem = document()
            .query_selector("meta[name=checker]")
            .ok()??
            .get_attribute("content")?;
        let module: Module = JsFuture::from(load(&format!("{stem}.js")))
            .await
            .ok()?
            .unchecked_into();
        let options = Object::new();
        Reflect::set(
            &options,
            &"module_or_path".into(),
            &format!("{stem}_bg.wasm").into(),
        )
        .ok()?;
        JsFuture::from(module.start(&options)).await.ok()?;
        Some(module.checker(service))
    }

    pub fn view(&self, text: &str, section: &str) -> EditorView {
        decoded(self.view_json(text, section))
    }

    pub fn conflict(&self, text: &str, base: &str, theirs: &str) -> Conflict {
        decoded(self.conflict_json(text, base, theirs))
    }

    pub fn overwritten(&self, text: &str, base: &str, theirs: &str) -> Overwritten {
        decoded(self.overwritten_json(text, base, theirs))
    }

    pub fn import(
        &self,
        text: &str,
        settings: &str,
        profiles: &str,
        release: &str,
    ) -> Result<Imported, String> {
        self.import_settings(text, settings, profiles, release)
            .map(decoded)
            .map_err(error_message)
    }

    pub fn rehearse(
        &self,
        text: &str,
        scenario: &str,
        given: &str,
        observed: &str,
    ) -> Result<Rehearsing, String> {
        self.rehearser(text, scenario, given, observed)
            .map(Rehearsing)
            .map_err(error_message)
    }
}
