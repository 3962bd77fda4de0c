//! Editing a policy, rolling it out and going back.

use fantoccini::{Locator, key::Key};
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
    tab.fill("Bake time", bake).await;
    tab.fill("Minimum calls", "50").await;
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
    let untested = "[aria-label='Not tested by this rollout']";
    tab.sees(untested, "retry path exercised 0 times").await;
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
    tab.sees("main", "your unsaved drafts and notes are kept")
        .await;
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
    tab.sees("dialog .diff", "1s → 400ms").await;
    let typed = "return [...document.querySelectorAll('dialog input')].map(it => it.value)";
    assert_eq!(
        tab.script(typed, "").await,
        json!(["A test", "1,25%,100%", "1d", "50", ""])
    );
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
    tab.sees(".toast", "Fix each new error").await;
    tab.fill("Waive unsafe-retry", "<b>It only reads</b>").await;
    tab.sees(".findings", "Waived: <b>It only reads</b>").await;
    let save = async || {
        tab.press("Review and save").await;
        tab.fill("Reason", "First").await;
        tab.press("Save and send").await;
    };
    save().await;

    tab.press("Policy v1").await;
    // The arrow keys choose an environment, and only the button leaves the page.
    tab.choose("Copy to a draft in", "production").await;
    let list = tab.client.find(Locator::Css(".copy-to select")).await;
    list.unwrap().send_keys(&Key::Down).await.unwrap();
    tab.press("Copy").await;
    tab.sees("main .heading", "From version 1 of production")
        .await;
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
    tab.sees("dialog .diff", "2s → 1s").await;
    tab.press("It does harm").await;
    tab.press("Roll back").await;
    tab.sees("dialog", "Applied on 2 of 2 agents").await;
    tab.press("Done").await;
    tab.sees(".versions", "Rolled back").await;
}

/// Whether the element that matches `selector` is on the screen, with nothing in front of it.
async fn is_in_sight(tab: &Tab, selector: &str) -> bool {
    let script = "
        const it = document.querySelector(arguments[0]), box = it?.getBoundingClientRect();
        return !!it && it.contains(document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2))";
    tab.script(script, selector).await == true
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_long_save_dialog_counts_its_changes_and_shows_its_errors_by_label() {
    let server = Server::with_policy(STABLE).await;
    let path = format!("{CHECKOUT}/edit?view=yaml");
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", &path).await;
    let draft = "service: checkout\ninbound: { deadline: 1s }\ndependencies: \
                 { a: { timeout: 800ms, breaker: {} }, b: { timeout: 800ms, breaker: {} } }";
    tab.fill("Policy as YAML", draft).await;
    tab.press("Review and save").await;
    tab.sees("dialog", "lint finding").await;

    let listed = "return document.querySelectorAll('dialog .diff li').length";
    let changes = tab.script(listed, "").await;
    tab.sees("dialog", &format!("{changes} changed settings"))
        .await;
    tab.press(&format!("Show all {changes} changes")).await;
    let is_whole = "const list = document.querySelector('dialog .diff');
        return list.scrollHeight == list.clientHeight";
    until(async || tab.script(is_whole, "").await, |is| *is == true).await;

    let error = "dialog [role=alert]";
    tab.press("Save and send").await;
    tab.sees(error, "Reason").await;
    assert!(is_in_sight(&tab, error).await);
    save(&tab, "5").await;
    tab.sees(error, "Bake time").await;
    assert!(is_in_sight(&tab, error).await);
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn removals_are_undone_with_their_comments_and_later_edits_stay() {
    let server = Server::with_policy(STABLE).await;
    let tab = editing(&server, "db").await;
    tab.press("Remove breaker").await;
    tab.press("Remove db").await;
    let focused = "return document.activeElement.ariaLabel";
    until(
        async || tab.script(focused, "").await,
        |label| label == "Undo removing db",
    )
    .await;
    tab.fill("Owner", "ana").await;

    tab.press("Undo removing db").await;
    tab.press("Undo removing the breaker").await;

    tab.sees_no(".undo").await;
    tab.press("YAML").await;
    let draft = async || {
        tab.script("return document.querySelector('textarea')?.value", "")
            .await
    };
    let expected = format!("service: checkout\n{STABLE}owner: ana\n");
    until(draft, |text| *text == expected).await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn on_a_phone_a_tapped_version_shows_its_diff_and_a_rollback_needs_none() {
    let server = Server::with_policy(STABLE).await;
    for seconds in 2..=9 {
        server
            .push(&STABLE.replace("1s", &format!("{seconds}s")))
            .await;
    }
    let path = format!("{CHECKOUT}/policy");
    let tab = Tab::signed_in(Screen::Phone, &server, "editor", &path).await;

    tab.press("v8").await;

    let diff = "[aria-label=Difference] .diff";
    tab.sees(diff, "7s → 8s").await;
    assert!(is_in_sight(&tab, diff).await);

    let lose_diffs = "const fetched = fetch;
        window.fetch = request => request.url.includes('/diff') ? Promise.reject(new TypeError()) : fetched(request)";
    tab.script(lose_diffs, "").await;
    tab.press("Return to v8").await;
    tab.sees("dialog", "The changes could not be loaded").await;
    tab.press("It does harm").await;
    tab.press("Roll back").await;
    tab.sees("dialog", "went from version 9 to version 8").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_route_is_added_in_the_form_and_its_bad_pattern_is_explained() {
    let server = Server::with_policy(STABLE).await;
    let tab = editing(&server, "db").await;

    tab.press("Add route").await;
    tab.fill("Name", "charge").await;
    tab.fill("Match", "charge").await;
    tab.sees(".inputs", "is not a pattern").await;
    tab.fill("Match", "POST /charge/*").await;
    tab.sees("h2", "Route charge of db").await;
    tab.press("Review and save").await;
    tab.sees("dialog .diff", "POST /charge/*").await;
    save(&tab, "1m").await;
    tab.sees_no("dialog").await;

    assert!(text(&server, CHECKOUT, 2).await.contains("name: charge"));
}
