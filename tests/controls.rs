//! The overrides that are not on switches, and what the server says of a service's calls.

use fusebox_agent::{Agent, Cause, Class, Rejection};
use fusebox_api::{OverrideResult, ServiceState};
use serde_json::json;
use tower::Layer;

use crate::rig::{CHECKOUT, Server, checkout_agent, until};

const POLICY: &str = "switches: { db: { kind: kill } }
dependencies: { db: { timeout: 60s, idempotent: true, retry: { budget: none }, breaker: { min_calls: 4, open_for: 1h } } }";

async fn rig(policy: &str) -> (Server, Agent) {
    let server = Server::with_policy(policy).await;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    (server, agent)
}

/// How a call that would fail ends, and how many attempts it makes.
async fn fail(agent: &Agent) -> (Cause, u32) {
    let (db, mut attempts) = (agent.dependency("db"), 0);
    let call = db.call(|attempt| {
        attempts = attempt.number;
        std::future::ready(Err::<(), _>(()))
    });
    (
        call.classify(|()| Class::CONNECT)
            .run()
            .await
            .unwrap_err()
            .cause(),
        attempts,
    )
}

const REFUSED: (Cause, u32) = (Cause::Rejected(Rejection::Breaker), 0);

async fn ok(server: &Server, command: &str) -> String {
    let ran = server.cli(&format!("{command} --reason test --wait")).await;
    assert_eq!(ran.status, 0, "{ran:?}");
    ran.out + &ran.err
}

#[tokio::test]
async fn a_breaker_is_forced_and_retries_are_stopped_from_the_command_line() {
    let (server, agent) = rig(POLICY).await;
    assert!(
        ok(&server, "breaker open checkout db --for 1h")
            .await
            .contains("checkout / db breaker in production is set to FORCED OPEN")
    );
    assert_eq!(
        (fail(&agent).await, agent.switch("db").allows()),
        (REFUSED, true)
    );
    assert_eq!(
        server.admin.checkout().await.summary.state,
        ServiceState::Overridden
    );
    assert!(
        ok(&server, "release checkout db")
            .await
            .contains("nothing changed"),
        "the switch is another thing"
    );
    assert!(
        ok(&server, "breaker extend checkout db --for 2h")
            .await
            .contains("runs for 2 h")
    );
    ok(&server, "breaker release checkout db").await;

    ok(&server, "retries stop checkout db --for 1h").await;
    assert_eq!(fail(&agent).await, (Cause::Connect, 1));
    ok(&server, "retries release checkout db").await;
    assert_eq!(
        [fail(&agent).await, fail(&agent).await],
        [(Cause::Connect, 3), REFUSED]
    );

    assert!(
        ok(&server, "breaker close checkout db --for 1h")
            .await
            .contains("removes a safeguard")
    );
    assert_eq!(fail(&agent).await, (Cause::Connect, 3));
    assert_eq!(
        server.admin.audit("").await[0].describe(),
        "forced the breaker for db closed for 1 h"
    );
    server
        .push(&POLICY.replace("switches: { db: { kind: kill } }", ""))
        .await;
}

#[tokio::test]
async fn forcing_open_outranks_forcing_closed_and_its_receipt_shows_the_refused_calls() {
    let (server, agent) = rig(POLICY).await;
    let (other, terms) = (
        server.admin.as_token("other", "operator").await,
        json!({ "for": "1h", "reason": "A test" }),
    );
    let open: OverrideResult = other
        .post(&format!("{CHECKOUT}/breakers/db/open"), terms)
        .await
        .read();

    assert!(
        ok(&server, "breaker close checkout db --for 1h")
            .await
            .contains("other still holds db breaker at FORCED OPEN")
    );

    let traffic = async || {
        assert_eq!(fail(&agent).await, REFUSED);
        server.admin.receipt(&open).await.traffic
    };
    until(traffic, |seen| {
        seen.is_some_and(|seen| seen.total > 0 && seen.affected == seen.total)
    })
    .await;
}

