//! Deciding what becomes of each override while the report goes on changing.

use serde_json::{Value, json};

use super::tab::{Screen, Tab};
use crate::rig::Server;

/// Where each choice is on the page. Scrolling is left out, since not every browser makes up for a
/// shift by scrolling.
async fn places_of_choices(tab: &Tab) -> Value {
    let script = "
        const boxes = [...document.querySelectorAll('.item .chips button')].map(it => it.getBoundingClientRect());
        return boxes.map(box => [box.x, Math.round(box.y + scrollY), box.width])";
    tab.script(script, "").await
}

async fn news_moves_no_choice(screen: Screen) {
    let server = Server::with_shop().await;
    server.admin.engage("recommendations", json!({})).await;
    server.admin.engage("new-orders", json!({})).await;
    let tab = Tab::signed_in(screen, &server, "operator", "/envs/production/handoff").await;
    tab.sees(".item", "new-orders is KILLED").await;
    tab.sees_no(".loading").await;
    let places = places_of_choices(&tab).await;
    assert_eq!(places.as_array().unwrap().len(), 6);

    // The first row ends, and the pinned bar and the header have more to say.
    server.admin.release("recommendations").await;
    for command in [
        "priority shed pricing P2 --for 1h --reason test",
        "priority shed checkout P3 --for 1h --reason test",
        "handoff note Late",
    ] {
        assert_eq!(server.cli(command).await.status, 0);
    }
    server.admin.apply("service: basket").await.ok();
    tab.sees("main", "basket").await;
    tab.sees(".typed", "Late").await;
    tab.sees("header", "no agents").await;
    assert_eq!(places_of_choices(&tab).await, places);
    tab.sees(".pinned", "Show 3 engaged overrides, 1 KILLED")
        .await;
    assert_eq!(
        tab.script(
            "return document.querySelectorAll('.chips :disabled').length",
            ""
        )
        .await,
        3
    );

    // The first choice that can still be made is the kill switch's.
    tab.press("Release on accepting").await;
    tab.press("Accept the handoff").await;
    tab.sees("dialog .news", "No longer so: checkout: recommendations")
        .await;
    tab.press("I have seen this").await;
    tab.sees(".save-bar", "2 overrides to decide").await;
    tab.sees(".item:has([aria-pressed=true])", "new-orders is KILLED")
        .await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn news_moves_no_choice_on_a_phone() {
    news_moves_no_choice(Screen::Phone).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn news_moves_no_choice_on_a_desk() {
    news_moves_no_choice(Screen::Desk).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_message_about_a_button_does_not_cover_it_and_one_tap_on_each_accepts() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;
    let tab = Tab::signed_in(
        Screen::Phone,
        &server,
        "operator",
        "/envs/production/handoff",
    )
    .await;
    tab.press("Accept the handoff").await;
    tab.sees(".toast", "1 override to decide").await;
    let overlap = "
        const [toast, bar] = ['.toast p', '.save-bar'].map(it => document.querySelector(it).getBoundingClientRect());
        return toast.bottom > bar.top && toast.top < bar.bottom";
    tab.script("scrollTo(0, 0)", "").await;
    assert_eq!(tab.script(overlap, "").await, false);

    tab.press("Release on accepting").await;
    tab.press("Accept the handoff").await;
    tab.sees("dialog", "1 override: release at once.").await;
    tab.press("Accept the handoff").await;

    tab.sees("main", "operator released it.").await;
    assert_eq!(server.admin.switch("new-orders").await.overrides, []);
}
