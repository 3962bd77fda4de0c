//! Tests the dashboard's main job, which is to flip a switch and show that agents obey it.

use fusebox_api::{Action, AtExpiry, ShopService};
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Proxy, Server, checkout_agent, until};

async fn received(demo: &Server, name: &str) -> u64 {
    let shop: Vec<ShopService> = demo.admin.list("/demo/services").await;
    shop.iter()
        .find(|service| service.name.as_str() == name)
        .unwrap()
        .received
}

/// The calls that recommendations gets while checkout takes 60 more.
async fn calls_to_recommendations(demo: &Server) -> u64 {
    let (calls, visits) = (
        received(demo, "recommendations").await,
        received(demo, "checkout").await,
    );
    until(
        async || received(demo, "checkout").await,
        |now| *now >= visits + 60,
    )
    .await;
    received(demo, "recommendations").await - calls
}

async fn deeds(server: &Server) -> Vec<Action> {
    server
        .admin
        .audit("target=recommendations")
        .await
        .iter()
        .rev()
        .map(|entry| entry.action)
        .collect()
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn degrading_recommendations_stops_its_calls_and_releasing_it_brings_them_back() {
    let demo = Server::demo().await;
    let tab = Tab::signed_in(Screen::Desk, &demo, "operator", "/").await;
    assert!(calls_to_recommendations(&demo).await > 0);

    tab.press("checkout").await;
    tab.press("Degrade recommendations").await;
    tab.sees(
        "dialog",
        "Degrade recommendations for 100% of checkout in production, 3 instances, until",
    )
    .await;
    tab.fill("Reason", "The model is slow").await;
    tab.press("Degrade recommendations").await;

    tab.sees("dialog", "Applied on 3 of 3 agents").await;
    tab.sees("dialog", "(100%) skipped the feature").await;
    assert_eq!(calls_to_recommendations(&demo).await, 0);
    tab.press("Done").await;
    tab.sees(".pinned", "The model is slow").await;

    tab.press("Release operator's override on recommendations of checkout")
        .await;
    tab.press("Release recommendations").await;
    tab.sees("dialog", "Applied on 3 of 3 agents").await;
    tab.sees(".pinned", "No override is engaged").await;
    assert!(calls_to_recommendations(&demo).await > 0);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn on_a_phone_three_taps_flip_it_and_double_taps_undo_nothing() {
    let demo = Server::demo().await;
    let tab = Tab::signed_in(Screen::Phone, &demo, "operator", CHECKOUT).await;
    assert_eq!(tab.script("return innerWidth", "").await, 390);

    tab.tap(tab.spot("Degrade recommendations").await, 1).await;
    tab.tap(tab.spot("Dependency is slow").await, 1).await;
    tab.tap(tab.spot("Degrade recommendations").await, 1).await;
    tab.sees("dialog", "Applied on 3 of 3 agents").await;
    tab.press("Undo").await;
    tab.sees("dialog", "Undone").await;
    tab.press("Done").await;
    tab.sees(".pinned", "No override is engaged").await;

    tab.tap(tab.spot("Degrade recommendations").await, 2).await;
    tab.tap(tab.spot("Dependency is slow").await, 2).await;
    let confirm = tab.spot("Degrade recommendations").await;
    tab.tap(confirm, 2).await;
    tab.sees(".switch .held", "3 of 3 agents applied it").await;
    // A second tap that comes late lands on Done.
    tab.tap(confirm, 1).await;

    assert_eq!(calls_to_recommendations(&demo).await, 0);
    assert_eq!(
        deeds(&demo).await,
        [Action::Engage, Action::Release, Action::Engage]
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_override_is_changed_extended_and_held_and_a_conflict_keeps_what_was_typed() {
    let server = Server::with_shop().await;
    let night = server.admin.as_token("night", "operator").await;
    let before = night
        .engage("recommendations", json!({}))
        .await
        .engaged
        .unwrap();
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", "/audit").await;
    let change = "Change night (token)'s override on recommendations of checkout";

    tab.press(change).await;
    tab.fill("Share", "250").await;
    tab.press("Change the override").await;
    tab.sees("dialog [role=alert]", "Check the share").await;
    tab.press("25%").await;
    tab.press("4h").await;
    tab.choose("When the time is up", "hold").await;
    tab.press("Change the override").await;
    tab.sees("dialog", "No agent was connected at the time")
        .await;
    tab.press("Done").await;
    let after = server
        .admin
        .switch("recommendations")
        .await
        .overrides
        .remove(0)
        .engaged;
    assert_eq!((after.percent.get(), after.at_expiry), (25, AtExpiry::Hold));
    assert!(after.until.since(before.until).as_secs() >= 3 * 3600);

    tab.sees(".pinned", "DEGRADED 25%").await;
    tab.press(change).await;
    tab.fill("Share", "30").await;
    night
        .engage("recommendations", json!({ "percent": 80 }))
        .await;
    tab.press("Change the override").await;
    tab.sees("dialog [role=alert]", "night").await;
    tab.sees("dialog .sentence", "for 30% of checkout").await;
    assert_eq!(
        server
            .admin
            .switch("recommendations")
            .await
            .position
            .to_string(),
        "DEGRADED 80%"
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_receipt_names_a_silent_agent_which_can_then_be_retired() {
    let server = Server::with_shop().await;
    let (token, way) = (
        server.admin.agent_token().await,
        Proxy::to(&server.url).await,
    );
    let _heard = checkout_agent(&server.url, &token, "heard")
        .start()
        .await
        .unwrap();
    let _lost = checkout_agent(&way.url(), &token, "lost")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(2).await;
    way.black_hole();
    let tab = Tab::signed_in(Screen::Desk, &server, "operator", CHECKOUT).await;

    tab.press("Kill new-orders").await;
    tab.press("Bad release").await;
    tab.press("Kill new-orders").await;

    tab.sees("dialog", "lost is stale").await;
    tab.sees("dialog", "1 of 2 agents applied").await;
    tab.press("Done").await;
    tab.press("Instances").await;
    tab.sees("[aria-label=Instances]", "Stale").await;
    tab.press("Retire lost").await;
    tab.press("Retire instance").await;
    tab.sees_no("dialog").await;
    tab.press("Status").await;
    tab.sees("aside", "1 applied, 1 never confirmed").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_demos_link_signs_in_and_its_panel_breaks_and_heals_a_service() {
    let demo = Server::demo().await;
    let tab = Tab::open(Screen::Desk, &demo.link).await;
    let failed = async || tab.text(".shop tr:last-child [data-label=Failed]").await;

    tab.press("Failing payments").await;
    tab.sees(".shop tr:last-child th", "payments").await;
    until(failed, |failed| failed == "100%").await;
    tab.press("Healthy payments").await;
    until(failed, |failed| failed == "0%").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_breaker_is_forced_retries_are_stopped_and_a_priority_is_shed() {
    let demo = Server::demo().await;
    let tab = Tab::signed_in(Screen::Desk, &demo, "operator", CHECKOUT).await;
    let engage = async |button, sentence, act, receipt| {
        tab.press(button).await;
        tab.sees("dialog .sentence", sentence).await;
        tab.fill("Reason", "A test").await;
        tab.press(act).await;
        tab.sees("dialog", "Applied on 3 of 3 agents").await;
        tab.sees("dialog", receipt).await;
    };

    tab.press("Dependencies").await;
    let sentence = "Refuse every call to recommendations for all of checkout in production, 3 instances, until";
    engage(
        "Force open for recommendations",
        sentence,
        "Force open recommendations breaker",
        "(100%) were refused",
    )
    .await;
    assert_eq!(calls_to_recommendations(&demo).await, 0);
    tab.press("Done").await;
    tab.sees(
        "[aria-label=Dependencies]",
        "recommendations breaker FORCED OPEN",
    )
    .await;
    tab.press("Release operator's override on recommendations breaker of checkout")
        .await;
    tab.press("Release recommendations breaker").await;
    tab.sees("dialog", "(0%) were refused").await;
    tab.press("Done").await;

    engage(
        "Stop retries for pricing",
        "Stop retries and hedges to pricing",
        "Stop pricing retries",
        "(0%) were retries",
    )
    .await;
    tab.press("Done").await;
    engage(
        "Force closed for payments",
        "Let calls to payments past its breaker",
        "Force closed payments breaker",
        "FORCED CLOSED",
    )
    .await;
    tab.press("Done").await;
    tab.press("Status").await;
    engage(
        "Refuse p1 to p3",
        "Refuse requests of priorities p1 to p3",
        "Refuse priorities p1 to p3",
        "(100%) were refused",
    )
    .await;
    tab.press("Undo").await;
    tab.sees("dialog", "(0%) were refused").await;
}
