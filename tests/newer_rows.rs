//! Rows that a newer replica has stored, and that this release cannot read. Each is carried or
//! skipped alone.

use fusebox_api::{ReceiptState, ServiceState};
use serde_json::{Value, json};
use sqlx::{AnyConnection, Connection};

use crate::{
    receipts::ScriptedAgent,
    rig::{CHECKOUT, Server, checkout_agent, until},
    rollouts::propose,
};

const PRICING: &str = "/envs/production/services/pricing";

/// Runs `statements` as one change by another replica, which gives `checkout` a revision of an
/// unknown sort. Returns the revision's number when the server has it.
async fn change_as_a_newer_replica(server: &Server, statements: &str) -> u64 {
    let number = server.admin.checkout().await.summary.revision.number + 1;
    let change = format!(
        r#"BEGIN;
        UPDATE meta SET generation = generation + 1;
        INSERT INTO revisions (environment, service, number, id, saved_at, source_kind, source_id, source_name, action,
                               subject, applied, seats, awaited)
        VALUES ('production', 'checkout', {number}, 'newer{number}', 1, 'game_day', 'g', 'Friday drill', 'fault.inject',
                '{{"kind":"fault"}}', 0, '[[{{"name":"web","boot":"b"}},{{"stale_before":false,"answer":"deferred"}}]]', 0);
        {statements};
        INSERT INTO changes (generation, stamp, touched)
        SELECT generation, 'newer', '{{"services":[{{"environment":"production","name":"checkout"}}],"drills":true}}' FROM meta;
        COMMIT"#
    );
    server.database.execute(change.leak()).await;
    until(
        async || server.admin.checkout().await.summary.revision.number,
        |seen| *seen == number,
    )
    .await;
    number
}

async fn snapshot(server: &Server) -> Value {
    server
        .admin
        .get(&format!("{CHECKOUT}/snapshot"))
        .await
        .read()
}

async fn restart(server: &mut Server) {
    server.kill().await;
    server.start_again().await;
}

async fn assert_a_kill_switch_arrives(server: &Server) {
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.engage("new-orders", json!({})).await;
    until(
        async || agent.switch("new-orders").allows(),
        |allows| !allows,
    )
    .await;
    server.admin.release("new-orders").await;
    until(
        async || agent.switch("new-orders").allows(),
        |allows| *allows,
    )
    .await;
}

#[tokio::test]
async fn an_override_of_an_unknown_kind_is_sent_on_unchanged_and_survives_later_writes() {
    let mut server = Server::with_shop().await;
    let insert =
        "INSERT INTO overrides VALUES ('f1', 1, 'production', 'checkout', 'inject_delay', 'pricing', 25,
                      'game_day', 'g', 'Friday drill', 'A drill', 1, 4102444800000, 'release', 0, NULL, 2)";

    change_as_a_newer_replica(&server, insert).await;

    let stored = json!([{
        "id": "f1", "kind": "inject_delay", "target": "pricing", "percent": 25, "until": "2100-01-01T00:00:00Z",
    }]);
    assert_eq!(snapshot(&server).await["overrides"], stored);
    assert_eq!(
        server.admin.checkout().await.summary.state,
        ServiceState::Overridden
    );
    let status = server.cli("status checkout").await;
    assert!(
        status
            .out
            .contains(r#"Friday drill holds an override of kind "inject_delay""#),
        "{status:?}"
    );

    let handoff = server.cli("handoff").await.out;
    assert!(
        handoff.contains("Friday drill holds an override")
            && !handoff.contains("No override is engaged"),
        "{handoff}"
    );

    assert_a_kill_switch_arrives(&server).await;
    server.admin.apply("service: checkout").await.ok();
    assert_eq!(snapshot(&server).await["overrides"], stored);
    restart(&mut server).await;
    assert_eq!(snapshot(&server).await["overrides"], stored);
}

