//! Text that a person has typed and not yet sent: a policy's draft, or a note for the handoff.
//!
//! The browser keeps it, so that it outlasts a reload or an expired session, and every tab shows the same text. People
//! share browsers, and a draft can hold a pasted secret. So the text is kept under its author's name, and signing out
//! erases it.

use leptos::prelude::*;

use super::{
    preferences::{forget, keys, recall, remember},
    session::Visitor,
};

#[derive(Clone, Copy)]
pub struct Unsent {
    key: StoredValue<String>,
    /// Where release 0.1 kept the text, with no author.
    unsigned_key: StoredValue<String>,
    /// Empty if there is none. Change it with [`Self::set`].
    pub text: RwSignal<String>,
    /// False if the browser refused to store the text.
    pub is_kept: RwSignal<bool>,
    /// Whether the browser holds a text with no author. It is shown only to someone who claims it.
    pub has_unsigned: RwSignal<bool>,
}

fn prefix(visitor: Visitor) -> String {
    format!("fusebox.unsent/{}/", untrack(|| visitor.identity()))
}

/// The storage keys of all that the visitor has not sent.
pub fn keys_of(visitor: Visitor) -> Vec<String> {
    let prefix = prefix(visitor);
    let mut all = keys();
    all.retain(|key| key.starts_with(&prefix));
    all
}

pub fn erase_all_of(visitor: Visitor) {
    for key in keys_of(visitor) {
        forget(&key);
    }
}

impl Unsent {
    /// `subject` says what the text is for, such as `note/production`.
    pub fn new(subject: &str) -> Self {
        let prefix = prefix(Visitor::here());
        let unsent = Self {
            key: StoredValue::new(format!("{prefix}{subject}")),
            unsigned_key: StoredValue::new(format!("fusebox.{subject}")),
            text: RwSignal::new(String::new()),
            is_kept: RwSignal::new(true),
            has_unsigned: RwSignal::new(false),
        };
        unsent.load();
        // A page that comes back from the browser's history has missed the other tabs' events.
        for event in ["storage", "pageshow"] {
            let listener = window_event_listener_untyped(event, move |_| unsent.load());
            on_cleanup(move || listener.remove());
        }
        unsent
    }

    fn load(self) {
        // If the browser refused the text, this tab has the only copy.
        if self.is_kept.get_untracked() {
            self.text.set(recall(&self.key.read_value()).unwrap_or_default());
        }
        self.has_unsigned.set(recall(&self.unsigned_key.read_value()).is_some_and(|text| !text.is_empty()));
    }

    pub fn set(self, text: String) {
        let key = self.key.get_value();
        if text.is_empty() {
            forget(&key);
        }
        self.is_kept.set(text.is_empty() || remember(&key, &text));
        self.text.set(text);
    }

    pub fn claim_unsigned(self) {
        self.set(recall(&self.unsigned_key.read_value()).unwrap_or_default());
        if self.is_kept.get_untracked() {
            self.discard_unsigned();
        }
    }

    pub fn discard_unsigned(self) {
        forget(&self.unsigned_key.read_value());
        self.has_unsigned.set(false);
    }
}
