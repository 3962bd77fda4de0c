//! These dialogs hold a form. Each sends one write, and closes when the write has succeeded.

use leptos::prelude::*;
use serde_json::{Value, json};

use super::{Dialogs, Field, Form, Modal};
use crate::model::plan::{WriteRequest, optional};

/// A dialog that sends one write and closes.
#[component]
pub fn FormDialog(
    #[prop(into)] title: String,
    #[prop(into)] act: String,
    #[prop(default = "primary")] class: &'static str,
    #[prop(into)] write: Callback<(), Result<WriteRequest, String>>,
    children: Children,
) -> impl IntoView {
    let dialogs = Dialogs::from_context();
    view! {
        <Modal title>
            <Form act class write done=move |_: Value| dialogs.close() cancellable=true>{children()}</Form>
        </Modal>
    }
}

/// Asks the user to confirm a write whose only input is an optional reason.
pub fn confirm(act: &'static str, sentence: String, method: &'static str, path: String) -> AnyView {
    confirm_with(act, sentence, WriteRequest::new(method, path, json!({})))
}

pub fn confirm_with(act: &'static str, sentence: String, write: WriteRequest) -> AnyView {
    let reason = RwSignal::new(String::new());
    let write = move || {
        let mut write = write.clone();
        write.body["reason"] = json!(optional(&reason.get()));
        Ok(write)
    };
    view! {
        <FormDialog title=act act write>
            <p class="sentence">{sentence}</p>
            <Field label="Reason (optional)" name="reason" value=reason first=true />
        </FormDialog>
    }
    .into_any()
}
