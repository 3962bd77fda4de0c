//! The demo's guide, followed as a newcomer would follow it.

use fusebox_api::{Service, ServiceState};

use super::tab::{Screen, Tab};
use crate::rig::{Server, until};

/// Starts a lesson, waits for its card, and takes the step that the card suggests.
async fn respond(tab: &Tab, lesson: &str, cause: &str, buttons: [&str; 2]) {
    tab.press(lesson).await;
    tab.sees(".guide", "Step 2 of").await;
    tab.sees(".incident", cause).await;
    take_step(tab, buttons).await;
}

async fn take_step(tab: &Tab, [button, confirmation]: [&str; 2]) {
    tab.press(button).await;
    tab.press(confirmation).await;
    tab.sees("dialog", "Applied on 3 of 3 agents").await;
    tab.press("Done").await;
}

async fn release(tab: &Tab, control: &str, service: &str) {
    tab.sees(".guide", "Step 4 of 5").await;
    tab.press(&format!(
        "Release demo's override on {control} of {service}"
    ))
    .await;
    tab.press(&format!("Release {control}")).await;
    tab.press("Done").await;
    tab.sees(".guide", "Step 5 of 5").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_first_lesson_leads_through_an_incident_and_on_to_a_retry_storm() {
    let demo = Server::demo().await;
    let tab = Tab::open(Screen::Desk, &demo.link).await;

    let degrade = ["Degrade recommendations"; 2];
    respond(
        &tab,
        "Start the first incident",
        "recommendations is failing",
        degrade,
    )
    .await;
    tab.press("Repair recommendations").await;
    release(&tab, "recommendations", "checkout").await;

    let stop = ["Stop index retries"; 2];
    respond(&tab, "A retry storm", "retries are swamping index", stop).await;
    release(&tab, "index retries", "search").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_overload_is_relieved_by_the_overloaded_services_own_brownout() {
    let demo = Server::demo().await;
    let tab = Tab::open(Screen::Desk, &demo.link).await;

    let degrade = ["Degrade personal-discounts"; 2];
    tab.press("An overload").await;
    tab.sees(".incident", "pricing is overloaded").await;
    // Its answers of 429 are no failures in its own figures.
    let pricing = async || {
        demo.admin
            .get("/envs/production/services/pricing")
            .await
            .read::<Service>()
            .summary
    };
    let pricing = until(pricing, |pricing| pricing.state != ServiceState::Normal).await;
    assert!(
        pricing.health.why.contains("pricing is overloaded"),
        "{pricing:?}"
    );
    let healthy = r#"service_state{environment="production",service="pricing",state="normal"}"#;
    assert!(demo.metric(healthy).await.is_nan());
    let state = healthy.replace("normal", pricing.state.as_str());
    assert_eq!(demo.metric(&state).await, 1.0);
    take_step(&tab, degrade).await;
    tab.sees_no(".alerting").await;
    tab.press("End the sale").await;
    release(&tab, "personal-discounts", "pricing").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_bad_rollout_is_rolled_back() {
    let demo = Server::demo().await;
    let tab = Tab::open(Screen::Desk, &demo.link).await;

    let roll_back = ["Roll back to version 1", "Roll back"];
    respond(
        &tab,
        "A bad rollout",
        "policy changed to version 2",
        roll_back,
    )
    .await;
    tab.sees(".guide", "Step 4 of 4").await;
}
