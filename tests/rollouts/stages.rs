//! A rollout keeps its stage and its cohorts through restarts, and people can move it on.

use super::*;

#[tokio::test]
async fn a_rollout_carries_on_after_the_server_is_killed() {
    let mut server = Server::with_policy(STABLE).await;
    let _instances = server.under_load(3).await;
    server.save("p.yaml", format!("service: checkout\n{}", harmless(50)));
    assert_eq!(
        server
            .cli("apply p.yaml --reason test --bake 8s --min-calls 20")
            .await
            .status,
        0
    );
    let before = until(
        async || rollout(&server, 2).await,
        |rollout| rollout.progress.as_ref().unwrap().looks > 0,
    )
    .await;

    server.kill().await;
    server.start_again().await;

    let after = rollout(&server, 2).await;
    assert!(
        after.state == Running && after.canaries.contains(&before.canaries[0]),
        "{after:?}"
    );
    assert!(after.passed > 0 || after.progress.unwrap().baked_ms > 0);
    let ran = server.cli("apply p.yaml --reason again --wait").await;
    assert!(
        ran.status == 0 && ran.out.contains("stage 2 of 2, on 3 instances"),
        "{ran:?}"
    );
    assert!(
        ran.out.contains("Applied on 3 of 3") && ran.out.contains("db: timeout reached 0 times"),
        "{ran:?}"
    );
    assert_eq!(
        (sizes(&server).await, statuses(&server).await),
        (
            vec![(2, 3)],
            vec![VersionStatus::Replaced, VersionStatus::Stable]
        )
    );
}

#[tokio::test]
async fn cohorts_hold_through_restarts_and_joins_and_a_canary_that_leaves_is_replaced() {
    let server = Server::with_policy(STABLE).await;
    let (instances, token) = (server.under_load(2).await, server.admin.agent_token().await);
    begin(&server.admin, &harmless(50)).await;
    let canary = cohorts(&server).await[&2][0].clone();

    step(&server.admin, 2, "pause").await.ok();
    instances[usize::from(canary == "i1")]
        .agent
        .sign_off()
        .await;
    let (restarted, _late) = (
        Loaded::start(&server.url, &token, &canary).await,
        Loaded::start(&server.url, &token, "late").await,
    );
    server.admin.await_current_agents(3).await;
    step(&server.admin, 2, "resume").await.ok();
    assert_eq!(cohorts(&server).await[&2], [&*canary]);
    let effective: Effective = server
        .admin
        .get(&format!("{CHECKOUT}/instances/{canary}/policy"))
        .await
        .read();
    assert!(
        effective.canary
            && effective
                .settings
                .iter()
                .any(|setting| setting.value == "50s"),
        "{effective:?}"
    );

    restarted.agent.sign_off().await;
    until(
        async || rollout(&server, 2).await.canaries,
        |now| now[0].as_str() != canary,
    )
    .await;
    assert_eq!(sizes(&server).await, [(1, 1), (2, 1)]);
}

#[tokio::test]
async fn one_rollout_at_a_time_which_people_can_move_at_any_time() {
    let server = Server::with_policy(STABLE).await;
    let (token, mut agents) = (server.admin.agent_token().await, Vec::new());
    for number in 0..8 {
        agents.push(
            checkout_agent(&server.url, &token, &format!("i{number}"))
                .start()
                .await
                .unwrap(),
        );
    }
    server.admin.await_current_agents(8).await;
    assert!(begin(&server.admin, &harmless(50)).await.services[0].created);

    assert!(!begin(&server.admin, &harmless(50)).await.services[0].created);
    for now in [false, true] {
        let answer = propose(&server.admin, &harmless(40), json!({ "now": now })).await;
        answer.refused(409, "rollout_in_progress");
    }
    assert_eq!(rollout(&server, 2).await.stages, [1, 2, 8]);
    let promoted = server.cli("rollout promote checkout").await;
    assert!(
        promoted.out.contains("stage 2 of 3, on 2 instances"),
        "{promoted:?}"
    );
    assert_eq!(sizes(&server).await, [(1, 6), (2, 2)]);
    let late = server
        .admin
        .post(
            &format!("{CHECKOUT}/rollouts/2/promote"),
            json!({ "passed": 0 }),
        )
        .await;
    late.refused(409, "stale_version");
    let impatient = server
        .cli("rollout status checkout --wait --timeout 1s")
        .await;
    assert!(
        impatient.status == 1 && impatient.err.contains("Stopped waiting after 1s."),
        "{impatient:?}"
    );
    assert!(
        server
            .cli("rollout pause checkout --reason lunch")
            .await
            .out
            .contains("paused it: lunch.")
    );
    assert!(
        server
            .cli("status")
            .await
            .out
            .contains("v1 (v2 paused on 2 instances)")
    );
    assert_eq!(server.cli("rollout status checkout --wait").await.status, 1);
    assert_eq!(server.cli("rollout promote checkout --all").await.status, 0);
    assert_eq!(sizes(&server).await, [(2, 8)]);
    step(&server.admin, 2, "pause")
        .await
        .refused(409, "rollout_state");
    roll_back(&server.admin, json!({})).await.ok();
    let ran = server.cli("rollout status checkout --wait").await;
    assert!(
        ran.status == 1
            && ran
                .out
                .contains("v2: rolled back. It reached every instance"),
        "{ran:?}"
    );
}
