//! Faults of the machine, the database and the network. `docs/faults.md` says what each case
//! proves.

use std::{collections::BTreeSet, process::Stdio, time::Duration};

use fusebox_api::{AuditEntry, History, Page};
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpSocket, TcpStream},
    process::Command,
};

use crate::rig::{
    Api, CHECKOUT, Database, Postgres, Reply, SHOP, Server, Sidecar, Upstream, checkout_agent, run,
    until, unused_port,
};

/// Writes until the server is gone, and gives the reasons of the writes that it acknowledged.
async fn write_until_cut(api: &Api, switch: &str, round: u64) -> Vec<String> {
    let mut acknowledged = Vec::new();
    loop {
        let reason = format!("{switch} {round} {}", acknowledged.len());
        let request = api.request(
            Method::POST,
            &format!("/api/v1{CHECKOUT}/switches/{switch}/engage"),
        );
        let Ok(answer) = request
            .json(&json!({ "for": "1h", "reason": reason }))
            .send()
            .await
        else {
            return acknowledged;
        };
        assert_eq!(answer.status(), 200);
        acknowledged.push(reason);
    }
}

async fn killed_during_writes(rounds: u64) {
    let (mut server, mut random, mut acknowledged) = (
        Server::with_shop().await,
        fastrand::Rng::with_seed(crate::rig::seed()),
        Vec::new(),
    );
    for round in 0..rounds {
        // On a busy machine, a server that has only just started may be killed before it has
        // answered anything.
        let reason = format!("first of {round}");
        server
            .admin
            .engage("new-orders", json!({ "reason": reason }))
            .await;
        acknowledged.push(reason);
        let (api, moment) = (
            server.admin.clone(),
            Duration::from_micros(random.u64(..200_000)),
        );
        let kill = async {
            tokio::time::sleep(moment).await;
            server.kill().await;
        };
        let (one, other, ()) = tokio::join!(
            write_until_cut(&api, "new-orders", round),
            write_until_cut(&api, "recommendations", round),
            kill
        );
        acknowledged.extend([one, other].concat());
        server.start_again().await;

        for switch in ["new-orders", "recommendations"] {
            let (engaged, last) = (
                server.admin.switch(switch).await.overrides.pop(),
                server
                    .admin
                    .audit(&format!("target={switch}&limit=1"))
                    .await
                    .pop(),
            );
            assert_eq!(
                engaged.map(|active| active.engaged.reason),
                last.and_then(|entry| entry.reason),
                "round {round}"
            );
        }
    }

    let (mut audited, mut cursor) = (Vec::new(), Some(String::new()));
    while let Some(after) = cursor {
        let page: Page<AuditEntry> = server
            .admin
            .get(&format!("/audit?service=checkout&limit=1000{after}"))
            .await
            .read();
        audited.extend(page.items);
        cursor = page.next.map(|next| format!("&cursor={next}"));
    }
    let newest = server.admin.checkout().await.summary.revision.number;
    assert!(
        audited
            .iter()
            .rev()
            .map(|entry| entry.revision)
            .eq((1..=newest).map(Some)),
        "a revision has no audit entry"
    );
    let reasons = BTreeSet::from_iter(audited.into_iter().filter_map(|entry| entry.reason));
    let lost: Vec<_> = acknowledged
        .iter()
        .filter(|reason| !reasons.contains(*reason))
        .collect();
    assert!(lost.is_empty(), "these changes were lost: {lost:?}");
    println!(
        "{rounds} kills: {} writes acknowledged, {} saved",
        acknowledged.len(),
        newest - 1
    );
}

#[tokio::test]
async fn sigkill_during_writes_loses_nothing_acknowledged_and_parts_no_change_from_its_audit_entry()
{
    killed_during_writes(10).await;
}

#[tokio::test]
#[ignore = "is slow"]
async fn at_length_sigkill_during_writes() {
    killed_during_writes(1000).await;
}

/// While `server` cannot save, it says so, changes nothing and goes on serving. `new-orders` must
/// be killed.
async fn refuses_and_serves(server: &Server, token: &str) {
    let refusal = server
        .admin
        .post(
            &format!("{CHECKOUT}/switches/new-orders/release"),
            json!({}),
        )
        .await;
    assert!(
        refusal.status == 503 && refusal.headers.contains_key("retry-after"),
        "{refusal:?}"
    );
    server.await_readiness(503).await;
    let agent = checkout_agent(&server.url, token, "late")
        .start()
        .await
        .unwrap();
    until(
        async || agent.switch("new-orders").allows(),
        |allows| !allows,
    )
    .await;
    agent.sign_off().await;
}