#[tokio::test]
async fn an_override_of_an_unknown_kind_is_listed_and_can_be_released() {
    let mut server = Server::with_shop().await;
    server
        .admin
        .post("/envs", json!({ "name": "eu" }))
        .await
        .ok();
    let insert =
        "INSERT INTO overrides VALUES ('f1', 1, 'production', 'checkout', 'inject_delay', 'new-orders', 25,
                      'game_day', 'g', 'Friday drill', 'A drill', 1, 4102444800000, 'release', 0, NULL, 2)";
    change_as_a_newer_replica(&server, insert).await;

    let list = server.admin.get("/envs/production/overrides").await.body;
    assert_eq!(
        [&list["unknown"][0]["id"], &list["unknown"][0]["kind"]],
        ["f1", "inject_delay"]
    );
    let release = "release checkout f1 --id --env production";
    for command in ["status", "status checkout"] {
        let out = server.cli(command).await.out;
        assert!(
            out.contains(release) && !out.contains("Nothing is engaged"),
            "{command}: {out}"
        );
    }
    assert!(server.cli("status --env eu").await.out.contains(release));
    assert!(server.admin.release("new-orders").await.warnings[0].contains(release));

    let ran = server.cli(release).await;

    assert_eq!(ran.status, 0, "{ran:?}");
    assert_eq!(
        server.admin.audit("").await[0].describe(),
        "released new-orders"
    );
    assert_eq!(server.cli("handoff").await.status, 0);
    for _ in 0..2 {
        assert_eq!(snapshot(&server).await["overrides"], json!([]));
        restart(&mut server).await;
    }
}

#[tokio::test]
async fn unknown_fields_of_a_rollout_are_written_back() {
    let server = Server::with_policy("dependencies: { db: { timeout: 60s } }").await;
    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    propose(
        &server.admin,
        "dependencies: { db: { timeout: 50s } }",
        json!({ "rollout": { "bake": "1d" } }),
    )
    .await
    .ok();
    // These name one field each of the rollout record, its plan, its stage, its observation, its
    // baseline and its events.
    let neighbours = ["passed", "bake_ms", "looks", "since", "figures", "words"];
    let updates = neighbours.map(|field| {
        format!(r#"UPDATE fates SET course = REPLACE(course, '"{field}":', '"new_{field}_x":7,"{field}":')"#)
    });
    change_as_a_newer_replica(&server, &updates.join(";")).await;

    server
        .admin
        .post(&format!("{CHECKOUT}/rollouts/2/pause"), json!({}))
        .await
        .ok();

    for field in neighbours {
        // This divides by zero, or writes a null, unless the rewritten row still has the field.
        let check = format!(
            r#"UPDATE meta SET generation = generation / (SELECT COUNT(*) FROM fates
               WHERE course LIKE '%"state":"paused"%' AND course LIKE '%"new_{field}_x":7%')"#
        );
        server.database.execute(check.leak()).await;
    }
}

#[tokio::test]
async fn a_kill_switch_with_an_unknown_owner_and_ending_is_held_and_keeps_those_words() {
    let server = Server::with_shop().await;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    let insert = "INSERT INTO overrides VALUES ('f1', 1, 'production', 'checkout', 'kill', 'new-orders', 100,
                      'game_day', 'g', 'Friday drill', 'A drill', 1, 2, 'ask_owner', 0, NULL, 2)";

    change_as_a_newer_replica(&server, insert).await;

    until(
        async || agent.switch("new-orders").allows(),
        |allows| !allows,
    )
    .await;
    until(
        async || server.admin.switch("new-orders").await.overrides,
        |all| all[0].engaged.overdue,
    )
    .await;
    // This divides by zero, or writes a null, unless the row still has both words.
    let check = "UPDATE overrides SET percent = 100 / (SELECT COUNT(*) FROM overrides
                     WHERE overdue = 1 AND source_kind = 'game_day' AND at_expiry = 'ask_owner')";
    server.database.execute(check).await;
    assert_eq!(server.admin.release("new-orders").await.released.len(), 1);
    until(
        async || agent.switch("new-orders").allows(),
        |allows| *allows,
    )
    .await;
}

