//! An override for one region.

use fusebox_agent::{Agent, Origin};
use fusebox_api::{Instance, ReceiptState};
use serde_json::json;
use tempfile::TempDir;

use super::{pod, pods};
use crate::{
    receipts::two_replicas,
    rig::{CHECKOUT, Proxy, Server, Sidecar, until},
};

const KILL_EU: &str = "engage checkout new-orders --where region=eu --for 1h --reason Test --wait";

/// One instance in eu and one in us, which keep their disk copies in the same folder.
struct Regions {
    agents: Vec<Agent>,
    token: String,
    folder: TempDir,
}

impl Regions {
    async fn start(server: &Server) -> Self {
        let mut regions = Self {
            agents: Vec::new(),
            token: server.admin.agent_token().await,
            folder: TempDir::new().unwrap(),
        };
        regions.start_again(&server.url).await;
        server.admin.await_current_agents(2).await;
        regions
    }

    async fn start_again(&mut self, url: &str) {
        for agent in self.agents.drain(..) {
            agent.sign_off().await;
        }
        for name in ["eu-1", "us-1"] {
            let builder = pod(url, &self.token, name).state_dir(self.folder.path());
            self.agents.push(builder.start().await.unwrap());
        }
    }

    fn take_orders(&self) -> Vec<bool> {
        self.agents
            .iter()
            .map(|agent| agent.switch("new-orders").allows())
            .collect()
    }

    #[track_caller]
    fn assert_only_eu_is_stopped(&self) {
        assert_eq!(self.take_orders(), [false, true]);
    }

    /// Checks it again after both have applied a later change, which proves that they are connected.
    async fn assert_it_holds_on(&self, server: &Server) {
        self.assert_only_eu_is_stopped();
        server.admin.engage("recommendations", json!({})).await;
        let is_degraded = |agent: &Agent| !agent.switch("recommendations").allows();
        until(async || self.agents.iter().all(is_degraded), |all| *all).await;
        server.admin.release("recommendations").await;
        until(async || self.agents.iter().any(is_degraded), |any| !any).await;
        self.assert_only_eu_is_stopped();
    }
}

#[tokio::test]
async fn a_kill_switch_for_eu_holds_over_a_restart_of_each_side_and_a_restore() {
    let mut server = Server::with_shop().await;
    let mut regions = Regions::start(&server).await;

    let printed = server.cli_ok(KILL_EU).await;
    assert!(
        printed.contains("KILLED where region=eu") && printed.contains("Applied on 1 of 1"),
        "{printed}"
    );
    regions.assert_it_holds_on(&server).await;

    server.kill().await;
    regions.start_again(&server.url).await;
    assert_eq!(regions.agents[0].origin(), Origin::Disk);
    regions.assert_only_eu_is_stopped();
    server.start_again().await;
    regions.assert_it_holds_on(&server).await;

    server.cli_ok("backup old.gz").await;
    server.restore("old.gz").await;
    regions.assert_it_holds_on(&server).await;

    server
        .cli_ok("release checkout new-orders --where region=eu")
        .await;
    until(async || regions.take_orders(), |both| *both == [true, true]).await;
}

