//! A replica that is cut off from the database, or frozen, as the command line meets it.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::rig::{CHECKOUT, Postgres, SHOP, Server, until};

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_is_cut_off_marks_its_answers_gives_no_snapshot_and_is_passed_over() {
    let postgres = Postgres::start().await;
    let mut first = Server::on(postgres.database().await, &[]).await;
    first.admin.apply(SHOP).await.ok();
    assert!(
        !first
            .admin
            .get(CHECKOUT)
            .await
            .headers
            .contains_key("fusebox-stale")
    );

    // It is cut off while it is alone, so it never hears of the other.
    first.database.cut().await;
    let second = Server::on(first.database.by_another_way().await, &[]).await;
    second.admin.engage("new-orders", json!({})).await;
    let new_token = second
        .admin
        .token(json!({ "name": "new", "role": "viewer" }))
        .await;

    let snapshot = first.cli("snapshot checkout").await;
    assert!(
        snapshot.status == 1 && snapshot.out.is_empty(),
        "{snapshot:?}"
    );
    assert_eq!(
        first.admin.get(CHECKOUT).await.headers["fusebox-stale"],
        "true"
    );
    let status = first.cli("status").await;
    assert!(
        status.out.contains("checkout") && status.err.contains("may be out of date"),
        "{status:?}"
    );
    assert!(
        status.status == 1 && !status.out.contains("Nothing is engaged"),
        "{status:?}"
    );

    let both = format!("--url {},{}", first.url, second.url);
    let snapshot = first.cli(&format!("snapshot checkout {both}")).await;
    assert_eq!(snapshot.out, second.cli("snapshot checkout").await.out);
    assert_eq!(snapshot.status, 0, "{snapshot:?}");
    for token in [&first.token, &new_token] {
        let status = first.cli(&format!("status {both} --token {token}")).await;
        assert!(
            status.out.contains("KILLED") && status.err.is_empty(),
            "{status:?}"
        );
    }

    first.database.mend().await;
    let status = until(async || first.cli("status").await, |ran| ran.err.is_empty()).await;
    assert!(status.out.contains("KILLED"), "{status:?}");
}

#[tokio::test]
#[ignore = "is timed, and needs PostgreSQL"]
async fn at_length_a_frozen_first_url_costs_a_command_under_three_seconds() {
    let postgres = Postgres::start().await;
    let first = Server::on(postgres.database().await, &[]).await;
    first.admin.apply(SHOP).await.ok();
    let second = first.replica().await;

    first.front.black_hole();

    for command in [
        "status",
        "engage checkout new-orders --for 1h --reason test",
    ] {
        let began = Instant::now();
        let ran = second
            .cli(&format!("{command} --url {},{}", first.url, second.url))
            .await;
        println!("{command}: {:.1?}", began.elapsed());
        assert!(
            ran.status == 0 && began.elapsed() < Duration::from_secs(3),
            "{ran:?}"
        );
    }
    assert_eq!(second.admin.audit("action=override.engage").await.len(), 1);
}
