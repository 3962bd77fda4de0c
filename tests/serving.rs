//! Starting the server, and failing to.

use std::{io::Read, process::Stdio};

use flate2::read::GzDecoder;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::rig::{Answer, Database, Ran, Server, fusebox, run};

#[track_caller]
fn stops_with(ran: Ran, words: &str) {
    assert!(
        ran.status == 1 && ran.out.is_empty() && ran.err.lines().count() == 1,
        "{ran:?}"
    );
    assert!(
        ran.err.starts_with("fusebox: ") && ran.err.contains(words),
        "{ran:?}"
    );
}

async fn serve(listen: &str, database: &str) -> Ran {
    run(fusebox().args(["serve", "--listen", listen, "--database", database])).await
}

#[tokio::test]
async fn with_no_configuration_it_makes_its_database_and_logs_json() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = fusebox();
    command
        .args(["serve", "--listen", "127.0.0.1:0"])
        .current_dir(&folder);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();

    let line = BufReader::new(child.stderr.take().unwrap())
        .lines()
        .next_line()
        .await
        .unwrap()
        .unwrap();

    assert_eq!(
        serde_json::from_str::<Value>(&line).unwrap()["message"],
        "started"
    );
    assert!(folder.path().join("fusebox.db").exists());
}

#[tokio::test]
async fn a_port_in_use_stops_it_with_one_line() {
    let server = Server::start().await;
    stops_with(
        serve(&server.front.address, &server.database.url).await,
        "is in use",
    );
}

#[tokio::test]
async fn a_file_that_is_no_database_stops_it_with_one_line_and_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (file, notes) = (
        folder.path().join("notes.db"),
        "Not a database. ".repeat(100),
    );
    std::fs::write(&file, &notes).unwrap();

    stops_with(
        serve("127.0.0.1:0", &format!("sqlite://{}", file.display())).await,
        "file is not a database",
    );
    stops_with(
        serve(
            "127.0.0.1:0",
            &format!("sqlite://{}/no/x.db", folder.path().display()),
        )
        .await,
        "cannot use the database",
    );

    assert_eq!(std::fs::read_to_string(file).unwrap(), notes);
}

#[tokio::test]
async fn the_probes_answer_and_a_body_past_the_limit_is_refused() {
    let server = Server::with_shop().await;
    for probe in ["/livez", "/readyz"] {
        assert_eq!(
            Answer::to(server.admin.request(Method::GET, probe))
                .await
                .status,
            200
        );
    }
    assert_eq!(
        server
            .admin
            .try_engage("new-orders", json!({ "reason": "x".repeat(1 << 20) }))
            .await
            .status,
        413
    );
}

/// Returns a file's Content-Encoding, which is empty if it has none, and the bytes that were sent.
async fn download(server: &Server, path: &str, accepted: &str) -> (String, Vec<u8>) {
    let request = server
        .admin
        .request(Method::GET, path)
        .header("accept-encoding", accepted);
    let response = request.send().await.unwrap().error_for_status().unwrap();
    let coding = response
        .headers()
        .get("content-encoding")
        .map_or("", |coding| coding.to_str().unwrap());
    (coding.to_owned(), response.bytes().await.unwrap().into())
}

/// Returns the paths of the files that the dashboard's page links to.
async fn first_screen_files(server: &Server) -> Vec<String> {
    let page = String::from_utf8(download(server, "/", "identity").await.1).unwrap();
    page.split("href=\"")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .map(String::from)
        .collect()
}

#[tokio::test]
async fn the_dashboard_opens_with_at_most_500_kb_of_brotli_or_650_kb_of_gzip() {
    let server = Server::start().await;
    let files = first_screen_files(&server).await;
    let (folder, _) = files
        .iter()
        .find(|file| file.ends_with(".wasm"))
        .unwrap()
        .rsplit_once('/')
        .unwrap();

    for (accepted, limit) in [("gzip, deflate", 650_000), ("gzip, deflate, br", 500_000)] {
        let size = async |path: &str| download(&server, path, accepted).await.1.len();
        let mut sent = size("/").await;
        for file in &files {
            sent += size(file).await;
        }
        let pages = size(&format!("{folder}/split_pages.wasm")).await;
        let checker = size(&format!("{folder}/fusebox-checker.js")).await
            + size(&format!("{folder}/fusebox-checker_bg.wasm")).await;
        println!(
            "{accepted}: {sent} bytes, then {pages} for more pages and {checker} for the checker"
        );
        assert!(sent <= limit, "{accepted}: {sent} bytes");
    }
}

#[tokio::test]
async fn a_wasm_file_is_the_same_in_each_encoding_that_a_client_accepts() {
    let server = Server::start().await;
    let wasm = first_screen_files(&server)
        .await
        .into_iter()
        .find(|file| file.ends_with(".wasm"))
        .unwrap();

    let (coding, plain) = download(&server, &wasm, "identity").await;
    assert!(coding.is_empty() && plain.starts_with(b"\0asm"));
    assert_eq!(download(&server, &wasm, "gzip, br;q=0.9").await.0, "br");
    let (coding, gzip) = download(&server, &wasm, "br;q=0, gzip;q=0.5").await;
    assert_eq!(coding, "gzip");
    let mut unpacked = Vec::new();
    GzDecoder::new(&*gzip).read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == plain);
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
    let server = Server::on(
        database,
        &[format!("--tls-cert={own}"), format!("--tls-key={own}")],
    )
    .await;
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

    assert!(
        server.direct_url.starts_with("https://")
            && ask(&own).await.out.contains("has no services")
    );
    assert!(ask(&other).await.err.contains("certificate"));
    let mismatched = server
        .cli(&format!(
            "serve --listen 127.0.0.1:0 --tls-cert {own} --tls-key {other}"
        ))
        .await;
    assert!(
        mismatched.status == 1 && mismatched.err.contains("cannot be used with"),
        "{mismatched:?}"
    );
}
