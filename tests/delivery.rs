//! From a saved change to the agents that obey it, and the receipt that says so.

use std::collections::BTreeSet;

use fusebox_agent::{Agent, SwitchState};
use fusebox_api::{Instance, InstanceState, ReceiptState, ServiceState, StragglerState};
use serde_json::json;

use crate::rig::{CHECKOUT, Proxy, Server, checkout_agent, until};

async fn agents(server: &Server, number: u32) -> Vec<Agent> {
    let (token, mut agents) = (server.admin.agent_token().await, Vec::new());
    for n in 1..=number {
        agents.push(
            checkout_agent(&server.url, &token, &format!("checkout-{n}"))
                .start()
                .await
                .unwrap(),
        );
    }
    server.admin.await_current_agents(number).await;
    agents
}

fn degraded_keys(agent: &Agent) -> BTreeSet<u32> {
    (0..10_000)
        .filter(|n| {
            !agent
                .switch("recommendations")
                .allows_for(format!("user-{n}"))
        })
        .collect()
}

#[tokio::test]
async fn a_share_degrades_the_same_keys_on_every_agent_and_a_larger_share_includes_them() {
    let server = Server::with_shop().await;
    let agents = agents(&server, 3).await;
    let keys_at = async |percent: u32| {
        server
            .admin
            .delivered(
                &server
                    .admin
                    .engage("recommendations", json!({ "percent": percent }))
                    .await,
            )
            .await;
        let keys = degraded_keys(&agents[0]);
        assert!(agents.iter().all(|agent| degraded_keys(agent) == keys));
        println!("{percent}% degrades {} of 10,000 keys", keys.len());
        keys
    };

    let (quarter, half) = (keys_at(25).await, keys_at(50).await);

    assert!((2_300..=2_700).contains(&quarter.len()) && (4_800..=5_200).contains(&half.len()));
    assert!(quarter.is_subset(&half));
}

#[tokio::test]
async fn a_receipt_counts_agents_and_then_only_the_checks_made_since() {
    let server = Server::with_shop().await;
    let agents = agents(&server, 3).await;
    let check = || {
        agents
            .iter()
            .filter(|agent| !agent.switch("recommendations").allows())
            .count()
    };
    assert_eq!(check(), 0);

    let flip = server.admin.engage("recommendations", json!({})).await;
    assert_eq!(
        server.admin.delivered(&flip).await.headline(),
        "Applied on 3 of 3 agents"
    );

    let traffic = async || {
        assert_eq!(check(), 3);
        server.admin.receipt(&flip).await.traffic
    };
    let traffic = until(traffic, |seen| {
        seen.is_some_and(|seen| seen.agents == 3 && seen.total > 0)
    })
    .await;
    assert_eq!(
        traffic.map(|traffic| traffic.affected),
        traffic.map(|traffic| traffic.total)
    );

    server
        .admin
        .delivered(&server.admin.release("recommendations").await)
        .await;
    assert_eq!(check(), 0);
    assert!(server.admin.receipt(&flip).await.superseded);
}

#[tokio::test]
async fn a_black_holed_agent_is_named_as_stale_and_the_receipt_never_says_complete() {
    let server = Server::with_shop().await;
    let (admin, _healthy) = (&server.admin, agents(&server, 2).await);
    let way = Proxy::to(&server.url).await;
    let lost = checkout_agent(&way.url(), &admin.agent_token().await, "lost")
        .start()
        .await
        .unwrap();
    admin.await_current_agents(3).await;
    let retire = async |name| {
        admin
            .post(&format!("{CHECKOUT}/instances/{name}/retire"), json!({}))
            .await
    };

    way.black_hole();
    let flip = admin.engage("new-orders", json!({})).await;

    let never_complete = async || {
        let receipt = admin.receipt(&flip).await;
        assert_ne!(receipt.state, ReceiptState::Complete);
        receipt
    };
    let receipt = until(never_complete, |receipt| {
        receipt
            .stragglers
            .iter()
            .any(|one| one.state == StragglerState::Stale)
    })
    .await;
    let named: Vec<_> = receipt
        .stragglers
        .iter()
        .map(|one| one.instance.as_str())
        .collect();
    assert_eq!(
        (receipt.applied, receipt.agents, named),
        (2, 3, vec!["lost"])
    );
    assert_eq!(lost.switch("new-orders").state(), SwitchState::Normal);

    assert_eq!(
        retire("checkout-1").await.status,
        409,
        "a live instance cannot be retired"
    );
    retire("lost").await.ok();
    assert_eq!(
        never_complete().await.headline(),
        "2 applied, 1 never confirmed"
    );
}

