//! A restored database may bring back users and tokens that had been removed. This banner asks an
//! admin, on every page, to review who has access.

use fusebox_api::Role;
use leptos::prelude::*;

use crate::{
    browser::session::SessionContext,
    components::{ActionButton, Dialogs, confirm},
};

pub fn access_review() -> AnyView {
    let auth = SessionContext::from_context();
    let dialogs = Dialogs::from_context();
    let notice = move || {
        let request = auth.session()?.access_review?;
        let finish = move || {
            let request = request.clone();
            dialogs.open(move || {
                confirm(
                    "Mark as reviewed",
                    request.clone(),
                    "POST",
                    "/access-review".into(),
                )
            });
        };
        let notice = view! {
            <div class="notices"><p class="notice tone-failing">
                "The database was replaced by a copy, which may have brought back "
                <a href="/admin/users">"users and tokens"</a>
                ". "
                <ActionButton label="Review access" needs=Role::Admin press=finish />
            </p></div>
        };
        Some(notice.into_any())
    };
    notice.into_any()
}