#[tokio::test]
async fn it_is_still_only_for_eu_when_it_is_adopted_after_a_restore_of_an_older_backup() {
    let mut server = Server::with_shop().await;
    let regions = Regions::start(&server).await;
    server.cli_ok("backup old.gz").await;
    server.cli_ok(KILL_EU).await;
    server.admin.await_current_agents(2).await;

    server.restore("old.gz").await;
    until(
        async || server.admin.get(CHECKOUT).await.body["conflict"]["agents"].take(),
        |agents| agents == 2,
    )
    .await;
    regions.assert_only_eu_is_stopped();
    server.cli_ok("conflict adopt checkout --wait").await;

    assert_eq!(
        server.admin.switch("new-orders").await.state(),
        "KILLED where region=eu"
    );
    regions.assert_it_holds_on(&server).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn it_holds_over_the_death_of_the_replica_that_the_agents_were_on() {
    let (_postgres, mut first, second) = two_replicas().await;
    let regions = Regions::start(&first).await;
    second.admin.await_current_agents(2).await;
    assert!(second.cli_ok(KILL_EU).await.contains("Applied on 1 of 1"));

    first.kill().await;
    first.front.lead_to(&second.direct_url);

    regions.assert_it_holds_on(&second).await;
    let later = pod(&second.url, &regions.token, "eu-2")
        .start()
        .await
        .unwrap();
    assert!(!later.switch("new-orders").allows());
}

#[tokio::test]
async fn it_reaches_an_eu_pod_that_starts_later_from_the_server_or_from_a_bootstrap_file() {
    let server = Server::with_shop().await;
    let regions = Regions::start(&server).await;
    let flip = server
        .admin
        .engage("new-orders", json!({ "where": { "region": "eu" } }))
        .await;
    assert_eq!(server.admin.delivered(&flip).await.agents, 1);
    let bootstrap = server.save("bootstrap.json", server.cli_ok("snapshot checkout").await);
    let down = Proxy::to(&server.url).await;
    down.cut();

    let mut later = Vec::new();
    for (name, takes_orders) in [("eu-2", false), ("us-2", true)] {
        let from_file = pod(&down.url(), "any", name)
            .bootstrap_file(&bootstrap)
            .start()
            .await
            .unwrap();
        let from_server = pod(&server.url, &regions.token, name)
            .start()
            .await
            .unwrap();
        for (agent, origin) in [
            (&from_file, Origin::Bootstrap),
            (&from_server, Origin::Server),
        ] {
            assert_eq!(
                (agent.origin(), agent.switch("new-orders").allows()),
                (origin, takes_orders)
            );
        }
        later.push(from_server);
    }

    server.admin.await_current_agents(4).await;
    let receipt = server.admin.receipt(&flip).await;
    assert_eq!(
        (receipt.state, receipt.applied, receipt.agents),
        (ReceiptState::Complete, 2, 2)
    );
    let active = server.admin.switch("new-orders").await.overrides.remove(0);
    assert_eq!((active.applied, active.agents), (2, 2));
}

#[tokio::test]
async fn labels_that_no_live_agent_has_are_refused_with_the_nearest_unless_forced() {
    let server = Server::with_shop().await;
    let _pods = pods(&server, ["eu-1", "us-1"]).await;
    let kill = async |selector: &str| server.cli(&KILL_EU.replace("region=eu", selector)).await;

    kill("regoin=eu")
        .await
        .failed_with("did you mean \"region\"");
    kill("region=eu1").await.failed_with("did you mean \"eu\"");
    kill("region=eu --where region=us")
        .await
        .failed_with("both eu and us");
    kill("eu").await.failed_with("write it like region=eu");
    kill("region=ap").await.failed_with("add --force");
    assert_eq!(server.admin.checkout().await.overrides().count(), 0);

    let flip = server
        .admin
        .engage(
            "new-orders",
            json!({ "where": { "Region": "AP" }, "force": true }),
        )
        .await;
    assert_eq!(flip.receipt.as_ref().unwrap().state, ReceiptState::NoAgents);
    let token = server.admin.agent_token().await;
    let later = pod(&server.url, &token, "ap-1").start().await.unwrap();
    assert!(!later.switch("new-orders").allows());
    assert_eq!(server.admin.delivered(&flip).await.applied, 1);
}

#[tokio::test]
async fn two_regions_have_their_own_overrides_and_are_released_apart() {
    let server = Server::with_shop().await;
    let regions = Regions::start(&server).await;
    server.cli_ok(KILL_EU).await;
    server.cli_ok(&KILL_EU.replace("=eu", "=us")).await;
    assert_eq!(regions.take_orders(), [false, false]);

    server
        .cli_ok("release checkout new-orders --where region=us --wait")
        .await;
    regions.assert_only_eu_is_stopped();
    assert!(
        server
            .cli_ok("status")
            .await
            .contains("KILLED where region=eu")
    );

    server
        .cli_ok("engage checkout recommendations --for 1h --reason Test")
        .await;
    server
        .cli("release checkout recommendations --where region=eu")
        .await
        .failed_with("Nothing was released");
}

#[tokio::test]
async fn a_sidecar_takes_labels_from_its_flags_and_its_environment() {
    let server = Server::with_shop().await;
    let sidecar = Sidecar::start_as(&server, "side", "--label region=eu", |command| {
        command.env("FUSEBOX_LABELS", " Zone = A, region=us\r\n");
    })
    .await;
    server.admin.await_current_agents(1).await;

    let instances: Vec<Instance> = server.admin.list(&format!("{CHECKOUT}/instances")).await;
    assert_eq!(instances[0].labels.to_string(), "region=eu,zone=a");
    server.cli_ok(&format!("{KILL_EU} --where zone=a")).await;
    assert_eq!(sidecar.flag("new-orders").await.body["value"], false);

    let mut misspelt = Sidecar::command(&server, "any", "--listen 127.0.0.1:0");
    crate::rig::run(misspelt.env("FUSEBOX_LABELS", "region:eu"))
        .await
        .failed_with("FUSEBOX_LABELS");
}

#[tokio::test]
async fn an_alert_rule_and_a_bulk_change_can_be_for_one_region() {
    let server = Server::with_shop().await;
    let agents = pods(&server, ["eu-1", "us-1"]).await;
    let recommends = async || {
        agents
            .each_ref()
            .map(|agent| agent.switch("recommendations").allows())
    };

    server.cli_ok("rule add slow checkout recommendations --label alertname=Slow --percent 100 --for 1h --where region=us").await;
    let alerts = json!({ "alerts": [{ "status": "firing", "labels": { "alertname": "Slow" }, "startsAt": "2027-01-31T04:00:00Z" }] });
    let alerter = server
        .admin
        .token(json!({ "role": "alerter", "environment": "production" }))
        .await;
    server
        .admin
        .bearing(&alerter)
        .post("/envs/production/alerts", alerts)
        .await
        .ok();
    until(recommends, |both| *both == [true, false]).await;
    server
        .cli_ok("release checkout recommendations --wait")
        .await;

    server
        .cli_ok("bulk engage checkout --tier 1 --for 1h --reason Test --where region=eu --wait")
        .await;
    assert_eq!(recommends().await, [false, true]);
}
