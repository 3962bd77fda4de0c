//! A new install, from its printed link to its first agent.

use fusebox_shared::api::{Role, User};

use super::tab::{Screen, Tab};
use crate::rig::{PASSWORD, Server, checkout_agent};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_first_admin_sets_up_users_tokens_and_environments() {
    let server = Server::start().await;
    let tab = Tab::open(Screen::Desk, &server.link).await;
    tab.fill("Name", "first").await;
    tab.fill("Password", PASSWORD).await;
    tab.press("Create admin").await;
    tab.sees("main", "No service is in production yet").await;

    tab.press("Admin").await;
    tab.press("Add user").await;
    tab.fill("Name", "second").await;
    tab.choose("Role", "editor").await;
    tab.fill("Password", "short").await;
    tab.press("Add user").await;
    tab.sees("dialog [role=alert]", "12").await;
    tab.fill("Password", PASSWORD).await;
    tab.press("Add user").await;
    tab.press("Disable second").await;
    tab.press("Disable second").await;
    tab.sees("tbody", "Disabled").await;
    let second = server.admin.list::<User>("/users").await.remove(1);
    assert_eq!((second.role, second.disabled), (Role::Editor, true));

    tab.press("Environments").await;
    tab.press("Add environment").await;
    tab.fill("Name", "staging").await;
    tab.press("Add environment").await;
    tab.sees("tbody", "staging").await;

    tab.press("Tokens").await;
    tab.press("Create token").await;
    tab.fill("Name (optional)", "agents").await;
    tab.press("Create token").await;
    tab.sees("dialog", "It is not shown again").await;
    let _agent = checkout_agent(&server.url, &tab.text("dialog pre").await, "one").start().await.unwrap();
    tab.press("Done").await;
    tab.sees("header", "1 with no traffic").await;
    tab.press("Revoke agents").await;
    tab.press("Revoke token").await;
    tab.sees("tbody", "Revoked").await;

    tab.choose("Environment", "staging").await;
    tab.sees("main", "No service is in staging yet").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_theme_outlasts_a_reload_and_signing_out_shows_the_form() {
    let server = Server::start().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/account").await;
    let background =
        async || tab.script("return getComputedStyle(document.documentElement).backgroundColor", "").await;
    tab.choose("Theme", "light").await;
    let light = background().await;

    tab.choose("Theme", "dark").await;
    tab.client.refresh().await.unwrap();
    tab.sees("h1", "Account").await;
    assert_ne!(background().await, light);

    tab.press("Sign out").await;
    tab.sees("h1", "Sign in").await;
}
