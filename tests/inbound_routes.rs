//! Switches, priorities and deadlines on the routes of a service whose code knows nothing of Fusebox.

use fusebox_api::{ReceiptState, StragglerState};
use reqwest::Method;
use serde_json::json;

use crate::{
    receipts::ScriptedAgent,
    rig::{Answer, CHECKOUT, Reply, Server, Sidecar, Upstream, Wire, until},
};

const POLICY: &str = r#"
inbound:
  deadline: 30s
  routes:
    - { match: POST /orders/*, switch: new-orders }
    - match: GET /suggestions
      switch: suggestions
      degraded_response: { status: 200, body: { items: [] } }
    - { match: /hints, switch: suggestions }
    - { match: /search, priority: p3, deadline: 5s }
switches:
  new-orders: { kind: kill }
  suggestions: { kind: brownout }"#;

async fn start() -> (Server, Upstream, Sidecar) {
    let server = Server::with_policy(POLICY).await;
    let service = Upstream::start().await;
    let flags = format!("--inbound 127.0.0.1:0={} --key-header x-user", service.url);
    let sidecar = Sidecar::start(&server, &flags).await;
    (server, service, sidecar)
}

async fn send(sidecar: &Sidecar, method: Method, path: &str, user: &str) -> Answer {
    let request = sidecar.front.as_ref().unwrap().request(method, path);
    Answer::to(request.header("x-user", user)).await
}

#[tokio::test]
async fn a_kill_switch_stops_post_orders_in_any_spelling_while_get_orders_goes_on() {
    let (server, service, sidecar) = start().await;
    service.will(&[Reply::Status(200, "")]);
    send(&sidecar, Method::POST, "/orders", "ada").await.ok();
    assert_eq!(service.received().len(), 1);

    let flip = server.admin.engage("new-orders", json!({})).await;
    server.admin.delivered(&flip).await;

    let answer = send(&sidecar, Method::POST, "/orders", "ada").await;
    answer.refused(503, "switch");
    assert_eq!(answer.headers["fusebox-rejected"], "switch");
    for path in [
        "//orders",
        "/x/../orders",
        "/%6Frders/",
        "/Orders?x=1",
        "/orders;v=2",
        "/orders/..%2Fsearch",
        "/orders/..%2Fhints",
        "/a%2Fb/../orders",
        "http://shop.test/orders",
    ] {
        let mut wire = Wire::to(sidecar.front.as_ref().unwrap()).await;
        wire.send(&format!(
            "POST {path} HTTP/1.1\r\nhost: shop.test\r\ncontent-length: 0\r\n\r\n"
        ))
        .await;
        let head = wire.head().await;
        assert!(head.contains("fusebox-rejected: switch"), "{path}: {head}");
    }
    assert_eq!(service.received().len(), 0);
    send(&sidecar, Method::GET, "/orders", "ada").await.ok();
    assert_eq!(service.received().len(), 1);
    let affected = async || {
        send(&sidecar, Method::POST, "/orders", "ada").await;
        server
            .admin
            .receipt(&flip)
            .await
            .traffic
            .map(|traffic| traffic.affected)
    };
    until(affected, |affected| *affected > Some(0)).await;

    server
        .admin
        .delivered(&server.admin.release("new-orders").await)
        .await;
    send(&sidecar, Method::POST, "/orders", "ada").await.ok();
}

#[tokio::test]
async fn a_brownout_gives_the_same_users_the_routes_own_answer() {
    let (server, service, sidecar) = start().await;
    let flip = server
        .admin
        .engage("suggestions", json!({ "percent": 50 }))
        .await;
    server.admin.delivered(&flip).await;

    let degraded_users = async || {
        let mut users = Vec::new();
        for user in 0..40 {
            let answer = send(
                &sidecar,
                Method::GET,
                "/suggestions",
                &format!("user-{user}"),
            )
            .await;
            if answer.headers.contains_key("fusebox-degraded") {
                assert_eq!(answer.headers["content-type"], "application/json");
                assert_eq!((answer.status, answer.body), (200, json!({ "items": [] })));
                users.push(user);
            }
        }
        users
    };
    let users = degraded_users().await;

    assert!((10..30).contains(&users.len()), "{users:?}");
    assert_eq!(service.received().len(), 40 - users.len());
    assert_eq!(
        sidecar
            .metric("agent_requests_total{served=\"degraded\"}")
            .await,
        users.len() as f64
    );
    assert_eq!(degraded_users().await, users);
}

#[tokio::test]
async fn a_route_has_its_own_deadline_and_priority() {
    let (server, service, sidecar) = start().await;
    for (path, most) in [("/search", 5000), ("/other", 30_000)] {
        send(&sidecar, Method::GET, path, "ada").await.ok();
        let head = service.received().remove(0).head;
        let deadline = head
            .lines()
            .find_map(|line| line.strip_prefix("fusebox-deadline-ms: "));
        assert!(
            (most - 4000..=most).contains(&deadline.unwrap().parse::<u32>().unwrap()),
            "{head}"
        );
    }

    let terms = json!({ "for": "5m", "reason": "A test" });
    let shed = server
        .admin
        .post(&format!("{CHECKOUT}/priorities/p3/shed"), terms)
        .await;
    server.admin.delivered(&shed.read()).await;

    send(&sidecar, Method::GET, "/search", "ada")
        .await
        .refused(503, "shed");
    send(&sidecar, Method::GET, "/other", "ada").await.ok();
}

#[tokio::test]
async fn an_agent_that_does_not_know_routes_is_not_shown_as_obeying_their_switch() {
    let server = Server::with_policy(POLICY).await;
    let agent = ScriptedAgent::new(&server.admin, "old");
    let acknowledge = async |sequence: u64| {
        let mut status = agent.status().await;
        status["sequence"] = sequence.into();
        status["policy_version"] = 1.into();
        agent.post("acks", status).await;
    };
    acknowledge(1).await;

    let flip = server.admin.engage("new-orders", json!({})).await;
    acknowledge(2).await;

    let receipt = server.admin.receipt(&flip).await;
    assert_eq!(
        (receipt.state, receipt.stragglers[0].state),
        (ReceiptState::Incomplete, StragglerState::Rejected)
    );
    assert_eq!(
        receipt.stragglers[0].reason.as_deref(),
        Some("it is too old for the part of the policy that enforces new-orders: upgrade it")
    );
    let status = server.cli("status checkout").await.out;
    assert!(
        status.contains("it is too old for inbound.routes"),
        "{status}"
    );
}

#[tokio::test]
async fn an_engaged_switch_is_not_taken_off_its_route_without_a_word() {
    let unhooked = POLICY.replace(", switch: new-orders", "");
    let server = Server::with_policy(&unhooked).await;
    server.push(POLICY).await;
    server.admin.engage("new-orders", json!({})).await;

    let answer = server
        .admin
        .apply(&format!("service: checkout\n{unhooked}"))
        .await;
    let rollback = server.cli("rollback checkout --reason test").await;

    let why = answer.refused(409, "switch_engaged");
    assert!(
        why.contains("no route or dependency left that obeys new-orders"),
        "{why}"
    );
    assert!(
        rollback
            .out
            .contains("no route or dependency obeys new-orders"),
        "{rollback:?}"
    );
}

#[tokio::test]
async fn a_sidecar_that_rejected_the_policy_is_not_shown_as_obeying_its_switch() {
    let policy = POLICY.replace("deadline: 30s", "idempotency: {}");
    let server = Server::with_policy(&policy).await;
    let service = Upstream::start().await;
    let flags = format!("--inbound 127.0.0.1:0={}", service.url);
    let _sidecar = Sidecar::start_as(&server, "no-store", &flags, |_| {}).await;

    let flip = server.admin.engage("new-orders", json!({})).await;

    let receipt = until(
        async || server.admin.receipt(&flip).await,
        |receipt| receipt.state != ReceiptState::Delivering,
    )
    .await;
    assert_eq!(
        receipt.stragglers[0].reason.as_deref(),
        Some("it has rejected the policy that enforces new-orders")
    );
}
