//! One incident on a phone, from the alert to the next person's shift.

use reqwest::Method;
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{Hook, Server, until};

/// Accepts the handoff, and returns the changes that had to be read first.
///
/// The end of an incident keeps changing the report. Each further round must be explained by a
/// change that the page shows.
async fn read_and_accept(tab: &Tab) -> String {
    let mut all_news = String::new();
    loop {
        tab.press("Accept the handoff").await;
        let title = until(
            async || tab.text("dialog h2").await,
            |title| !title.is_empty(),
        )
        .await;
        if title == "Changed since you began to read" {
            let news = tab.text("dialog .news").await;
            assert!(!news.is_empty());
            all_news += &news;
            tab.press("I have seen this").await;
        } else {
            tab.press("Accept the handoff").await;
            let outcome = async || tab.text("h1, dialog [role=alert]").await;
            let is_accepted = |words: &String| words.contains("Handoff 1");
            let words = until(outcome, |words| {
                is_accepted(words) || words.contains("not the current handoff")
            })
            .await;
            if is_accepted(&words) {
                return all_news;
            }
            tab.press("Cancel").await;
            tab.sees(".save-bar", "since you began").await;
        }
        tab.sees_no("dialog").await;
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_alert_is_followed_relieved_released_in_steps_and_handed_over() {
    let demo = Server::demo().await;
    let hook = Hook::add(&demo.admin, "json").await;
    let fault = async |fault| {
        demo.admin
            .send(
                Method::PUT,
                "/demo/services/recommendations/fault",
                json!({ "fault": fault }),
            )
            .await
            .ok()
    };
    fault("overloaded").await;
    let alert = hook.notices_until("burn.start").await.pop().unwrap();

    let tab = Tab::signed_in(
        Screen::Phone,
        &demo,
        "operator",
        alert.link.strip_prefix(&demo.direct_url).unwrap(),
    )
    .await;
    assert!(
        alert.text.contains("because recommendations is "),
        "{alert:?}"
    );
    assert!(
        alert.link.ends_with("?incident=at%2Frecommendations"),
        "{alert:?}"
    );
    tab.sees(".incident", "Product suggestions on the basket page.")
        .await;
    tab.sees(
        "[aria-label=recommendations]",
        "This switch has never been used.",
    )
    .await;
    tab.press("Degrade recommendations").await;
    tab.sees("dialog [aria-pressed=true]", "100%").await;
    tab.press("Degrade recommendations").await;
    tab.sees("dialog .relief", "/s → 0/s").await;
    tab.sees("dialog", "This is not proof of cause.").await;
    tab.press("Done").await;
    tab.sees(
        "[aria-label=recommendations] .relief",
        "Load on recommendations",
    )
    .await;

    fault("none").await;
    tab.press("Release operator's override on recommendations of checkout")
        .await;
    tab.fill("Release now, or in steps that each last", "15s")
        .await;
    tab.press("Release recommendations").await;
    tab.press("Done").await;
    for step in [
        "75% degraded",
        "50% degraded",
        "25% degraded",
        "fully released",
    ] {
        tab.sees(".stepping", step).await;
    }
    tab.sees(
        ".pinned",
        "is released, but comes back if the trouble returns.",
    )
    .await;
    tab.sees("main", "finished releasing recommendations in steps")
        .await;

    demo.admin.engage("new-orders", json!({})).await;
    tab.press("Handoff").await;
    tab.fill("Note", "Watch <b>the model</b>").await;
    tab.press("Add note").await;
    tab.sees(".typed", "Watch <b>the model</b>").await;
    drop(tab);

    let next = Tab::signed_in(Screen::Phone, &demo, "editor", "/envs/production/handoff").await;
    for words in [
        "new-orders is KILLED",
        "The paging alert of SLO latency",
        "The breaker for recommendations opened",
        "stepped the brownout recommendations down to 25%",
    ] {
        next.sees("main", words).await;
    }
    next.press("Release on accepting").await;
    next.sees(".item [aria-pressed=true]", "Release").await;
    assert_eq!(demo.cli("handoff note Late").await.status, 0);
    next.sees(".save-bar", "since you began").await;
    assert!(
        read_and_accept(&next)
            .await
            .contains("demo-cli (token) added a note.")
    );
    next.sees("main", "editor released it.").await;
    next.sees(".typed", "Watch <b>the model</b>").await;
    assert_eq!(demo.admin.switch("new-orders").await.overrides, []);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn several_services_are_degraded_and_undone_and_an_admin_adds_a_rule_and_a_destination() {
    let server = Server::with_shop().await;
    let tab = Tab::signed_in(Screen::Desk, &server, "admin", "/").await;
    tab.press("Degrade several").await;
    tab.press("Degrade these").await;
    tab.sees(".toast", "Tick at least one service.").await;
    tab.press("Tick all").await;
    tab.press("Degrade these").await;
    tab.press("Shedding load").await;
    tab.press("Degrade them all").await;
    tab.sees(".pinned", "admin (bulk)").await;
    tab.press("Undo").await;
    tab.press("Undo the bulk change").await;
    tab.sees(".receipt", "Undone by admin").await;
    tab.sees(".pinned", "No override is engaged").await;

    tab.press("Admin").await;
    tab.press("Alerts").await;
    tab.press("Add rule").await;
    for (label, text) in [
        ("Name", "slow"),
        ("Labels", "{alertname=\"Slow\", team = shop}"),
        ("Service", "checkout"),
        ("Brownout", "recommendations"),
    ] {
        tab.fill(label, text).await;
    }
    tab.press("Add rule").await;
    tab.sees("tbody", "alertname=Slow, team=shop").await;

    let receiver = crate::rig::Mock::start(axum::Router::new()).await;
    tab.press("Notices").await;
    tab.press("Add destination").await;
    tab.fill("Name", "chat").await;
    tab.fill("URL", &receiver.url).await;
    tab.press("Add destination").await;
    tab.sees("dialog", "whsec_").await;
    tab.press("Done").await;
    tab.press("Test chat").await;
    tab.sees("tbody", "It answered 404 Not Found. 1 notice waiting.")
        .await;
}
