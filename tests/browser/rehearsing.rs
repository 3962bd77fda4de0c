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
    tab.sees(".verdict", "recovers never instead of in ").await;
    tab.sees(".charts", "Live, checkout → db").await;
    tab.fill("seed", "many\n").await;
    tab.sees(".found", "seed: \"many\" will not do").await;
    tab.fill("seed", "77\n").await;
    tab.press("Traffic spike").await;
    tab.sees(".found[aria-busy=false]", "3× as many come").await;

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
