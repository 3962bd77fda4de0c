//! An operator's jobs, done by keyboard alone with the browser's text at 200%.

use fusebox_api::Action;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, PASSWORD, Server, Trouble, Troubled};

const POLICY: &str = "dependencies: { db: { timeout: 2s, breaker: {} } }
switches: { extras: { kind: brownout, tier: 1, relieves: [db] }, orders: { kind: kill } }";

/// Presses each control in turn, and checks that the page never scrolls sideways.
async fn press_each(tab: &Tab, labels: &[&str]) {
    for label in labels {
        tab.press(label).await;
        let overflow =
            "const page = document.documentElement; return page.scrollWidth - page.clientWidth";
        assert_eq!(tab.script(overflow, "").await, 0, "after {label}");
    }
}

/// Returns what the user `admin` has done, oldest first.
async fn actions(server: &Server) -> Vec<Action> {
    let entries = server.admin.audit("").await.into_iter().rev();
    let own = entries.filter(|entry| entry.source.name == "admin");
    own.map(|entry| entry.action).collect()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_incident_is_handled_by_keyboard() {
    let server = Server::with_policy(POLICY).await;
    let checkout = Troubled::start(&server).await;
    let tab = Tab::signed_in(Screen::LargeTextKeyboard, &server, "admin", "/").await;
    checkout.set(Trouble::DbHangs);

    press_each(
        &tab,
        &["Evidence", "Degrade extras", "Degrade extras", "Done"],
    )
    .await;
    checkout.set(Trouble::None);
    let change = "Change admin's override on extras of checkout";
    press_each(&tab, &["Show 1 override", change, "50%"]).await;
    tab.choose("When the time is up", "hold").await;
    press_each(&tab, &["Change the override", "Done", "Switches"]).await;
    let release = ["Release checkout / extras", "5m", "Release extras", "Done"];
    press_each(&tab, &release).await;
    let kill = [
        "Kill checkout / orders",
        "Bad release",
        "Kill orders",
        "Undo",
        "Done",
    ];
    press_each(&tab, &kill).await;
    press_each(
        &tab,
        &["checkout / extras", "Stop the steps", "Stop the steps"],
    )
    .await;
    let shed = ["Refuse p3", "Shedding load", "Refuse priority p3", "Done"];
    press_each(&tab, &shed).await;
    press_each(
        &tab,
        &["Dependencies", "What the figures mean", "Force open for db"],
    )
    .await;
    press_each(&tab, &["Bad release", "Force open db breaker", "Done"]).await;
    press_each(
        &tab,
        &["Charts", "1h", "SLOs", "Instances", "Map", "Services"],
    )
    .await;
    press_each(
        &tab,
        &[
            "Degrade several",
            "Tick all",
            "Degrade these",
            "Shedding load",
        ],
    )
    .await;
    press_each(&tab, &["Degrade them all", "Undo", "Undo the bulk change"]).await;
    tab.sees(".receipt", "Undone by admin").await;

    use Action::*;
    let by_hand = [
        Engage, Change, StartSteps, Engage, Release, StopSteps, Engage, Engage,
    ];
    let in_bulk = [Engage, EngageBulk, Release, ReleaseBulk];
    assert_eq!(actions(&server).await, [&by_hand[..], &in_bulk].concat());
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_policy_is_changed_a_shift_is_handed_over_and_a_user_is_added_by_keyboard() {
    let server = Server::with_policy(POLICY).await;
    let tab = Tab::signed_in(Screen::LargeTextKeyboard, &server, "admin", CHECKOUT).await;

    tab.press("Edit policy").await;
    tab.press("YAML").await;
    let edited = POLICY.replace("2s", "3s");
    tab.fill("Policy as YAML", &format!("service: checkout\n{edited}"))
        .await;
    tab.press("Review and save").await;
    tab.fill("Reason", "A test").await;
    press_each(
        &tab,
        &[
            "Save and send",
            "Roll back",
            "It does harm",
            "Roll back",
            "Done",
        ],
    )
    .await;
    tab.sees("main .heading", "Rolled back").await;

    tab.press("Handoff").await;
    tab.fill("Note", "All quiet").await;
    tab.press("Add note").await;
    tab.sees(".typed", "All quiet").await;
    press_each(&tab, &["Accept the handoff", "Accept the handoff"]).await;
    tab.sees("h1", "Handoff 1").await;

    press_each(&tab, &["Admin", "Add user"]).await;
    tab.fill("Name", "second").await;
    tab.choose("Role", "editor").await;
    tab.fill("Password", PASSWORD).await;
    press_each(&tab, &["Add user", "Jump to⌘K"]).await;
    tab.fill("Service, environment or page", "audit\n").await;
    tab.sees("tbody", "second").await;
}
