//! One `apply` of many services, some of which are in the middle of something.

use fusebox_agent::Agent;
use fusebox_api::{Applied, RolloutState, Service, VersionStatus, VersionSummary};
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::{
    rig::{CHECKOUT, Server, checkout_agent, until},
    rollouts::{propose, rollout},
};

fn timeout_of(seconds: u32) -> String {
    format!("dependencies: {{ db: {{ timeout: {seconds}s }} }}\n")
}

/// A policy for `checkout`, between those of two other services.
fn file(checkout_seconds: u32, others_seconds: u32) -> String {
    let own = timeout_of(checkout_seconds);
    let others = timeout_of(others_seconds);
    format!("service: basket\n{others}---\nservice: checkout\n{own}---\nservice: search\n{others}")
}

/// Version 1 of `checkout` has a timeout of 60 s. Version 2, with 50 s, waits for traffic on an
/// idle canary.
async fn with_an_idle_rollout() -> (Server, Agent) {
    let server = Server::with_policy(&timeout_of(60)).await;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "idle")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    propose(
        &server.admin,
        &timeout_of(50),
        json!({ "rollout": { "bake": "1d" } }),
    )
    .await
    .ok();
    until(
        async || rollout(&server, 2).await.on(),
        |canaries| *canaries == 1,
    )
    .await;
    (server, agent)
}

async fn version_of(server: &Server, service: &str) -> Option<u64> {
    let path = format!("/envs/production/services/{service}");
    server
        .admin
        .get(&path)
        .await
        .read::<Service>()
        .summary
        .policy_version
}

async fn fates(server: &Server) -> Vec<VersionStatus> {
    let versions = server
        .admin
        .list::<VersionSummary>(&format!("{CHECKOUT}/versions"))
        .await;
    versions.iter().map(|version| version.fate).collect()
}

fn bare_services(count: usize) -> String {
    (0..count)
        .map(|number| format!("---\nservice: s{number}\n"))
        .collect()
}

#[tokio::test]
async fn the_text_being_rolled_out_is_no_change_even_in_a_hurry() {
    let (server, _agent) = with_an_idle_rollout().await;
    server.save("all.yaml", file(50, 1));

    let ran = server.cli("apply all.yaml --now --reason test").await;

    assert!(
        ran.status == 0 && ran.out.contains("rollout promote checkout --all"),
        "{ran:?}"
    );
    assert_eq!(
        fates(&server).await,
        [VersionStatus::RollingOut, VersionStatus::Stable]
    );
    assert_eq!(version_of(&server, "search").await, Some(1));
}

#[tokio::test]
async fn the_stable_text_cancels_a_rollout() {
    let (server, _agent) = with_an_idle_rollout().await;
    server.save("all.yaml", file(60, 1).replace('\n', "\r\n"));

    let ran = server.cli("apply all.yaml --reason revert --wait").await;

    assert!(
        ran.status == 0
            && ran
                .out
                .contains("stays at version 1, and version 2 is cancelled"),
        "{ran:?}"
    );
    assert!(ran.out.contains("Applied on 1 of 1"), "{ran:?}");
    assert_eq!(
        fates(&server).await,
        [VersionStatus::RolledBack, VersionStatus::Stable]
    );
    assert_eq!(rollout(&server, 2).await.state, RolloutState::RolledBack);
    let effective = server
        .admin
        .get(&format!("{CHECKOUT}/instances/idle/policy"))
        .await;
    assert_eq!(effective.body["version"], 1);
    assert_eq!(version_of(&server, "search").await, Some(1));
}

#[tokio::test]
async fn the_stable_text_withdraws_a_version_that_awaits_approval() {
    let server = Server::with_policy(&timeout_of(60)).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    propose(&server.admin, &timeout_of(50), json!({}))
        .await
        .ok();

    let answer = propose(&server.admin, &timeout_of(60), json!({})).await;

    assert_eq!(
        answer.body["services"][0]["cancelled"], 2,
        "{}",
        answer.body
    );
    assert_eq!(
        fates(&server).await,
        [VersionStatus::Withdrawn, VersionStatus::Stable]
    );
}

