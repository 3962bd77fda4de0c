//! On this page a user changes their own settings and password, and signs out.

use fusebox_shared::{limits::PASSWORD_MIN_CHARS, text::count};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    browser::{preferences, session::SessionContext, unsent},
    components::{Field, Form, Heading, Select, Toast, ZoneSelect},
    model::plan::WriteRequest,
};

#[component]
pub fn Account() -> impl IntoView {
    let auth = SessionContext::from_context();
    let toast = Toast::from_context();
    let theme = RwSignal::new(preferences::theme());
    let themes = [
        ("system", "As the system"),
        ("light", "Light"),
        ("dark", "Dark"),
    ];
    let choose = move |chosen: String| {
        preferences::set_theme(&chosen);
        theme.set(chosen);
    };
    let current = RwSignal::new(String::new());
    let password = RwSignal::new(String::new());
    let change = move || {
        Ok(WriteRequest::new(
            "POST",
            "/session/password",
            json!({ "current": current.get(), "password": password.get() }),
        ))
    };
    let changed = move |_: Value| {
        current.set(String::new());
        password.set(String::new());
        toast.show("Your password is changed.");
    };
    let lacks_password = move || auth.session().is_some_and(|session| !session.has_password);
    let who = move || {
        auth.session().map(|session| {
            format!(
                "Signed in as {}, with the {} role.",
                session.source.name, session.role
            )
        })
    };
    let unsent_texts = unsent::keys_of(auth).len() as u64;
    let warning = (unsent_texts > 0).then(|| {
        let words = format!(
            "Signing out erases your unsaved work in this browser: {} of policies, notes or handoff choices.",
            count(unsent_texts, "draft")
        );
        view! { <p class="notice tone-degraded">{words}</p> }
    });
    // The drafts are erased before the answer comes, because the page may be closed by then.
    let sign_out = move || {
        unsent::erase_all_of(auth);
        Ok(WriteRequest::new("POST", "/sign-out", json!({})))
    };
    view! {
        <div class="narrow">
            <Heading title="Account" />
            <section class="panel padded">
                <Form act="Sign out" class="" write=sign_out done=move |_: Value| auth.refresh()>
                    <p>{who}</p>
                    {warning}
                    <Select label="Theme" options=themes.map(|(value, words)| (value.to_owned(), words.to_owned())).to_vec() value=theme choose />
                    <ZoneSelect />
                </Form>
            </section>
            <h2 hidden=lacks_password>"Password"</h2>
            <section class="panel padded" hidden=lacks_password>
                <Form act="Change password" write=change done=changed>
                    <Field label="Current password" name="current" value=current kind="password" autocomplete="current-password" />
                    <Field
                        label="New password"
                        name="password"
                        value=password
                        kind="password"
                        autocomplete="new-password"
                        hint=format!("At least {PASSWORD_MIN_CHARS} characters.")
                    />
                </Form>
            </section>
        </div>
    }
}
