//! This module keeps the user's preferences in the browser's local storage. If the browser offers
//! no storage, the defaults apply.

use fusebox_shared::Name;
use leptos::prelude::{document, window};
use web_sys::Storage;

const THEME: &str = "fusebox.theme";
const ZONE: &str = "fusebox.zone";
const ENVIRONMENT: &str = "fusebox.environment";
const IDENTITY: &str = "fusebox.visitor";

fn storage() -> Option<Storage> {
    window().local_storage().ok()?
}

pub(super) fn read_item(key: &str) -> Option<String> {
    storage()?.get_item(key).ok()?
}

pub(super) fn write_item(key: &str, value: &str) -> bool {
    storage().is_some_and(|storage| storage.set_item(key, value).is_ok())
}

pub(super) fn remove_item(key: &str) {
    if let Some(storage) = storage() {
        let _ = storage.remove_item(key);
    }
}

pub(super) fn keys() -> Vec<String> {
    let Some(storage) = storage() else {
        return Vec::new();
    };
    (0..storage.length().unwrap_or(0))
        .filter_map(|index| storage.key(index).ok()?)
        .collect()
}

/// Returns `system`, `light` or `dark`.
pub fn theme() -> String {
    read_item(THEME).unwrap_or_else(|| "system".into())
}

pub fn set_theme(theme: &str) {
    write_item(THEME, theme);
    apply_theme();
}

pub fn apply_theme() {
    if let Some(root) = document().document_element() {
        let _ = root.set_attribute("data-theme", &theme());
    }
}

/// Returns the environment that was viewed last.
pub fn environment() -> Name {
    read_item(ENVIRONMENT)
        .and_then(|name| name.parse().ok())
        .unwrap_or_else(Name::production)
}

pub fn set_environment(environment: &Name) {
    write_item(ENVIRONMENT, environment);
}

pub fn is_utc() -> bool {
    read_item(ZONE).is_some_and(|zone| zone == "utc")
}

pub fn set_utc(utc: bool) {
    write_item(ZONE, if utc { "utc" } else { "local" });
}

/// Returns the identity that any tab last saw signed in. It is empty if nobody is signed in.
pub fn signed_in_identity() -> String {
    read_item(IDENTITY).unwrap_or_default()
}

pub fn set_signed_in_identity(identity: &str) {
    write_item(IDENTITY, identity);
}
