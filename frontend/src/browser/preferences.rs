//! What this browser remembers. Without storage, the defaults apply.

use fusebox_shared::Name;
use leptos::prelude::{document, window};
use web_sys::Storage;

use crate::model::draft::Draft;

const THEME: &str = "fusebox.theme";
const ZONE: &str = "fusebox.zone";
const ENVIRONMENT: &str = "fusebox.environment";

fn storage() -> Option<Storage> {
    window().local_storage().ok()?
}

fn recall(key: &str) -> Option<String> {
    storage()?.get_item(key).ok()?
}

fn remember(key: &str, value: &str) -> bool {
    storage().is_some_and(|storage| storage.set_item(key, value).is_ok())
}

/// `system`, `light` or `dark`.
pub fn theme() -> String {
    recall(THEME).unwrap_or_else(|| "system".into())
}

pub fn set_theme(theme: &str) {
    remember(THEME, theme);
    apply_theme();
}

pub fn apply_theme() {
    document().document_element().and_then(|root| root.set_attribute("data-theme", &theme()).ok());
}

/// The environment that was last looked at.
pub fn environment() -> Name {
    recall(ENVIRONMENT).and_then(|name| name.parse().ok()).unwrap_or_else(Name::production)
}

pub fn set_environment(environment: &Name) {
    remember(ENVIRONMENT, environment);
}

pub fn is_utc() -> bool {
    recall(ZONE).is_some_and(|zone| zone == "utc")
}

pub fn set_utc(utc: bool) {
    remember(ZONE, if utc { "utc" } else { "local" });
}

fn draft_key(environment: &Name, service: &Name) -> String {
    format!("fusebox.draft/{environment}/{service}")
}

pub fn draft(environment: &Name, service: &Name) -> Option<Draft> {
    Draft::from_stored(&recall(&draft_key(environment, service))?)
}

/// False if there is a draft and it could not be kept.
pub fn set_draft(environment: &Name, service: &Name, draft: Option<&Draft>) -> bool {
    let key = draft_key(environment, service);
    storage().and_then(|storage| storage.remove_item(&key).ok());
    draft.is_none_or(|draft| remember(&key, &draft.stored()))
}

/// A handoff's note that has been typed and not yet added.
pub fn note(environment: &Name) -> String {
    recall(&format!("fusebox.note/{environment}")).unwrap_or_default()
}

pub fn set_note(environment: &Name, text: &str) {
    remember(&format!("fusebox.note/{environment}"), text);
}
