//! The client commands, as typed.

use axum::{Router, http::Uri};
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, Mock, Ran, SHOP, Server, checkout_agent};

#[track_caller]
fn says(ran: Ran, status: i32, words: &str) {
    assert!(
        ran.status == status && (ran.out.contains(words) || ran.err.contains(words)),
        "{ran:#?}"
    );
}

#[tokio::test]
async fn a_switch_is_engaged_changed_extended_and_released() {
    let server = Server::with_shop().await;
    let token = server
        .cli("token create --role agent --service checkout")
        .await
        .out;
    let agent = checkout_agent(&server.url, token.trim(), "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;

    says(
        server
            .cli("engage checkout recommendations --for 30m --reason slow --wait")
            .await,
        0,
        "Applied on 1 of 1 agent.",
    );
    assert!(!agent.switch("recommendations").allows());
    says(
        server
            .cli("change checkout recommendations --percent 25")
            .await,
        0,
        "is set to DEGRADED 25%",
    );
    says(
        server
            .cli("extend checkout recommendations --for 2h --at-expiry hold")
            .await,
        0,
        "It stays on until someone releases it, and is overdue in 2 h.",
    );
    says(
        server.cli("status").await,
        0,
        "checkout / recommendations  DEGRADED 25%",
    );
    let status: Value =
        serde_json::from_str(&server.cli("status checkout --json").await.out).unwrap();
    assert_eq!(status["instances"][0]["name"], "one");

    says(
        server.cli("release checkout recommendations --wait").await,
        0,
        "Released DEGRADED 25%",
    );
    assert!(agent.switch("recommendations").allows());
}

#[tokio::test]
async fn an_unknown_name_gets_the_nearest() {
    let server = Server::with_shop().await;
    says(
        server
            .cli("engage chekout recommendations --for 1h --reason x")
            .await,
        1,
        "did you mean \"checkout\"?",
    );
    says(
        server
            .cli("engage checkout recomendations --for 1h --reason x")
            .await,
        1,
        "did you mean \"recommendations\"?",
    );
    says(
        server.cli("release checkout New-Orders").await,
        1,
        "did you mean \"new-orders\"?",
    );
    says(
        server.cli("status --env prod").await,
        1,
        "did you mean \"production\"?",
    );
}

#[tokio::test]
async fn a_broken_policy_gets_file_line_field_and_remedy() {
    let server = Server::start().await;
    server.save(
        "bad.yaml",
        "service: checkout\ndependencies:\n  pricing:\n    timeout: 400\n",
    );

    let ran = server.cli("apply bad.yaml --reason test --now").await;

    assert!(
        ran.status == 1 && ran.err.starts_with("bad.yaml:4:14: "),
        "{ran:?}"
    );
    assert!(
        ran.err.contains("timeout") && ran.err.contains("write 400ms or 400s"),
        "{ran:?}"
    );
    says(server.cli("status").await, 0, "has no services");
    says(
        server.cli("apply missing.yaml --reason test").await,
        2,
        "cannot read missing.yaml",
    );
}

#[tokio::test]
async fn a_change_is_rolled_out_unless_it_goes_now_and_saving_it_on_windows_is_no_change() {
    let server = Server::with_shop().await;
    server.save(
        "windows.yaml",
        format!("\u{feff}{}", SHOP.replace('\n', "\r\n")),
    );
    says(
        server.cli("apply windows.yaml --reason test").await,
        0,
        "checkout in production is unchanged",
    );

    server.save("new.yaml", SHOP.replace("300ms", "250ms"));
    says(
        server
            .cli("apply new.yaml --reason test --bake 1h --deadline 5m")
            .await,
        1,
        "longer than the bake",
    );
    says(
        server.cli("apply new.yaml --reason test").await,
        0,
        "checkout in production has v2 rolling out",
    );
    says(
        server.cli("rollout status checkout").await,
        0,
        "Waiting for an instance to connect",
    );
    says(
        server.cli("apply new.yaml --reason test --now").await,
        0,
        "checkout in production is now at version 3",
    );
    says(server.cli("policy history checkout").await, 0, "Withdrawn");
    says(
        server.cli("policy diff checkout 1 3").await,
        0,
        "dependencies.pricing.timeout  300ms   250ms",
    );
    let shown = server.cli("policy show checkout").await.out;
    server.save("shown.yaml", shown);
    says(
        server.cli("apply shown.yaml --reason test").await,
        0,
        "is unchanged, at version 3",
    );
}

#[tokio::test]
async fn lint_exits_1_on_any_finding_that_stands() {
    let server = Server::start().await;
    server.save("shop.yaml", SHOP);
    says(
        server.cli("lint shop.yaml").await,
        0,
        "2 services: 0 errors, 0 warnings.",
    );
    server.save(
        "bare.yaml",
        "service: a\ndependencies: { db: { timeout: 1s } }",
    );

    let ran = server.cli("lint bare.yaml --json").await;

    let first = &serde_json::from_str::<serde_json::Value>(&ran.out).unwrap()["findings"][0];
    let message = "It has no breaker and no bulkhead, so its failure can tie up the whole service.";
    let wanted = json!({ "rule": "missing-isolation", "level": "warning", "service": "a", "dependency": "db", "message": message });
    assert_eq!((ran.status, first), (1, &wanted));
}

#[tokio::test]
async fn a_reason_cannot_drive_the_terminal() {
    let server = Server::with_shop().await;
    let coloured = json!({ "reason": "red\u{1b}[31m" });
    server
        .admin
        .try_engage("new-orders", coloured)
        .await
        .refused(422, "invalid_field");
    server
        .admin
        .engage("new-orders", json!({ "reason": "red\nalert" }))
        .await;
    for command in ["status", "release checkout new-orders"] {
        let out = server.cli(command).await.out;
        assert!(out.contains("alert") && !out.contains("\nalert"), "{out:?}");
    }
}

#[tokio::test]
async fn a_server_out_of_reach_or_a_wrong_token_is_one_line() {
    let mut server = Server::with_shop().await;
    let refused = server.cli("status --token wrong").await;
    server.kill().await;
    for ran in [refused, server.cli("status").await] {
        assert!(
            ran.status == 1 && ran.err.starts_with("fusebox: ") && ran.err.lines().count() == 1,
            "{ran:?}"
        );
    }
}

#[tokio::test]
async fn a_newer_servers_words_cost_only_the_items_that_hold_them() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;
    let admin = server.admin.clone();
    let with_newer_words = async move |uri: Uri| {
        let answer = Answer::to(admin.request(Method::GET, &uri.to_string()))
            .await
            .body
            .to_string();
        answer
            .replace(r#""kind":"kill""#, r#""kind":"quarantine""#)
            .replace(r#""state":"killed""#, r#""state":"quarantined""#)
    };
    let newer = Mock::start(Router::new().fallback(with_newer_words)).await;
    let status = async |of: &str| server.cli(&format!("--url {} status{of}", newer.url)).await;

    for ran in [status("").await, status(" checkout").await] {
        assert!(
            ran.status == 0 && ran.out.contains("Unknown to this release"),
            "{ran:#?}"
        );
        assert!(ran.err.contains(r#"new-orders ("quarantine"#), "{ran:#?}");
        assert!(!ran.out.contains("Nothing is engaged"), "{ran:#?}");
    }
    server.admin.engage("recommendations", json!({})).await;
    says(status("").await, 0, "checkout / recommendations");
}

#[tokio::test]
async fn a_warning_that_quotes_the_server_ends_each_of_its_sentences() {
    let server = Server::start().await;
    let ran = server
        .cli("token create --role agent --service checkout")
        .await;
    says(
        ran,
        0,
        "there are none yet. The service will be added when its first agent connects.",
    );
}