#[tokio::test]
async fn a_conflict_in_one_service_names_it_and_does_not_stop_the_rest() {
    let (server, _agent) = with_an_idle_rollout().await;

    let answer = server.admin.apply(&file(40, 1)).await;

    assert!(
        answer
            .refused(409, "rollout_in_progress")
            .starts_with("checkout has v2")
    );
    assert_eq!(
        [
            version_of(&server, "basket").await,
            version_of(&server, "search").await
        ],
        [Some(1); 2]
    );
    assert_eq!(answer.body["applied"]["services"][1]["service"], "search");
    assert_eq!(
        fates(&server).await,
        [VersionStatus::RollingOut, VersionStatus::Stable]
    );

    server.save("all.yaml", file(40, 2));
    let ran = server.cli("apply all.yaml --now --reason test").await;
    assert!(
        ran.status == 1 && ran.err.contains("checkout has v2"),
        "{ran:?}"
    );
    assert!(
        ran.out.contains("search in production is now at version 2"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn names_that_differ_only_in_letter_case_are_refused_in_one_apply() {
    let server = Server::start().await;
    let text = "service: Cart\n---\nservice: cart\n";

    let answer = server.admin.apply(text).await;

    answer.refused(422, "invalid_policy");
    assert!(
        answer.body["diagnostics"]
            .to_string()
            .contains("only in letter case"),
        "{}",
        answer.body
    );
    assert_eq!(server.admin.audit("").await, []);
    server.save("one.yaml", "service: Cart");
    server.save("other.yaml", "service: cart");
    let ran = server.cli("lint one.yaml other.yaml").await;
    assert!(
        ran.status == 1
            && ran
                .err
                .contains("only in letter case from Cart at one.yaml:1"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn an_apply_that_would_pass_the_limit_of_services_stores_none() {
    let server = Server::with_shop().await;

    for count in [9_999, 12_000] {
        server
            .admin
            .apply(&bare_services(count))
            .await
            .refused(409, "too_many_services");
    }

    server
        .admin
        .get("/envs/production/services/s0")
        .await
        .refused(404, "unknown_service");
}

#[tokio::test]
async fn an_apply_of_several_batches_has_one_answer_which_a_repeat_of_its_key_gets_again() {
    let server = Server::start().await;
    server.admin.apply("service: s120").await.ok();
    let keyed = server.admin.with("idempotency-key", "once");

    let applied: Applied = keyed.apply(&bare_services(250)).await.read();

    for (number, service) in applied.services.iter().enumerate() {
        assert_eq!(service.service.as_str(), format!("s{number}"));
        assert_eq!((service.version, service.created), (1, number != 120));
    }
    assert_eq!(applied.services.len(), 250);
    assert_eq!(
        keyed.apply(&bare_services(250)).await.read::<Applied>(),
        applied
    );
    assert_eq!(
        server
            .admin
            .audit("action=policy.apply&limit=1000")
            .await
            .len(),
        250
    );
}

#[tokio::test]
async fn a_lint_error_in_the_last_batch_stores_none() {
    let server = Server::start().await;

    let answer = server
        .admin
        .apply(&format!(
            "{}---\n{}",
            bare_services(250),
            retrying("a", "a")
        ))
        .await;

    answer.refused(422, "lint_errors");
    assert_eq!(server.admin.audit("").await, []);
}

fn retrying(caller: &str, callee: &str) -> String {
    format!(
        "service: {caller}\ndependencies: {{ {callee}: {{ timeout: 1s, idempotent: true, retry: {{}} }} }}\n"
    )
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn two_applies_at_once_on_two_replicas_cannot_together_make_what_lint_refuses() {
    let postgres = crate::rig::Postgres::start().await;
    let first = Server::on(postgres.database().await, &[]).await;
    let second = first.replica().await;
    for round in 0..10 {
        let [one, other] = [format!("a{round}"), format!("b{round}")];
        let [there, back] = [retrying(&one, &other), retrying(&other, &one)];

        let answers = join_all([first.admin.apply(&there), second.admin.apply(&back)]).await;

        let mut statuses: Vec<_> = answers.iter().map(|answer| answer.status).collect();
        statuses.sort();
        assert_eq!(statuses, [200, 422], "{answers:?}");
    }
}

#[tokio::test]
async fn a_revert_is_not_linted_against_the_candidate_that_it_cancels() {
    let calling = |service: &str, callee: &str| {
        format!(
            "service: {service}\ndependencies: {{ {callee}: {{ timeout: 1s, idempotent: true, retry: {{}} }} }}\n"
        )
    };
    let server = Server::start().await;
    let before = format!("service: checkout\n---\n{}", calling("basket", "checkout"));
    server.admin.apply(&before).await.ok();
    server.admin.apply("service: basket").await.ok();
    let turned_round = calling("checkout", "basket");
    propose(
        &server.admin,
        turned_round.split_once('\n').unwrap().1,
        json!({}),
    )
    .await
    .ok();

    server.admin.apply(&before).await.ok();

    assert_eq!(
        [
            version_of(&server, "basket").await,
            version_of(&server, "checkout").await
        ],
        [Some(3), Some(1)]
    );
    assert_eq!(server.admin.checkout().await.summary.rollout, None);
}