#[tokio::test]
async fn unknown_words_in_receipts_versions_and_the_audit_log_are_listed_as_unknown() {
    let server = Server::with_shop().await;
    server.admin.apply("service: checkout").await.ok();
    let statements = "UPDATE fates SET fate = 'archived' WHERE fate = 'replaced';
        UPDATE policy_versions SET source_kind = 'pipeline';
        INSERT INTO audit (id, at, source_kind, source_id, source_name, action, environment, service, target, reason,
                           before_json, after_json)
        SELECT id + 1, at, 'game_day', 'g', 'Friday drill', 'fault.inject', environment, 'checkout', 'a/b', 'A drill', '', '{}'
        FROM audit ORDER BY id DESC LIMIT 1";

    let revision = change_as_a_newer_replica(&server, statements).await;

    let receipt = server
        .admin
        .get(&format!("{CHECKOUT}/receipts/{revision}"))
        .await
        .body;
    assert_eq!(receipt["state"], ReceiptState::Incomplete.as_str());
    assert_eq!(
        [&receipt["action"], &receipt["stragglers"][0]["instance"]],
        ["unknown", "web"]
    );
    let versions = server.admin.get(&format!("{CHECKOUT}/versions")).await.body;
    assert_eq!(
        [&versions["items"][0]["fate"], &versions["items"][1]["fate"]],
        ["stable", "unknown"]
    );
    assert_eq!(server.admin.audit("").await.len(), 4);
    let unknown = server.admin.audit("action=unknown").await;
    assert_eq!(
        unknown
            .iter()
            .map(|entry| entry.source.name.as_str())
            .collect::<Vec<_>>(),
        ["Friday drill"]
    );
    assert_eq!(server.cli("handoff").await.status, 0);
}

#[tokio::test]
async fn saving_an_answer_keeps_the_unknown_fields_and_answers_of_a_receipt() {
    let server = Server::with_shop().await;
    let awaited = json!({ "stale_before": false, "answer": "awaited" });
    let agent = |name: &str| json!({ "name": name, "boot": "first" });
    let deferred = json!([agent("deferring"), { "stale_before": false, "answer": "deferred" }]);
    let leaving = |answer: &str| {
        let seat = json!({ "stale_before": false, "answer": answer, "tries": 2 });
        json!([{ "name": "leaving", "boot": "first", "zone": "eu-1" }, seat])
    };
    let seats = json!([deferred, leaving("awaited"), [agent("web"), awaited]]);
    for name in ["leaving", "web"] {
        ScriptedAgent::new(&server.admin, name).acknowledge().await;
    }
    let update = format!(
        "UPDATE revisions SET seats = '{seats}', awaited = 1 WHERE action = 'fault.inject'"
    );
    let revision = change_as_a_newer_replica(&server, &update).await;

    ScriptedAgent::new(&server.admin, "leaving")
        .post("sign-off", json!({ "boot": "first" }))
        .await;
    let web = ScriptedAgent::new(&server.admin, "web");
    let mut status = web.status().await;
    status["sequence"] = 2.into();
    web.post("acks", status).await;

    let saved = async || -> Option<String> {
        let select = "SELECT seats FROM revisions WHERE service = 'checkout' AND number = $1 AND applied = 1";
        let mut database = AnyConnection::connect(&server.database.url).await.unwrap();
        sqlx::query_scalar(select)
            .bind(revision as i64)
            .fetch_optional(&mut database)
            .await
            .unwrap()
    };
    let saved = until(saved, Option::is_some).await.unwrap();
    assert_eq!(
        serde_json::from_str::<Value>(&saved).unwrap(),
        json!([deferred, leaving("never_came")])
    );
}