async fn recovers(server: &Server) {
    server.await_metric("store_available", 1.0).await;
    assert_eq!(
        (
            server.admin.audit("action=override.release").await.len(),
            server.admin.release("new-orders").await.released.len()
        ),
        (0, 1)
    );
}

#[tokio::test]
#[ignore = "needs prlimit"]
async fn at_a_limit_on_file_size_writes_are_refused_until_it_is_lifted() {
    let database = Database::on_sqlite();
    std::fs::write(database.folder.path().join("log"), "").unwrap();
    let server = Server::on(database, &[]).await;
    server.admin.apply(SHOP).await.ok();
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;
    let limit_files = async |size| {
        assert_eq!(
            run(Command::new("prlimit")
                .args([format!("--pid={}", server.id()), format!("--fsize={size}:")]))
            .await
            .status,
            0
        )
    };

    limit_files("0").await;
    refuses_and_serves(&server, &token).await;

    limit_files("unlimited").await;
    recovers(&server).await;
}

/// The disk is a small tmpfs, in a mount namespace that only the server is in.
#[tokio::test]
#[ignore = "needs unshare"]
async fn on_a_full_disk_the_server_waits_to_start_and_later_refuses_writes_until_there_is_room() {
    let database = Database::on_sqlite();
    let folder = database.folder.path().display().to_string();
    let mount_and_fill = r#"mount -t tmpfs -o size=8m tmpfs "$0" && { cat /dev/zero >"$0/filler" 2>&-; exec "$@"; }"#;
    let wrapper = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        mount_and_fill,
        &folder,
    ];
    let server = Server::spawn(&mut Server::command(&database, &wrapper), database).await;
    let filler = format!("/proc/{}/root{folder}/filler", server.id());

    let waiting = server.probe("/readyz").await;
    assert!(
        waiting.refused(503, "store_unavailable").contains("disk"),
        "{waiting:?}"
    );
    std::fs::remove_file(&filler).unwrap();
    server.await_readiness(200).await;

    server.admin.apply(SHOP).await.ok();
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;
    let filling = std::io::copy(
        &mut std::io::repeat(0),
        &mut std::fs::File::create(&filler).unwrap(),
    );
    assert_eq!(filling.unwrap_err().kind(), std::io::ErrorKind::StorageFull);
    refuses_and_serves(&server, &token).await;

    std::fs::remove_file(&filler).unwrap();
    recovers(&server).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn while_postgresql_is_stopped_writes_are_refused_and_afterwards_they_work() {
    let mut postgres = Postgres::start().await;
    let server = Server::on(postgres.database().await, &[]).await;
    server.admin.apply(SHOP).await.ok();
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;

    postgres.stop().await;
    refuses_and_serves(&server, &token).await;

    postgres.start_again().await;
    recovers(&server).await;
    server.await_metric("leader", 1.0).await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_sent_again_and_happens_once() {
    let (server, lossy) = (
        Server::with_shop().await,
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    let urls = format!("http://{},{}", lossy.local_addr().unwrap(), server.url);
    let lose_the_reply = async {
        let (mut client, mut upstream) = (
            lossy.accept().await.unwrap().0,
            TcpStream::connect(&server.front.address).await.unwrap(),
        );
        let (mut replies, mut requests) = upstream.split();
        tokio::select! {
            _ = tokio::io::copy(&mut client, &mut requests) => panic!("the client gave up"),
            first = replies.read_u8() => assert_eq!(first.unwrap(), b'H'),
        }
    };

    let command = format!("token create --role viewer --name once --url {urls}");
    let (ran, ()) = tokio::join!(server.cli(&command), lose_the_reply);

    assert_eq!(
        (
            ran.status,
            server.admin.audit("action=token.create").await.len()
        ),
        (0, 1),
        "{ran:?}"
    );
    server
        .admin
        .bearing(ran.out.trim())
        .get("/session")
        .await
        .ok();
}

#[tokio::test]
async fn an_agent_that_stops_reading_delays_nobody_and_is_cut_off() {
    let switches = String::from_iter((0..500).map(|number| {
        format!(
            "  s{number}: {{ kind: kill, users_lose: {} }}\n",
            "x".repeat(400)
        )
    }));
    let server = Server::with_policy(&format!("switches:\n{switches}")).await;
    let (token, socket) = (
        server.admin.agent_token().await,
        TcpSocket::new_v4().unwrap(),
    );
    socket.set_recv_buffer_size(4096).unwrap();
    let mut stuck = socket
        .connect(
            server
                .direct_url
                .trim_start_matches("http://")
                .parse()
                .unwrap(),
        )
        .await
        .unwrap();
    let request = format!(
        "GET /api/v1{CHECKOUT}/instances/stuck/stream?boot=b HTTP/1.1\r\nhost: a\r\nauthorization: Bearer {token}\r\n\r\n"
    );
    stuck.write_all(request.as_bytes()).await.unwrap();
    let agent = checkout_agent(&server.url, &token, "well")
        .start()
        .await
        .unwrap();
    let streams = r#"capacity_in_use{kind="agent_streams"}"#;
    server.await_metric(streams, 2.0).await;

    // Twice what the system buffers for one connection.
    for number in 0..40 {
        server.admin.engage(&format!("s{number}"), json!({})).await;
    }

    until(async || agent.switch("s39").allows(), |allows| !allows).await;
    server.await_metric(streams, 1.0).await;
}

#[tokio::test]
#[ignore = "needs faketime"]
async fn an_agents_clock_that_is_ten_minutes_off_changes_nothing() {
    let library = run(Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]))
        .await
        .out;
    let skewed = async |offset: &str| {
        let policy =
            "dependencies: { db: { timeout: 60s, breaker: { min_calls: 1, open_for: 1h } } }";
        let (server, upstream) = (Server::with_policy(policy).await, Upstream::start().await);
        let mut command = Sidecar::command(
            &server,
            &server.admin.agent_token().await,
            &format!("--upstream db={}", upstream.url),
        );
        command
            .env("LD_PRELOAD", library.trim())
            .env("FAKETIME", offset)
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
        let sidecar = Sidecar::spawn(&mut command).await;
        server.admin.await_current_agents(1).await;
        let its_time = jiff::fmt::rfc2822::parse(
            sidecar.get("/livez").await.headers["date"]
                .to_str()
                .unwrap(),
        )
        .unwrap();
        assert!(
            its_time
                .timestamp()
                .duration_since(jiff::Timestamp::now())
                .as_secs()
                .abs()
                > 500
        );
        upstream.will(&[Reply::Status(500, "")]);
        let is_refused = async || sidecar.get("/call/db").await.body["code"] == "breaker";
        until(is_refused, |refused| *refused).await;

        let history = async || {
            server
                .admin
                .get(&format!("{CHECKOUT}/history?last=5m"))
                .await
                .read::<History>()
        };
        let drawn = until(history, |history| !history.breakers.is_empty()).await;
        let opened = drawn.breakers[0].spans.last().unwrap().from;
        assert!(
            drawn.changes[0].at.0 - 5000 < opened.0 && opened < drawn.until,
            "with {offset}, it opened at {opened}"
        );
        assert_eq!(
            server
                .cli("breaker close checkout db --for 10s --reason test --wait")
                .await
                .status,
            0
        );
        server.front.cut();

        assert!(!is_refused().await, "with {offset}, it ended at once");
        until(is_refused, |refused| *refused).await;
    };
    tokio::join!(skewed("+10m"), skewed("-10m"));
}

