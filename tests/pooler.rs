//! Replicas behind a real PgBouncer in transaction mode.

use std::process::Stdio;

use futures_util::future::join_all;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection, Row, postgres::PgConnectOptions};
use tokio::{net::TcpStream, process::Child};

use crate::rig::{CHECKOUT, Database, Loaded, Postgres, SHOP, Server, until, unused_port};

struct PgBouncer {
    port: u16,
    _process: Child,
}

impl PgBouncer {
    /// Every setting but the pool's mode, and where to listen and connect, has its default.
    async fn before(postgres: &Postgres) -> Self {
        let port = unused_port();
        let target = postgres.address().replace(':', " port=");
        let settings = format!(
            "[databases]\n* = host={target}\n[pgbouncer]\npool_mode = transaction\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = trust\nauth_file = users.txt\n"
        );
        std::fs::write(postgres.folder.path().join("pgbouncer.ini"), settings).unwrap();
        std::fs::write(
            postgres.folder.path().join("users.txt"),
            "\"fusebox\" \"\"\n",
        )
        .unwrap();
        let process = postgres
            .command("pgbouncer pgbouncer.ini")
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        until(
            async || TcpStream::connect(("127.0.0.1", port)).await.is_ok(),
            |is_up| *is_up,
        )
        .await;
        Self {
            port,
            _process: process,
        }
    }

    /// The same database, reached through the pooler.
    async fn way_to(&self, direct: &Database) -> Database {
        let mut pooled = direct.by_another_way().await;
        let name = direct.url.rsplit_once('/').unwrap().1;
        pooled.url = format!("postgres://fusebox@127.0.0.1:{}/{name}", self.port);
        pooled
    }
}

/// Holds every session of the pool at once, as other clients would get them, and looks for what was
/// left in each.
async fn assert_sessions_are_clean(url: &str) {
    const DEFAULT_POOL_SIZE: usize = 20;
    let options = url
        .parse::<PgConnectOptions>()
        .unwrap()
        .extra_float_digits(None::<i8>);
    let leftovers = "
        SELECT current_setting('statement_timeout'), current_setting('idle_in_transaction_session_timeout'),
               current_setting('lock_timeout'), CAST((SELECT COUNT(*) FROM pg_listening_channels()) AS TEXT),
               CAST((SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory') AS TEXT),
               CAST((SELECT COUNT(*) FROM pg_prepared_statements) AS TEXT)";
    let mut clients = Vec::new();
    for _ in 0..DEFAULT_POOL_SIZE {
        let mut client = PgConnection::connect_with(&options).await.unwrap();
        client.execute("BEGIN").await.unwrap();
        let rows = client.fetch_all(leftovers).await.unwrap();
        let found: Vec<String> = (0..6).map(|column| rows[0].get(column)).collect();
        assert_eq!(found, ["0"; 6]);
        clients.push(client);
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and PgBouncer"]
async fn two_replicas_run_through_pgbouncer_and_leave_nothing_in_its_sessions() {
    let postgres = Postgres::start().await;
    let pgbouncer = PgBouncer::before(&postgres).await;
    let direct = postgres.database().await;
    let (one_way, other_way) = (
        pgbouncer.way_to(&direct).await,
        pgbouncer.way_to(&direct).await,
    );
    let (mut first, mut second) =
        tokio::join!(Server::on(one_way, &[]), Server::on(other_way, &[]));
    first.admin.apply(SHOP).await.ok();
    let token = first.admin.agent_token().await;
    let instances = [
        Loaded::start(&first.url, &token, "a").await,
        Loaded::start(&second.url, &token, "b").await,
    ];
    first.admin.await_current_agents(2).await;

    // Different statements at the same time, so that the sessions keep changing hands.
    let work = async |server: &Server| {
        for _ in 0..10 {
            server.admin.engage("recommendations", json!({})).await;
            server
                .admin
                .get(&format!("{CHECKOUT}/history?last=5m"))
                .await
                .ok();
            assert!(
                !server
                    .admin
                    .audit("action=override.engage")
                    .await
                    .is_empty()
            );
        }
    };
    join_all([&first, &second, &first, &second].map(work)).await;
    assert_eq!(
        second
            .admin
            .audit("action=override.engage&limit=100")
            .await
            .len(),
        40
    );

    let flip = first.admin.engage("new-orders", json!({})).await;
    assert_eq!(first.admin.delivered(&flip).await.applied, 2);
    assert!(
        instances
            .iter()
            .all(|instance| !instance.agent.switch("new-orders").allows())
    );

    second.kill().await;
    second.start_again().await;
    assert_eq!(second.admin.switch("new-orders").await.overrides.len(), 1);

    assert_eq!(first.cli("backup copy.gz").await.status, 0);
    let empty = postgres.database().await;
    let restored = pgbouncer.way_to(&empty).await;
    let ran = first
        .cli(&format!("restore copy.gz --database {}", restored.url))
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    assert_eq!(
        Server::on(restored, &[])
            .await
            .admin
            .switch("new-orders")
            .await
            .overrides
            .len(),
        1
    );

    assert!(first.stop().await.success() && second.stop().await.success());
    assert_sessions_are_clean(&first.database.url).await;
}
