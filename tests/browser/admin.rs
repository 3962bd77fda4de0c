//! The admin pages, the account page and the audit log.

use axum::Router;
use fusebox_api::{Role, Target, User};
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{Database, Mock, PASSWORD, Server, checkout_agent, until};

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
    assert_eq!(
        (second.role.known(), second.disabled),
        (Some(Role::Editor), true)
    );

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
    let _agent = checkout_agent(&server.url, &tab.text("dialog pre").await, "one")
        .start()
        .await
        .unwrap();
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
async fn an_admin_is_asked_to_review_what_a_restore_brought_back() {
    let shell = Server::start().await;
    let database = Database::new().await;
    shell.save("old.gz", include_bytes!("../formats/backup-1.gz"));
    assert_eq!(
        shell
            .cli(&format!("restore old.gz --database {}", database.url))
            .await
            .status,
        0
    );
    let server = Server::on(database, &[]).await;
    let tab = Tab::signed_in(Screen::Phone, &server, "admin", "/").await;

    tab.sees("main", "The database was replaced by a copy")
        .await;
    tab.press("Review access").await;
    tab.sees("dialog", "Users: oncall. Tokens: agents.").await;
    tab.press("Mark as reviewed").await;

    let is_gone = |text: &String| text.contains("checkout") && !text.contains("replaced by a copy");
    until(async || tab.text("main").await, is_gone).await;
    assert_eq!(
        server.admin.audit("action=token.review").await[0]
            .source
            .name,
        "admin"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_editors_token_is_made_for_one_environment_or_for_all() {
    let server = Server::start().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "admin", "/admin/tokens").await;

    for (environment, reach) in [
        ("production", "any service in production"),
        ("", "every environment"),
    ] {
        tab.press("Create token").await;
        tab.choose("Role", "editor").await;
        tab.choose("Environment", environment).await;
        tab.press("Create token").await;
        tab.sees("dialog", "It is not shown again").await;
        tab.press("Done").await;
        tab.sees("tbody", reach).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_theme_outlasts_a_reload_and_signing_out_shows_the_form() {
    let server = Server::start().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/account").await;
    let background = async || {
        tab.script(
            "return getComputedStyle(document.documentElement).backgroundColor",
            "",
        )
        .await
    };
    tab.choose("Theme", "light").await;
    let light = background().await;

    tab.choose("Theme", "dark").await;
    tab.client.refresh().await.unwrap();
    tab.sees("h1", "Account").await;
    assert_ne!(background().await, light);

    tab.press("Sign out").await;
    tab.sees("h1", "Sign in").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_page_that_cannot_be_downloaded_says_so_and_flips_still_work() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "admin", "/").await;
    let block_downloads = "
        window.realFetch = window.fetch;
        window.fetch = (request, ...rest) =>
            String(request).endsWith('.wasm') ? Promise.reject(new TypeError()) : realFetch(request, ...rest)";
    tab.script(block_downloads, "").await;

    tab.press("Admin").await;
    tab.sees("main [role=alert]", "This page did not load")
        .await;
    tab.press("Services").await;
    tab.press("checkout").await;
    tab.press("Degrade recommendations").await;
    tab.press("Shedding load").await;
    tab.press("Degrade recommendations").await;
    tab.sees("dialog", "Saved").await;
    tab.press("Done").await;

    tab.script("window.fetch = window.realFetch", "").await;
    tab.press("Admin").await;
    tab.sees("main h1", "Users").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_link_opens_the_targets_of_its_environment_and_removing_one_says_which() {
    let server = Server::start().await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    let mock = Mock::start(Router::new().fallback(async || "other_total 1\n")).await;
    let [kept, unwanted] = ["a", "b"].map(|path| format!("{}/{path}", mock.url));
    for url in [&kept, &unwanted] {
        let new = json!({ "service": "orders", "url": url });
        server.admin.post("/envs/staging/targets", new).await.ok();
    }
    let tab = Tab::signed_in(Screen::Desk, &server, "admin", "/admin/targets").await;
    let is_at = async |wanted: &str| {
        let path = async || tab.script("return location.pathname", "").await;
        until(path, |path| path == wanted).await;
    };
    tab.sees("main h1", "Scrape targets in production").await;
    is_at("/admin/targets/production").await;

    let link = format!("{}/admin/targets/staging", server.url);
    tab.client.goto(&link).await.unwrap();
    tab.sees("main h1", "Scrape targets in staging").await;
    tab.sees("tbody", "No supported metrics were found.").await;
    tab.press(&format!("Remove {unwanted}")).await;
    tab.sees("dialog", &format!("Stop scraping {unwanted} for orders."))
        .await;
    tab.press("Remove target").await;
    tab.sees_no("dialog").await;
    let left = server.admin.list::<Target>("/envs/staging/targets").await;
    assert_eq!(
        Vec::from_iter(left.into_iter().map(|target| target.url)),
        [kept]
    );

    for (label, page) in [("Alerts", "alerts"), ("Notices", "notices")] {
        tab.press(label).await;
        is_at(&format!("/admin/{page}/staging")).await;
        tab.sees(".tabs [aria-current=page]", label).await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_audit_log_finds_part_of_a_name_marks_tokens_and_names_actions() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/audit?service=pricing").await;
    let namesake = server.admin.as_token("viewer", "operator").await;
    namesake.engage("new-orders", json!({})).await;

    tab.fill("Service", "Check\n").await;
    tab.sees("tbody", "engaged the kill switch new-orders")
        .await;
    tab.sees("tbody tr:first-child", "viewer (token)").await;
    assert!(!tab.text("tbody").await.contains("pricing"));
    tab.sees(".filters", "Service contains").await;

    tab.choose("Action", "steps.back").await;
    tab.sees(".filters option:checked", "Stepped release went back")
        .await;
    tab.sees("main", "No change matches").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_wrong_password_is_reported_under_the_label_of_its_field() {
    let server = Server::start().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/account").await;
    tab.fill("Current password", "not the password").await;
    tab.fill("New password", PASSWORD).await;

    tab.press("Change password").await;

    tab.sees("form [role=alert]", "Current password").await;
    assert!(!tab.text("form [role=alert]").await.contains(".."));
}
