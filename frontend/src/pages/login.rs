//! This page signs a user in, or creates the first admin on a new install.

use fusebox_api::{SignInWays, SsoError};
use fusebox_shared::limits::PASSWORD_MIN_CHARS;
use leptos::{prelude::*, task::spawn_local};
use leptos_router::hooks::use_location;
use serde_json::{Value, json};

use crate::{
    browser::{api, session::SessionContext, unsent},
    components::{Field, Form, Heading},
    model::{plan::WriteRequest, url::Query},
};

/// Signing out erases a user's unsent work, so any that is left is from a session that ended.
const WORK_IS_KEPT: &str = "Your session has ended, but your unsaved drafts and notes are kept in \
                            this browser. Sign in as the same user to go on with them.";

#[component]
pub fn LoginPage() -> impl IntoView {
    let auth = SessionContext::from_context();
    let location = use_location();
    let name = RwSignal::new(String::new());
    let password = RwSignal::new(String::new());
    let done = move |_: Value| auth.refresh();
    let sign_in = move || {
        Ok(WriteRequest::new(
            "POST",
            "/sign-in",
            json!({ "name": name.get(), "password": password.get() }),
        ))
    };
    let set_up = move || {
        let secret = location.hash.get().trim_start_matches('#').to_owned();
        Ok(WriteRequest::new(
            "POST",
            "/setup",
            json!({ "secret": secret, "name": name.get(), "password": password.get() }),
        ))
    };
    let has_provider = RwSignal::new(false);
    spawn_local(async move {
        has_provider.try_set(
            api::get::<SignInWays>("/sign-in/ways".into())
                .await
                .is_ok_and(|ways| ways.single_sign_on),
        );
    });
    let sso_error = move || {
        location
            .hash
            .get()
            .trim_start_matches('#')
            .parse::<SsoError>()
            .ok()
    };
    let to_provider = move || {
        let page = format!("{}?{}", location.pathname.get(), location.search.get());
        Query::default()
            .with("then", page.trim_end_matches('?'))
            .at(&format!("{}/oidc/start", api::PREFIX))
    };
    let form = move || {
        match location.pathname.get().as_str() {
        "/setup" => view! {
            <Heading title="Create the first admin" />
            <Form act="Create admin" write=set_up done>
                <Field label="Name" name="name" value=name autocomplete="username" hint="Shown beside every change that you make." />
                <Field
                    label="Password"
                    name="password"
                    value=password
                    kind="password"
                    autocomplete="new-password"
                    hint=format!("At least {PASSWORD_MIN_CHARS} characters.")
                />
            </Form>
            <p class="dim">"Already set up? "<a href="/">"Sign in"</a>"."</p>
        }
        .into_any(),
        _ => view! {
            <Heading title="Sign in" />
            {unsent::is_any_kept().then(|| view! { <p class="notice tone-progress" role="status">{WORK_IS_KEPT}</p> })}
            {move || sso_error().map(|why| view! { <p class="notice tone-failing" role="alert">{why.sentence()}</p> })}
            {move || has_provider.get().then(|| view! {
                <a class="button" rel="external" href=to_provider>"Sign in with single sign-on"</a>
                <p class="dim">"Or with a local account:"</p>
            })}
            <Form act="Sign in" write=sign_in done>
                <Field label="Name" name="name" value=name autocomplete="username" />
                <Field label="Password" name="password" value=password kind="password" autocomplete="current-password" />
            </Form>
            <p class="dim">"On a new install, open the link that the server printed."</p>
        }
        .into_any(),
    }
    };
    view! { <main class="entrance"><p class="brand">"Fusebox"</p>{form}</main> }
}
