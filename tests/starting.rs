//! A server that is started while its database is of no use.

use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};
use tokio::process::Command;

use crate::rig::{CHECKOUT, Database, Postgres, SHOP, Server, fusebox, run, until};

/// Gives the reason that `/readyz` states.
async fn assert_waiting(server: &Server) -> String {
    assert_eq!(server.probe("/livez").await.status, 200);
    assert_eq!(server.probe("/startupz").await.status, 503);
    // Neither "no such service" nor an empty list, which a caller would take for the truth.
    for path in [CHECKOUT, "/envs/production/overrides"] {
        server
            .admin
            .get(path)
            .await
            .refused(503, "store_unavailable");
    }
    server
        .probe("/readyz")
        .await
        .refused(503, "store_unavailable")
        .to_owned()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn started_while_postgresql_is_down_it_says_why_and_then_starts_by_itself() {
    let mut postgres = Postgres::start().await;
    let mut database = postgres.database().await;
    database.url = format!(
        "{}/{}",
        postgres.url,
        database.url.rsplit_once('/').unwrap().1
    );
    let mut server = Server::on(database, &[]).await;
    server.admin.apply(SHOP).await.ok();
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;
    server.kill().await;
    postgres.stop().await;

    server.start_again().await;

    assert!(assert_waiting(&server).await.contains("refused"));
    let stream = server
        .admin
        .bearing(&token)
        .get(&format!("{CHECKOUT}/instances/one/stream?boot=b"))
        .await;
    stream.refused(503, "store_unavailable");
    assert!(server.stop().await.success(), "SIGTERM ends the wait");
    server.start_again().await;

    postgres.start_again().await;
    server.await_readiness(200).await;
    assert_eq!(server.admin.switch("new-orders").await.overrides.len(), 1);

    postgres.stop().await;
    server.await_readiness(503).await;
    assert_eq!(
        server.probe("/startupz").await.status,
        200,
        "it has snapshots to serve"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_lock_that_holds_up_the_start_is_logged_and_waited_out() {
    let postgres = Postgres::start().await;
    let mut server = Server::on(postgres.database().await, &[]).await;
    server.kill().await;
    let log = server.save("log", "");
    let mut blocker = PgConnection::connect(&server.database.url).await.unwrap();
    blocker
        .execute("BEGIN; LOCK TABLE _sqlx_migrations")
        .await
        .unwrap();

    server.start_again().await;

    assert!(
        server
            .probe("/readyz")
            .await
            .refused(503, "store_unavailable")
            .contains("lock timeout")
    );
    until(
        async || std::fs::read_to_string(&log).unwrap(),
        |log| log.contains("lock timeout"),
    )
    .await;
    blocker.close().await.unwrap();
    server.await_readiness(200).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_mistake_in_the_url_that_postgresql_names_is_not_waited_out() {
    let postgres = Postgres::start().await;
    let no_user = format!("postgres://nobody@{}/postgres", postgres.address());
    for url in [format!("{}/misspelt", postgres.url), no_user] {
        let ran =
            run(fusebox().args(["serve", "--listen", "127.0.0.1:0", "--database", &url])).await;
        assert!(
            ran.status == 1 && ran.err.contains("does not exist"),
            "{ran:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs prlimit"]
async fn started_under_a_limit_on_file_size_it_is_not_killed_and_starts_when_the_limit_is_lifted() {
    let database = Database::on_sqlite();
    let server = Server::spawn(
        &mut Server::command(&database, &["prlimit", "--fsize=0:"]),
        database,
    )
    .await;
    assert!(assert_waiting(&server).await.contains("disk"));

    let lifted = run(Command::new("prlimit")
        .arg(format!("--pid={}", server.id()))
        .arg("--fsize=unlimited:"))
    .await;

    assert_eq!(lifted.status, 0, "{lifted:?}");
    server.await_readiness(200).await;
    server.admin.apply(SHOP).await.ok();
}
