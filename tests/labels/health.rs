//! Health, burn and charts for each region.

use std::{convert::Infallible, time::Duration};

use axum::http::{Request, Response};
use fusebox_agent::Agent;
use fusebox_api::{History, ServiceState};
use serde_json::json;

use tokio::task::JoinSet;
use tower::{Layer, ServiceExt, service_fn};

use super::pods;
use crate::rig::{CHECKOUT, Hook, Server, until};

/// Serves `requests` every 50 ms, and answers them all with `status`.
async fn serve(agent: Agent, requests: u32, status: u16) {
    let answer = move |_: Request<String>| async move {
        Ok::<_, Infallible>(
            Response::builder()
                .status(status)
                .body(String::new())
                .unwrap(),
        )
    };
    let service = agent.inbound_layer().layer(service_fn(answer));
    loop {
        for _ in 0..requests {
            service
                .clone()
                .oneshot(Request::new(String::new()))
                .await
                .unwrap();
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

#[tokio::test]
async fn a_service_that_burns_in_one_region_of_three_is_not_healthy() {
    let server = Server::with_policy(
        "switches: { extras: { kind: brownout } }\nslos: { availability: { target: 95% } }",
    )
    .await;
    let hook = Hook::add(&server.admin, "json").await;
    let [ap, eu, us] = pods(&server, ["ap-1", "eu-1", "us-1"]).await;
    let mut serving = JoinSet::new();
    // Under 1% of all requests fail, which is well within the budget.
    serving.spawn(serve(ap, 60, 200));
    serving.spawn(serve(eu, 1, 500));
    serving.spawn(serve(us, 60, 200));

    let conditions = |service: &fusebox_api::Service| {
        Vec::from_iter(
            service
                .groups
                .iter()
                .map(|group| group.health.condition == ServiceState::Normal),
        )
    };
    let service = until(
        async || server.admin.checkout().await,
        |service| {
            conditions(service) == [true, false, true]
                && service.summary.health.why.contains("region=eu")
        },
    )
    .await;

    assert_ne!(service.summary.health.condition, ServiceState::Normal);
    assert!(server.cli_ok("status checkout").await.contains("region=eu"));
    let history = async |label: &str| {
        server
            .admin
            .get(&format!("{CHECKOUT}/history?where={label}"))
            .await
    };
    for (label, has_failures) in [("region=eu", true), ("region=us", false)] {
        let failed = async || {
            let charts: History = history(label).await.read();
            charts
                .requests
                .map(|chart| chart.totals.get("failed").copied().unwrap_or(0))
        };
        assert_eq!(until(failed, Option::is_some).await > Some(0), has_failures);
    }
    history("region=ue").await.refused(404, "unknown_label");

    let notice = hook.notices_until("burn.start").await.pop().unwrap();
    assert!(notice.text.contains("in region=eu"), "{notice:?}");

    // The region's alert holds its own override past its time, and no other region's.
    for region in ["eu", "us"] {
        let shed = json!({ "where": { "region": region }, "for": "1s", "reason": "A test" });
        server
            .admin
            .post(&format!("{CHECKOUT}/priorities/p3/shed"), shed)
            .await
            .ok();
    }
    let states = async || {
        let service = server.admin.checkout().await;
        Vec::from_iter(
            service
                .overrides()
                .map(|active| (active.engaged.audience.to_string(), active.engaged.overdue)),
        )
    };
    until(states, |all| {
        *all == [(" where region=eu".to_owned(), true)]
    })
    .await;

    // The relief is measured in the region that the switch was engaged in.
    server
        .admin
        .engage("extras", json!({ "where": { "region": "eu" } }))
        .await;
    let burn = async || {
        server
            .admin
            .switch("extras")
            .await
            .last_use
            .and_then(|used| used.after?.burn)
    };
    assert!(until(burn, Option::is_some).await > Some(19.0));
}
