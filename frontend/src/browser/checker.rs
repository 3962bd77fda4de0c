//! The module that reads and lints policies, built from `frontend/checker`. It is fetched when an editor first opens.

use fusebox_shared::editor::{Conflict, Sheet};
use js_sys::{Object, Promise, Reflect};
use leptos::prelude::document;
use wasm_bindgen::prelude::*;
use wasm_bindgen_futures::JsFuture;

use super::api::from_json;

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
    #[wasm_bindgen(method, js_name = sheet)]
    fn sheet_json(this: &Checker, text: &str, section: &str) -> String;
    #[wasm_bindgen(method, js_name = conflict)]
    fn conflict_json(this: &Checker, text: &str, base: &str, theirs: &str) -> String;
    #[wasm_bindgen(method, catch)]
    pub fn set(this: &Checker, text: &str, path: &str, typed: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn add(this: &Checker, text: &str, path: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn remove(this: &Checker, text: &str, path: &str) -> Result<String, JsValue>;
    #[wasm_bindgen(method, catch)]
    pub fn merge(this: &Checker, text: &str, base: &str, theirs: &str) -> Result<String, JsValue>;
}

impl Checker {
    pub async fn load(service: &str) -> Option<Self> {
        let stem = document().query_selector("meta[name=checker]").ok()??.get_attribute("content")?;
        let module: Module = JsFuture::from(load(&format!("{stem}.js"))).await.ok()?.unchecked_into();
        let options = Object::new();
        Reflect::set(&options, &"module_or_path".into(), &format!("{stem}_bg.wasm").into()).ok()?;
        JsFuture::from(module.start(&options)).await.ok()?;
        Some(module.checker(service))
    }

    pub fn sheet(&self, text: &str, section: &str) -> Sheet {
        from_json(&self.sheet_json(text, section)).expect("both modules come from one build")
    }

    pub fn conflict(&self, text: &str, base: &str, theirs: &str) -> Conflict {
        from_json(&self.conflict_json(text, base, theirs)).expect("both modules come from one build")
    }
}
