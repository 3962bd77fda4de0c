//! Permits, with which a service guards a call that the sidecar does not make.

use serde_json::{Value, json};

use crate::rig::{Answer, Peer, Postgres, Server, Sidecar, until};

async fn acquire(sidecar: &Sidecar) -> Answer {
    sidecar.post("/permits/db", json!({})).await
}

async fn end(sidecar: &Sidecar, permit: &Value, outcome: &str) -> Answer {
    let path = format!("/permits/db/{}", permit["id"].as_str().unwrap());
    sidecar.post(&path, json!({ "outcome": outcome })).await
}

#[tokio::test]
async fn a_permit_holds_the_bulkhead_until_it_is_ended_once() {
    let server = Server::with_policy(
        "dependencies: { db: { timeout: 80s, bulkhead: { max_concurrent: 1 } } }",
    )
    .await;
    let sidecar = Sidecar::start(&server, "").await;

    let permit: Value = acquire(&sidecar).await.read();

    assert!(
        (79_000..=80_000).contains(&permit["timeout_ms"].as_u64().unwrap()),
        "{permit}"
    );
    let refusal = acquire(&sidecar).await;
    refusal.refused(503, "bulkhead");
    assert_eq!(refusal.headers["fusebox-rejected"], "bulkhead");
    assert!(
        end(&sidecar, &permit, "sucess")
            .await
            .refused(400, "malformed_request")
            .contains("did you mean")
    );
    end(&sidecar, &permit, "Success").await.ok();
    end(&sidecar, &permit, "failure")
        .await
        .refused(404, "unknown_permit");
    end(&sidecar, &acquire(&sidecar).await.read(), "failure")
        .await
        .ok();
    assert_eq!(
        [
            sidecar.count("db", "successes").await,
            sidecar.count("db", "other_errors").await
        ],
        [1, 1]
    );
}

#[tokio::test]
async fn a_permit_that_is_never_ended_counts_as_a_timeout() {
    let server = Server::with_policy(
        "dependencies: { db: { timeout: 50ms, breaker: { min_calls: 1, open_for: 1h } } }",
    )
    .await;
    let sidecar = Sidecar::start(&server, "").await;

    let permit: Value = acquire(&sidecar).await.read();

    until(
        async || sidecar.count("db", "timeouts").await,
        |timeouts| *timeouts == 1,
    )
    .await;
    end(&sidecar, &permit, "success")
        .await
        .refused(404, "unknown_permit");
    acquire(&sidecar).await.refused(503, "breaker");
}

#[tokio::test]
async fn the_ten_thousand_and_first_open_permit_is_refused() {
    let server = Server::with_policy("dependencies: { db: { timeout: 1h } }").await;
    let sidecar = Sidecar::start(&server, "").await;
    let acquire_many = async || {
        for _ in 0..1000 {
            acquire(&sidecar).await.ok();
        }
    };

    futures_util::future::join_all([(); 10].map(|()| acquire_many())).await;

    acquire(&sidecar).await.refused(503, "overload");
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the Python packages that `make test` installs"]
async fn the_python_example_guards_postgresql() {
    let policy = "dependencies: { db: { timeout: 30s, breaker: { min_calls: 4, open_for: 1h } } }";
    let server = Server::with_policy(policy).await;
    let sidecar = Sidecar::start(&server, "").await;
    let mut postgres = Postgres::start().await;
    let database = format!("{}/postgres", postgres.url);
    let query = async |sql| Peer::run("examples/permits.py", &[&sidecar.url, &database, sql]).await;

    assert_eq!(query("SELECT 6 * 7").await, ["[(42,)]"]);
    assert_eq!(
        query("SELECT nonsense").await,
        ["The query failed: UndefinedColumn"]
    );
    postgres.stop().await;

    for _ in 0..2 {
        assert_eq!(
            query("SELECT 1").await,
            ["The query failed: OperationalError"]
        );
    }
    assert_eq!(query("SELECT 1").await, ["The query was not sent: breaker"]);
}
