//! The gates roll a harmful candidate back, even while an override has paused its rollout.

use super::*;

#[tokio::test]
async fn a_rate_limit_that_rejects_nearly_everything_is_rolled_back_though_nothing_fails() {
    let server = Server::with_policy(STABLE).await;
    let _instances = server.under_load(3).await;
    server.save(
        "p.yaml",
        format!("service: checkout\n{STABLE}inbound: {{ rate_limit: {{ rate: 1/s }} }}"),
    );

    let ran = server
        .cli("apply p.yaml --reason test --bake 30s --wait")
        .await;

    assert!(
        ran.status == 1
            && ran.out.contains("A gate found harm. On the canaries, ")
            && ran.out.contains("requests were shed, against 0% of"),
        "{ran:?}"
    );
    let ended = rollout(&server, 2).await;
    assert_eq!(
        (ended.state, ended.passed, ended.canaries.len()),
        (RolledBack, 0, 1)
    );
    assert_eq!(
        (ended.gates[0].measure, ended.gates[0].verdict),
        (Measure::Sheds, Verdict::Harm)
    );
    assert!(
        ended
            .gates
            .iter()
            .all(|gate| gate.measure != Measure::Failures || gate.canary.bad == 0)
    );
    assert_eq!(
        (sizes(&server).await, statuses(&server).await),
        (
            vec![(1, 3)],
            vec![VersionStatus::Stable, VersionStatus::RolledBack]
        )
    );
    let again = server.cli("rollback checkout --reason late").await;
    assert!(
        again.status == 0 && again.out.contains("Fusebox rolled version 2 back to 1"),
        "{again:?}"
    );
}

#[tokio::test]
async fn a_kill_switch_reaches_both_cohorts_pauses_the_rollout_and_survives_its_rollback() {
    let mut server = Server::with_policy(STABLE).await;
    let instances = server.under_load(3).await;
    let all_killed = || {
        instances
            .iter()
            .all(|instance| !instance.agent.switch("orders").allows())
    };
    begin(&server.admin, &harmless(50)).await;
    let oncall = server.admin.as_token("oncall", "operator").await;

    let flip = oncall.engage("orders", json!({})).await;

    server.admin.delivered(&flip).await;
    assert!(
        all_killed()
            && flip
                .warnings
                .contains(&"This paused the rollout of version 2.".into())
    );
    server.kill().await;
    server.start_again().await;
    let paused = rollout(&server, 2).await;
    assert_eq!(
        (paused.state, paused.why.as_str()),
        (Paused, "oncall set orders to KILLED.")
    );
    server.admin.await_current_agents(3).await;
    assert_eq!(sizes(&server).await, [(1, 2), (2, 1)]);

    let ran = server.cli("rollback checkout --reason test --wait").await;
    assert!(
        ran.status == 0 && ran.out.contains("from version 2 to version 1"),
        "{ran:?}"
    );
    assert!(sizes(&server).await == [(1, 3)] && all_killed());
}

#[tokio::test]
async fn the_gates_roll_back_a_harmful_candidate_that_an_override_has_paused() {
    let server = Server::with_policy(STABLE).await;
    let _instances = server.under_load(3).await;
    begin(
        &server.admin,
        &format!("{STABLE}inbound: {{ rate_limit: {{ rate: 1/s }} }}"),
    )
    .await;
    server.admin.engage("orders", json!({})).await;
    assert_eq!(rollout(&server, 2).await.state, Paused);

    let ended = until(
        async || rollout(&server, 2).await,
        |rollout| rollout.state != Paused,
    )
    .await;

    assert_eq!(ended.state, RolledBack);
    assert!(
        ended
            .why
            .starts_with("A gate found harm while it was paused. On the canaries, ")
            && ended.why.contains("requests were shed"),
        "{ended:?}"
    );
    assert_eq!(
        (ended.gates[0].measure, ended.gates[0].verdict),
        (Measure::Sheds, Verdict::Harm)
    );
    assert_eq!(sizes(&server).await, [(1, 3)]);
    assert_eq!(server.admin.switch("orders").await.overrides.len(), 1);
}

#[tokio::test]
async fn a_paused_candidate_with_no_control_group_is_rolled_back_for_what_its_own_limit_sheds() {
    let server = Server::with_policy(STABLE).await;
    let _instance = server.under_load(1).await;
    let observed = async || {
        server
            .admin
            .get(&format!("{CHECKOUT}/observed"))
            .await
            .read::<Observed>()
    };
    until(observed, |observed| {
        observed
            .requests
            .as_ref()
            .is_some_and(|flow| flow.sample_count() >= 500)
    })
    .await;
    begin(
        &server.admin,
        &format!("{STABLE}inbound: {{ rate_limit: {{ rate: 1/s }} }}"),
    )
    .await;
    server.admin.engage("orders", json!({})).await;
    let paused = rollout(&server, 2).await;
    assert!(
        paused
            .why
            .contains("watched only for what the changed settings refuse"),
        "{paused:?}"
    );

    let ended = until(
        async || rollout(&server, 2).await,
        |rollout| rollout.state != Paused,
    )
    .await;

    assert_eq!(ended.state, RolledBack);
    assert_eq!(
        (ended.gates[0].measure, ended.gates[0].verdict),
        (Measure::Sheds, Verdict::Harm)
    );
}

#[tokio::test]
async fn a_paused_rollout_with_nothing_to_compare_with_says_that_it_is_not_watched() {
    let server = Server::with_policy(STABLE).await;
    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    begin(&server.admin, &harmless(50)).await;

    server.admin.engage("orders", json!({})).await;

    let ran = server.cli("rollout status checkout").await;
    assert!(
        ran.out
            .contains("KILLED. The canaries are not being watched, because there is no"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn a_canary_that_rejects_the_candidate_rolls_it_back() {
    let server = Server::with_policy(STABLE).await;
    let agent = server.admin.bearing(&server.admin.agent_token().await);
    let answer = async |sequence, rejected: Option<&str>| {
        let ack = json!({ "revision": server.admin.checkout().await.summary.revision, "policy_rejected": rejected });
        let status = json!({
            "boot": "b", "sequence": sequence, "uptime_ms": 9, "agent_version": "0", "origin": "server", "policy_version": 1, "ack": ack,
        });
        agent
            .post(&format!("{CHECKOUT}/instances/old/acks"), status)
            .await
            .ok();
    };
    answer(1, None).await;
    begin(&server.admin, &harmless(50)).await;

    answer(2, Some("this agent is too old")).await;

    let ended = until(
        async || rollout(&server, 2).await,
        |rollout| rollout.state == RolledBack,
    )
    .await;
    assert_eq!(ended.why, "old rejected it: this agent is too old.");
}
