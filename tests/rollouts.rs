//! Rollouts through real agents under load.

use std::collections::BTreeMap;

use fusebox_api::{
    Applied, Effective, Instance, InstanceState, Measure, Observed, RolledBack, Rollout,
    RolloutState::*, Verdict, VersionStatus, VersionSummary,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, Api, CHECKOUT, Loaded, Server, checkout_agent, until};

const STABLE: &str =
    "dependencies: { db: { timeout: 60s } }\nswitches: { orders: { kind: kill } }\n";

fn harmless(seconds: u32) -> String {
    STABLE.replace("60s", &format!("{seconds}s"))
}

pub async fn propose(api: &Api, blocks: &str, more: Value) -> Answer {
    let file = json!({ "name": "p.yaml", "text": format!("service: checkout\n{blocks}") });
    let mut body = json!({ "files": [file], "reason": "A test" });
    body.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    api.post("/envs/production/policies", body).await
}

/// With a bake so long that only a person moves it on.
async fn begin(api: &Api, blocks: &str) -> Applied {
    propose(api, blocks, json!({ "rollout": { "bake": "1d" } }))
        .await
        .read()
}

pub async fn rollout(server: &Server, version: u64) -> Rollout {
    server
        .admin
        .get(&format!("{CHECKOUT}/rollouts/{version}"))
        .await
        .read()
}

async fn step(api: &Api, version: u64, verb: &str) -> Answer {
    api.post(&format!("{CHECKOUT}/rollouts/{version}/{verb}"), json!({}))
        .await
}

async fn editor(server: &Server, name: &str) -> Api {
    server.admin.add_user(name, "editor").await;
    server.admin.signed_in(name).await
}

async fn roll_back(api: &Api, mut body: Value) -> Answer {
    body["reason"] = "A test".into();
    api.post(&format!("{CHECKOUT}/rollback"), body).await
}

/// The instances on each version, once all have the current revision.
async fn cohorts(server: &Server) -> BTreeMap<u64, Vec<String>> {
    let instances = async || {
        server
            .admin
            .list::<Instance>(&format!("{CHECKOUT}/instances"))
            .await
    };
    let mut cohorts = BTreeMap::<_, Vec<_>>::new();
    for instance in until(instances, |all| {
        all.iter()
            .all(|instance| instance.state == InstanceState::Current)
    })
    .await
    {
        cohorts
            .entry(instance.policy_version.unwrap())
            .or_default()
            .push(instance.name.to_string());
    }
    cohorts
}

async fn sizes(server: &Server) -> Vec<(u64, usize)> {
    cohorts(server)
        .await
        .into_iter()
        .map(|(version, names)| (version, names.len()))
        .collect()
}

async fn fates(server: &Server) -> Vec<VersionStatus> {
    let versions = server
        .admin
        .list::<VersionSummary>(&format!("{CHECKOUT}/versions"))
        .await;
    versions
        .into_iter()
        .rev()
        .map(|version| version.fate)
        .collect()
}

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
            && ran
                .out
                .contains("A gate found harm. inbound: requests shed"),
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
        (sizes(&server).await, fates(&server).await),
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
        (sizes(&server).await, fates(&server).await),
        (
            vec![(2, 3)],
            vec![VersionStatus::Replaced, VersionStatus::Stable]
        )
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
            .starts_with("A gate found harm while it was paused. inbound: requests shed"),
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

#[tokio::test]
async fn a_change_waits_for_a_second_person_and_an_edit_voids_what_they_read() {
    let server = Server::with_policy(STABLE).await;
    let _instances = server.under_load(2).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    let ana = editor(&server, "ana").await;
    let ben = editor(&server, "ben").await;

    begin(&ana, &harmless(50)).await;
    step(&ana, 2, "approve").await.refused(409, "own_change");
    step(&ana, 2, "promote").await.refused(409, "rollout_state");
    propose(&ana, &harmless(40), json!({ "now": true }))
        .await
        .ok();
    assert!(
        step(&ben, 2, "approve")
            .await
            .refused(409, "rollout_state")
            .contains("replaced it with version 3")
    );
    assert_eq!(sizes(&server).await, [(1, 2)]);

    assert_eq!(
        step(&ben, 3, "approve").await.read::<Rollout>().state,
        Complete
    );
    assert_eq!(sizes(&server).await, [(3, 2)]);
    begin(&ana, &harmless(30)).await;
    let approved: Rollout = step(&ben, 4, "approve").await.read();
    assert_eq!((approved.state, approved.from), (Running, Some(3)));
    assert_eq!(
        fates(&server).await,
        [
            VersionStatus::Replaced,
            VersionStatus::Withdrawn,
            VersionStatus::Stable,
            VersionStatus::RollingOut
        ]
    );
}

#[tokio::test]
async fn a_new_service_that_awaits_approval_has_no_policy_even_after_a_restart() {
    let mut server = Server::start().await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    begin(&server.admin, STABLE).await;
    server.kill().await;
    server.start_again().await;
    assert_eq!(server.admin.checkout().await.summary.policy_version, None);
    step(&editor(&server, "ben").await, 1, "approve").await.ok();
    assert_eq!(
        server.admin.checkout().await.summary.policy_version,
        Some(1)
    );
}

