//! Importing Resilience4j's settings, and rehearsing the draft.

use serde_json::json;

use super::tab::{Screen, Tab};
use crate::{
    rehearsal::only,
    rig::{CHECKOUT, Server},
};

const LIVE: &str = "slos: { up: { target: 99% } }
dependencies:
  db: { idempotent: true, timeout: 300ms, retry: {}, hedge: { after: p95 }, breaker: { window: 10s } }";

#[tokio::test]
#[ignore = "needs Chromium"]
async fn pasted_settings_are_imported_and_rehearsed_with_the_result_that_the_command_gives() {
    let server = Server::with_policy(LIVE).await;
    let tab = Tab::signed_in(
        Screen::Desk,
        &server,
        "editor",
        &format!("{CHECKOUT}/edit?view=yaml"),
    )
    .await;
    let settings = "resilience4j.retry.instances.db.waitDuration=50\nresilience4j.timelimiter.instances.db.timeoutDuration=";

    tab.fill("Policy as YAML", &format!("{settings}0.3s")).await;
    tab.press("Import them").await;
    tab.sees(
        "dialog [role=alert]",
        "Line 2: resilience4j.timelimiter.instances.db.timeoutDuration: ",
    )
    .await;
    tab.fill(
        "application.yml or .properties",
        &format!("{settings}300ms"),
    )
    .await;
    tab.sees("dialog .findings", "db: Assumed: it is idempotent")
        .await;
    tab.press("Put in the draft").await;
    tab.sees("[aria-label=Lint]", "retry-without-budget").await;
    let draft = tab
        .script("return document.querySelector('textarea').value", "")
        .await;
    let draft = draft.as_str().unwrap();
    assert!(
        draft.contains("slos:") && draft.contains("# Assumed: it is idempotent"),
        "{draft}"
    );

    tab.press("Rehearse").await;
    tab.sees(".verdict", "never recovers instead of recovering in ")
        .await;
    tab.sees(".charts", "Live, checkout → db").await;
    tab.fill("Random seed", "many\n").await;
    tab.sees(".found", "Random seed: \"many\" will not do")
        .await;
    tab.fill("Random seed", "77\n").await;
    tab.press("Traffic spike").await;
    tab.sees(".found[aria-busy=false]", "3× as many requests arrive")
        .await;

    let file = server.database.folder.path().join("draft.yaml");
    std::fs::write(&file, draft).unwrap();
    let line = format!(
        "rehearse {} --live --scenario spike --assume seed=77 --json",
        file.display()
    );
    let native = only(&server.cli(&line).await);
    tab.sees(".verdict", &native.verdict).await;
    let in_the_module = "const [policies, draft, done] = arguments;
        import(document.querySelector('meta[name=checker]').content + '.js').then(module => {
            const checker = module.checker('checkout');
            checker.surround(JSON.stringify(policies));
            done(checker.rehearse(draft, 'spike', '{\"seed\": \"77\"}', '{}').finish());
        })";
    let policies = server.admin.get("/envs/production/policies").await.body["items"].clone();
    let whole = tab
        .client
        .execute_async(in_the_module, vec![policies, json!(draft)])
        .await
        .unwrap();
    assert_eq!(
        native,
        serde_json::from_str(whole.as_str().unwrap()).unwrap()
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_comparison_shows_its_progress_and_then_a_verdict_for_each_changed_dependency() {
    let live = "dependencies: { db: { timeout: 1s }, tips: { timeout: 1s, required: false } }";
    let draft = "service: checkout\ndependencies: { db: { timeout: 2s }, tips: { timeout: 1s } }";
    let server = Server::with_policy(live).await;
    let path = format!("{CHECKOUT}/edit?view=yaml&scenario=errors-100");
    let tab = Tab::signed_in(Screen::Desk, &server, "editor", &path).await;
    tab.fill("Policy as YAML", draft).await;
    let record_statuses = "window.statuses = new Set();
        new MutationObserver(() => statuses.add(document.querySelector('.found .status')?.textContent))
            .observe(document.body, { subtree: true, childList: true, characterData: true })";
    tab.script(record_statuses, "").await;

    tab.press("Rehearse").await;

    tab.sees(".found .status", "20 simulations took ").await;
    assert_eq!(
        tab.text(".verdict").await,
        "Worse: when tips fails 100% of requests, useful answers are 0% instead of 100%."
    );
    tab.sees(".outages", "No clear difference: when db fails")
        .await;
    tab.sees(".compared", "Useful answers during the outage\t100%")
        .await;
    // The page was drawn while the simulations ran, so they did not block it.
    let steps =
        "return [...statuses].filter(text => text?.startsWith('Running simulation')).length";
    assert!(tab.script(steps, "").await.as_u64().unwrap() > 2);

    tab.choose("Target", "db").await;
    tab.sees(".verdict", "No clear difference: when db fails")
        .await;
    tab.sees(".found .status", "10 simulations took ").await;
    tab.fill("Client timeout", "soon\n").await;
    tab.sees(".found [role=alert]", "Client timeout: ").await;
}