#[tokio::test]
#[ignore = "needs nginx"]
async fn nginx_with_its_default_buffering_holds_back_neither_snapshots_nor_pulses() {
    let (server, port) = (Server::with_shop().await, unused_port());
    let temporary = String::from_iter(
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .; ")),
    );
    let site = format!(
        "server {{ listen 127.0.0.1:{port}; location / {{ proxy_pass {}; }} }}",
        server.direct_url
    );
    let file = server.save("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {temporary}{site} }}"));
    let mut nginx = Command::new("nginx");
    nginx
        .args(["-e", "stderr", "-p"])
        .arg(server.database.folder.path())
        .arg("-c")
        .arg(file);
    let _nginx = nginx
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    until(
        async || TcpStream::connect(("127.0.0.1", port)).await.is_ok(),
        |is_up| *is_up,
    )
    .await;
    let url = format!("http://127.0.0.1:{port}");
    let api = Api::new(&url).bearing(&server.token);
    let agent = checkout_agent(&url, &api.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    api.await_current_agents(1).await;

    api.delivered(&api.engage("new-orders", json!({})).await)
        .await;

    assert!(!agent.switch("new-orders").allows());
    let first = api
        .request(Method::GET, "/api/v1/events")
        .send()
        .await
        .unwrap()
        .chunk()
        .await
        .unwrap()
        .unwrap();
    assert!(
        first.starts_with(b"event: pulse") && first.len() < 1000,
        "a buffer's worth came at once: {first:?}"
    );
}
