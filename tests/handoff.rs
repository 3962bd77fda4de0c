//! Handing over a shift.

use axum::Router;
use fusebox_api::{Handoff, History, ItemKind, Note};
use reqwest::Method;
use serde_json::{Value, json};
use sqlx::Executor;

use crate::rig::{Answer, Api, CHECKOUT, Mock, Server, Trouble, Troubled, history, until};

const HANDOFF: &str = "/envs/production/handoff";

async fn draft(api: &Api) -> Handoff {
    api.get(HANDOFF).await.read()
}

async fn accept(api: &Api, read: &Handoff, choices: &[&str]) -> Answer {
    let decisions = read
        .overrides
        .iter()
        .zip(choices)
        .map(|(handed, choice)| json!({ "id": handed.id, "choice": choice }));
    api.post(
        &format!("{HANDOFF}/accept"),
        json!({ "mark": read.mark, "decisions": Vec::from_iter(decisions) }),
    )
    .await
}

#[tokio::test]
async fn an_override_held_for_three_weeks_leads_even_after_it_has_been_handed_over() {
    let mut server = Server::with_shop().await;
    server
        .admin
        .engage("new-orders", json!({ "reason": "The ledger is wrong" }))
        .await;
    server.kill().await;
    let three_weeks_ago = "UPDATE overrides SET engaged_at = engaged_at - 1814400000, until_at = until_at - 1814400000";
    server.database.execute(three_weeks_ago).await;
    server.start_again().await;
    let read = until(
        async || draft(&server.admin).await,
        |report| report.overrides[0].item.matter == ItemKind::Overdue,
    )
    .await;
    accept(
        &server.admin.as_token("ana", "operator").await,
        &read,
        &["take_over"],
    )
    .await
    .ok();
    server
        .admin
        .engage("recommendations", json!({ "for": "1h" }))
        .await;

    let ran = server.cli("handoff").await;

    let first = ran.out.lines().find(|line| line.starts_with("- ")).unwrap();
    assert!(
        first.contains("**Overdue**")
            && first.contains("new-orders is KILLED")
            && first.contains("It was engaged 21 d ago, and ana (token) owns it"),
        "{}",
        ran.out
    );
    let next = draft(&server.admin).await;
    assert_eq!(
        (next.follows, next.timeline.len(), next.ahead.len()),
        (Some(1), 1, 1)
    );
    assert_eq!(
        server
            .admin
            .get(&format!("{HANDOFF}?shift=30m"))
            .await
            .read::<Handoff>()
            .ahead,
        []
    );
    let accepted = server
        .cli(&format!(
            "handoff accept {}",
            ran.err.trim().rsplit(' ').next().unwrap()
        ))
        .await;
    assert!(
        accepted
            .out
            .contains("Accepted by admin-token as [handoff 2]"),
        "{accepted:?}"
    );
}

#[tokio::test]
async fn an_accepted_handoff_reads_the_same_after_its_history_has_been_pruned() {
    let mut server = Server::with_policy(
        "dependencies: { db: { timeout: 1ms, breaker: {} } }\nslos: { up: { target: 99% } }",
    )
    .await;
    let instances = server.under_load(1).await;
    let has = |report: &Handoff, matter| {
        report
            .timeline
            .iter()
            .chain(&report.quiet)
            .any(|item| item.matter == matter)
    };
    let matters = [
        ItemKind::Breaker,
        ItemKind::Burn,
        ItemKind::Budget,
        ItemKind::Change,
    ];
    let read = until(
        async || draft(&server.admin).await,
        |report| matters.iter().all(|matter| has(report, *matter)),
    )
    .await;
    let accepted: Handoff = accept(&server.admin, &read, &[]).await.read();
    let markdown = server.cli("handoff show 1").await.out;
    assert!(
        markdown.contains("The breaker for db opened")
            && markdown.contains("The paging alert of SLO up"),
        "{markdown}"
    );

    drop(instances);
    server.kill().await;
    let pruning =
        "DELETE FROM history_blocks; DELETE FROM history_spans; DELETE FROM history_cursors";
    history::connect(&server.database.url)
        .await
        .unwrap()
        .execute(pruning)
        .await
        .unwrap();
    server
        .database
        .execute("DELETE FROM audit; DELETE FROM burn_episodes")
        .await;
    server.start_again().await;

    assert_eq!(
        server
            .admin
            .get(&format!("{HANDOFF}s/1"))
            .await
            .read::<Handoff>(),
        accepted
    );
    assert_eq!(server.cli("handoff show 1").await.out, markdown);
}

