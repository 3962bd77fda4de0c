//! What an agent does with its disk copy, its bootstrap file and its emergency file.

use std::io::Write;

use fusebox_agent::{Origin, SwitchState};
use fusebox_api::Instance;
use serde_json::json;

use crate::rig::{Api, CHECKOUT, Proxy, Server, Sidecar, checkout_agent, fusebox, until};

async fn notes(server: &Server) -> String {
    let instances: Vec<Instance> = server.admin.list(&format!("{CHECKOUT}/instances")).await;
    instances.iter().flat_map(Instance::notes).collect()
}

#[tokio::test]
async fn with_no_server_an_agent_starts_from_its_bootstrap_file_or_else_its_defaults() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;
    let snapshot = server.cli("snapshot checkout").await.out;
    let silent = Proxy::to(&server.url).await;
    silent.black_hole();
    let start = async |content: &str| {
        let agent = checkout_agent(&silent.url(), "any", "one")
            .bootstrap_file(server.save("bootstrap.json", content));
        let agent = agent
            .default_state("recommendations", SwitchState::Degraded)
            .start()
            .await
            .unwrap();
        (
            agent.origin(),
            agent.switch("new-orders").allows(),
            agent.switch("recommendations").allows(),
        )
    };

    assert_eq!(
        start(&format!("\u{feff}{}", snapshot.replace('\n', "\r\n"))).await,
        (Origin::Bootstrap, false, true)
    );
    assert_eq!(
        start(&snapshot[..snapshot.len() / 2]).await,
        (Origin::Defaults, true, false)
    );
    assert_eq!(
        start(&server.cli("snapshot pricing").await.out).await,
        (Origin::Defaults, true, false)
    );
}

#[tokio::test]
async fn a_disk_copy_of_format_1_opens() {
    let server = Server::start().await;
    server.front.cut();
    server.save(
        "checkout@production.json",
        include_str!("formats/snapshot-1.json"),
    );

    let agent = checkout_agent(&server.url, "any", "one")
        .state_dir(server.database.folder.path())
        .start()
        .await
        .unwrap();

    assert_eq!(
        (agent.origin(), agent.switch("new-orders").state()),
        (Origin::Disk, SwitchState::Killed)
    );
    assert_eq!(
        agent.switch("recommendations").state(),
        SwitchState::Degraded
    );
}

#[tokio::test]
async fn a_damaged_disk_copy_is_reported_and_replaced() {
    let server = Server::with_shop().await;
    let copy = server.save("checkout@production.json", "{\"format\": 1, \"envir");
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one");

    let _agent = agent
        .state_dir(server.database.folder.path())
        .start()
        .await
        .unwrap();

    until(
        async || notes(&server).await,
        |notes| notes.contains("was passed over"),
    )
    .await;
    until(
        async || std::fs::read_to_string(&copy).unwrap(),
        |text| text.contains("new-orders"),
    )
    .await;
}

#[tokio::test]
async fn the_emergency_file_outranks_the_server_and_a_slip_in_it_releases_nothing() {
    let server = Server::with_shop().await;
    server.admin.engage("recommendations", json!({})).await;
    let file = server.save(
        "emergency.yaml",
        "switches:\r\n  new-orders: Killed\r\n  recommendations: normal\r\n",
    );
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one");
    let agent = agent.emergency_file(&file).start().await.unwrap();
    let allows = async || {
        (
            agent.switch("new-orders").allows(),
            agent.switch("recommendations").allows(),
        )
    };
    assert_eq!(allows().await, (false, true));
    until(
        async || notes(&server).await,
        |notes| notes.contains("holds new-orders at KILLED"),
    )
    .await;

    std::fs::rename(
        server.save("next.yaml", "switches:\n  new-orders: kiled\n"),
        &file,
    )
    .unwrap();
    until(
        async || notes(&server).await,
        |notes| notes.contains("kiled"),
    )
    .await;
    assert_eq!(allows().await, (false, true));

    std::fs::remove_file(&file).unwrap();
    until(allows, |allows| *allows == (true, false)).await;
}

/// Returns when a sidecar has read its files at least once more, and has reported since.
async fn await_two_reports(server: &Server) {
    for _ in 0..2 {
        let last_heard = async || {
            let instances: Vec<Instance> =
                server.admin.list(&format!("{CHECKOUT}/instances")).await;
            instances
                .iter()
                .filter_map(|instance| instance.last_heard)
                .max()
        };
        let before = last_heard().await;
        until(last_heard, |heard| *heard > before).await;
    }
}

