//! The Fusebox dashboard. It uses the public API and nothing else.
//!
//! `model` decides what to say and what to send, and is tested natively. The rest needs a browser.

pub mod model;

#[cfg(target_arch = "wasm32")]
mod browser;
#[cfg(target_arch = "wasm32")]
mod components;
#[cfg(target_arch = "wasm32")]
mod derived;
#[cfg(target_arch = "wasm32")]
mod layout;
#[cfg(target_arch = "wasm32")]
mod overrides;
#[cfg(target_arch = "wasm32")]
mod pages;

#[cfg(target_arch = "wasm32")]
#[wasm_bindgen::prelude::wasm_bindgen(start)]
fn start() {
    console_error_panic_hook::set_once();
    browser::preferences::apply_theme();
    leptos::mount::mount_to_body(layout::App);
}
