//! The timeline, its notes, and `fusebox audit`.

use std::process::Stdio;

use fusebox_api::{Action, AuditEntry, History, Incident, Timeline, TimelineKind};
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    time::timeout,
};

use crate::rig::{CHECKOUT, PATIENCE, Server, fusebox, until};

async fn timeline(server: &Server) -> Timeline {
    server.admin.get("/envs/production/timeline").await.read()
}

#[tokio::test]
async fn after_an_incident_on_the_demo_the_export_says_what_broke_who_acted_and_whether_it_helped()
{
    let demo = Server::demo().await;
    let set_fault = async |fault: &str| {
        demo.admin
            .send(
                Method::PUT,
                "/demo/services/recommendations/fault",
                json!({ "fault": fault }),
            )
            .await
            .ok()
    };
    let history = async || {
        demo.admin
            .get(&format!("{CHECKOUT}/history"))
            .await
            .read::<History>()
    };
    until(history, |history| {
        history.instances.iter().flatten().count() >= 2
    })
    .await;
    demo.cli_ok("note recommendations Deployed-2.4.1").await;
    set_fault("failing").await;

    let incidents = async || {
        demo.admin
            .list::<Incident>("/envs/production/incidents")
            .await
    };
    until(incidents, |all| {
        all.iter()
            .flat_map(|incident| &incident.changes)
            .any(|change| change.text.contains("Deployed-2.4.1"))
    })
    .await;
    until(
        async || timeline(&demo).await,
        |timeline| timeline.milestones.began.is_some(),
    )
    .await;
    assert_eq!(timeline(&demo).await.milestones.recovered, None);
    demo.cli_ok("engage checkout recommendations --for 1h --reason Model-is-down --wait")
        .await;
    let is_over = |timeline: &Timeline| {
        timeline.milestones.recovered.is_some()
            && timeline
                .events
                .iter()
                .any(|event| event.kind == TimelineKind::Relief)
    };
    let found = until(async || timeline(&demo).await, is_over).await;

    assert!(found.events.is_sorted_by_key(|event| event.at));
    let milestones = found.milestones;
    assert!(milestones.began < milestones.acted, "{milestones:?}");
    let markdown = demo
        .cli_ok("timeline checkout recommendations --since 10m")
        .await
        .replace('\\', "");
    println!("{markdown}");
    for words in [
        "noted “Deployed-2.4.1”",
        "Calls to recommendations began to fail",
        "The breaker for recommendations opened",
        "demo-cli (token) engaged the brownout recommendations",
        "Applied on 3 of 3 agents",
        "Model-is-down",
        "Load on recommendations",
        "That does not show whether its cause was fixed",
        "Time to act",
    ] {
        assert!(markdown.contains(words), "it lacks {words}");
    }
}

#[tokio::test]
async fn a_note_is_shown_at_the_time_that_it_is_about_on_the_timeline_and_on_charts() {
    let server = Server::with_shop().await;
    server.cli_ok("note checkout Paged-the-DBA --at 10m").await;
    server.cli_ok("note pricing Deployed").await;
    server.cli_ok("note Failover|<b>[x](y)").await;
    server
        .cli("note checkout")
        .await
        .failed_with("only the name of a service");
    server
        .cli("note chekout Deployed")
        .await
        .failed_with("did you mean \"checkout\"");
    server
        .cli("note Soon --at 2999-01-01T00:00:00Z")
        .await
        .failed_with("future");

    let earlier = server
        .cli_ok("timeline checkout --since 20m --until 5m")
        .await;
    assert!(
        earlier.contains("Paged-the-DBA") && !earlier.contains("Failover"),
        "{earlier}"
    );
    let all = server.cli_ok("timeline checkout").await;
    assert!(
        all.contains(r"Failover\|\<b\>\[x\](y)") && !all.contains("Deployed"),
        "{all}"
    );
    assert!(
        all.contains("no figures from checkout") && !all.contains("Time to"),
        "{all}"
    );

    let history: History = server
        .admin
        .get(&format!("{CHECKOUT}/history"))
        .await
        .read();
    let notes = history
        .changes
        .iter()
        .filter(|change| change.action == Action::Annotate);
    assert_eq!(
        Vec::from_iter(notes.map(|note| note.after["text"].clone())),
        ["Paged-the-DBA", "Deployed", "Failover|<b>[x](y)"]
    );
    server
        .cli("timeline --since 40d")
        .await
        .failed_with("31 days");
    server
        .cli("timeline --since yesterday")
        .await
        .failed_with("like 2h");
}

#[tokio::test]
async fn the_audit_command_filters_and_follows_across_a_restart() {
    let mut server = Server::with_shop().await;
    server
        .admin
        .as_token("ana", "operator")
        .await
        .engage("new-orders", json!({}))
        .await;
    let count = async |flags: &str| {
        let printed = server.cli_ok(&format!("audit --json {flags}")).await;
        serde_json::from_str::<Vec<AuditEntry>>(&printed)
            .unwrap()
            .len()
    };
    assert_eq!(
        [
            count("--service checkout").await,
            count("--actor Ana --since 1h").await,
            count("--until 1h").await,
            count("--limit 1").await
        ],
        [2, 1, 0, 1]
    );

    let mut command = fusebox();
    command
        .env("FUSEBOX_URL", &server.url)
        .env("FUSEBOX_TOKEN", &server.token);
    let mut following = command
        .args(["audit", "--follow", "--limit", "1"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(following.stdout.take().unwrap()).lines();
    let mut next_line = async || {
        timeout(PATIENCE, lines.next_line())
            .await
            .unwrap()
            .unwrap()
            .unwrap()
    };
    assert!(next_line().await.contains("ana (token) engaged"));

    server.kill().await;
    server.start_again().await;
    server.admin.release("new-orders").await;
    assert!(next_line().await.contains("released"));
}

#[tokio::test]
async fn a_note_stays_on_its_timeline_however_many_come_later() {
    let server = Server::with_shop().await;
    server.cli_ok("note checkout Paged-the-DBA --at 10m").await;
    for _ in 0..1001 {
        let marker = json!({ "service": "checkout", "text": "Deployed" });
        server
            .admin
            .post("/envs/production/timeline/notes", marker)
            .await
            .ok();
    }

    assert!(
        server
            .cli_ok("timeline checkout --until 5m")
            .await
            .contains("Paged-the-DBA")
    );
    assert!(
        server
            .cli_ok("timeline checkout")
            .await
            .contains("over 1,000 notes")
    );
}
