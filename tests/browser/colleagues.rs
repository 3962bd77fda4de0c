//! The editor undoes nobody's work without showing it first.

use fusebox_api::Version;
use reqwest::Method;
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server};

const STABLE: &str = "dependencies:\n  db:\n    timeout: 1s\n";

async fn text_of(server: &Server, version: u64) -> String {
    server
        .admin
        .get(&format!("{CHECKOUT}/versions/{version}"))
        .await
        .read::<Version>()
        .text
}

async fn set_approval(server: &Server, is_needed: bool) {
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": is_needed }),
        )
        .await
        .ok();
}

/// Saves `policy` as a version that awaits approval.
async fn propose(server: &Server, policy: &str) {
    set_approval(server, true).await;
    server.save("p.yaml", format!("service: checkout\n{policy}"));
    assert_eq!(server.cli("apply p.yaml --reason Proposed").await.status, 0);
}

async fn send_at_once(tab: &Tab) {
    tab.fill("Reason", "A test").await;
    tab.choose("Send it", "now").await;
    tab.press("Save and send").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_copy_shows_what_it_drops_of_a_change_that_awaits_approval() {
    let server = Server::with_policy(STABLE).await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    server.save(
        "s.yaml",
        format!("service: checkout\n{}", STABLE.replace("1s", "3s")),
    );
    assert_eq!(
        server
            .cli("apply s.yaml --reason First --env staging")
            .await
            .status,
        0
    );
    propose(&server, &format!("owner: payments # Agreed.\n{STABLE}")).await;
    let tab = Tab::signed_in(
        Screen::Desk,
        &server,
        "editor",
        "/envs/staging/services/checkout/policy",
    )
    .await;

    tab.choose("Copy to a draft in", "production").await;
    tab.press("Copy").await;

    tab.sees(".choice", "version 2, which is not stable yet")
        .await;
    tab.sees(".choice .diff", "payments → not set").await;
    tab.sees(".choice .diff", "# Agreed.").await;
    tab.press("Replace it").await;
    tab.sees("main .heading", "From version 1 of staging").await;
    tab.press("Review and save").await;
    tab.sees("dialog .choice", "This withdraws version 2").await;
    tab.sees("dialog .choice .diff", "payments → not set").await;
    assert!(!tab.text("dialog .choice").await.contains("timeout"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn editing_an_old_version_keeps_what_was_saved_since_with_its_comments() {
    let server = Server::with_policy(STABLE).await;
    propose(&server, &STABLE.replace("1s", "2s # Mine.")).await;
    server
        .admin
        .post(&format!("{CHECKOUT}/rollouts/2/withdraw"), json!({}))
        .await
        .ok();
    set_approval(&server, false).await;
    server
        .push(&format!("# Theirs.\nowner: payments\n{STABLE}"))
        .await;
    let tab = Tab::signed_in(
        Screen::Desk,
        &server,
        "editor",
        &format!("{CHECKOUT}/rollouts/2"),
    )
    .await;

    tab.press("Edit this version").await;

    tab.sees("main .heading", "From version 2").await;
    tab.sees(".choice .diff", "not set → payments").await;
    tab.press("Merge into my draft").await;
    tab.press("Review and save").await;
    send_at_once(&tab).await;
    tab.sees("main", "Policy v4").await;
    let merged = text_of(&server, 4).await;
    assert!(
        merged.contains("# Theirs.\nowner: payments") && merged.contains("2s # Mine."),
        "{merged}"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_save_keeps_what_another_tab_typed_during_the_review() {
    let server = Server::with_policy(STABLE).await;
    let editor = format!("{CHECKOUT}/edit?section=dependencies/db");
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", &editor).await;
    tab.fill("Timeout", "2s").await;
    tab.press("Review and save").await;
    tab.sees("dialog .diff", "1s → 2s").await;
    let first = tab.client.window().await.unwrap();
    let second = tab.client.new_window(false).await.unwrap().handle;
    tab.client.switch_to_window(second.clone()).await.unwrap();
    tab.client
        .goto(&format!("{}{editor}", server.url))
        .await
        .unwrap();
    tab.fill("Timeout", "3s").await;

    tab.client.switch_to_window(first).await.unwrap();
    tab.sees("aside .diff", "1s → 3s").await;
    send_at_once(&tab).await;
    tab.sees("main", "Policy v2").await;

    assert!(text_of(&server, 2).await.contains("2s"));
    tab.client.switch_to_window(second).await.unwrap();
    tab.sees("aside .diff", "2s → 3s").await;
    tab.sees_no(".choice").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_approver_reads_lint_and_changed_comments_and_the_author_is_not_offered_approve() {
    let overrun = "inbound: { deadline: 1s }\n\
                   dependencies: { a: { timeout: 800ms }, b: { timeout: 800ms } }\n";
    let server = Server::with_policy(overrun).await;
    set_approval(&server, true).await;
    server.admin.add_user("ben", "editor").await;
    let editor = format!("{CHECKOUT}/edit?view=yaml");
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", &editor).await;
    let commented = format!("service: checkout\n# Agreed.\n{overrun}");
    tab.fill("Policy as YAML", &commented).await;
    tab.sees("aside .text-diff", "+# Agreed.").await;
    tab.press("Review and save").await;
    tab.sees("dialog .text-diff", "+# Agreed.").await;
    tab.fill("Reason", "Explain it").await;
    tab.press("Ask for approval").await;

    tab.sees("[aria-label=Lint]", "deadline-overrun").await;
    tab.sees("main", "another editor must approve it").await;
    assert_eq!(tab.text(".steps button").await, "Withdraw");

    tab.client.delete_all_cookies().await.unwrap();
    tab.client.refresh().await.unwrap();
    tab.sign_in("ben").await;
    tab.sees(".text-diff", "+# Agreed.").await;
    tab.sees("[aria-label=Lint]", "Not caused by this change.")
        .await;
    tab.press("Approve").await;
    tab.sees("dialog", "Approve version 2").await;
    tab.press("Approve").await;
    tab.sees("main .heading", "Complete").await;
}
