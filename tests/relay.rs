//! Agents behind a relay.

use fusebox_agent::{Agent, Origin};
use fusebox_api::{Instance, InstanceState, ReceiptState, StragglerState};
use reqwest::{Method, Response};
use serde_json::json;

use crate::{
    rig::{Answer, Api, CHECKOUT, Relay, SHOP, Server, Sidecar, checkout_agent, until},
    rollouts::cohorts,
};

struct Scene {
    server: Server,
    relay: Relay,
    token: String,
    agent: Agent,
}

impl Scene {
    async fn start() -> Self {
        let server = Server::with_shop().await;
        let token = server.admin.token(json!({ "name": "pods", "role": "agent", "environment": "production", "service": "checkout" })).await;
        let relay = Relay::start(&server).await;
        let agent = checkout_agent(&relay.url, &token, "one")
            .start()
            .await
            .unwrap();
        server.admin.await_current_agents(1).await;
        Self {
            server,
            relay,
            token,
            agent,
        }
    }

    async fn kill_orders(&self) {
        self.server
            .cli_ok("engage checkout new-orders --for 1h --reason Test --wait")
            .await;
    }

    async fn another_agent(&self, name: &str) -> Agent {
        let agent = checkout_agent(&self.relay.url, &self.token, name)
            .start()
            .await
            .unwrap();
        until(async || agent.is_ready(), |is_ready| *is_ready).await;
        agent
    }

    async fn instances(&self) -> Vec<Instance> {
        self.server
            .admin
            .list(&format!("{CHECKOUT}/instances"))
            .await
    }

    async fn open_stream(&self, token: &str, service: &str) -> Response {
        let path =
            format!("/api/v1/envs/production/services/{service}/instances/by-hand/stream?boot=b");
        Api::new(&self.relay.url)
            .bearing(token)
            .request(Method::GET, &path)
            .send()
            .await
            .unwrap()
    }
}

async fn await_orders(agent: &Agent, are_taken: bool) {
    until(
        async || agent.switch("new-orders").allows(),
        |allows| *allows == are_taken,
    )
    .await;
}

#[tokio::test]
async fn with_the_server_killed_and_the_relay_restarted_a_new_pod_starts_ready_with_the_kill_switch()
 {
    let mut scene = Scene::start().await;
    scene.kill_orders().await;
    scene.relay.kill().await;
    scene.server.kill().await;
    scene.relay.start_again().await;

    let mut command = Sidecar::command(&scene.server, &scene.token, "");
    let pod = Sidecar::spawn(command.env("FUSEBOX_URL", &scene.relay.url)).await;

    until(
        async || pod.get("/readyz").await.status,
        |status| *status == 200,
    )
    .await;
    assert_eq!(pod.flag("new-orders").await.body["variant"], "killed");
    scene.relay.await_probe("/startupz", 200).await;
    scene.relay.await_probe("/readyz", 503).await;

    scene.server.start_again().await;
    scene.server.admin.await_current_agents(2).await;
}

#[tokio::test]
async fn a_receipt_names_each_agent_and_one_whose_relay_is_cut_off_is_stale() {
    let scene = Scene::start().await;
    let second = scene.another_agent("two").await;
    scene.server.admin.await_current_agents(2).await;
    let flip = scene
        .server
        .admin
        .engage("recommendations", json!({}))
        .await;
    assert_eq!(scene.server.admin.delivered(&flip).await.applied, 2);
    assert!(
        scene
            .server
            .cli_ok("status checkout")
            .await
            .contains("via edge")
    );
    second.sign_off().await;
    assert_eq!(scene.instances().await.len(), 1);

    scene.relay.uplink.black_hole();
    let flip = scene.server.admin.engage("new-orders", json!({})).await;
    until(
        async || scene.instances().await,
        |all| all[0].state == InstanceState::Stale,
    )
    .await;
    let receipt = scene.server.admin.receipt(&flip).await;
    assert_eq!(
        (receipt.state, receipt.applied),
        (ReceiptState::Delivering, 0)
    );
    let straggler = &receipt.stragglers[0];
    assert_eq!(
        (straggler.instance.as_str(), straggler.state),
        ("one", StragglerState::Stale)
    );
    assert!(scene.agent.switch("new-orders").allows());

    scene.relay.uplink.lead_to(&scene.server.url);
    assert_eq!(scene.server.admin.delivered(&flip).await.applied, 1);
    assert!(!scene.agent.switch("new-orders").allows());
}

