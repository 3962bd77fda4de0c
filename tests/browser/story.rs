//! One incident on a phone, from the alert to the next person's shift.

use reqwest::Method;
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{Hook, Server, until};

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_alert_is_followed_relieved_released_in_steps_and_handed_over() {
    let demo = Server::demo().await;
    let hook = Hook::add(&demo.admin, "json").await;
    let fault = async |fault| {
        demo.admin
            .send(Method::PUT, "/demo/services/recommendations/fault", json!({ "fault": fault }))
            .await
            .ok()
    };
    fault("overloaded").await;
    let alert = hook.notices_until("burn.start").await.pop().unwrap();

    let tab =
        Tab::signed_in(Screen::Phone, &demo, "operator", alert.link.strip_prefix(&demo.direct_url).unwrap())
            .await;
    tab.sees(".advice .switch", "Product suggestions on the basket page.").await;
    tab.sees(".advice .switch", "It has never been used.").await;
    tab.sees(".advice .changes", "applied policy version 1").await;
    let first = tab.script("return document.querySelector('.advice button').ariaLabel", "").await;
    tab.press(first.as_str().unwrap()).await;
    tab.press("Dependency is slow").await;
    tab.press("Degrade recommendations").await;
    tab.sees("dialog .relief", "/s → 0/s").await;
    tab.sees("dialog", "This is not proof of cause.").await;
    tab.press("Done").await;
    tab.sees("[aria-label=recommendations] .relief", "Load on recommendations").await;

    fault("none").await;
    tab.press("Release operator's override on recommendations of checkout").await;
    tab.fill("Now, or in steps of", "15s").await;
    tab.press("Release recommendations").await;
    tab.press("Done").await;
    for share in ["at 75%", "at 50%", "at 25%", "at 0%"] {
        let words = async || tab.text(".stepping").await.replace("watching", "at");
        until(words, |words| words.contains(share)).await;
    }
    tab.sees("main", "finished releasing recommendations in steps").await;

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
        "Breakers for recommendations opened",
        "stepped recommendations down to 25%",
    ] {
        next.sees("main", words).await;
    }
    // News that comes in at the top moves the button from under the tap.
    let choose = async || {
        next.press("Release on accepting").await;
        next.text(".item [aria-pressed=true]").await
    };
    until(choose, |chosen| chosen == "Release").await;
    assert_eq!(demo.cli("handoff note Late").await.status, 0);
    next.sees(".news", "demo-cli added a note.").await;
    next.press("Accept the handoff").await;
    next.sees(".toast", "First see what has changed").await;
    // The incident's tail can change the report again at any moment.
    let try_again = async || {
        let step =
            "[...document.querySelectorAll('button')].find(it => it.innerText == arguments[0])?.click()";
        for button in ["Cancel", "I have seen this", "Accept", "Accept the handoff"] {
            next.script(step, button).await;
        }
        next.sees_no("dialog [aria-busy=true], .loading").await;
        (next.text("h1").await, next.text(".save-bar, .news, dialog").await)
    };
    until(try_again, |(heading, _)| heading.contains("Handoff 1")).await;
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
    tab.sees("tbody", "It answered 404 Not Found. 1 notice waiting.").await;
}
