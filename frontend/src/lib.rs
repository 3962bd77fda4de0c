//! This is the Fusebox dashboard. It talks to the server through the public API alone.
//!
//! `model` decides what to show and what to send, and is tested natively. The other modules need a
//! browser, and each imports only those before it in this list: `derived`, `browser`, `components`,
//! `overrides`, `pages`, `layout`.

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
