//! Each stated limit, at it and just over it. Those of the policy file and of an agent are tested
//! beside their code.

use axum::{Router, extract::Path, routing::get};
use fusebox_api::{Target, TargetState};
use fusebox_shared::limits::MIB;
use futures_util::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    rig::{Answer, Api, CHECKOUT, Mock, Server, until},
    rollouts::propose,
};

const ENV: &str = "/envs/production";

/// One request of size `most` is taken, and one of the next size is refused in words that have
/// `said`.
async fn of_size(most: usize, said: &str, send: impl AsyncFn(usize) -> Answer) {
    let over = send(most + 1).await;
    assert!(
        (400..500).contains(&over.status) && over.body.to_string().contains(said),
        "{said}: {over:?}"
    );
    let at = send(most).await;
    assert_eq!(at.status, 200, "{said}: {}", at.body);
}

/// `most` can be added, and no more.
async fn in_number(most: usize, code: &str, add: impl AsyncFn(usize) -> Answer) {
    stream::iter(0..most)
        .for_each_concurrent(4, async |number| add(number).await.ok())
        .await;
    assert_eq!(add(most).await.body["code"], code);
}

async fn padded(api: &Api, path: &str, body: Value, bytes: usize) -> Answer {
    let text = body.to_string();
    Answer::to(
        api.request(Method::POST, &format!("/api/v1{path}"))
            .body(text.clone() + &" ".repeat(bytes - text.len())),
    )
    .await
}

fn status(more: Value) -> Value {
    let mut status = json!({ "boot": "b", "sequence": 1, "uptime_ms": 0, "agent_version": "0", "origin": "server" });
    status
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    status
}

fn named(number: usize, each: Value) -> Value {
    Value::from_iter((0..number).map(|number| (format!("n{number}"), each.clone())))
}

fn rule(name: usize, labels: usize) -> Value {
    json!({ "name": format!("r{name}"), "labels": named(labels, "x".into()), "service": "checkout", "switch": "recommendations", "percent": 5, "for": "1h" })
}

#[tokio::test]
async fn what_people_type() {
    let server = Server::with_shop().await;
    let (api, text) = (&server.admin, |length| "é".repeat(length));
    of_size(128, "at most 128", async |n| {
        api.post("/envs", json!({ "name": "n".repeat(n) })).await
    })
    .await;
    of_size(1000, "characters", async |n| {
        api.try_engage("new-orders", json!({ "reason": text(n) }))
            .await
    })
    .await;
    of_size(30 * 86_400, "30", async |n| {
        api.try_engage("new-orders", json!({ "for": format!("{n}s") }))
            .await
    })
    .await;
    of_size(10_000, "10000", async |n| {
        api.post(&format!("{ENV}/handoff/notes"), json!({ "text": text(n) }))
            .await
    })
    .await;
    of_size(20, "20", async |n| {
        api.post(&format!("{ENV}/alert-rules"), rule(0, n)).await
    })
    .await;
    let user = async |n: usize| {
        api.post(
            "/users",
            json!({ "name": format!("u{n}"), "role": "viewer", "password": text(n) }),
        )
        .await
    };
    of_size(1024, "1,024", user).await;
    assert_eq!((user(11).await.status, user(12).await.status), (422, 200));

    let plan = async |field: &str, value: String| {
        propose(
            api,
            "switches: { new-orders: { kind: kill } }",
            json!({ "rollout": { field: value } }),
        )
        .await
    };
    of_size(20, "20", async |n| {
        plan(
            "stages",
            Vec::from_iter((1..n).map(|n| n.to_string()).chain(["100%".into()])).join(","),
        )
        .await
    })
    .await;
    for (field, most) in [("bake", 30 * 86_400 - 1), ("deadline", 30 * 86_400)] {
        of_size(most, "30", async |n| plan(field, format!("{n}s")).await).await;
    }
}

#[tokio::test]
async fn bodies() {
    let server = Server::with_shop().await;
    let (api, instance) = (&server.admin, format!("{CHECKOUT}/instances/one"));
    of_size(MIB, "too_large", async |n| {
        padded(api, &format!("{instance}/reports"), status(json!({})), n).await
    })
    .await;
    of_size(MIB, "too_large", async |n| {
        padded(
            api,
            &format!("{CHECKOUT}/switches/new-orders/release"),
            json!({}),
            n,
        )
        .await
    })
    .await;
    let snapshot: Value = api.get(&format!("{CHECKOUT}/snapshot")).await.read();
    of_size(8 * MIB, "too_large", async |n| {
        padded(api, &format!("{instance}/conflict"), snapshot.clone(), n).await
    })
    .await;

    let file = |name: usize, bytes: usize| {
        let head = format!("service: s{name}\n#");
        json!({ "name": "p.yaml", "text": head.clone() + &"x".repeat(bytes - head.len()) })
    };
    let apply = async |files: Vec<Value>| {
        api.post(
            &format!("{ENV}/policies"),
            json!({ "files": files, "reason": "A test", "now": true }),
        )
        .await
    };
    of_size(MIB, "1 MiB", async |n| apply(vec![file(0, n)]).await).await;
    of_size(8 * MIB, "8 MiB", async |n| {
        apply(
            (0..15)
                .map(|name| file(name, MIB / 2))
                .chain([file(15, n - 15 * MIB / 2)])
                .collect(),
        )
        .await
    })
    .await;
    for (block, each, most) in [
        ("dependencies", json!({ "timeout": "1s" }), 500),
        ("switches", json!({ "kind": "kill" }), 500),
        ("slos", json!({ "target": "99%" }), 100),
    ] {
        of_size(most, &most.to_string(), async |n| {
            api.apply(&json!({ "service": block, block: named(n, each.clone()) }).to_string())
                .await
        })
        .await;
    }
}