#[tokio::test]
async fn accepting_takes_a_decision_on_each_override_and_refuses_a_report_that_has_changed() {
    let server = Server::with_policy(
        "switches: { a: { kind: brownout }, b: { kind: brownout }, c: { kind: kill } }",
    )
    .await;
    let ben = server.admin.as_token("ben", "operator").await;
    server.admin.engage("a", json!({})).await;
    server.admin.engage("b", json!({})).await;
    let early = draft(&ben).await;
    server.admin.engage("c", json!({})).await;

    accept(&ben, &early, &["release"; 2])
        .await
        .refused(409, "stale_version");
    let read = draft(&ben).await;
    let reader = server.admin.audit("").await.remove(0).source;
    let news = read.changes_since(&early, &reader, &|_| true);
    assert!(
        news.len() == 2 && news[0].starts_with("checkout: The switch c is KILLED"),
        "{news:?}"
    );
    assert!(
        accept(&ben, &read, &["release"; 2])
            .await
            .refused(422, "invalid_field")
            .contains("c in checkout")
    );
    let accepted: Handoff = accept(&ben, &read, &["take_over", "extend", "release"])
        .await
        .read();

    let outcomes = Vec::from_iter(
        accepted
            .overrides
            .iter()
            .flat_map(|handed| handed.outcome.as_deref()),
    );
    assert_eq!(
        outcomes,
        [
            "ben (token) took it over.",
            "ben (token) took it over, and set it to last for another 12 h.",
            "ben (token) released it."
        ]
    );
    let left = server.admin.checkout().await;
    let left = Vec::from_iter(left.overrides().map(|active| {
        (
            &*active.engaged.source.name,
            active.engaged.until >= read.horizon,
        )
    }));
    assert_eq!(left, [("ben", false), ("ben", true)]);
    accept(&ben, &read, &["take_over"; 3])
        .await
        .refused(409, "stale_version");
}

#[tokio::test]
async fn notes_stay_text_belong_to_their_authors_and_go_with_their_handoff() {
    let server = Server::with_shop().await;
    let (ana, ben) = (
        server.admin.as_token("ana", "operator").await,
        server.admin.as_token("ben", "operator").await,
    );
    let add = async |text: &str| {
        ana.post(&format!("{HANDOFF}/notes"), json!({ "text": text }))
            .await
    };
    add("# Watch\r\n<img src=x> [it](http://a)").await.ok();
    let slip: Note = add(&"é".repeat(10_000)).await.read();
    for bad in [" ", "\u{1b}[2J", &"é".repeat(10_001)] {
        add(bad).await.refused(422, "invalid_field");
    }
    let remove = async |api: &Api| {
        api.send(
            Method::DELETE,
            &format!("{HANDOFF}/notes/{}", slip.id),
            Value::Object(Default::default()),
        )
        .await
    };
    remove(&ben).await.refused(403, "forbidden");
    remove(&ana).await.ok();

    accept(&ben, &draft(&ben).await, &[]).await.ok();

    let export = ben
        .request(Method::GET, &format!("/api/v1{HANDOFF}s/1/markdown"))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    assert!(
        export.contains("> \\# Watch  \n> \\<img src=x\\> \\[it\\](http\\://a)")
            && !export.contains('é'),
        "{export}"
    );
    assert_eq!(draft(&ben).await.notes, []);
}

#[tokio::test]
async fn a_service_in_trouble_is_handed_over_with_its_diagnosis() {
    let server = Server::with_policy("dependencies: { db: { timeout: 500ms } }").await;
    let checkout = Troubled::start(&server).await;
    checkout.set(Trouble::DbHangs);
    let headline = "checkout is failing because db is failing.";

    let mut read = until(
        async || draft(&server.admin).await,
        |report| {
            report
                .abnormal
                .iter()
                .any(|item| item.words.starts_with(headline))
        },
    )
    .await;

    let trouble = read.abnormal.remove(0);
    assert_eq!(trouble.matter, ItemKind::Trouble);
    assert!(trouble.link.starts_with(&format!("{CHECKOUT}?incident=")));
    assert!(
        trouble
            .sketch
            .unwrap()
            .title
            .contains("The red part failed")
    );
    let markdown = server.cli("handoff").await.out;
    assert!(markdown.contains(headline), "{markdown}");
}

#[tokio::test]
async fn a_scraped_breaker_that_stays_open_through_a_restart_has_opened_once() {
    let mut server = Server::start().await;
    let metrics = async || "resilience4j_circuitbreaker_state{name=\"db\",state=\"open\"} 1\n";
    let target = Mock::start(Router::new().fallback(metrics)).await;
    let new = json!({ "service": "checkout", "url": target.url, "interval": "5s" });
    server
        .admin
        .post("/envs/production/targets", new)
        .await
        .ok();
    let sightings = async |api: &Api| {
        let history: History = api.get(&format!("{CHECKOUT}/history")).await.read();
        Vec::from_iter(history.breakers.into_iter().flat_map(|lane| lane.spans))
    };
    until(
        async || sightings(&server.admin).await,
        |spans| spans.len() == 1,
    )
    .await;

    server.kill().await;
    server.start_again().await;

    let spans = until(
        async || sightings(&server.admin).await,
        |spans| spans.len() == 2,
    )
    .await;
    assert_eq!(spans[1].why, None);
    let markdown = server.cli("handoff").await.out;
    assert!(
        markdown.contains("The breaker for db opened once on 1 instance")
            && markdown.contains("Its metrics do not say why."),
        "{markdown}"
    );
}