#[tokio::test]
async fn a_breaker_forced_closed_ends_on_time_with_the_server_dead() {
    let (mut server, agent) = rig(POLICY).await;
    until(async || fail(&agent).await, |ended| *ended == REFUSED).await;
    ok(&server, "breaker close checkout db --for 8s").await;
    server.kill().await;
    assert_ne!(fail(&agent).await, REFUSED);
    until(async || fail(&agent).await, |ended| *ended == REFUSED).await;
}

#[tokio::test]
async fn terms_that_make_no_sense_and_unknown_names_are_refused() {
    let server = Server::with_shop().await;
    for (route, field, value, status, code) in [
        (
            "breakers/pricing/close",
            "at_expiry",
            json!("hold"),
            422,
            "invalid_field",
        ),
        (
            "breakers/pricing/open",
            "percent",
            json!(50),
            422,
            "invalid_field",
        ),
        (
            "retries/prising/stop",
            "percent",
            json!(100),
            404,
            "unknown_dependency",
        ),
        (
            "breakers/new-orders/open",
            "percent",
            json!(100),
            404,
            "unknown_dependency",
        ),
        (
            "priorities/p4/shed",
            "percent",
            json!(100),
            404,
            "unknown_priority",
        ),
    ] {
        let terms = json!({ "for": "1h", "reason": "A test", field: value });
        server
            .admin
            .post(&format!("{CHECKOUT}/{route}"), terms)
            .await
            .refused(status, code);
    }
    let ran = server
        .cli("breaker close checkout pricing --for 1h --reason test")
        .await;
    assert!(
        ran.status == 0 && ran.err.contains("No live agent calls pricing"),
        "{ran:?}"
    );
    assert_eq!(
        server
            .cli("breaker change checkout pricing --at-expiry hold")
            .await
            .status,
        1
    );
}

#[tokio::test]
async fn undeclared_dependencies_and_unenforced_fields_are_flagged() {
    let (server, agent) = rig("inbound: { rate_limit: { rate: 9/s, per_key: true } }
dependencies:
  db: { timeout: 1s, idempotent: keyed, connect_timeout: 1s, hedge: { after: p95 }, fallback: { max_staleness: 1m } }").await;
    let flagged = async |expected: &[&str]| {
        let fields = async || {
            server
                .admin
                .checkout()
                .await
                .unenforced
                .into_iter()
                .map(|unenforced| unenforced.field.replace("dependencies.", ""))
                .collect::<Vec<_>>()
        };
        until(fields, |fields| fields == expected).await;
    };
    flagged(&["inbound", "db"]).await;

    let (db, _, _) = (
        agent.dependency("db"),
        agent.dependency("cache"),
        agent.inbound_layer().layer(()),
    );
    flagged(&[
        "inbound.rate_limit.per_key",
        "db.idempotent",
        "db.connect_timeout",
        "db.hedge",
        "db.fallback",
    ])
    .await;
    assert!(
        server
            .cli("status checkout")
            .await
            .out
            .contains("cache (undeclared)")
    );

    db.call(|_| async { Ok::<_, ()>(()) })
        .keyed()
        .run_or(|| ())
        .await
        .unwrap();
    let _ = (
        db.connect_layer(),
        agent.inbound_layer().key(|_| 0).layer(()),
    );
    flagged(&["db.hedge", "db.fallback.max_staleness"]).await;
}

#[tokio::test]
async fn a_routes_unenforced_fields_are_flagged_until_its_calls_are_http() {
    let (server, agent) = rig("dependencies:
  db:
    timeout: 1s
    routes: [{ name: item, match: /item, idempotent: keyed, cache: { fresh_for: 1s } }]")
    .await;
    let flagged = async |expected: &[&str]| {
        let fields = async || {
            let all = server.admin.checkout().await.unenforced.into_iter();
            Vec::from_iter(all.map(|unenforced| unenforced.field.replace("dependencies.", "")))
        };
        until(fields, |fields| fields == expected).await;
    };
    flagged(&["db"]).await;

    let db = agent.dependency("db");
    flagged(&[
        "db.routes.item.idempotent",
        "db.routes.item.cache",
        "db.routes",
    ])
    .await;

    let _layer = db.http_layer();
    flagged(&[]).await;
}
