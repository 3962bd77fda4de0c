//! This module holds the editor's state: the draft, which the browser stores, and the checker's
//! view of it.

use fusebox_api::{CurrentPolicy, links};
use fusebox_authoring::{editor::EditorView, text_diff};
use fusebox_shared::Name;
use leptos::prelude::*;
use serde_json::Value;
use wasm_bindgen::JsValue;

use crate::{
    browser::{
        address::Address,
        checker::{self, Checker},
        unsent::UnsentText,
        watch::{Refresh, watch},
    },
    components::{Toast, selector},
    derived::Derived,
    model::draft::Draft,
    pages::policy::summary,
};

/// A part that the form has removed from the draft, with the draft's text before and after.
#[derive(Clone)]
pub struct Removal {
    pub name: String,
    /// The section that the form showed at the time.
    pub section: String,
    pub before: String,
    pub after: String,
}

#[derive(Clone, Copy)]
pub struct EditorState {
    /// The environment and the service.
    pub names: StoredValue<(Name, Name)>,
    pub address: Address,
    pub checker: StoredValue<Checker, LocalStorage>,
    /// The service's stable version and its candidate.
    pub policy: Derived<Option<CurrentPolicy>>,
    pub has_stable: Derived<bool>,
    pub has_candidate: Derived<bool>,
    /// The latest version, as a draft with no changes.
    pub latest: Derived<Draft>,
    /// The draft that is being edited, or else `latest`.
    pub draft: Derived<Draft>,
    pub view: Derived<EditorView>,
    /// This counter rises each time that the checker is given the environment's policies.
    pub policy_updates: Derived<u32>,
    /// The path of the section that the form shows.
    pub section: Derived<String>,
    /// A line that the YAML view should select.
    pub line: RwSignal<Option<u64>>,
    /// The removals that can be undone, oldest first.
    pub removals: RwSignal<Vec<Removal>>,
    /// The draft as the browser stores it, which every tab shares.
    pub unsent: UnsentText,
    edited: Derived<Option<Draft>>,
    toast: Toast,
}

impl EditorState {
    pub fn new(
        (environment, name): (Name, Name),
        checker: StoredValue<Checker, LocalStorage>,
        all: Derived<Vec<CurrentPolicy>>,
    ) -> Self {
        let address = Address::from_context();
        let unsent = UnsentText::new(&format!("draft/{environment}/{name}"));
        let edited = Derived::new(move |_| Draft::from_stored(&unsent.text.read()));
        let exists = selector(summary(&name), Option::is_some);
        let traffic = format!("{}/observed", links::service(&environment, &name));
        let names = StoredValue::new((environment, name));
        let own = selector(all, move |all| {
            all.iter()
                .find(|policy| policy.service == names.read_value().1)
                .cloned()
        });
        let latest = selector(own, move |own| {
            Draft::of(&names.read_value().1, own.as_ref())
        });
        let draft = selector(latest, move |latest| {
            edited
                .get()
                .filter(|draft| draft.text != latest.text)
                .unwrap_or(latest.clone())
        });

        let observed = watch::<Value>(Refresh::AfterHistorySave, move || {
            if exists.get() {
                traffic.clone()
            } else {
                String::new()
            }
        });
        // These two values count the updates that the checker has been given. `view` reads them,
        // so that it is computed again after each update.
        let policy_updates = Derived::new(move |updates: Option<&u32>| {
            let policies = serde_json::to_string(&*all.read()).unwrap_or_default();
            checker.read_value().surround(&policies).ok();
            updates.map_or(0, |updates| updates + 1)
        });
        let traffic_updates = Derived::new(move |updates: Option<&u32>| {
            checker
                .read_value()
                .observe(&observed.value.get().unwrap_or_default().to_string());
            updates.map_or(0, |updates| updates + 1)
        });
        let section = selector(address.query, |query| query.get("section").to_owned());
        // Typing a reason changes the draft but not its text, and must not run lint again.
        let text = selector(draft, |draft| draft.text.clone());
        let view = Derived::new(move |_| {
            let _updates = (policy_updates.get(), traffic_updates.get());
            checker.read_value().view(&text.read(), &section.read())
        });
        let editor = Self {
            names,
            address,
            checker,
            has_stable: selector(own, |own| {
                own.as_ref().is_some_and(|policy| policy.stable.is_some())
            }),
            has_candidate: selector(own, |own| {
                own.as_ref()
                    .is_some_and(|policy| policy.candidate.is_some())
            }),
            policy: own,
            latest,
            draft,
            view,
            policy_updates,
            section,
            line: RwSignal::new(None),
            removals: RwSignal::new(Vec::new()),
            unsent,
            edited,
            toast: Toast::from_context(),
        };
        // Drop the draft once its text has been saved, by this user or another.
        Effect::new(move || {
            if edited.with(|draft| {
                draft
                    .as_ref()
                    .is_some_and(|draft| draft.text == latest.read().text)
            }) {
                editor.keep(None);
            }
        });
        editor
    }

    /// Stores the draft. `None` discards it, so the editor shows the latest version again.
    pub fn keep(self, draft: Option<Draft>) {
        self.unsent.set(
            draft
                .filter(Draft::is_changed)
                .map(|draft| draft.stored())
                .unwrap_or_default(),
        );
    }

    /// Works like [`Self::keep`], for a draft that owes nothing to the present one.
    pub fn replace(self, draft: Option<Draft>) {
        self.removals.write().clear();
        self.keep(draft);
    }

    /// Returns the lines in which the draft differs from the stable version.
    pub fn text_diff(self) -> String {
        let draft = self.draft.read();
        let stable = match &*self.policy.read() {
            Some(policy) => policy.stable.as_ref().map(|stable| stable.text.clone()),
            None => Some(draft.base.clone()),
        };
        text_diff::unified(&stable.unwrap_or_default(), &draft.text)
    }

    /// Ends the draft, now that `text` is saved as `version`. If another tab has changed the draft
    /// since the review began, that text stays as a draft of the new version.
    pub fn saved(self, text: String, version: u64) {
        let edited = self
            .edited
            .get_untracked()
            .filter(|draft| draft.text != text);
        if edited.is_some() {
            self.toast
                .show("Edits made in another tab were not in this save. They are still a draft.");
        }
        self.keep(edited.map(|draft| Draft {
            text: draft.text,
            ..Draft::unchanged(version, text)
        }));
    }

    pub fn write(self, text: String) {
        self.keep(Some(Draft {
            text,
            ..self.draft.get_untracked()
        }));
    }

    /// Applies one of the checker's edits to the draft's text, and returns the new text or the
    /// error.
    pub fn try_change(
        self,
        change: &dyn Fn(&Checker, &str) -> Result<String, JsValue>,
    ) -> Result<String, String> {
        change(
            &self.checker.read_value(),
            &self.draft.read_untracked().text,
        )
        .map_err(checker::error_message)
    }

    pub fn change(self, change: &dyn Fn(&Checker, &str) -> Result<String, JsValue>) {
        match self.try_change(change) {
            Ok(text) => self.write(text),
            Err(why) => self.toast.show(why),
        }
    }

    pub fn show(self, section: &str) {
        self.address
            .change(|query| query.with("section", section).with("view", ""));
    }
}
