//! This module handles the keyboard shortcuts that work on every page. None of them changes
//! anything on the server.

use leptos::{ev::keydown, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use super::palette::palette;
use crate::components::Dialogs;

pub fn listen() {
    let dialogs = Dialogs::from_context();
    let listener = window_event_listener(keydown, move |event| {
        // A browser's autofill sends a `keydown` that has no key.
        if !event.is_instance_of::<web_sys::KeyboardEvent>() || dialogs.is_open() {
            return;
        }
        let commanded = event.meta_key() || event.ctrl_key();
        let typing = document()
            .active_element()
            .is_some_and(|element| element.matches("input, select, textarea") == Ok(true));
        let filter = || {
            document()
                .query_selector("[data-filter]")
                .ok()??
                .dyn_into::<HtmlElement>()
                .ok()
        };
        match event.key().as_str() {
            "k" | "K" if commanded => dialogs.open(palette),
            "/" if !typing && !commanded => match filter() {
                Some(filter) => drop(filter.focus()),
                None => dialogs.open(palette),
            },
            _ => return,
        }
        event.prevent_default();
    });
    on_cleanup(move || listener.remove());
}
