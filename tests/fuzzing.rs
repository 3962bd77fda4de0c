//! schemathesis, against the server's own OpenAPI document.

use axum::Router;
use serde_json::json;
use tokio::process::Command;

use crate::rig::{Mock, Server, seed};

async fn fuzz(examples: u32) {
    let (server, sink) = (Server::with_shop().await, Mock::start(Router::new()).await);
    let _instances = server.under_load(1).await;
    server.admin.engage("recommendations", json!({})).await;
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/providers");
    let mut command = Command::new("schemathesis");
    command.args([
        "--config-file",
        &format!("{folder}/schemathesis.toml"),
        "run",
        &format!("{}/api/v1/openapi.json", server.direct_url),
    ]);
    command.args([
        "--header",
        &format!("Authorization: Bearer {}", server.token),
        "--max-examples",
        &examples.to_string(),
        "--seed",
        &seed().to_string(),
    ]);
    command
        .env("SCHEMATHESIS_HOOKS", format!("{folder}/hooks.py"))
        .env("SINK", &sink.url)
        .env("PYTHONDONTWRITEBYTECODE", "1");

    let output = command
        .current_dir(server.database.folder.path())
        .kill_on_drop(true)
        .output()
        .await
        .unwrap();

    let report = String::from_utf8_lossy(&output.stdout);
    println!("{report}");
    assert!(
        output.status.success() && report.contains("generated"),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[tokio::test]
#[ignore = "needs Python"]
async fn no_request_gets_a_server_error_or_an_answer_outside_the_document() {
    fuzz(3).await;
}

#[tokio::test]
#[ignore = "is slow"]
async fn at_length_no_request_gets_a_server_error() {
    fuzz(100).await;
}
