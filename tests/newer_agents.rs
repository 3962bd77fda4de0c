//! Messages between agents, servers and replicas that hold words from a later release.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use fusebox_api::{Instance, InstanceState};
use serde_json::{Value, json};

use crate::{
    receipts::{ScriptedAgent, two_replicas},
    rig::{Api, CHECKOUT, Server, Sidecar, until},
};

async fn newer_status(agent: &ScriptedAgent) -> Value {
    let mut status = agent.status().await;
    let transition = |to: &str| json!({ "number": 1, "uptime_ms": 1, "to": to, "why": "A test" });
    status["origin"] = "relay".into();
    status["dependencies"] = json!({
        "pricing": { "breaker": "draining", "transitions": [transition("open"), transition("draining")] },
        "payments": { "breaker": "open", "counts": { "calls": 1, "mirrored": 1 }, "abilities": ["mirror"] },
    });
    status["inbound"] = json!({
        "keyed": false, "served": { "full": 1, "queued": 1 }, "slos": {},
        "shed": { "p0": { "all": 1, "part": 0 }, "p4": { "all": 1, "part": 1 } },
    });
    status["emergency"] = json!({ "new-orders": { "state": "quarantined", "percent": 100 } });
    status["switches"] = json!({ "banners": { "percent": 0, "evaluations": 1, "degraded": 0 } });
    status
}

async fn assert_the_rest_was_taken(api: &Api) {
    let instances = async || api.list::<Instance>(&format!("{CHECKOUT}/instances")).await;
    let instance = until(instances, |all| !all.is_empty()).await.remove(0);
    assert_eq!(
        (instance.state, instance.origin),
        (InstanceState::Current, None)
    );
    assert_eq!(instance.emergency["new-orders"].percent, 100);
    assert!(
        instance.warnings[0].ends_with(r#""draining", "p4", "quarantined", "relay""#),
        "{instance:?}"
    );
    assert_eq!(api.switch("banners").await.evaluated_by, 1);
}

#[tokio::test]
async fn a_newer_agents_unknown_words_are_passed_over_alone_and_named() {
    let server = Server::with_shop().await;
    let agent = ScriptedAgent::new(&server.admin, "newer");
    let mut status = newer_status(&agent).await;

    agent.post("reports", status.clone()).await;

    assert_the_rest_was_taken(&server.admin).await;
    status["uptime_ms"] = "long".into();
    server
        .admin
        .post(&format!("{CHECKOUT}/instances/newer/acks"), status)
        .await
        .refused(422, "invalid_field");
}

#[tokio::test]
async fn a_newer_agents_conflict_is_shown_with_the_overrides_that_this_server_does_not_know() {
    let server = Server::with_shop().await;
    let agent = ScriptedAgent::new(&server.admin, "newer");
    let kept = json!([{ "id": "a", "kind": "quarantine", "target": "search", "percent": 100 }]);
    let mut status = agent.status().await;
    status["ack"]["conflict"] = kept.clone();
    let mut snapshot: Value = server
        .admin
        .get(&format!("{CHECKOUT}/snapshot"))
        .await
        .read();
    snapshot["revision"] = json!({ "number": 50, "id": "lost" });
    snapshot["overrides"] = kept;

    agent.post("acks", status).await;
    agent.post("conflict", snapshot).await;

    let conflict = server.admin.checkout().await.conflict.unwrap();
    assert_eq!(
        (conflict.agents, conflict.differences[0].what.as_str()),
        (1, "quarantine on search")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_newer_replicas_unknown_words_and_lines_are_passed_over_alone() {
    let (_postgres, first, _second) = two_replicas().await;
    let status = newer_status(&ScriptedAgent::new(&first.admin, "newer")).await;
    let agent = json!({ "name": "newer", "boot": "first" });
    let mut batch = GzEncoder::new(Vec::new(), Compression::fast());
    for word in [
        json!({ "drained": agent }),
        json!({ "status": { "agent": agent, "status": status, "is_ack": true } }),
    ] {
        let service = json!({ "environment": "production", "name": "checkout" });
        let line =
            json!({ "service": service, "at": jiff::Timestamp::now().to_string(), "word": word });
        writeln!(batch, "{line}").unwrap();
    }
    let insert = format!(
        "INSERT INTO relay (at, replica, packed)
         VALUES (EXTRACT(EPOCH FROM clock_timestamp()) * 1e6, 'newer', decode('{}', 'hex'))",
        hex::encode(batch.finish().unwrap())
    );

    first.database.execute(insert.leak()).await;

    assert_the_rest_was_taken(&first.admin).await;
}

#[tokio::test]
async fn an_agent_passes_over_a_newer_servers_unknown_words_alone() {
    let server = Server::with_shop().await;
    let mut snapshot: Value = server
        .admin
        .get(&format!("{CHECKOUT}/snapshot"))
        .await
        .read();
    let retry =
        json!({ "errors": ["connect", "unavailable"], "backoff": { "jitter": "gaussian" } });
    snapshot["policy"]["document"] = json!({
        "service": "checkout",
        "dependencies": { "db": { "timeout": "1s", "idempotent": "reads", "retry": retry } },
        "switches": { "known": { "kind": "brownout" }, "later": { "kind": "experiment" } },
        "slos": { "up": { "target": "99%", "degraded": "half" } },
        "waive": { "a-later-rule": "A test" },
    });
    snapshot["overrides"] = json!([
        { "group": "with no id" },
        { "id": "a", "kind": "quarantine", "target": "known", "percent": 100 },
        { "id": "b", "kind": "kill", "target": "new-orders", "percent": 100 },
    ]);
    server.save("bootstrap.json", snapshot.to_string());
    server.front.cut();

    let sidecar = Sidecar::spawn(&mut Sidecar::command(
        &server,
        "any",
        "--bootstrap bootstrap.json",
    ))
    .await;

    assert_eq!(sidecar.flag("known").await.body["value"], true);
    assert_eq!(sidecar.flag("new-orders").await.body["value"], false);
}
