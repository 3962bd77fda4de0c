//! Walks the route table, and sends every write as a member of another team. A new route fails this
//! test until it has been given a request here.

use axum::Router;
use fusebox_api::{AlertsTaken, BulkReceipt};
use serde_json::{Value, json};

use super::{CHECKOUT_POLICY, handoff_of, member, team_token, two_teams};
use crate::{
    receipts::ScriptedAgent,
    rig::{Answer, Api, CHECKOUT, Hook, Mock, PASSWORD, Server, checkout_agent},
    rollouts::propose,
    routes::operations,
};

const PRODUCTION: &str = "/envs/production";

/// These change nothing but the caller's own account, or nothing at all.
const OWN_ACCOUNT: [&str; 3] = [
    "/api/v1/session/password",
    "/api/v1/sign-out",
    "/api/v1/envs/{env}/policies/diff",
];

/// Returns every write that needs credentials, with its method and the least role that it needs.
async fn writes(server: &Server) -> Vec<(String, String, String)> {
    let mut all = operations(server).await;
    all.retain(|(path, method, role)| {
        method != "GET" && role != "public" && !OWN_ACCOUNT.contains(&path.as_str())
    });
    all
}

/// One of each thing that team payments can own, so that every request has something to act on.
struct Belongings {
    ids: Value,
    status: Value,
    snapshot: Value,
    scraped: Mock,
    _hook: Hook,
}

impl Belongings {
    async fn make(server: &Server) -> Self {
        let admin = &server.admin;
        let id_of = async |route: &str, body| {
            let answer = admin.post(&format!("{PRODUCTION}/{route}"), body).await;
            answer.read::<Value>()["id"].take()
        };
        let scraped = Mock::start(Router::new()).await;
        let target = id_of(
            "targets",
            json!({ "service": "checkout", "url": format!("{}/first", scraped.url) }),
        )
        .await;
        let note = id_of(
            "handoff/notes",
            json!({ "text": "A note", "team": "payments" }),
        )
        .await;
        id_of("alert-rules", rule("slow")).await;

        let candidate = CHECKOUT_POLICY
            .replace("service: checkout\n", "")
            .replace("60s", "50s");
        propose(admin, &candidate, json!({ "rollout": { "bake": "1d" } }))
            .await
            .ok();
        let engaged = admin.engage("orders", json!({})).await.engaged.unwrap();
        let bulk: BulkReceipt = admin
            .post(&format!("{PRODUCTION}/bulk"), bulk())
            .await
            .read();
        let awake = member(server, "awake", "discovery", "operator").await;
        awake.engage("extras", json!({ "break_glass": true })).await;
        let handoff = handoff_of(admin, "payments").await;
        let glass = handoff.abnormal.iter().find_map(|item| item.glass_id());
        let grants: Vec<Value> = admin.list("/grants").await;
        admin.as_token("reader", "viewer").await;

        Self {
            ids: json!({
                "env": "production", "service": "checkout", "dependency": "db", "callee": "db",
                "switch": "extras", "priority": "p3", "instance": "one", "version": "2",
                "rule": "slow", "destination": "payments", "team": "payments", "user": "awake",
                "token": "reader", "grant": grants[0]["id"], "override": engaged.id,
                "bulk": bulk.change.id, "target": target, "note": note, "glass": glass.unwrap(),
            }),
            status: ScriptedAgent::new(admin, "one").status().await,
            snapshot: admin.get(&format!("{CHECKOUT}/snapshot")).await.read(),
            scraped,
            _hook: Hook::of_team(admin, "payments").await,
        }
    }

    fn path(&self, template: &str) -> String {
        let segments = template
            .split('/')
            .map(|segment| match segment.strip_prefix('{') {
                Some(name) => self.ids[name.trim_end_matches('}')].as_str().unwrap(),
                None => segment,
            });
        Vec::from_iter(segments).join("/")
    }

