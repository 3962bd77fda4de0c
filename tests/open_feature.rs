//! Switches over OFREP, by hand and through OpenFeature's own providers.

use reqwest::Method;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::rig::{Answer, Api, Server, Sidecar, run, until};

async fn evaluate(api: &Api, flag: &str, body: &str) -> Answer {
    Answer::to(
        api.request(Method::POST, &format!("/ofrep/v1/evaluate/flags{flag}"))
            .body(body.to_owned()),
    )
    .await
}

#[tokio::test]
async fn a_flag_has_a_value_a_variant_and_a_reason_with_or_without_a_context() {
    let server = Server::with_shop().await;
    let api = &Sidecar::start(&server, "").await;
    let api = &api.api;
    for body in [
        "",
        "{}",
        r#"{"context": null}"#,
        r#"{"context": {"plan": "gold"}}"#,
    ] {
        let expected =
            json!({ "key": "new-orders", "value": true, "variant": "normal", "reason": "STATIC" });
        assert_eq!(
            evaluate(api, "/new-orders", body).await.read::<Value>(),
            expected
        );
    }

    server
        .admin
        .delivered(
            &server
                .admin
                .engage("recommendations", json!({ "percent": 25 }))
                .await,
        )
        .await;
    for (user, value, variant) in [("user-1", false, "degraded"), ("user-2", true, "normal")] {
        let flag = evaluate(
            api,
            "/recommendations",
            &json!({ "context": { "targetingKey": user } }).to_string(),
        )
        .await
        .body;
        assert_eq!(
            flag,
            json!({ "key": "recommendations", "value": value, "variant": variant, "reason": "SPLIT" })
        );
    }

    for (flag, body, status, code) in [
        ("/new-order", "", 404, "FLAG_NOT_FOUND"),
        ("/new-orders", "{", 400, "PARSE_ERROR"),
        ("/new-orders", r#"{"context": 7}"#, 400, "INVALID_CONTEXT"),
        (
            "",
            r#"{"context": {"targetingKey": []}}"#,
            400,
            "INVALID_CONTEXT",
        ),
    ] {
        let answer = evaluate(api, flag, body).await;
        assert_eq!(
            (answer.status, answer.body["errorCode"].as_str()),
            (status, Some(code))
        );
        assert!(answer.body["errorDetails"].is_string());
    }

    until(
        async || server.admin.try_engage("new-order", json!({})).await,
        |answer| answer.status == 200,
    )
    .await;
    until(
        async || evaluate(api, "/new-order", "").await.body,
        |flag| flag["value"] == false,
    )
    .await;
}

#[tokio::test]
async fn the_bulk_answers_tag_changes_when_a_value_does() {
    let server = Server::with_shop().await;
    let sidecar = Sidecar::start(&server, "").await;
    let first = evaluate(&sidecar.api, "", "").await;
    assert_eq!(first.body["flags"].as_array().unwrap().len(), 2);
    let again = sidecar.api.with(
        "if-none-match",
        &format!("\"old\", W/{}", first.headers["etag"].to_str().unwrap()),
    );
    assert_eq!(evaluate(&again, "", "").await.status, 304);

    server
        .admin
        .delivered(&server.admin.engage("new-orders", json!({})).await)
        .await;

    let flags = evaluate(&again, "", "").await.read::<Value>();
    assert_eq!(
        flags["flags"][0],
        json!({ "key": "new-orders", "value": false, "variant": "killed", "reason": "STATIC" })
    );
}

async fn both_providers_say(sidecar: &Sidecar, flag: &str, expected: &str) {
    for (program, script) in [("python3", "evaluate.py"), ("node", "evaluate.mjs")] {
        let script = format!("{}/../tests/providers/{script}", env!("CARGO_MANIFEST_DIR"));
        let ran = run(Command::new(program)
            .args([&script, &sidecar.url, flag])
            .env("no_proxy", "*"))
        .await;
        assert_eq!(ran.out.trim(), expected, "{program}: {}", ran.err);
    }
}

#[tokio::test]
#[ignore = "needs the Python and Node packages that `make test` installs"]
async fn open_features_providers_see_a_flip_and_still_see_it_after_the_server_is_killed() {
    let mut server = Server::with_shop().await;
    let sidecar = Sidecar::start(&server, "").await;
    both_providers_say(&sidecar, "new-orders", "true normal STATIC").await;
    both_providers_say(&sidecar, "no-such-flag", "FLAG_NOT_FOUND").await;

    server
        .admin
        .delivered(&server.admin.engage("new-orders", json!({})).await)
        .await;
    both_providers_say(&sidecar, "new-orders", "false killed STATIC").await;

    server.kill().await;
    both_providers_say(&sidecar, "new-orders", "false killed STATIC").await;
    drop(sidecar);
    let restarted = Sidecar::spawn(&mut Sidecar::command(&server, "any", "")).await;
    both_providers_say(&restarted, "new-orders", "false killed STATIC").await;

    drop(restarted);
    std::fs::remove_dir_all(server.database.folder.path().join("state")).unwrap();
    let with_no_snapshot = Sidecar::spawn(&mut Sidecar::command(&server, "any", "")).await;
    both_providers_say(&with_no_snapshot, "new-orders", "GENERAL").await;
}