#[tokio::test]
async fn canaries_get_the_candidate_traffic_is_counted_and_a_new_service_is_registered() {
    let scene = Scene::start().await;
    let _second = scene.another_agent("two").await;
    scene.server.admin.await_current_agents(2).await;
    scene
        .server
        .save("p.yaml", SHOP.replace("timeout: 300ms", "timeout: 290ms"));

    scene
        .server
        .cli_ok("apply p.yaml --reason Test --stages 1 --bake 1d")
        .await;
    assert_eq!(
        Vec::from_iter(cohorts(&scene.server).await.into_keys()),
        [1, 2]
    );

    assert!(scene.agent.switch("recommendations").allows());
    until(
        async || {
            scene
                .server
                .admin
                .switch("recommendations")
                .await
                .evaluated_by
        },
        |agents| *agents == 1,
    )
    .await;

    let token = scene
        .server
        .admin
        .token(json!({ "role": "agent", "environment": "production" }))
        .await;
    let builder = Agent::builder("ledger")
        .url(&scene.relay.url)
        .token(token)
        .environment("production");
    let newcomer = builder.instance("one").start().await.unwrap();
    until(
        async || newcomer.origin(),
        |origin| *origin == Origin::Server,
    )
    .await;
}

#[tokio::test]
async fn a_token_works_only_where_it_should_and_stops_when_the_relay_reconnects_after_its_revocation()
 {
    let scene = Scene::start().await;
    assert_eq!(
        scene.open_stream(&scene.token, "pricing").await.status(),
        403
    );
    assert_eq!(scene.open_stream("made-up", "checkout").await.status(), 401);
    assert_eq!(
        scene
            .open_stream(&scene.server.token, "checkout")
            .await
            .status(),
        401
    );
    let of_one_service = scene.server.admin.bearing(&scene.token);
    of_one_service
        .get("/envs/production/relay/stream")
        .await
        .refused(403, "forbidden");
    assert!(
        !std::fs::read_to_string(scene.relay.cache_file())
            .unwrap()
            .contains(&scene.token)
    );

    scene.relay.uplink.cut();
    scene.server.cli_ok("token revoke pods").await;
    let mut stream = scene.open_stream(&scene.token, "checkout").await;
    assert_eq!(stream.status(), 200);
    scene.relay.uplink.lead_to(&scene.server.url);

    while stream.chunk().await.unwrap().is_some() {}
    assert_eq!(
        scene.open_stream(&scene.token, "checkout").await.status(),
        401
    );
}

#[tokio::test]
async fn a_relay_with_a_damaged_cache_says_so_and_serves_nothing_until_it_reaches_the_server() {
    let mut scene = Scene::start().await;
    scene.kill_orders().await;
    scene.relay.kill().await;
    scene.relay.uplink.cut();
    let cache = std::fs::read_to_string(scene.relay.cache_file()).unwrap();
    std::fs::write(
        scene.relay.cache_file(),
        cache.replace("new-orders", "old-orders"),
    )
    .unwrap();
    scene.relay.start_again().await;

    let probe = scene.relay.await_probe("/startupz", 503).await;
    assert!(probe.refused(503, "no_cache").contains("is damaged"));
    assert_eq!(
        scene.open_stream(&scene.token, "checkout").await.status(),
        503
    );
    assert!(!scene.agent.switch("new-orders").allows());

    scene.relay.uplink.lead_to(&scene.server.url);
    scene.relay.await_probe("/readyz", 200).await;
    assert!(
        !scene
            .another_agent("two")
            .await
            .switch("new-orders")
            .allows()
    );
    let metrics = async || {
        Answer::to(Api::new(&scene.relay.url).request(Method::GET, "/metrics"))
            .await
            .read::<String>()
    };
    until(metrics, |text| text.contains("fusebox_relay_cache_ok 1")).await;
}

#[tokio::test]
async fn one_edit_of_the_emergency_file_stops_a_feature_with_no_server_and_the_server_learns_of_it()
{
    let mut scene = Scene::start().await;
    scene
        .server
        .cli_ok("engage checkout recommendations --for 1h --reason Test --wait")
        .await;
    scene.server.kill().await;

    scene.relay.write_emergency_file("\u{feff}switches:\r\n  new-orders: Killed\r\n  checkout.recommendations: normal\r\n...\r\n");
    await_orders(&scene.agent, false).await;
    assert!(scene.agent.switch("recommendations").allows());

    // A file that is being rewritten releases nothing, even across a restart.
    scene.relay.write_emergency_file("");
    scene.relay.kill().await;
    scene.relay.start_again().await;
    let second = scene.another_agent("two").await;
    assert!(!second.switch("new-orders").allows());

    scene.server.start_again().await;
    until(
        async || scene.instances().await,
        |all| all.len() == 2 && all.iter().all(|instance| instance.emergency.len() == 2),
    )
    .await;
    assert_eq!(
        scene.server.admin.switch("recommendations").await.overrides[0].applied,
        0
    );

    scene.relay.write_emergency_file("switches: {}");
    await_orders(&second, true).await;
    assert!(!second.switch("recommendations").allows());
}