    /// Returns a body that the route accepts, and that is about team payments.
    fn body(&self, method: &str, template: &str) -> Value {
        let url = format!("{}/second", self.scraped.url);
        match (method, template.rsplit('/').next().unwrap()) {
            ("DELETE", _) => json!({}),
            (
                _,
                "restore" | "release" | "adopt" | "discard" | "retire" | "test" | "acknowledge"
                | "revoke" | "approve" | "pause" | "promote" | "resume" | "withdraw"
                | "access-review",
            ) => json!({}),
            (_, "engage" | "open" | "close" | "stop" | "shed") => {
                json!({ "for": "10m", "reason": "A test" })
            }
            (_, "{override}") => json!({ "for": "2h" }),
            (_, "steps") => json!({ "every": "1m" }),
            (_, "rollback") => json!({ "reason": "A test" }),
            (_, "bulk") => bulk(),
            (_, "policies" | "dry-run") => {
                let text = CHECKOUT_POLICY.replace("60s", "40s");
                json!({ "files": [{ "name": "p.yaml", "text": text }], "reason": "A test", "now": true })
            }
            (_, "alert-rules") => rule("another"),
            (_, "alerts") => {
                json!({ "alerts": [{ "status": "firing", "labels": { "alertname": "Slow" }, "startsAt": "2027-01-31T04:00:00Z" }] })
            }
            (_, "destinations") => json!({ "name": "second", "url": url, "team": "payments" }),
            (_, "targets") => json!({ "service": "checkout", "url": url }),
            (_, "rename") => json!({ "to": "basket" }),
            (_, "messages") => json!({ "relay": "edge", "messages": [] }),
            (_, "notes") if template.contains("timeline") => {
                json!({ "text": "A note", "service": "checkout" })
            }
            (_, "notes") => json!({ "text": "A note", "team": "payments" }),
            (_, "accept") => json!({ "mark": "any", "decisions": [], "team": "payments" }),
            (_, "acks" | "reports") => self.status.clone(),
            (_, "conflict") => self.snapshot.clone(),
            (_, "quotas") => json!({ "boot": "first", "quotas": [] }),
            (_, "sign-off") => json!({ "boot": "first" }),
            (_, "envs" | "teams") => json!({ "name": "another" }),
            (_, "{env}") => json!({ "needs_approval": true }),
            (_, "users") => json!({ "name": "another", "role": "admin", "password": PASSWORD }),
            (_, "{user}") => json!({ "role": "admin" }),
            (_, "tokens") => json!({ "role": "editor", "teams": ["payments"] }),
            (_, "grants") => {
                json!({ "holder_kind": "user", "holder": "awake", "role": "editor", "team": "payments" })
            }
            _ => panic!("this test has no request for {method} {template}"),
        }
    }

    async fn send(&self, api: &Api, method: &str, template: &str) -> Answer {
        let request = api.request(method.parse().unwrap(), &self.path(template));
        Answer::to(request.json(&self.body(method, template))).await
    }
}

fn rule(name: &str) -> Value {
    json!({ "name": name, "labels": { "alertname": "Slow" }, "service": "checkout", "switch": "extras", "percent": 50, "for": "1h" })
}

fn bulk() -> Value {
    json!({ "services": ["search", "checkout"], "tier": 1, "for": "1h", "reason": "A test" })
}

/// Returns everything that a write could change.
async fn state(admin: &Api) -> Vec<Value> {
    let mut all = Vec::new();
    for path in [
        "/audit",
        "/envs",
        "/users",
        "/tokens",
        "/teams",
        "/grants",
        "/envs/production/policies",
        "/envs/production/alert-rules",
    ] {
        all.push(admin.get(path).await.read());
    }
    for service in ["checkout", "search"] {
        let mut found: Value = admin
            .get(&format!("{PRODUCTION}/services/{service}"))
            .await
            .read();
        assert!(found["revision"].is_object());
        all.push(found["revision"].take());
        all.push(found["agents"]["total"].take());
        all.push(found["conflict"].take());
    }
    all
}

