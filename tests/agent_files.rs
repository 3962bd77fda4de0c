//! What an agent does with its disk copy, its bootstrap file and its emergency file.

use fusebox_agent::{Origin, SwitchState};
use fusebox_shared::api::Instance;
use serde_json::json;

use crate::rig::{CHECKOUT, Proxy, Server, checkout_agent, until};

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
        let agent = agent.default_state("recommendations", SwitchState::Degraded).start().await.unwrap();
        (agent.origin(), agent.switch("new-orders").allows(), agent.switch("recommendations").allows())
    };

    assert_eq!(
        start(&format!("\u{feff}{}", snapshot.replace('\n', "\r\n"))).await,
        (Origin::Bootstrap, false, true)
    );
    assert_eq!(start(&snapshot[..snapshot.len() / 2]).await, (Origin::Defaults, true, false));
    assert_eq!(start(&server.cli("snapshot pricing").await.out).await, (Origin::Defaults, true, false));
}

#[tokio::test]
async fn a_disk_copy_of_format_1_opens() {
    let server = Server::start().await;
    server.front.cut();
    server.save("checkout@production.json", include_str!("formats/snapshot-1.json"));

    let agent = checkout_agent(&server.url, "any", "one")
        .state_dir(server.database.folder.path())
        .start()
        .await
        .unwrap();

    assert_eq!((agent.origin(), agent.switch("new-orders").state()), (Origin::Disk, SwitchState::Killed));
    assert_eq!(agent.switch("recommendations").state(), SwitchState::Degraded);
}

#[tokio::test]
async fn a_damaged_disk_copy_is_reported_and_replaced() {
    let server = Server::with_shop().await;
    let copy = server.save("checkout@production.json", "{\"format\": 1, \"envir");
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one");

    let _agent = agent.state_dir(server.database.folder.path()).start().await.unwrap();

    until(async || notes(&server).await, |notes| notes.contains("was passed over")).await;
    until(async || std::fs::read_to_string(&copy).unwrap(), |text| text.contains("new-orders")).await;
}

#[tokio::test]
async fn the_emergency_file_outranks_the_server_and_a_slip_in_it_releases_nothing() {
    let server = Server::with_shop().await;
    server.admin.engage("recommendations", json!({})).await;
    let file =
        server.save("emergency.yaml", "switches:\r\n  new-orders: Killed\r\n  recommendations: normal\r\n");
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one");
    let agent = agent.emergency_file(&file).start().await.unwrap();
    let allows = async || (agent.switch("new-orders").allows(), agent.switch("recommendations").allows());
    assert_eq!(allows().await, (false, true));
    until(async || notes(&server).await, |notes| notes.contains("holds new-orders at KILLED")).await;

    std::fs::rename(server.save("next.yaml", "switches:\n  new-orders: kiled\n"), &file).unwrap();
    until(async || notes(&server).await, |notes| notes.contains("kiled")).await;
    assert_eq!(allows().await, (false, true));

    std::fs::remove_file(&file).unwrap();
    until(allows, |allows| *allows == (true, false)).await;
}