#[tokio::test]
async fn a_concurrent_edit_is_refused_and_names_who_came_first() {
    let server = Server::with_policy(STABLE).await;
    let ana = server.admin.as_token("ana", "editor").await;
    propose(&ana, &harmless(50), json!({ "based_on": 1, "now": true }))
        .await
        .ok();
    for seen in [0, 1] {
        let late = propose(
            &server.admin,
            &harmless(40),
            json!({ "based_on": seen, "now": true }),
        )
        .await;
        assert!(
            late.refused(409, "stale_version")
                .contains("version 2, which ana wrote")
        );
    }
    assert_eq!(
        fates(&server).await,
        [VersionStatus::Replaced, VersionStatus::Stable]
    );
}

#[tokio::test]
async fn new_lint_errors_block_a_change_but_nothing_blocks_a_rollback() {
    let unsafe_retry =
        |more| format!("dependencies: {{ db: {{ timeout: 1s, retry: {{}}{more} }} }}");
    let server = Server::start().await;
    server.save("p.yaml", format!("service: checkout\n{}", unsafe_retry("")));
    let ran = server.cli("apply p.yaml --reason test").await;
    assert!(
        ran.status == 1 && ran.err.starts_with("error[unsafe-retry] checkout → db: "),
        "{ran:?}"
    );
    server
        .push(&unsafe_retry(", waive: { unsafe-retry: It only reads. }"))
        .await;
    server.push(&harmless(50)).await;
    server.push(STABLE).await;
    server.admin.engage("orders", json!({})).await;

    for _ in 0..2 {
        assert_eq!(
            roll_back(&server.admin, json!({ "from": 3 }))
                .await
                .read::<RolledBack>()
                .version,
            2
        );
    }
    assert_eq!(
        roll_back(&server.admin, json!({}))
            .await
            .read::<RolledBack>()
            .version,
        1
    );

    roll_back(&server.admin, json!({}))
        .await
        .refused(409, "no_earlier_version");
    assert_eq!(server.admin.switch("orders").await.overrides.len(), 1);
    assert_eq!(
        roll_back(&server.admin, json!({ "to": 3 }))
            .await
            .read::<RolledBack>()
            .version,
        3
    );
    assert_eq!(
        fates(&server).await,
        [
            VersionStatus::Replaced,
            VersionStatus::RolledBack,
            VersionStatus::Stable
        ]
    );
}

#[tokio::test]
async fn a_rollback_sends_what_was_built_on_that_version_back_to_its_author() {
    let server = Server::with_policy(STABLE).await;
    server.push(&harmless(50)).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    let ben = editor(&server, "ben").await;
    let commented = format!("# Why.\n{}", harmless(50));
    begin(&server.admin, &commented).await;
    // A rollback that changes nothing leaves it waiting.
    roll_back(&server.admin, json!({ "to": 2 })).await.ok();
    assert_eq!(rollout(&server, 3).await.state, AwaitingApproval);

    let back: RolledBack = roll_back(&server.admin, json!({})).await.read();

    let late = step(&ben, 3, "approve").await;
    assert!(
        late.refused(409, "rollout_state")
            .contains("on top of version 2"),
        "{late:?}"
    );
    assert!(
        back.outcome
            .contains("Version 3 was written on top of version 2"),
        "{back:?}"
    );
    assert_eq!(
        fates(&server).await,
        [
            VersionStatus::Stable,
            VersionStatus::RolledBack,
            VersionStatus::Withdrawn
        ]
    );

    // Applied again, it shows all that it would bring back, and goes through stages.
    begin(&server.admin, &commented).await;
    let again: Rollout = step(&ben, 4, "approve").await.read();
    assert_eq!(
        (again.state, again.from, again.changes.len()),
        (Running, Some(1), 1)
    );
}

#[tokio::test]
async fn a_version_that_an_earlier_releases_rollback_left_waiting_cannot_be_approved() {
    let server = Server::with_policy(STABLE).await;
    server.push(&harmless(50)).await;
    roll_back(&server.admin, json!({})).await.ok();
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    begin(&server.admin, &harmless(40)).await;
    server
        .database
        .execute("UPDATE audit SET at = at + 60000 WHERE action = 'policy.rollback'")
        .await;

    let late = step(&editor(&server, "ben").await, 3, "approve").await;

    assert!(
        late.refused(409, "rollout_state")
            .contains("could undo that"),
        "{late:?}"
    );
    step(&server.admin, 3, "withdraw").await.ok();
}

#[tokio::test]
async fn another_services_candidate_does_not_excuse_an_error_with_its_stable_version() {
    let calling = |callee: &str, attempts: u32| {
        format!(
            "dependencies: {{ {callee}: {{ timeout: 1s, idempotent: true, retry: {{ max_attempts: {attempts} }} }} }}"
        )
    };
    let server = Server::with_policy(&calling("db", 4)).await;
    begin(&server.admin, &calling("db", 1)).await;

    server
        .admin
        .apply(&format!("service: web\n{}", calling("checkout", 4)))
        .await
        .refused(422, "lint_errors");
}