/// Returns clients that hold the highest role that can call a route, but only for one team or for
/// its one service.
async fn members(server: &Server, team: &str, service: &str) -> Vec<(&'static str, Api)> {
    let mut all = vec![("people", member(server, team, team, "admin").await)];
    for (kind, role) in [
        ("people", "admin"),
        ("agent", "agent"),
        ("alerter", "alerter"),
    ] {
        let of_service = json!({ "role": role, "service": service, "environment": "production" });
        for token in [
            team_token(server, role, team).await,
            server.admin.token(of_service).await,
        ] {
            all.push((kind, server.admin.bearing(&token)));
        }
    }
    all
}

fn able_to_call<'a>(members: &'a [(&str, Api)], role: &str) -> impl Iterator<Item = &'a Api> {
    let wanted = match role {
        "agent" => "agent",
        "alerter" => "alerter",
        _ => "people",
    };
    members
        .iter()
        .filter(move |(kind, _)| *kind == wanted)
        .map(|(_, api)| api)
}

#[tokio::test]
async fn every_write_refuses_a_member_of_another_team_and_changes_nothing() {
    let server = two_teams().await;
    let token = server.admin.agent_token().await;
    let mut agents = Vec::new();
    for name in ["first", "second"] {
        agents.push(
            checkout_agent(&server.url, &token, name)
                .start()
                .await
                .unwrap(),
        );
    }
    server.admin.await_current_agents(2).await;
    let belongings = Belongings::make(&server).await;
    let outsiders = members(&server, "discovery", "search").await;
    let owners = members(&server, "payments", "checkout").await;
    let before = state(&server.admin).await;

    let writes = writes(&server).await;
    for (template, method, role) in &writes {
        for outsider in able_to_call(&outsiders, role) {
            let answer = belongings.send(outsider, method, template).await;
            if role == "alerter" {
                // One group of alerts can match the rules of many teams, so each has its own outcome.
                let outcome = answer.read::<AlertsTaken>().rules.remove(0);
                assert!(
                    !outcome.engaged && outcome.why.contains("payments"),
                    "{outcome:?}"
                );
            } else {
                assert_eq!(answer.status, 403, "{method} {template}: {}", answer.body);
            }
        }
        assert_eq!(state(&server.admin).await, before, "{method} {template}");
    }

    // The same requests pass for the owners, so it was the team that made the difference. They now
    // undo each other, and so some find nothing left to act on.
    server
        .cli_ok("team add discovery payments --role operator")
        .await;
    for (template, method, role) in &writes {
        let owner = able_to_call(&owners, role).next().unwrap();
        let answer = belongings.send(owner, method, template).await;
        let belongs_to_a_team = template.contains("/envs/{env}/") && !template.contains("/relay/");
        let expected: &[u16] = if belongs_to_a_team {
            &[200, 404, 409]
        } else {
            &[403]
        };
        assert!(
            expected.contains(&answer.status),
            "{method} {template}: {answer:?}"
        );
    }
}

#[tokio::test]
async fn so_does_every_write_that_only_the_demo_has() {
    let demo = Server::demo().await;
    let outsider = member(&demo, "ana", "shop", "admin").await;
    let audited = demo.admin.audit("").await;
    let mut writes = writes(&demo).await;
    writes.retain(|(path, ..)| path.contains("/demo/"));
    assert!(!writes.is_empty());

    for (template, method, _) in writes {
        let body = match template.rsplit('/').next().unwrap() {
            "fault" => json!({ "fault": "failing" }),
            _ => json!({ "lesson": fusebox_api::Lesson::ALL[0] }),
        };
        let request = outsider.request(
            method.parse().unwrap(),
            &template.replace("{service}", "checkout"),
        );
        Answer::to(request.json(&body))
            .await
            .refused(403, "forbidden");
    }
    assert_eq!(demo.admin.audit("").await, audited);
}
