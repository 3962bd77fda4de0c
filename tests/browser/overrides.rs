//! The bar of engaged overrides, the page of all switches, and the ways back from an override.

use serde_json::{Value, json};

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server, checkout_agent};

async fn top_of(tab: &Tab, selector: &str) -> Value {
    let script =
        "return Math.round(document.querySelector(arguments[0]).getBoundingClientRect().top)";
    tab.script(script, selector).await
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_bar_shows_what_is_in_force_keeps_its_height_and_undoes_a_bulk_change() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Phone, &server, "operator", "/audit").await;
    tab.sees(".pinned", "No override is engaged").await;
    let page_top = top_of(&tab, "main").await;

    server
        .admin
        .engage("recommendations", json!({ "percent": 10 }))
        .await;
    let bulk = json!({ "services": ["checkout"], "tier": 1, "for": "1h", "reason": "A test" });
    server.admin.post("/envs/production/bulk", bulk).await.ok();
    tab.sees(".pinned", "Show 2 overrides").await;
    let bar = tab.text(".pinned").await;
    assert!(
        bar.contains("DEGRADED 100%") && !bar.contains("10%"),
        "{bar}"
    );

    tab.press("Show 2 overrides").await;
    tab.sees(".pinned .list", "This override alone: DEGRADED 10%")
        .await;
    assert_eq!(top_of(&tab, "main").await, page_top);
    tab.press("Undo bulk change").await;
    tab.press("Undo the bulk change").await;
    tab.sees(".receipt", "Undone by operator").await;
    tab.sees(".pinned", "DEGRADED 10%").await;
    tab.sees_no(".list").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_button_stays_under_the_pointer_when_the_page_grows_above_it() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", CHECKOUT).await;
    let button = "[aria-label='Kill new-orders']";
    // A viewer is only told why the button does nothing, and the pointer then rests on it.
    tab.press("Kill new-orders").await;
    tab.sees(".toast", "This needs the operator role").await;
    let top = top_of(&tab, button).await;

    server.admin.engage("recommendations", json!({})).await;

    tab.sees("[aria-label=recommendations] .held", "DEGRADED")
        .await;
    // The page is scrolled just before it is painted.
    let painted = "requestAnimationFrame(() => setTimeout(arguments[0]))";
    tab.client.execute_async(painted, Vec::new()).await.unwrap();
    let moved_by = top_of(&tab, button).await.as_i64().unwrap() - top.as_i64().unwrap();
    assert!(moved_by.abs() <= 1, "it moved by {moved_by} px");
    assert_ne!(tab.script("return scrollY", "").await, 0);
}

/// Submits a dialog with no reason, and returns how many pixels its error moves the button.
async fn shift_from_an_error(tab: &Tab) -> i64 {
    let button = "dialog [type=submit]";
    tab.press("Kill new-orders").await;
    tab.sees(button, "Kill new-orders").await;
    let top = top_of(tab, button).await.as_i64().unwrap();

    tab.press("Kill new-orders").await;

    tab.sees("dialog [role=alert]", "Pick a reason").await;
    let moved_by = top_of(tab, button).await.as_i64().unwrap() - top;
    tab.press("Cancel").await;
    moved_by.abs()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_error_does_not_move_a_dialogs_buttons_on_a_screen_of_any_size() {
    let server = Server::with_shop().await;
    let desk = Tab::signed_in(Screen::Desk, &server, "operator", CHECKOUT).await;
    for height in [1200, 760, 680, 500] {
        desk.client.set_window_size(1440, height).await.unwrap();
        assert!(shift_from_an_error(&desk).await <= 1, "at {height} px");
    }
    drop(desk);

    let phone = Tab::signed_in(Screen::Phone, &server, "admin", CHECKOUT).await;
    assert!(shift_from_an_error(&phone).await <= 1);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_page_of_all_switches_shows_cost_and_last_use_and_engages_one() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", "/").await;
    tab.press("Switches").await;
    tab.sees("tbody tr:first-child", "checkout / recommendations")
        .await;
    tab.sees("tbody tr:first-child", "This switch has never been used.")
        .await;

    tab.press("Kill checkout / new-orders").await;
    tab.press("Kill new-orders").await;
    tab.sees("dialog .actions [role=alert]", "Pick a reason")
        .await;
    tab.press("Bad release").await;
    assert_eq!(tab.text("dialog [role=alert]").await, "");
    tab.press("Kill new-orders").await;
    tab.press("Done").await;

    tab.script("document.activeElement.blur()", "").await;
    tab.fill("Filter by service, switch or dependency", "ORDERS")
        .await;
    tab.sees("tbody tr:first-child", "ago by operator, at KILLED")
        .await;
    tab.sees("tbody", "Release").await;
    let listed = server.cli("switches").await.out;
    let first_row = listed.lines().nth(1).unwrap();
    assert!(
        first_row.starts_with("checkout / new-orders")
            && first_row.contains("by operator, at KILLED"),
        "{listed}"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn releasing_several_overrides_offers_no_undo_and_says_why() {
    let server = Server::with_shop().await;
    let night = server.admin.as_token("night", "operator").await;
    night
        .engage("recommendations", json!({ "percent": 25 }))
        .await;
    server
        .admin
        .engage("recommendations", json!({ "percent": 10 }))
        .await;
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", CHECKOUT).await;

    tab.press("Release all overrides on recommendations").await;
    tab.fill("Release now, or in steps that each last", "1s")
        .await;
    tab.sees("dialog .sentence", "Release recommendations fully")
        .await;
    tab.press("Release recommendations").await;
    tab.sees(
        "dialog [role=alert]",
        "Check “Release now, or in steps that each last”: a step",
    )
    .await;
    tab.press("Now").await;
    tab.press("Release recommendations").await;

    tab.sees("dialog", "This cannot be undone in one step")
        .await;
    assert_eq!(tab.text("dialog .actions").await, "Done");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_old_receipt_an_old_link_and_a_forced_breaker_say_what_is_so_now() {
    let server = Server::with_policy("dependencies: { db: { timeout: 1s, breaker: {} } }").await;
    let token = server.admin.agent_token().await;
    let _agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    let old_link = format!("{CHECKOUT}?incident=at%2Fdb");
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", &old_link).await;
    tab.sees(".receipt", "Now in force on 1 of 1 agent").await;
    tab.sees(".incidents", "no longer sees the incident").await;

    let ran = server
        .cli("breaker open checkout db --for 1h --reason Testing")
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    tab.press("Services").await;
    tab.sees("[data-label=Breakers]", "forced open").await;
    for command in ["status", "status checkout"] {
        let status = server.cli(command).await.out;
        assert!(
            status.contains("  forced open") && !status.contains("closed"),
            "{status}"
        );
    }
}
