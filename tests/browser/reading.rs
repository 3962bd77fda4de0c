//! What the pages show, and what they admit to not knowing.

use fantoccini::Locator;
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, SHOP, Server, until};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_page_that_loses_the_server_says_so_and_recovers() {
    let mut server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", CHECKOUT).await;
    server.admin.engage("new-orders", json!({})).await;
    tab.sees(".pinned", "KILLED").await;

    server.kill().await;
    tab.sees("header", "Lost").await;
    tab.sees(".age", "As of").await;
    tab.sees(".old", "KILLED").await;

    server.start_again().await;
    server.admin.release("new-orders").await;
    tab.sees(".pinned", "No override is engaged").await;
    tab.sees("header", "Live").await;
    tab.sees_no(".old").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn audit_filters_live_in_the_address_and_users_text_stays_text() {
    let server = Server::with_shop().await;
    let reason = "<img src=x> a&b=c 100% + #1 %41";
    server
        .admin
        .engage("recommendations", json!({ "reason": reason }))
        .await;
    server.admin.engage("new-orders", json!({})).await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/audit?service=pricing").await;
    let rows = async || {
        tab.script("return document.querySelectorAll('tbody tr').length", "")
            .await
    };
    tab.sees("tbody", "applied policy version 1").await;
    assert_eq!(rows().await, 1);

    tab.press("Clear filters").await;
    until(rows, |rows| rows == 4).await;
    tab.fill("Reason contains", "a&b=c 100% + #1 %41\n").await;
    tab.sees("summary", "Filters (1)").await;
    until(rows, |rows| rows == 1).await;
    tab.client.refresh().await.unwrap();

    tab.sees("tbody", reason).await;
    assert_eq!(rows().await, 1);
    assert_eq!(tab.script("return document.images.length", "").await, 0);

    tab.client
        .goto(&format!("{}/audit?servce=pricing", server.url))
        .await
        .unwrap();
    tab.sees("main [role=alert]", "did you mean \"service\"?")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_viewer_is_told_why_a_button_does_nothing_and_a_slip_gets_the_nearest_name() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(
        Screen::Desk,
        &server,
        "viewer",
        "/envs/production/services/chekout",
    )
    .await;
    tab.sees("main", "did you mean \"checkout\"?").await;

    tab.client
        .find(Locator::Css("body"))
        .await
        .unwrap()
        .send_keys("\u{e009}k")
        .await
        .unwrap();
    tab.fill("Service, environment or page", "check\n").await;
    tab.press("Degrade recommendations").await;

    tab.sees(".toast", "This needs the operator role").await;
    tab.sees_no("dialog").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_worst_service_comes_first_but_rows_hold_still_under_the_focus() {
    let server = Server::with_shop().await;
    server.admin.apply("service: basket").await.ok();
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/").await;
    tab.sees("tbody th", "basket\ncheckout\npricing").await;
    tab.script("document.querySelector('tbody a').focus()", "")
        .await;

    server.admin.engage("new-orders", json!({})).await;
    tab.sees("tbody", "Killed").await;
    assert_eq!(tab.text("tbody th").await, "basket\ncheckout\npricing");

    tab.script("document.activeElement.blur()", "").await;
    tab.sees("tbody th", "checkout\nbasket\npricing").await;
    tab.fill("Filter by service, owner or switch", "Team-Pri")
        .await;
    until(
        async || tab.text("tbody th").await,
        |names| names == "pricing",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn no_page_scrolls_sideways_on_a_phone_however_long_its_names() {
    check_widths(Screen::Phone).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn no_page_scrolls_sideways_on_a_phone_with_large_text() {
    check_widths(Screen::LargeTextPhone).await;
}

async fn check_widths(screen: Screen) {
    let server = Server::with_shop().await;
    let long = "w".repeat(128);
    server
        .admin
        .apply(
            &SHOP
                .replace("new-orders", &long)
                .replace("service: pricing", &format!("service: {long}")),
        )
        .await
        .ok();
    server
        .admin
        .post("/envs", json!({ "name": long }))
        .await
        .ok();
    server
        .admin
        .as_token(&long, "operator")
        .await
        .engage(&long, json!({ "reason": "w".repeat(1_000) }))
        .await;
    let service = format!("/envs/production/services/{long}");
    server.save(
        "p.yaml",
        format!("service: {long}\ndependencies: {{ {long}: {{ timeout: 1s }} }}"),
    );
    assert_eq!(
        server
            .cli(&format!("apply p.yaml --reason {long}"))
            .await
            .status,
        0
    );
    let tab = Tab::signed_in(screen, &server, "admin", "/").await;
    let text_size = "return getComputedStyle(document.body).fontSize";
    let expected = if screen == Screen::Phone {
        "14px"
    } else {
        "28px"
    };
    assert_eq!(tab.script(text_size, "").await, expected);

    // The script returns the classes of whatever sticks out, or nothing if the page fits.
    let overflow = "
        if (document.documentElement.scrollWidth == 390) return null;
        const wide = [...document.querySelectorAll('body *')].filter(it => it.getBoundingClientRect().right > 390);
        return wide.slice(0, 4).map(it => `${it.parentElement.className} > ${it.tagName}.${it.className}`).join(', ')";
    let mut too_wide = Vec::new();
    for path in [
        "/envs/production",
        CHECKOUT,
        &format!("{service}?tab=dependencies"),
        &format!("{service}?tab=charts"),
        &format!("{CHECKOUT}?tab=slos"),
        &format!("{CHECKOUT}?tab=instances"),
        &format!("{service}/edit?section=dependencies/{long}"),
        &format!("{service}/edit?view=yaml"),
        &format!("{service}/policy"),
        &format!("{service}/rollouts/2"),
        "/envs/production/switches",
        "/envs/production/map",
        "/envs/production/handoff",
        "/envs/production/bulk?tier=3",
        "/admin/alerts",
        "/admin/notices",
        "/audit",
        "/admin/targets",
        "/admin/users",
        "/admin/tokens",
        "/admin/environments",
        "/account",
    ] {
        tab.client
            .goto(&format!("{}{path}", server.url))
            .await
            .unwrap();
        tab.sees(".pinned", "KILLED").await;
        tab.sees_no(".loading").await;
        if let Some(culprits) = tab.script(overflow, "").await.as_str() {
            too_wide.push(format!("{}: {culprits}", path.replace(&long, "w")));
        }
    }
    assert!(too_wide.is_empty(), "{too_wide:#?}");
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_kill_switch_in_another_environment_is_pinned_too() {
    let server = Server::with_shop().await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/envs/staging").await;
    tab.sees(".pinned", "No override is engaged in staging.")
        .await;

    server.admin.engage("new-orders", json!({})).await;

    tab.press("A kill switch is engaged in production.").await;
    tab.sees(".pinned", "KILLED").await;
    assert!(!tab.text(".pinned").await.contains("is engaged in"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_long_table_is_shown_fifty_rows_at_a_time() {
    let server = Server::start().await;
    server
        .admin
        .apply(&Vec::from_iter((150..205).map(|n| format!("service: s{n}\n"))).join("---\n"))
        .await
        .ok();
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/").await;
    tab.sees(".turner", "1 to 50 of 55").await;

    tab.press("Next").await;

    until(
        async || tab.text("tbody th").await,
        |names| names == "s200\ns201\ns202\ns203\ns204",
    )
    .await;
}
