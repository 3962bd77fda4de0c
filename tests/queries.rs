//! Tests that input in a URL is either used or refused, and is never dropped silently.

use fusebox_api::Problem;
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, Server, fusebox, run};

#[tokio::test]
async fn a_misspelt_filter_is_refused_with_the_nearest_name() {
    let server = Server::with_shop().await;
    for (query, words) in [
        ("/audit?servce=pricing", "did you mean \"service\"?"),
        (
            "/audit?limit=5&Service=pricing",
            "did you mean \"service\"?",
        ),
        ("/envs/production/services?zzz", "choose from cursor, limit"),
        (
            "/envs/production/services/checkout?limit=5",
            "this route takes none",
        ),
    ] {
        let answer = server.admin.get(query).await;
        assert!(
            answer.refused(422, "invalid_field").contains(words),
            "{query}"
        );
    }
    assert_eq!(server.admin.audit("service=pricing&").await.len(), 1);
}

#[tokio::test]
async fn a_write_with_an_unknown_parameter_does_nothing() {
    let server = Server::with_shop().await;
    let before = server.admin.audit("").await;

    let answer = server
        .admin
        .post("/envs?dry_run=true", json!({ "name": "staging" }))
        .await;

    answer.refused(422, "invalid_field");
    assert_eq!(server.admin.audit("").await, before);
}

#[tokio::test]
async fn only_routes_that_other_programs_call_tolerate_an_unknown_parameter() {
    let server = Server::with_shop().await;
    let document: Value = server.admin.get("/openapi.json").await.read();
    let mut tolerant = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for method in item.as_object().unwrap().keys() {
            let address = format!("{}?added=1", path.replace(['{', '}'], ""));
            let request = server
                .admin
                .request(method.to_uppercase().parse::<Method>().unwrap(), &address);
            let body = request.send().await.unwrap().text().await.unwrap();
            let field = serde_json::from_str::<Problem>(&body)
                .ok()
                .and_then(|problem| problem.field);
            if field.as_deref() != Some("added") {
                tolerant.push(path.rsplit('/').next().unwrap());
            }
        }
    }
    tolerant.sort_unstable();
    assert_eq!(
        tolerant,
        [
            "acks", "alerts", "callback", "conflict", "livez", "messages", "quotas", "readyz",
            "reports", "sign-off", "start", "startupz", "stream", "stream"
        ]
    );
    assert_eq!(
        Answer::to(server.admin.request(Method::GET, "/readyz?verbose"))
            .await
            .status,
        200
    );
}

#[tokio::test]
async fn a_public_url_with_more_than_a_host_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    for url in [
        "https://ops.example/fusebox",
        "https://ops.example/?a=b",
        "https://ana@ops.example",
    ] {
        // Nothing can listen at this address, so a server that takes the URL ends too.
        let arguments = ["serve", "--listen", "127.0.0.1:99999", "--public-url", url];
        let ran = run(fusebox().args(arguments).current_dir(&folder)).await;
        assert!(
            ran.status == 2 && ran.err.contains("write https://ops.example\n"),
            "{ran:?}"
        );
    }
}