#[tokio::test]
async fn a_cache_that_is_behind_takes_nothing_from_an_agent_but_its_emergency_file_still_reaches_it()
 {
    let mut scene = Scene::start().await;
    scene.relay.uplink.cut();
    scene.server.admin.engage("new-orders", json!({})).await;
    let bootstrap = scene.server.save(
        "bootstrap.json",
        scene.server.cli_ok("snapshot checkout").await,
    );
    scene.relay.kill().await;
    scene.relay.start_again().await;
    let ahead = checkout_agent(&scene.relay.url, &scene.token, "ahead")
        .bootstrap_file(bootstrap)
        .start()
        .await
        .unwrap();

    scene
        .relay
        .write_emergency_file("switches: { recommendations: degraded }\n...");
    until(
        async || ahead.switch("recommendations").allows(),
        |allows| !allows,
    )
    .await;
    assert!(!ahead.switch("new-orders").allows());
    scene.relay.kill().await;
    scene
        .relay
        .write_emergency_file("switches: { recommendations: normal }\n...");
    scene.relay.start_again().await;
    until(
        async || ahead.switch("recommendations").allows(),
        |allows| *allows,
    )
    .await;

    scene.relay.write_emergency_file("switches: {}");
    scene.relay.uplink.lead_to(&scene.server.url);
    scene.server.admin.await_current_agents(2).await;
    until(
        async || ahead.switch("recommendations").allows(),
        |allows| *allows,
    )
    .await;
    assert!(
        !ahead.switch("new-orders").allows()
            && scene.server.admin.checkout().await.conflict.is_none()
    );
}

#[tokio::test]
async fn a_restore_of_an_older_backup_is_a_conflict_through_a_relay_too() {
    let mut scene = Scene::start().await;
    scene.server.cli_ok("backup old.gz").await;
    scene.kill_orders().await;

    scene.server.restore("old.gz").await;
    until(
        async || scene.server.admin.get(CHECKOUT).await.body["conflict"]["agents"].take(),
        |agents| agents == 1,
    )
    .await;
    assert!(!scene.agent.switch("new-orders").allows());
    scene.server.cli_ok("conflict adopt checkout --wait").await;

    let second = scene.another_agent("two").await;
    assert!(!second.switch("new-orders").allows());
    scene
        .server
        .cli_ok("release checkout new-orders --wait")
        .await;
    await_orders(&scene.agent, true).await;
}

#[tokio::test]
async fn the_emergency_files_values_are_not_adopted_after_a_restore() {
    let mut scene = Scene::start().await;
    scene.server.cli_ok("backup old.gz").await;
    scene
        .server
        .cli_ok("engage checkout recommendations --for 1h --reason Test --wait")
        .await;
    scene
        .relay
        .write_emergency_file("switches: { new-orders: killed }\n...");
    await_orders(&scene.agent, false).await;
    scene.server.restore("old.gz").await;
    until(
        async || scene.server.admin.checkout().await.conflict.is_some(),
        |is_so| *is_so,
    )
    .await;

    scene.relay.write_emergency_file("switches: {}");
    await_orders(&scene.agent, true).await;
    scene.server.cli_ok("conflict adopt checkout --wait").await;

    let checkout = scene.server.admin.checkout().await;
    let adopted = checkout
        .overrides()
        .map(|active| active.engaged.target.as_str());
    assert_eq!(Vec::from_iter(adopted), ["recommendations"]);
}

#[tokio::test]
async fn a_relay_whose_own_token_is_revoked_serves_nothing_even_after_a_restart() {
    let mut scene = Scene::start().await;
    scene.kill_orders().await;

    scene.server.cli_ok("token revoke edge").await;
    scene.relay.await_probe("/startupz", 503).await;
    let has_tokens = async || {
        std::fs::read_to_string(scene.relay.cache_file())
            .unwrap()
            .contains("\"hash\"")
    };
    until(has_tokens, |has_tokens| !has_tokens).await;
    scene.relay.kill().await;
    scene.server.kill().await;
    scene.relay.start_again().await;

    scene
        .relay
        .await_probe("/startupz", 503)
        .await
        .refused(503, "token_refused");
    assert_eq!(
        scene.open_stream(&scene.token, "checkout").await.status(),
        503
    );
    assert!(!scene.agent.switch("new-orders").allows());
}