#[tokio::test]
async fn an_emergency_file_that_is_being_rewritten_lifts_nothing_even_across_a_restart() {
    let server = Server::with_shop().await;
    let file = server.save("emergency.yaml", "switches:\n  new-orders: killed\n...\n");
    let sidecar = Sidecar::start(&server, "--emergency emergency.yaml").await;
    assert_eq!(sidecar.flag("new-orders").await.body["value"], false);

    let mut writer = std::fs::File::create(&file).unwrap();
    await_two_reports(&server).await;
    assert_eq!(
        sidecar.flag("new-orders").await.body["value"],
        false,
        "while it is empty"
    );
    assert!(
        notes(&server)
            .await
            .contains("is empty, so it keeps its last values")
    );

    drop(sidecar);
    let sidecar = Sidecar::start(&server, "--emergency emergency.yaml").await;
    assert_eq!(
        sidecar.flag("new-orders").await.body["value"],
        false,
        "after a restart"
    );

    writer
        .write_all(b"switches:\n  recommendations: degraded\n")
        .unwrap();
    until(
        async || sidecar.flag("recommendations").await.body,
        |flag| flag["value"] == false,
    )
    .await;
    assert_eq!(
        sidecar.flag("new-orders").await.body["value"],
        false,
        "while it is half written"
    );

    drop(writer);
    until(
        async || notes(&server).await,
        |notes| notes.contains("keep their last values: new-orders"),
    )
    .await;
    assert_eq!(
        sidecar.flag("new-orders").await.body["value"],
        false,
        "after its writer has died"
    );

    server.save(
        "emergency.yaml",
        "switches:\n  recommendations: degraded\n...\n",
    );
    until(
        async || sidecar.flag("new-orders").await.body,
        |flag| flag["value"] == true,
    )
    .await;
    assert_eq!(sidecar.flag("recommendations").await.body["value"], false);

    std::fs::remove_file(&file).unwrap();
    until(
        async || sidecar.flag("recommendations").await.body,
        |flag| flag["value"] == true,
    )
    .await;
}

#[tokio::test]
async fn the_newer_of_the_disk_copy_and_the_bootstrap_file_wins_at_the_start_and_later() {
    let server = Server::with_shop().await;
    let snapshot = async || server.cli("snapshot checkout").await.out;
    let oldest = snapshot().await;
    drop(Sidecar::start(&server, "").await);
    server.admin.engage("new-orders", json!({})).await;
    let killed = snapshot().await;
    server.admin.engage("recommendations", json!({})).await;
    let newest = snapshot().await;
    server.front.cut();
    let start = async || {
        Sidecar::spawn(&mut Sidecar::command(
            &server,
            "any",
            "--bootstrap bootstrap.json",
        ))
        .await
    };

    server.save("bootstrap.json", killed);
    let sidecar = start().await;
    assert_eq!(sidecar.flag("new-orders").await.body["value"], false);

    server.save("bootstrap.json", newest);
    until(
        async || sidecar.flag("recommendations").await.body,
        |flag| flag["value"] == false,
    )
    .await;

    let disk_copy = server
        .database
        .folder
        .path()
        .join("state/checkout@production.json");
    until(
        async || std::fs::read_to_string(&disk_copy).unwrap(),
        |text| text.contains("\"target\":\"recommendations"),
    )
    .await;
    drop(sidecar);
    server.save("bootstrap.json", oldest);
    assert_eq!(
        start().await.flag("recommendations").await.body["value"],
        false
    );
}

#[tokio::test]
async fn an_instance_that_is_behind_does_not_overwrite_the_copy_of_another_in_the_same_folder() {
    let current = Server::with_shop().await;
    current.admin.engage("new-orders", json!({})).await;
    let behind = Server::with_shop().await;
    let folder = tempfile::tempdir().unwrap();
    // They share a host name too.
    let start = async |server: &Server, token: &str| {
        let mut command = fusebox();
        command
            .env("FUSEBOX_URL", &server.url)
            .env("FUSEBOX_TOKEN", token);
        command
            .args([
                "sidecar",
                "--service",
                "checkout",
                "--instance",
                "host",
                "--state-dir",
            ])
            .arg(folder.path());
        Sidecar::spawn(&mut command).await
    };
    let behind_token = behind.admin.agent_token().await;
    behind.front.cut();
    let late = start(&behind, &behind_token).await;
    let early = start(&current, &current.admin.agent_token().await).await;
    current.admin.await_current_agents(1).await;
    behind.front.lead_to(&behind.direct_url);
    Api::new(&behind.direct_url)
        .bearing(&behind.token)
        .await_current_agents(1)
        .await;

    drop((early, late));
    current.front.cut();

    assert_eq!(
        start(&current, "any").await.flag("new-orders").await.body["value"],
        false
    );
}
