//! Drafts and notes that are not yet sent belong to whoever typed them.

use serde_json::{Value, json};

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server, until};

const POLICY: &str = "dependencies:\n  db:\n    timeout: 1s\n";
const HANDOFF: &str = "/envs/production/handoff";
const SECRET: &str = "a pasted secret";

fn editor() -> String {
    format!("{CHECKOUT}/edit?view=yaml")
}

/// What the text area of the page that is open holds.
async fn typed(tab: &Tab) -> String {
    let value = async || {
        tab.script(
            "return document.querySelector('textarea')?.value ?? null",
            "",
        )
        .await
    };
    until(value, Value::is_string)
        .await
        .as_str()
        .unwrap()
        .into()
}

async fn visit(tab: &Tab, server: &Server, path: &str) {
    tab.client
        .goto(&format!("{}{path}", server.url))
        .await
        .unwrap();
}

/// Whether the draft and the note show the secret.
async fn shows_secret(tab: &Tab, server: &Server) -> [bool; 2] {
    visit(tab, server, &editor()).await;
    let draft = typed(tab).await;
    visit(tab, server, HANDOFF).await;
    [draft.contains(SECRET), typed(tab).await.contains(SECRET)]
}

async fn end_session(tab: &Tab) {
    tab.client.delete_all_cookies().await.unwrap();
    tab.client.refresh().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn they_wait_for_their_author_after_a_session_ends_and_signing_out_erases_them() {
    let server = Server::with_policy(POLICY).await;
    server.admin.add_user("next", "editor").await;
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", &editor()).await;
    tab.fill("Policy as YAML", SECRET).await;
    tab.press("Handoff").await;
    tab.fill("Note", SECRET).await;

    end_session(&tab).await;
    tab.sign_in("next").await;
    assert_eq!(shows_secret(&tab, &server).await, [false, false]);
    end_session(&tab).await;
    tab.sign_in("editor").await;
    assert_eq!(shows_secret(&tab, &server).await, [true, true]);

    tab.press("editor").await;
    tab.sees(
        "main",
        "Signing out erases your unsaved work in this browser: 2 drafts",
    )
    .await;
    tab.press("Sign out").await;
    tab.sees("main h1", "Sign in").await;
    assert!(!tab.text("main").await.contains("are kept"));
    assert_eq!(
        tab.script(
            "return JSON.stringify(localStorage).includes(arguments[0])",
            SECRET
        )
        .await,
        false
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_tab_that_was_left_open_stops_showing_them_when_someone_else_signs_in() {
    let server = Server::with_policy(POLICY).await;
    server.admin.add_user("next", "editor").await;
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", &editor()).await;
    tab.fill("Policy as YAML", SECRET).await;
    let first = tab.client.window().await.unwrap();
    let second = tab.client.new_window(false).await.unwrap().handle;
    tab.client.switch_to_window(second).await.unwrap();
    visit(&tab, &server, "/account").await;

    end_session(&tab).await;
    tab.sign_in("next").await;

    tab.client.switch_to_window(first).await.unwrap();
    tab.sees("header nav", "next").await;
    assert_eq!(typed(&tab).await, format!("service: checkout\n{POLICY}"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn those_that_release_0_1_kept_open_whole_for_whoever_claims_them() {
    let server = Server::with_policy(POLICY).await;
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", "/").await;
    let base = format!("service: checkout\n{POLICY}");
    let draft = json!({ "based_on": 1, "base": base, "text": format!("# {SECRET}\n{base}") });
    let kept = json!({
        "fusebox.draft/production/checkout": draft.to_string(),
        "fusebox.note/production": SECRET,
    });
    tab.script(
        "Object.assign(localStorage, JSON.parse(arguments[0]))",
        &kept.to_string(),
    )
    .await;
    assert_eq!(shows_secret(&tab, &server).await, [false, false]);

    for path in [editor().as_str(), HANDOFF] {
        visit(&tab, &server, path).await;
        tab.press("It is mine: open it").await;
        tab.sees_no(".choice").await;
    }

    assert_eq!(shows_secret(&tab, &server).await, [true, true]);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_overview_leads_only_its_author_back_to_the_draft_of_a_new_service() {
    let server = Server::with_policy(POLICY).await;
    server.admin.add_user("next", "editor").await;
    let new_service = "/envs/production/services/basket/edit?view=yaml";
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", new_service).await;
    tab.fill("Policy as YAML", SECRET).await;

    visit(&tab, &server, "/").await;
    tab.sees(".drafts", "basket").await;
    tab.press("basket").await;
    tab.press("YAML").await;
    assert_eq!(typed(&tab).await, SECRET);

    visit(&tab, &server, "/").await;
    end_session(&tab).await;
    tab.sign_in("next").await;
    tab.sees_no(".drafts").await;
}
