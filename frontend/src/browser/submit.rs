//! Sending a form's write: one at a time, and safe to send again.

use leptos::{prelude::*, task::spawn_local};
use serde::de::DeserializeOwned;

use super::{
    api::{self, Failure},
    live::Live,
    session::Visitor,
};
use crate::model::plan::Write;

#[derive(Clone, Copy)]
pub struct Submit {
    pub busy: RwSignal<bool>,
    pub error: RwSignal<Option<String>>,
    /// A write whose outcome is unknown, and its key. Sending it again cannot do it twice.
    unsettled: StoredValue<Option<(Write, String)>>,
    visitor: Visitor,
    live: Option<Live>,
}

fn new_key() -> String {
    // `crypto.randomUUID` is missing from pages served over plain HTTP.
    (0..3).map(|_| format!("{:x}", (js_sys::Math::random() * 2f64.powi(48)) as u64)).collect()
}

impl Submit {
    pub fn new() -> Self {
        Self {
            busy: RwSignal::new(false),
            error: RwSignal::new(None),
            unsettled: StoredValue::new(None),
            visitor: Visitor::here(),
            live: use_context(),
        }
    }

    /// Sends `write`, or shows why there is none. `done` runs if it succeeds and the form is still there.
    pub fn send<T: DeserializeOwned>(self, write: Result<Write, String>, done: impl FnOnce(T) + 'static) {
        if self.busy.get_untracked() {
            return;
        }
        let write = match write {
            Ok(write) => write,
            Err(why) => return self.error.set(Some(why)),
        };
        let again = self.unsettled.get_value().filter(|(last, _)| *last == write);
        let key = again.map_or_else(new_key, |(_, key)| key);
        self.busy.set(true);
        self.error.set(None);
        spawn_local(async move {
            let outcome = api::send(&write, &key).await;
            self.live.into_iter().for_each(Live::refresh);
            if self.busy.try_set(false).is_some() {
                return;
            }
            let unsettled = |failure: &Failure| !failure.is_final() || failure.code() == "in_flight";
            self.unsettled.set_value(outcome.as_ref().is_err_and(unsettled).then_some((write, key)));
            match outcome {
                Ok(answer) => done(answer),
                Err(Failure::Unanswered(words)) => self.error.set(Some(format!(
                    "{words} This may or may not have been saved. It is safe to try again."
                ))),
                Err(failure) if failure.code() == "stale_version" => {
                    self.error.set(Some(format!("{} Close this, and look again.", failure.words())));
                }
                Err(failure) => {
                    self.error.set(Some(failure.words()));
                    self.visitor.heed(&failure);
                }
            }
        });
    }
}
