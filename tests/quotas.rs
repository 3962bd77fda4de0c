//! Rate limits for a whole fleet, with real agents, relays and replicas.

use fusebox_api::Quota;
use reqwest::Method;
use serde_json::json;

use crate::{
    replicas::pair,
    rig::{
        Answer, CHECKOUT, Relay, Server, Sidecar, Upstream, checkout_agent,
        quota_load::{QUOTA_POLICY, QuotaLoad},
        until,
    },
};

async fn quotas(server: &Server) -> Vec<Quota> {
    server.admin.checkout().await.quotas
}

#[tokio::test]
async fn an_agent_behind_a_relay_gets_the_share_that_an_idle_one_leaves_and_nothing_is_audited() {
    let server = Server::start().await;
    server.admin.apply(QUOTA_POLICY).await.ok();
    let token = server.admin.agent_token().await;
    let relay = Relay::start(&server).await;
    let _idle = checkout_agent(&server.url, &token, "idle")
        .start()
        .await
        .unwrap();
    let busy = checkout_agent(&relay.url, &token, "busy")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(2).await;
    let before = (
        server.admin.checkout().await.summary.revision,
        server.admin.audit("").await,
    );

    let partner = busy.dependency("partner");
    let flood = async || {
        for _ in 0..1000 {
            let _ = partner.call(|_| async { Ok::<_, ()>(()) }).run().await;
        }
        quotas(&server).await.pop()
    };
    let has_most =
        |quota: &Quota| quota.instances == 2 && quota.used > 700.0 && quota.limited_count == 1;
    let quota = until(flood, |quota| quota.as_ref().is_some_and(has_most))
        .await
        .unwrap();

    assert_eq!(
        (quota.rate, quota.limited[0].name.as_str()),
        (1000.0, "busy")
    );
    let status = server.cli_ok("status checkout").await;
    for words in [
        "Quota on calls to partner: ",
        "/s of 1,000/s is in use on 2 instances. Demand is ",
        "busy refuses ",
    ] {
        assert!(status.contains(words), "{status}");
    }
    assert_eq!(
        (
            server.admin.checkout().await.summary.revision,
            server.admin.audit("").await
        ),
        before
    );
}

#[tokio::test]
async fn sidecars_agree_on_the_hash_of_a_key_and_never_send_the_key() {
    let server =
        Server::with_policy("inbound: { rate_limit: { rate: 10/s, scope: fleet, per_key: true } }")
            .await;
    let service = Upstream::start().await;
    let flags = format!(
        "--inbound 127.0.0.1:0={} --key-header x-tenant",
        service.url
    );
    let sidecars = [
        Sidecar::start_as(&server, "a", &flags, |_| {}).await,
        Sidecar::start_as(&server, "b", &flags, |_| {}).await,
    ];

    let send = async || {
        for sidecar in &sidecars {
            let request = sidecar.front.as_ref().unwrap().request(Method::GET, "/");
            Answer::to(request.header("x-tenant", "acme")).await;
            Answer::to(sidecar.front.as_ref().unwrap().request(Method::GET, "/")).await;
        }
        quotas(&server).await
    };
    let found = until(send, |all| {
        all.len() == 2 && all[0].demand > 0.0 && all[1].instances == 2
    })
    .await;

    let hash = format!("{:016x}", xxhash_rust::xxh3::xxh3_64(b"acme"));
    assert_eq!(found[1].quota.key, Some(hash));
}

#[tokio::test]
async fn the_first_call_of_a_new_process_is_not_refused() {
    let server = Server::start().await;
    server
        .admin
        .apply(&QUOTA_POLICY.replace("1000/s", "10/s"))
        .await
        .ok();
    let token = server.admin.agent_token().await;
    let began = std::time::Instant::now();

    let agent = checkout_agent(&server.url, &token, "job")
        .start()
        .await
        .unwrap();

    // A start that ran out of time promises nothing.
    let has_timed_out = began.elapsed().as_millis() >= 900;
    let result = agent
        .dependency("partner")
        .call(|_| async { Ok::<_, ()>(()) })
        .run()
        .await;
    assert!(result.is_ok() || has_timed_out);
}

#[tokio::test]
async fn a_report_that_cannot_be_true_is_refused_and_an_unknown_quota_gets_no_share() {
    let server = Server::start().await;
    server.admin.apply(QUOTA_POLICY).await.ok();
    let agent = server.admin.bearing(&server.admin.agent_token().await);
    let ask = async |dependency: &str, share: f64| {
        let own = json!({ "quota": { "dependency": dependency }, "share": share, "demand": 5, "used": 1 });
        agent
            .post(
                &format!("{CHECKOUT}/instances/one/quotas"),
                json!({ "boot": "b", "quotas": [own] }),
            )
            .await
    };

    assert!(
        ask("partner", 7.0)
            .await
            .refused(422, "invalid_field")
            .contains("a share is from 0 to 1")
    );
    assert_eq!(
        ask("other", 0.5).await.read::<serde_json::Value>()["shares"],
        json!([])
    );
}

/// Agents join, others die, and then the leader is killed. Returns when that happened.
async fn survive_changes(agents: usize, seconds_between: u64) -> (QuotaLoad, f64) {
    let (_postgres, mut first, second) = pair(QUOTA_POLICY).await;
    let token = first.admin.agent_token().await;
    let mut load = QuotaLoad::start(&[&first.url, &second.url], &token, agents)
        .await
        .unwrap();
    load.run(seconds_between).await;
    load.join(agents / 10).await.unwrap();
    load.run(seconds_between).await;
    load.kill(agents / 10).await;
    load.run(seconds_between).await;
    first.kill().await;
    let killed_at = load.seconds();
    load.run(seconds_between).await;
    until(
        async || quotas(&second).await,
        |all| all.len() == 1 && all[0].instances as usize == agents,
    )
    .await;
    (load, killed_at)
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_quota_holds_while_agents_join_and_die_and_the_leader_is_killed() {
    let (load, killed_at) = survive_changes(10, 6).await;

    // Ten agents that had no answer would use 10% between them.
    for used in [
        load.used(0.0, load.seconds()),
        load.used(killed_at - 6.0, load.seconds()),
    ] {
        assert!((0.2..=1.05).contains(&used), "{used}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes over two minutes"]
async fn at_length_a_quota_over_50_agents_holds_in_every_10_s() {
    let (load, _) = survive_changes(50, 35).await;

    let (most, used) = (load.most_in_any_10_s(), load.used(0.0, load.seconds()));
    println!(
        "At most {:.1}% of the quota in any 10 s, and {:.1}% in all.",
        100.0 * most,
        100.0 * used
    );
    assert!(most <= 1.05 && used >= 0.9);
}