#[tokio::test]
async fn an_agent_that_comes_back_gets_what_it_missed() {
    let server = Server::with_shop().await;
    let way = Proxy::to(&server.url).await;
    let agent = checkout_agent(&way.url(), &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;

    way.cut();
    let flip = server.admin.engage("new-orders", json!({})).await;
    let waited = server
        .cli("engage checkout recommendations --for 1h --reason test --wait --timeout 1s")
        .await;
    assert!(
        waited.status == 1 && waited.out.contains("0 of 1 agent applied"),
        "{waited:?}"
    );
    way.lead_to(&server.url);

    server.admin.delivered(&flip).await;
    assert_eq!(agent.switch("new-orders").state(), SwitchState::Killed);
}

#[tokio::test]
async fn an_agent_that_rejects_an_override_is_named_with_its_reason() {
    let server = Server::with_shop().await;
    let _agent = agents(&server, 1).await;
    let path = format!("{CHECKOUT}/instances/older");
    let _stream = server
        .admin
        .request(
            reqwest::Method::GET,
            &format!("/api/v1{path}/stream?boot=a"),
        )
        .send()
        .await;
    let flip = server.admin.engage("new-orders", json!({})).await;

    let rejected = json!([{ "id": flip.engaged.as_ref().unwrap().id, "reason": "unknown kind" }]);
    let ack = json!({ "revision": server.admin.checkout().await.summary.revision, "overrides_rejected": rejected });
    let status = json!({
        "boot": "a", "sequence": 1, "uptime_ms": 1, "agent_version": "0.0.1", "origin": "server", "ack": ack,
        "switches": {}, "emergency": {}, "warnings": [], "a_field_from_a_later_release": 1,
    });
    server
        .admin
        .post(&format!("{path}/acks"), status)
        .await
        .ok();

    let receipt = until(
        async || server.admin.receipt(&flip).await,
        |receipt| receipt.state == ReceiptState::Incomplete,
    )
    .await;
    assert_eq!(receipt.headline(), "1 applied, 1 rejected");
    assert_eq!(
        receipt.stragglers[0].explanation(),
        "rejected it: unknown kind"
    );
    let instances: Vec<Instance> = server.admin.list(&format!("{CHECKOUT}/instances")).await;
    assert!(
        instances
            .iter()
            .any(|instance| instance.name.as_str() == "older"
                && instance.state == InstanceState::Rejecting)
    );
}

#[tokio::test]
async fn an_agent_that_signs_off_leaves_the_count() {
    let server = Server::with_shop().await;
    agents(&server, 1).await[0].sign_off().await;
    until(
        async || server.admin.checkout().await.summary.state,
        |state| *state == ServiceState::NoAgents,
    )
    .await;

    let flip = server.admin.engage("new-orders", json!({})).await;
    assert_eq!(flip.receipt.unwrap().state, ReceiptState::NoAgents);
    assert!(flip.warnings[0].starts_with("No live agent has checked new-orders"));
}

#[tokio::test]
async fn a_switch_that_only_agents_know_can_be_engaged() {
    let server = Server::start().await;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    assert!(agent.switch("banners").allows());
    until(
        async || server.admin.get(CHECKOUT).await.body,
        |service| service["switches"][0]["declared"] == false,
    )
    .await;

    server
        .admin
        .delivered(&server.admin.engage("banners", json!({})).await)
        .await;

    assert!(!agent.switch("banners").allows());
}
