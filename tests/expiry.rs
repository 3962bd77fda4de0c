//! A timed override ends on time, unless its service would page without it.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use axum::http::{Request, Response};
use fusebox_agent::{Agent, Class, Priority};
use fusebox_api::{Action, OverrideResult, Service, ServiceState};
use reqwest::Method;
use serde_json::json;
use tokio::{task::JoinSet, time::sleep};
use tower::{Layer, ServiceExt, service_fn};

use crate::rig::{Server, until};

const POLICY: &str = "
dependencies: { db: { timeout: 1s, idempotent: true, retry: { max_attempts: 2, budget: { floor: 100/s } } } }
switches: { orders: { kind: kill }, extras: { kind: brownout } }
slos: { up: { target: 99%, degraded: bad } }
";

/// This service checks its kill switch when it starts, and uses that answer for every order.
const CHECKS_ONCE: &str = "checks-once";

/// Each kind of protective override, as a service's name and the route that engages it.
const KINDS: [(&str, &str); 6] = [
    ("kill", "switches/orders/engage"),
    (CHECKS_ONCE, "switches/orders/engage"),
    ("brownout", "switches/extras/engage"),
    ("shed", "priorities/p3/shed"),
    ("open", "breakers/db/open"),
    ("retries", "retries/db/stop"),
];

/// Serves an order, which every kind of override spoils. Its call to `db` succeeds only when it is
/// retried.
async fn order(agent: &Agent, earlier_check: Option<bool>) -> u16 {
    let _runs_extras = agent.switch("extras").allows();
    if !earlier_check.unwrap_or_else(|| agent.switch("orders").allows()) {
        return 503;
    }
    let has_tried = AtomicBool::new(false);
    let query = |_| {
        let is_retry = has_tried.swap(true, Relaxed);
        async move { if is_retry { Ok(()) } else { Err(()) } }
    };
    let answer = agent
        .dependency("db")
        .call(query)
        .classify(|_: &()| Class::CONNECT)
        .run()
        .await;
    if answer.is_ok() { 200 } else { 500 }
}

/// One request in four is an order. The rest touch no override, and fail while the service
/// `is_broken`.
async fn serve(agent: Agent, is_broken: bool, checks_once: bool) {
    let earlier_check = checks_once.then(|| agent.switch("orders").allows());
    let is_order = |path: &str| path == "/order";
    let layer = agent.inbound_layer().priority(move |head| {
        if is_order(head.uri.path()) {
            Priority::P3
        } else {
            Priority::P0
        }
    });
    let service = layer.layer(service_fn(move |request: Request<String>| {
        let agent = agent.clone();
        let usual = if is_broken { 500 } else { 200 };
        async move {
            let status = if is_order(request.uri().path()) {
                order(&agent, earlier_check).await
            } else {
                usual
            };
            Ok::<_, Infallible>(
                Response::builder()
                    .status(status)
                    .body(String::new())
                    .unwrap(),
            )
        }
    }));
    for path in ["/order", "/", "/", "/"].into_iter().cycle() {
        let request = Request::builder().uri(path).body(String::new()).unwrap();
        service.clone().oneshot(request).await.unwrap();
        sleep(Duration::from_millis(25)).await;
    }
}

/// Waits until the service pages, and has had this many requests. Gives their number.
async fn await_page(server: &Server, path: &str, requests: u64) -> u64 {
    let total = |service: &Service| {
        service
            .slos
            .first()
            .map_or(0, |slo| slo.alerts[0].short.total)
    };
    let is_paging = |service: &Service| {
        service.summary.health.condition == ServiceState::Burning && total(service) >= requests
    };
    total(
        &until(
            async || server.admin.get(path).await.read::<Service>(),
            is_paging,
        )
        .await,
    )
}

/// Engages each kind on a service of its own, waits until that pages, and lets the override's time
/// run out. Gives what the server then does with each. A service that `is_broken` pages before its
/// override is engaged.
async fn at_expiry(is_broken: bool) -> Vec<(&'static str, Action)> {
    let server = Server::start().await;
    let policies = KINDS.map(|(name, _)| format!("service: {name}{POLICY}"));
    server.admin.apply(&policies.join("---\n")).await.ok();
    let token = server
        .admin
        .token(json!({ "role": "agent", "environment": "production" }))
        .await;
    let mut serving = JoinSet::new();
    let mut agents = Vec::new();
    for (name, _) in KINDS {
        let agent = Agent::builder(name)
            .url(&server.url)
            .token(&token)
            .environment("production");
        let agent = agent.instance("one").start().await.unwrap();
        if is_broken {
            serving.spawn(serve(agent.clone(), is_broken, name == CHECKS_ONCE));
        }
        agents.push(agent);
    }

    let mut engaged = Vec::new();
    for ((name, route), agent) in KINDS.into_iter().zip(&agents) {
        let path = format!("/envs/production/services/{name}");
        let requests_before = if is_broken {
            await_page(&server, &path, 300).await
        } else {
            0
        };
        let terms = json!({ "for": "1h", "at_expiry": "release", "reason": "A test" });
        let flip: OverrideResult = server
            .admin
            .post(&format!("{path}/{route}"), terms)
            .await
            .read();
        let counts = async || {
            server
                .admin
                .get(&path)
                .await
                .read::<Service>()
                .summary
                .agents
        };
        until(counts, |counts| counts.current == 1).await;
        if !is_broken {
            serving.spawn(serve(agent.clone(), is_broken, name == CHECKS_ONCE));
        }
        engaged.push((name, path, flip.engaged.unwrap().id, requests_before));
    }

    for (_, path, id, requests_before) in &engaged {
        // A first report can page before its requests are in a step that has ended, and only such
        // steps are judged.
        await_page(&server, path, requests_before + 100).await;
        server
            .admin
            .send(
                Method::PATCH,
                &format!("{path}/overrides/{id}"),
                json!({ "for": "1s" }),
            )
            .await
            .ok();
    }
    let mut outcomes = Vec::new();
    for (name, ..) in engaged {
        let last_action = async || server.admin.audit(&format!("service={name}")).await[0].action;
        outcomes.push((
            name,
            until(last_action, |action| *action != Action::Change).await,
        ));
    }
    outcomes
}

#[tokio::test]
async fn no_override_is_held_by_the_page_that_it_causes() {
    assert_eq!(
        at_expiry(false).await,
        KINDS.map(|(name, _)| (name, Action::Expire))
    );
}

#[tokio::test]
async fn every_override_is_held_while_other_requests_fail_too() {
    assert_eq!(
        at_expiry(true).await,
        KINDS.map(|(name, _)| (name, Action::Overdue))
    );
}
