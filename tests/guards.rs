//! A guard keeps everyone from taking both ways out at once.

use fusebox_api::{Action, AlertsTaken};
use serde_json::json;

use crate::rig::{CHECKOUT, Postgres, Server, checkout_agent, until};

const GUARDED: &str = "dependencies: { db: { timeout: 1s }, replica: { timeout: 1s } }
switches: { provider-a: { kind: brownout, tier: 1 }, provider-b: { kind: brownout, tier: 1 } }
guards:
  - { at_most: 1, of: [provider-a, provider-b], because: One provider must take payments. }
  - { at_most: 1, of: [db, replica], because: Orders must be readable. }
";

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_replicas_that_engage_both_halves_at_once_let_exactly_one_through() {
    let postgres = Postgres::start().await;
    let first = Server::on(postgres.database().await, &[]).await;
    first.push(GUARDED).await;
    let second = first.replica().await;

    for round in 0..30 {
        // A bulk change is worked out before it takes the write lock, so it has its own way to race.
        let [one, other] = if round % 2 == 0 {
            ["switches/provider-a/engage", "switches/provider-b/engage"]
                .map(|route| format!("{CHECKOUT}/{route}"))
        } else {
            ["db", "replica"]
                .map(|callee| format!("/envs/production/callers/{callee}/breakers/open"))
        };
        let body = json!({ "for": "1h", "reason": "A test" });
        let (one, other) = tokio::join!(
            first.admin.post(&one, body.clone()),
            second.admin.post(&other, body)
        );

        let (winner, passed, refused) = if one.status == 200 {
            (&first, one, other)
        } else {
            (&second, other, one)
        };
        passed.ok();
        refused.refused(409, "guarded");
        let service = winner.admin.checkout().await;
        let engaged: Vec<_> = service.overrides().collect();
        assert_eq!(engaged.len(), 1);
        winner
            .admin
            .post(
                &format!("{CHECKOUT}/overrides/{}/release", engaged[0].engaged.id),
                json!({}),
            )
            .await
            .ok();
    }
}

#[tokio::test]
async fn it_refuses_people_bulk_changes_and_alert_rules_and_only_a_person_can_force_it() {
    let server = Server::with_policy(GUARDED).await;
    server
        .cli("bulk engage checkout --tier 1 --for 1h --reason Test")
        .await
        .failed_with("One provider must take payments");
    assert_eq!(server.admin.checkout().await.overrides().count(), 0);

    server.admin.engage("provider-a", json!({})).await;
    server
        .cli("engage checkout provider-b --for 1h --reason Test")
        .await
        .failed_with("add --force");
    server
        .cli_ok("rule add slow checkout provider-b --label alertname=Slow --percent 50 --for 30m")
        .await;
    let alerter = server
        .admin
        .token(json!({ "role": "alerter", "environment": "production" }))
        .await;
    let alerts = json!({ "alerts": [{ "status": "firing", "labels": { "alertname": "Slow" }, "startsAt": "2027-01-31T04:00:00Z" }] });
    let taken: AlertsTaken = server
        .admin
        .bearing(&alerter)
        .post("/envs/production/alerts", alerts)
        .await
        .read();
    assert!(
        !taken.rules[0].engaged && taken.rules[0].why.contains("guard"),
        "{taken:?}"
    );
    let script = server.admin.as_token("script", "operator").await;
    script
        .try_engage("provider-b", json!({ "force": true }))
        .await
        .refused(409, "guarded");
    assert_eq!(server.admin.checkout().await.overrides().count(), 1);

    server.admin.add_user("ana", "operator").await;
    server
        .admin
        .signed_in("ana")
        .await
        .engage("provider-b", json!({ "force": true }))
        .await;
    let entry = server
        .admin
        .audit("action=override.pass_guard")
        .await
        .remove(0);
    assert_eq!(
        (entry.action, entry.source.name.as_str()),
        (Action::PassGuard, "ana")
    );
}

#[tokio::test]
async fn each_half_may_be_out_of_use_in_a_different_region() {
    let server = Server::with_policy(GUARDED).await;
    let script = server.admin.as_token("script", "operator").await;
    let only = |region: &str| json!({ "where": { "region": region }, "force": true });

    script.engage("provider-a", only("eu")).await;
    script.engage("provider-b", only("us")).await;

    script
        .try_engage("provider-b", only("eu"))
        .await
        .refused(409, "guarded");
    script
        .try_engage("provider-b", json!({ "keys": ["acme"] }))
        .await
        .refused(409, "guarded");
}

#[tokio::test]
async fn it_counts_a_dependencys_own_switch_and_is_named_before_labels_that_nobody_has() {
    let server = Server::with_policy(&GUARDED.replace(
        "replica: { timeout",
        "replica: { switch: provider-b, timeout",
    ))
    .await;
    server
        .cli_ok("breaker open checkout db --for 1h --reason Test")
        .await;

    let refusal = server
        .admin
        .try_engage("provider-b", json!({ "where": { "region": "eu" } }))
        .await;

    assert!(
        refusal
            .refused(409, "guarded")
            .contains("Orders must be readable")
    );
}

#[tokio::test]
async fn it_counts_what_agents_hold_after_a_restore_and_a_rollback_says_that_it_drops_it() {
    let mut server = Server::with_policy(GUARDED.split("guards:").next().unwrap()).await;
    server.push(GUARDED).await;
    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    server.cli_ok("backup old.gz").await;
    server
        .cli_ok("engage checkout provider-a --for 1h --reason Test --wait")
        .await;
    server.restore("old.gz").await;
    until(
        async || server.admin.checkout().await.conflict.is_some(),
        |is_so| *is_so,
    )
    .await;

    server
        .admin
        .try_engage("provider-b", json!({}))
        .await
        .refused(409, "guarded");

    server.cli_ok("conflict adopt checkout").await;
    let printed = server
        .cli_ok("rollback checkout --to 1 --reason Test")
        .await;
    assert!(
        printed.contains("lacks the guard on provider-a and provider-b"),
        "{printed}"
    );
}