#[tokio::test]
async fn a_policy_with_an_unknown_word_is_sent_as_stored_and_its_kill_switch_still_works() {
    let mut server = Server::with_shop().await;
    let document = json!({
        "service": "checkout",
        "switches": { "new-orders": { "kind": "kill" }, "theme": { "kind": "experiment" } },
        "slos": { "fast": { "target": "two nines" } },
    });
    let statements = format!(
        "INSERT INTO policy_versions VALUES ('production', 'checkout', 2, '{document}', '{document}', 'user', 'u', 'u', 'r', 1);
         INSERT INTO fates (environment, service, version, fate) VALUES ('production', 'checkout', 2, 'stable');
         UPDATE services SET policy_version = 2 WHERE name = 'checkout'"
    );

    change_as_a_newer_replica(&server, &statements).await;

    for _ in 0..2 {
        assert_a_kill_switch_arrives(&server).await;
        assert_eq!(
            snapshot(&server).await["policy"],
            json!({ "version": 2, "document": document })
        );
        assert!(server.admin.switch("new-orders").await.declared);
        let service = server.admin.get(CHECKOUT).await.body;
        assert!(
            service["unreadable"]
                .to_string()
                .contains("part of policy version 2"),
            "{service}"
        );
        restart(&mut server).await;
    }
}

#[tokio::test]
async fn a_canary_keeps_its_candidate_when_the_rollout_is_in_an_unknown_state() {
    let server = Server::with_policy("dependencies: { db: { timeout: 60s } }").await;
    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    propose(
        &server.admin,
        "dependencies: { db: { timeout: 50s } }",
        json!({ "rollout": { "bake": "1d" } }),
    )
    .await
    .ok();
    let update =
        r#"UPDATE fates SET course = REPLACE(course, '"state":"running"', '"state":"soaking"')"#;

    change_as_a_newer_replica(&server, update).await;

    server.admin.await_current_agents(1).await;
    assert_eq!(
        server
            .admin
            .get(&format!("{CHECKOUT}/instances/one/policy"))
            .await
            .body["version"],
        2
    );
    let rollout = server
        .admin
        .get(&format!("{CHECKOUT}/rollouts/2"))
        .await
        .body;
    assert!(
        rollout["state"] == "paused" && rollout["why"].to_string().contains("newer server"),
        "{rollout}"
    );
}

#[tokio::test]
async fn unreadable_rows_of_every_other_table_stop_no_sync_no_list_and_no_start() {
    let mut server = Server::with_shop().await;
    let statements = r#"
        UPDATE services SET roster = '{"pages":1}', conflict = '"several"';
        INSERT INTO switch_uses VALUES ('production', 'checkout', 1, 'new-orders', 0, '[]');
        INSERT INTO stepped_releases VALUES ('production', 'checkout', 'recommendations', '{"curve":"linear"}');
        INSERT INTO targets (id, environment, service, url, interval_ms) VALUES ('t', 'production', 'pricing', 'pods', 5000);
        INSERT INTO alert_rules VALUES ('production', 'newer', '{"promql":"up"}');
        INSERT INTO handoff_notes VALUES ('n', 'production', 1, '{"voice":true}');
        INSERT INTO destinations (id, environment, name, form, url, secret, failures, retry_at, lost)
        VALUES ('d', 'production', 'pager', 'carrier_pigeon', 'loft', 's', 0, 0, 0);
        INSERT INTO environments (name, created_at) VALUES ('eu/west', 1);
        INSERT INTO services (environment, name, roster) VALUES ('production', 'team/basket', '[]');
        INSERT INTO changes (generation, stamp, touched) SELECT generation, 'newest', '{"services":"all"}' FROM meta;
        UPDATE meta SET generation = generation + 1"#;

    change_as_a_newer_replica(&server, statements).await;

    for _ in 0..2 {
        assert_a_kill_switch_arrives(&server).await;
        server.admin.get(PRICING).await.ok();
        for list in [
            "services",
            "overrides",
            "targets",
            "alert-rules",
            "destinations",
            "handoff",
        ] {
            server
                .admin
                .get(&format!("/envs/production/{list}"))
                .await
                .ok();
        }
        restart(&mut server).await;
    }
}
