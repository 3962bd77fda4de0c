//! Starting the server, and failing to.

use std::process::Stdio;

use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::rig::{Answer, Database, Ran, Server, fusebox, run};

#[track_caller]
fn stops_with(ran: Ran, words: &str) {
    assert!(ran.status == 1 && ran.out.is_empty() && ran.err.lines().count() == 1, "{ran:?}");
    assert!(ran.err.starts_with("fusebox: ") && ran.err.contains(words), "{ran:?}");
}

async fn serve(listen: &str, database: &str) -> Ran {
    run(fusebox().args(["serve", "--listen", listen, "--database", database])).await
}

#[tokio::test]
async fn with_no_configuration_it_makes_its_database_and_logs_json() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = fusebox();
    command.args(["serve", "--listen", "127.0.0.1:0"]).current_dir(&folder);
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();

    let line = BufReader::new(child.stderr.take().unwrap()).lines().next_line().await.unwrap().unwrap();

    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["message"], "started");
    assert!(folder.path().join("fusebox.db").exists());
}

#[tokio::test]
async fn a_port_in_use_stops_it_with_one_line() {
    let server = Server::start().await;
    stops_with(serve(&server.front.address, &server.database.url).await, "is in use");
}

#[tokio::test]
async fn a_file_that_is_no_database_stops_it_with_one_line_and_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (file, notes) = (folder.path().join("notes.db"), "Not a database. ".repeat(100));
    std::fs::write(&file, &notes).unwrap();

    stops_with(serve("127.0.0.1:0", &format!("sqlite://{}", file.display())).await, "file is not a database");
    stops_with(
        serve("127.0.0.1:0", &format!("sqlite://{}/no/x.db", folder.path().display())).await,
        "cannot use the database",
    );

    assert_eq!(std::fs::read_to_string(file).unwrap(), notes);
}

#[tokio::test]
async fn the_probes_answer_and_a_body_past_the_limit_is_refused() {
    let server = Server::with_shop().await;
    for probe in ["/livez", "/readyz"] {
        assert_eq!(Answer::to(server.admin.request(Method::GET, probe)).await.status, 200);
    }
    assert_eq!(
        server.admin.try_engage("new-orders", json!({ "reason": "x".repeat(1 << 20) })).await.status,
        413
    );
}

#[tokio::test]
async fn the_dashboard_opens_with_under_700_kb_of_brotli_or_a_tenth_more_of_gzip() {
    let server = Server::start().await;
    let fetch = async |path: &str, coding: &str| {
        let request = server.admin.request(reqwest::Method::GET, path).header("accept-encoding", coding);
        request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap()
    };
    let page = String::from_utf8(fetch("/", "identity").await.into()).unwrap();
    let files: Vec<_> = page.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next()).collect();
    let wasm = files.iter().find(|file| file.ends_with(".wasm")).unwrap();

    assert!(fetch(wasm, "identity").await.starts_with(b"\0asm"));
    for (coding, most) in [("gzip, deflate", 770_000), ("gzip, deflate, br", 700_000)] {
        let mut sent = fetch("/", coding).await.len();
        for file in &files {
            sent += fetch(file, coding).await.len();
        }
        let checker = page.split("content=\"").filter_map(|rest| rest.split('"').next()).last().unwrap();
        let later = fetch(&format!("{checker}.js"), coding).await.len()
            + fetch(&format!("{checker}_bg.wasm"), coding).await.len();
        println!("{coding}: {sent} bytes, and {later} more for the editor");
        assert!(sent < most, "{coding}: {sent} bytes");
    }
}

#[tokio::test]
async fn it_serves_tls_itself_to_those_who_trust_its_certificate() {
    let database = Database::new().await;
    let path = |name| database.folder.path().join(name).display().to_string();
    for name in ["own", "other"] {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        std::fs::write(
            path(name),
            (made.cert.pem() + &made.signing_key.serialize_pem()).replace('\n', "\r\n"),
        )
        .unwrap();
    }
    let (own, other) = (path("own"), path("other"));
    let server = Server::on(database, &[format!("--tls-cert={own}"), format!("--tls-key={own}")]).await;
    let ask = async |roots: &str| {
        let mut command = fusebox();
        run(command.env("SSL_CERT_FILE", roots).args([
            "status",
            "--url",
            &server.direct_url,
            "--token",
            &server.token,
        ]))
        .await
    };

    assert!(server.direct_url.starts_with("https://") && ask(&own).await.out.contains("has no services"));
    assert!(ask(&other).await.err.contains("certificate"));
    let mismatched =
        server.cli(&format!("serve --listen 127.0.0.1:0 --tls-cert {own} --tls-key {other}")).await;
    assert!(mismatched.status == 1 && mismatched.err.contains("cannot be used with"), "{mismatched:?}");
}
