//! Editing a policy, rolling it out and going back.

use fusebox_api::{AuditEntry, Instance, Version};
use reqwest::Method;
use serde_json::json;

use super::tab::{Screen, Tab};
use crate::rig::{CHECKOUT, Server, until};

const STABLE: &str = "dependencies:\n  db:\n    timeout: 1s # Measured.\n    breaker: {}\n";

async fn editing(server: &Server, dependency: &str) -> Tab {
    let path = format!("{CHECKOUT}/edit?section=dependencies/{dependency}");
    Tab::signed_in(Screen::Desk, server, "editor", &path).await
}

async fn save(tab: &Tab, bake: &str) {
    tab.fill("Reason", "A test").await;
    tab.fill("Bake", bake).await;
    tab.fill("Least calls", "50").await;
    tab.press("Save and send").await;
}

async fn text(server: &Server, service: &str, version: u64) -> String {
    server
        .admin
        .get(&format!("{service}/versions/{version}"))
        .await
        .read::<Version>()
        .text
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_timeout_below_normal_latency_is_warned_of_and_rolled_back_and_a_harmless_change_goes_everywhere()
 {
    let demo = Server::demo().await;
    let tab = editing(&demo, "payments").await;

    tab.fill("Timeout", "10ms").await;
    tab.sees(
        ".findings",
        "Its timeout of 10 ms is below the observed p99",
    )
    .await;
    tab.sees(".inputs", "took longer than this").await;
    tab.press("Review and save").await;
    tab.sees("dialog .diff", "1s → 10ms").await;
    tab.sees("dialog .findings", "tight-timeout").await;
    save(&tab, "2m").await;

    tab.sees(".why", "A gate found harm.").await;
    tab.sees("main .heading", "Rolled back").await;
    tab.sees("[aria-label=Gates]", "payments: ").await;
    let reach = |entry: &AuditEntry| entry.after["canaries"].as_u64();
    assert_eq!(
        demo.admin
            .audit("service=checkout")
            .await
            .iter()
            .filter_map(reach)
            .max(),
        Some(1)
    );
    let on = async |version| {
        let instances = async || {
            demo.admin
                .list::<Instance>(&format!("{CHECKOUT}/instances"))
                .await
        };
        until(instances, |all| {
            all.iter()
                .filter(|instance| instance.policy_version == Some(version))
                .count()
                == 3
        })
        .await;
    };
    on(1).await;

    tab.press("Edit this version").await;
    tab.sees(".diff", "1s → 10ms").await;
    tab.press("payments").await;
    tab.fill("Timeout", "990ms").await;
    tab.press("Review and save").await;
    save(&tab, "10s").await;
    tab.sees("main .heading", "Complete").await;
    tab.sees("main", "retry path exercised 0 times").await;
    on(3).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_draft_outlasts_a_reload_and_a_session_and_is_merged_with_a_concurrent_edit() {
    let server = Server::with_policy(STABLE).await;
    let tab = editing(&server, "db").await;
    tab.fill("Timeout", "400").await;
    tab.sees(".inputs .alarm", "write 400ms or 400s").await;
    tab.press("line 4").await;
    until(
        async || tab.script("return String(getSelection())", "").await,
        |line| line == "    timeout: 400 # Measured.",
    )
    .await;
    tab.fill(
        "Policy as YAML",
        &format!("service: checkout\ninbound: {{ rate_limit: {{ rate: 5/s }} }}\n{STABLE}"),
    )
    .await;
    tab.sees(".diff", "not set → 5/s").await;
    tab.press("Discard").await;
    tab.press("Discard draft").await;
    tab.press("Form").await;
    tab.fill("Timeout", "400ms").await;

    tab.client.refresh().await.unwrap();
    tab.sees(".diff", "1s → 400ms").await;
    tab.client.delete_all_cookies().await.unwrap();
    tab.client.refresh().await.unwrap();
    tab.sign_in("editor").await;
    tab.press("Review and save").await;
    tab.sees("dialog .diff", "1s → 400ms").await;

    server.push(&format!("owner: ana\n{STABLE}")).await;
    save(&tab, "1d").await;
    tab.sees("dialog", "Nothing was stored. checkout is now at version 2")
        .await;
    tab.press("Cancel").await;
    tab.sees(".choice .diff", "not set → ana").await;
    tab.press("Merge into my draft").await;
    tab.press("Review and save").await;
    tab.fill("Reason", "Merged").await;
    tab.choose("Send it", "now").await;
    tab.press("Save and send").await;

    tab.sees("main", "Policy v3").await;
    assert_eq!(
        text(&server, CHECKOUT, 3).await,
        format!(
            "service: checkout\nowner: ana\n{}",
            STABLE.replace("1s", "400ms")
        )
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_service_is_made_in_the_form_where_a_new_error_must_be_waived_and_is_copied_elsewhere() {
    let server = Server::start().await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", "/").await;
    for (noun, name) in [("service", "checkout"), ("dependency", "db")] {
        tab.press(&format!("Add {noun}")).await;
        tab.fill("Name", name).await;
        tab.press(&format!("Add {noun}")).await;
    }
    tab.press("Add retry").await;
    tab.sees(".inputs", "3 attempts = 1 original + 2 retries")
        .await;
    tab.sees(".waterfall", "3 × 500 + 50 + 100 = 1,650 ms")
        .await;
    tab.press("Review and save").await;
    tab.sees(".toast", "Mend each new error").await;
    tab.fill("Waive unsafe-retry", "<b>It only reads</b>").await;
    tab.sees(".findings", "Waived: <b>It only reads</b>").await;
    let save = async || {
        tab.press("Review and save").await;
        tab.fill("Reason", "First").await;
        tab.press("Save and send").await;
    };
    save().await;

    tab.press("Policy v1").await;
    tab.choose("Copy to a draft in", "staging").await;
    tab.sees(".diff", "dependencies.db.timeout").await;
    save().await;
    tab.sees("main", "Policy v1").await;
    assert_eq!(
        text(&server, "/envs/staging/services/checkout", 1).await,
        text(&server, CHECKOUT, 1).await
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_change_is_approved_paused_promoted_compared_and_rolled_back() {
    let server = Server::with_policy(STABLE).await;
    let _instances = server.under_load(2).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    server.save(
        "p.yaml",
        format!("service: checkout\n{}", STABLE.replace("1s", "2s")),
    );
    assert_eq!(
        server
            .cli("apply p.yaml --reason Slower --bake 1d")
            .await
            .status,
        0
    );
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", CHECKOUT).await;
    tab.press("Policy v2 awaiting approval").await;

    for (step, seen) in [
        ("Approve", "Rolling out"),
        ("Pause", "Paused"),
        ("Resume", "Rolling out"),
        ("Next stage", "Stage 2 began on 2 of 2 instances"),
        ("Make stable", "Complete"),
    ] {
        tab.press(step).await;
        tab.sees("dialog", step).await;
        tab.press(step).await;
        tab.sees_no("dialog").await;
        tab.sees("main", seen).await;
    }

    tab.press("Versions").await;
    tab.sees("[aria-label=Difference]", "1s → 2s").await;
    tab.sees(
        "[aria-label='In force on each instance']",
        "i0 runs version 2.",
    )
    .await;
    tab.press("Return to v1").await;
    tab.press("It does harm").await;
    tab.press("Roll back").await;
    tab.sees("dialog", "Applied on 2 of 2 agents").await;
    tab.press("Done").await;
    tab.sees(".versions", "Rolled back").await;
}
