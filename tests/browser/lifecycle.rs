//! Where a policy comes from, and retiring and renaming in the dashboard.

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_service_shows_its_commit_and_is_marked_after_an_edit_by_hand() {
    let server = Server::start().await;
    server.save("p.yaml", "service: checkout");
    server
        .cli_ok("apply p.yaml --reason Merged --source acme/policies --commit 3f9c1a7e5b20d846aa")
        .await;
    let tab = Tab::signed_in(
        Screen::Desk,
        &server,
        "viewer",
        &format!("{CHECKOUT}/policy"),
    )
    .await;
    tab.sees(".versions", "From acme/policies at 3f9c1a7e5b20")
        .await;
    tab.sees_no(".lifecycle").await;

    server.push("owner: ana").await;

    tab.sees(".lifecycle", "edited it by hand").await;
    tab.press("Services").await;
    tab.sees("tbody", "Differs from git").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_editor_renames_a_service_retires_it_and_restores_it() {
    let server = Server::with_policy("").await;
    let tab = Tab::signed_in(
        Screen::Phone,
        &server,
        "editor",
        &format!("{CHECKOUT}/policy"),
    )
    .await;

    tab.press("Retire or rename").await;
    tab.press("Rename").await;
    tab.fill("New name", "basket").await;
    tab.press("Rename the service").await;
    tab.sees("main", "Was checkout").await;

    tab.press("Policy v1").await;
    tab.press("Retire or rename").await;
    tab.press("Retire").await;
    tab.press("Retire the service").await;
    tab.sees("main", "basket is retired").await;

    tab.press("All retired services").await;
    tab.sees("tbody", "renamed it to basket").await;
    tab.press("Restore basket").await;
    tab.press("Restore the service").await;
    tab.press("Services").await;
    tab.sees("tbody", "basket").await;
}