#[tokio::test]
async fn what_an_agent_reports() {
    let server = Server::with_shop().await;
    let report = async |more| {
        server
            .admin
            .post(&format!("{CHECKOUT}/instances/one/reports"), status(more))
            .await
    };
    let counts = json!({ "percent": 0, "evaluations": 1, "degraded": 0 });
    of_size(1000, "1,000 switches", async |n| {
        report(json!({ "switches": named(n, counts.clone()) })).await
    })
    .await;
    of_size(600, "600 dependencies", async |n| {
        report(json!({ "dependencies": named(n, json!({})) })).await
    })
    .await;
    of_size(1_000_000_000, "a billion", async |n| {
        report(json!({ "dependencies": { "n0": { "counts": { "calls": n } } } })).await
    })
    .await;

    let more = |number| json!({ "dependencies": Value::from_iter((0..number).map(|number: usize| (format!("m{number}"), json!({})))) });
    for (number, dropped) in [(400, 0), (401, 1)] {
        report(more(number)).await.ok();
        assert_eq!(server.admin.checkout().await.dropped_names, dropped);
    }
}

#[tokio::test]
async fn a_scrape() {
    let server = Server::with_shop().await;
    let line = "http_server_requests_seconds_count{status=\"200\",uri=\"/\"} 1\n#";
    let answer = async move |Path(over): Path<usize>| {
        format!("{line}{}\n", "x".repeat(32 * MIB + over - line.len() - 1))
    };
    let target = Mock::start(Router::new().route("/{over}", get(answer))).await;
    let add = async |path: usize, seconds: usize| {
        let new = json!({ "service": format!("s{path}"), "url": format!("{}/{path}", target.url), "interval": format!("{seconds}s") });
        server.admin.post(&format!("{ENV}/targets"), new).await
    };
    of_size(60, "1m", async |seconds| add(0, seconds).await).await;
    assert_eq!((add(1, 4).await.status, add(1, 5).await.status), (422, 200));

    let states = async || {
        Vec::from_iter(
            server
                .admin
                .list::<Target>(&format!("{ENV}/targets"))
                .await
                .into_iter()
                .map(|target| target.health.state),
        )
    };
    until(states, |states| {
        *states == [TargetState::Up, TargetState::TooLarge]
    })
    .await;
}

#[tokio::test]
async fn notes_destinations_and_overrides() {
    let (server, hook) = (Server::with_shop().await, Mock::start(Router::new()).await);
    let api = &server.admin;
    let switches = named(500, json!({ "kind": "brownout", "tier": 1 }));
    api.apply(&json!({ "service": "wide", "switches": switches }).to_string())
        .await
        .ok();
    let bulk = json!({ "services": ["wide"], "tier": 1, "for": "1h", "reason": "A test" });
    for _ in 0..4 {
        api.post(&format!("{ENV}/bulk"), bulk.clone()).await.ok();
    }
    let one_more = api
        .post(
            &format!("{ENV}/services/wide/switches/n0/engage"),
            json!({ "for": "1h", "reason": "A test" }),
        )
        .await;
    one_more.refused(409, "too_many_overrides");

    in_number(100, "too_many_notes", async |_| {
        api.post(&format!("{ENV}/handoff/notes"), json!({ "text": "A note" }))
            .await
    })
    .await;
    let destination =
        |number| json!({ "name": format!("d{number}"), "url": hook.url, "form": "json" });
    in_number(20, "too_many_destinations", async |n| {
        api.post(&format!("{ENV}/destinations"), destination(n))
            .await
    })
    .await;
}

#[tokio::test]
#[ignore = "is slow"]
async fn at_length_rules_targets_agents_and_services() {
    let (server, target) = (Server::with_shop().await, Mock::start(Router::new()).await);
    let api = &server.admin;
    in_number(1000, "too_many_rules", async |n| {
        api.post(&format!("{ENV}/alert-rules"), rule(n, 1)).await
    })
    .await;
    in_number(50_000, "too_many_agents", async |n| {
        api.post(
            &format!("{CHECKOUT}/instances/i{n}/acks"),
            status(json!({})),
        )
        .await
    })
    .await;

    // Each new target has the server read them all, so most are put straight into the store.
    let server = Server::start().await;
    let new = |number| json!({ "service": "checkout", "url": format!("{}/{number}", target.url), "interval": "1m" });
    let add = async |number: usize| {
        server
            .admin
            .post(&format!("{ENV}/targets"), new(number))
            .await
    };
    add(4999).await.ok();
    let copies = "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 4997)
        INSERT INTO targets (id, environment, service, url, interval_ms)
        SELECT id || n, environment, service, url || '/' || n, interval_ms FROM targets, numbers";
    server.database.execute(copies).await;
    in_number(2, "too_many_targets", add).await;

    let server = Server::start().await;
    in_number(10_000, "too_many_services", async |n| {
        server
            .admin
            .post(
                &format!("{ENV}/services/s{n}/instances/one/acks"),
                status(json!({})),
            )
            .await
    })
    .await;
}
