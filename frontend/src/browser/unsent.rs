//! This module keeps text that a user has typed and not yet sent: a policy's draft, or a note for
//! the handoff.
//!
//! The text is in the browser's storage, so it outlasts a reload or an expired session, and every
//! tab shows the same text. People share browsers, and a draft can hold a pasted secret. The text
//! is therefore stored under its author's identity, and signing out erases it.

use leptos::prelude::*;

use super::{
    preferences::{keys, read_item, remove_item, write_item},
    session::SessionContext,
};

#[derive(Clone, Copy)]
pub struct UnsentText {
    key: StoredValue<String>,
    /// The key under which release 0.1 stored the text, with no author.
    unclaimed_key: StoredValue<String>,
    /// The text, which is empty if there is none. Change it with [`Self::set`].
    pub text: RwSignal<String>,
    /// This is false if the browser refused to store the text.
    pub is_stored: RwSignal<bool>,
    /// This is true if the browser holds a text with no author. That text is shown only to a user
    /// who claims it.
    pub has_unclaimed: RwSignal<bool>,
}

const KEY_PREFIX: &str = "fusebox.unsent/";
/// These events say that the storage may have changed. A page that comes back from the browser's
/// history has missed the other tabs' `storage` events.
const CHANGE_EVENTS: [&str; 2] = ["storage", "pageshow"];

fn prefix(auth: SessionContext) -> String {
    format!("{KEY_PREFIX}{}/", untrack(|| auth.identity()))
}

/// Whether the browser holds an unsent text of any user.
pub fn is_any_kept() -> bool {
    keys().iter().any(|key| key.starts_with(KEY_PREFIX))
}

/// Follows the signed-in user's texts whose subject begins with `start`, as other tabs change them.
/// Each comes with the rest of its subject.
pub fn watch_subjects(start: &str) -> RwSignal<Vec<(String, String)>> {
    let prefix = StoredValue::new(prefix(SessionContext::from_context()) + start);
    let read = move || -> Vec<(String, String)> {
        let prefix = prefix.get_value();
        let entry = |key: &String| Some((key.strip_prefix(&prefix)?.to_owned(), read_item(key)?));
        keys().iter().filter_map(entry).collect()
    };
    let texts = RwSignal::new(read());
    for event in CHANGE_EVENTS {
        let listener = window_event_listener_untyped(event, move |_| texts.set(read()));
        on_cleanup(move || listener.remove());
    }
    texts
}

/// Returns the storage keys of all the signed-in user's unsent texts.
pub fn keys_of(auth: SessionContext) -> Vec<String> {
    let prefix = prefix(auth);
    let mut all = keys();
    all.retain(|key| key.starts_with(&prefix));
    all
}

pub fn erase_all_of(auth: SessionContext) {
    for key in keys_of(auth) {
        remove_item(&key);
    }
}

impl UnsentText {
    /// `subject` says what the text is for, such as `note/production`.
    pub fn new(subject: &str) -> Self {
        let prefix = prefix(SessionContext::from_context());
        let unsent = Self {
            key: StoredValue::new(format!("{prefix}{subject}")),
            unclaimed_key: StoredValue::new(format!("fusebox.{subject}")),
            text: RwSignal::new(String::new()),
            is_stored: RwSignal::new(true),
            has_unclaimed: RwSignal::new(false),
        };
        unsent.load();
        for event in CHANGE_EVENTS {
            let listener = window_event_listener_untyped(event, move |_| unsent.load());
            on_cleanup(move || listener.remove());
        }
        unsent
    }

    fn load(self) {
        // If the browser refused the text, this tab has the only copy.
        if self.is_stored.get_untracked() {
            self.text
                .set(read_item(&self.key.read_value()).unwrap_or_default());
        }
        self.has_unclaimed
            .set(read_item(&self.unclaimed_key.read_value()).is_some_and(|text| !text.is_empty()));
    }

    pub fn set(self, text: String) {
        let key = self.key.get_value();
        if text.is_empty() {
            remove_item(&key);
        }
        self.is_stored
            .set(text.is_empty() || write_item(&key, &text));
        self.text.set(text);
    }

    pub fn claim(self) {
        self.set(read_item(&self.unclaimed_key.read_value()).unwrap_or_default());
        if self.is_stored.get_untracked() {
            self.discard_unclaimed();
        }
    }

    pub fn discard_unclaimed(self) {
        remove_item(&self.unclaimed_key.read_value());
        self.has_unclaimed.set(false);
    }
}
