//! The overview's cards under live traffic, for each kind of cause, and after it is healed.

use std::time::Instant;

use reqwest::Method;
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{Server, Trouble, Troubled, until};

const DB: &str = "dependencies: { db: { timeout: 2s } }";

/// Starts `checkout` with a policy of these blocks, and opens the overview on a phone.
async fn start(blocks: &str) -> (Server, Troubled, Tab) {
    let server = Server::with_policy(blocks).await;
    let checkout = Troubled::start(&server).await;
    let tab = Tab::signed_in(Screen::Phone, &server, "operator", "/").await;
    tab.sees("tbody", "Healthy").await;
    tab.sees_no(".incident").await;
    (server, checkout, tab)
}

/// Waits until there is one card, which has this title and this headline.
async fn sees_only(tab: &Tab, title: &str, headline: &str) {
    let cards = async || tab.text(".incident .badge, .incident h2").await;
    until(cards, |cards| *cards == format!("{title}\n{headline}")).await;
}

/// Taps a card's button, which must be on the screen, and confirms its dialog as it was filled in.
async fn take_step(tab: &Tab, button: &str, confirmation: &str) {
    tab.script("scrollTo(0, 0)", "").await;
    tab.tap(tab.spot(button).await, 1).await;
    tab.sees("dialog .actions", confirmation).await;
    tab.tap(tab.spot(confirmation).await, 1).await;
    tab.sees("dialog", "Applied on").await;
    tab.press("Done").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn two_taps_relieve_a_failing_dependency_and_a_second_fault_gets_its_own_card() {
    let demo = Server::demo().await;
    let set_fault = async |service: &str, fault: &str| {
        let path = format!("/demo/services/{service}/fault");
        let body = json!({ "fault": fault });
        demo.admin.send(Method::PUT, &path, body).await.ok();
    };
    let tab = Tab::signed_in(Screen::Phone, &demo, "operator", "/").await;
    set_fault("recommendations", "failing").await;
    tab.sees(".incident h2", "because recommendations is failing.")
        .await;
    tab.sees(".incident .harm", "got a fallback.").await;

    take_step(&tab, "Degrade recommendations", "Degrade recommendations").await;
    let flipped = Instant::now();
    let relieved =
        "checkout sends no calls to recommendations, so whether it has recovered is unknown.";
    tab.sees(".incident h2", relieved).await;
    println!(
        "The card confirmed the relief after {:?}.",
        flipped.elapsed()
    );
    tab.sees(".incident .applied", "3 of 3 agents applied it")
        .await;
    tab.sees(".incident .relief", "/s → 0/s").await;

    set_fault("pricing", "failing").await;
    let first = ".incident:first-child";
    tab.sees(first, "are failing because pricing is failing.")
        .await;
    tab.sees(first, "No switch relieves pricing").await;
    assert!(tab.text(".incident h2").await.contains(relieved));

    set_fault("pricing", "none").await;
    set_fault("recommendations", "none").await;
    let headlines = async || tab.text(".incident h2").await;
    until(headlines, |headlines| !headlines.contains("pricing")).await;
    tab.press("Try releasing in steps").await;
    tab.press("Release recommendations").await;
    tab.press("Done").await;
    tab.sees(".incident", "Releasing in steps: 75% degraded")
        .await;
    tab.sees(".incident h2", "recommendations copes with the calls")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_bad_policy_is_rolled_back_and_a_forced_breaker_is_released_from_their_cards() {
    let (server, _checkout, tab) = start(DB).await;

    server.push(&DB.replace("2s", "2ms")).await;
    let headline = "checkout is failing because checkout's policy changed to version 2.";
    sees_only(&tab, "Bad rollout", headline).await;
    take_step(&tab, "Roll back to version 1", "Roll back").await;
    tab.sees_no(".incident").await;

    let ran = server
        .cli("breaker open checkout db --for 1h --reason Testing")
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    let headline = "checkout is failing because admin-token forced checkout's breaker for db open.";
    sees_only(&tab, "Caused by an override", headline).await;
    take_step(&tab, "Release db breaker", "Release db breaker").await;
    tab.sees_no(".incident").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_retry_storm_is_stopped_from_its_card_which_then_blames_the_dependency() {
    let retried = "timeout: 500ms, idempotent: true, retry: { max_attempts: 3, budget: none }";
    let (_server, checkout, tab) = start(&DB.replace("timeout: 2s", retried)).await;

    checkout.set(Trouble::DbHangs);
    let headline = "checkout is failing because retries are swamping db.";
    sees_only(&tab, "Retry storm", headline).await;
    take_step(&tab, "Stop db retries", "Stop db retries").await;
    let headline = "checkout is failing because db is failing.";
    sees_only(&tab, "Failing dependency", headline).await;

    checkout.set(Trouble::None);
    tab.sees_no(".incident").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn overload_is_told_from_trouble_that_nothing_explains() {
    let (_server, checkout, tab) = start(&format!("inbound: {{ max_concurrent: 15 }}\n{DB}")).await;

    checkout.set(Trouble::OwnDelay);
    sees_only(&tab, "Overload", "checkout is overloaded.").await;
    checkout.set(Trouble::None);
    tab.sees_no(".incident").await;

    checkout.set(Trouble::OwnErrors);
    let headline = "checkout is failing, and the cause is not known.";
    sees_only(&tab, "Cause not known", headline).await;
    tab.press("Open checkout").await;
    tab.sees("main h1", "checkout").await;
    sees_only(&tab, "Cause not known", headline).await;
    checkout.set(Trouble::None);
    tab.sees_no(".incident").await;
}
