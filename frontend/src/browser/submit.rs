//! This module sends a form's write. It sends one at a time, and gives each an idempotency key, so
//! that trying again after a lost answer is safe.

use leptos::{prelude::*, task::spawn_local};
use serde::de::DeserializeOwned;

use super::{
    api::{self, ApiError},
    live::LiveUpdates,
    session::SessionContext,
};
use crate::model::plan::WriteRequest;

#[derive(Clone, Copy)]
pub struct Submit {
    pub busy: RwSignal<bool>,
    pub error: RwSignal<Option<String>>,
    /// The code of the server's last refusal.
    pub refused_as: RwSignal<String>,
    /// A write whose outcome is unknown, with its idempotency key. The key is used again if the
    /// same write is sent again, so the server applies it only once.
    unresolved: StoredValue<Option<(WriteRequest, String)>>,
    auth: SessionContext,
    live: Option<LiveUpdates>,
}

fn new_key() -> String {
    // `crypto.randomUUID` is missing from pages served over plain HTTP.
    (0..3)
        .map(|_| format!("{:x}", (js_sys::Math::random() * 2f64.powi(48)) as u64))
        .collect()
}

impl Submit {
    pub fn new() -> Self {
        Self {
            busy: RwSignal::new(false),
            error: RwSignal::new(None),
            refused_as: RwSignal::new(String::new()),
            unresolved: StoredValue::new(None),
            auth: SessionContext::from_context(),
            live: use_context(),
        }
    }

    /// Sends `write`, or shows its error. `done` runs if the write succeeds and the form is still
    /// on the page.
    pub fn send<T: DeserializeOwned>(
        self,
        write: Result<WriteRequest, String>,
        done: impl FnOnce(T) + 'static,
    ) {
        if self.busy.get_untracked() {
            return;
        }
        let write = match write {
            Ok(write) => write,
            Err(why) => return self.error.set(Some(why)),
        };
        let again = self
            .unresolved
            .get_value()
            .filter(|(last, _)| *last == write);
        let key = again.map_or_else(new_key, |(_, key)| key);
        self.busy.set(true);
        self.refused_as.set(String::new());
        self.error.set(None);
        spawn_local(async move {
            let outcome = api::send(&write, &key).await;
            if let Some(live) = self.live {
                live.refresh();
            }
            if self.busy.try_set(false).is_some() {
                return;
            }
            let unresolved =
                |failure: &ApiError| !failure.is_final() || failure.code() == "in_flight";
            self.unresolved.set_value(
                outcome
                    .as_ref()
                    .is_err_and(unresolved)
                    .then_some((write, key)),
            );
            match outcome {
                Ok(answer) => done(answer),
                Err(ApiError::Unanswered(words)) => self.error.set(Some(format!(
                    "{words} This may or may not have been saved. It is safe to try again."
                ))),
                Err(failure) if failure.code() == "stale_version" => {
                    self.error.set(Some(format!(
                        "{} Close this, and look again.",
                        failure.message()
                    )));
                }
                Err(failure) => {
                    self.refused_as.set(failure.code().into());
                    self.error.set(Some(failure.message()));
                    self.auth.sign_out_if_expired(&failure);
                }
            }
        });
    }
}
