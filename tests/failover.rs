//! A real PostgreSQL failover under two running replicas, and other ways for the database to be
//! there but of no use.

use std::time::{Duration, Instant};

use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};

use crate::rig::{Postgres, SHOP, Server, checkout_agent, until};

/// An address that is moved as a DNS name is: connections that are open stay where they are.
struct MovableAddress {
    address: String,
    target: watch::Sender<String>,
    _listening: JoinSet<()>,
}

impl MovableAddress {
    async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (target, targets) = watch::channel(target.to_owned());
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let target = targets.borrow().clone();
                tokio::spawn(async move {
                    let mut server = TcpStream::connect(target).await?;
                    client.set_nodelay(true)?;
                    server.set_nodelay(true)?;
                    copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Self {
            address,
            target,
            _listening: listening,
        }
    }
}

/// What becomes of the old primary.
#[derive(Clone, Copy, Debug, PartialEq)]
enum OldPrimary {
    /// It crashes, and comes back as a standby before the address has moved.
    ReturnsAsStandby,
    /// It keeps its connections, and is made read-only.
    IsFenced,
    /// It keeps its connections, and would still take writes.
    StaysWritable,
    /// Its connections stay open, and nothing passes.
    FallsSilent,
}

async fn connect(url: &str) -> PgConnection {
    PgConnection::connect(url).await.unwrap()
}

async fn count(url: &str, statement: &'static str) -> i64 {
    sqlx::query_scalar(statement)
        .fetch_one(&mut connect(url).await)
        .await
        .unwrap()
}

/// Gives the time from the move of the address until an agent of the other replica obeyed a kill
/// switch.
async fn fail_over(old_primary: OldPrimary) -> Duration {
    let mut primary = Postgres::start().await;
    let mut database = primary.database().await;
    let mut other_database = database.by_another_way().await;
    let (way_to_primary, name) = database
        .url
        .rsplit_once('@')
        .unwrap()
        .1
        .split_once('/')
        .unwrap();
    let address = MovableAddress::to(way_to_primary).await;
    let name = name.to_owned();
    database.url = format!("postgres://fusebox@{}/{name}", address.address);
    other_database.url = database.url.clone();
    let first = Server::on(database, &[]).await;
    first.admin.apply(SHOP).await.ok();
    let second = Server::on(other_database, &[]).await;
    let agent = checkout_agent(&second.url, &first.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    first.admin.await_current_agents(1).await;
    let standby = primary.standby().await;
    let on_primary = format!("{}/{name}", primary.url);
    let on_standby = format!("{}/{name}", standby.url);

    match old_primary {
        OldPrimary::ReturnsAsStandby => {
            primary.stop().await;
            primary.run("touch data/standby.signal").await;
            primary.start_again().await;
            let says_why = |detail: &String| detail.contains("read-only");
            until(
                async || first.probe("/readyz").await.body["detail"].to_string(),
                says_why,
            )
            .await;
            // As in any outage, someone tries. That leaves connections to the standby in a careless
            // pool.
            for server in [&first, &second] {
                assert_eq!(
                    server
                        .admin
                        .try_engage("new-orders", json!({}))
                        .await
                        .status,
                    503
                );
            }
        }
        OldPrimary::IsFenced => {
            let mut admin = connect(&on_primary).await;
            admin
                .execute("ALTER SYSTEM SET default_transaction_read_only = on")
                .await
                .unwrap();
            admin.execute("SELECT pg_reload_conf()").await.unwrap();
        }
        OldPrimary::StaysWritable => {}
        OldPrimary::FallsSilent => first.database.black_hole(),
    }
    standby.run("pg_ctl promote --pgdata data --wait").await;
    address.target.send_replace(standby.address());
    let moved = Instant::now();

    let throw = async || {
        let status = first.admin.try_engage("new-orders", json!({})).await.status;
        (
            status,
            count(&on_standby, "SELECT COUNT(*) FROM overrides").await,
        )
    };
    until(throw, |seen| *seen == (200, 1)).await;
    until(
        async || agent.switch("new-orders").allows(),
        |allows| !allows,
    )
    .await;
    let took = moved.elapsed();

    for server in [&first, &second] {
        server.await_readiness(200).await;
    }
    let leaders = async || first.metric("leader").await + second.metric("leader").await;
    until(leaders, |leaders| *leaders == 1.0).await;
    if old_primary != OldPrimary::FallsSilent {
        // History and notifications have connections of their own, which must move too.
        let others = "SELECT COUNT(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
        until(async || count(&on_primary, others).await, |left| *left == 0).await;
    }
    took
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_kill_switch_is_delivered_after_a_failover_whose_old_primary_returns_as_a_standby() {
    fail_over(OldPrimary::ReturnsAsStandby).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_kill_switch_is_delivered_after_a_failover_whose_old_primary_stays_connected_and_read_only()
 {
    fail_over(OldPrimary::IsFenced).await;
}

#[tokio::test]
#[ignore = "is timed, and needs PostgreSQL"]
async fn at_length_a_kill_switch_is_delivered_within_ten_seconds_of_each_kind_of_failover() {
    use OldPrimary::*;
    for old_primary in [ReturnsAsStandby, IsFenced, StaysWritable, FallsSilent] {
        let took = fail_over(old_primary).await;
        println!("{old_primary:?}: {took:.1?}");
        assert!(took < Duration::from_secs(10), "{old_primary:?}: {took:?}");
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_server_that_cannot_renew_its_lease_is_not_ready_and_still_saves_a_kill_switch() {
    let postgres = Postgres::start().await;
    let server = Server::on(postgres.database().await, &[]).await;
    server.admin.apply(SHOP).await.ok();
    let mut blocker = connect(&server.database.url).await;

    blocker
        .execute("BEGIN; LOCK TABLE replicas IN EXCLUSIVE MODE")
        .await
        .unwrap();

    server.await_readiness(503).await.refused(503, "lease_lost");
    server.admin.engage("new-orders", json!({})).await;
    blocker.close().await.unwrap();
    server.await_readiness(200).await;
}

#[tokio::test]
#[ignore = "is slow, and needs PostgreSQL"]
async fn at_length_a_store_that_is_busy_with_another_writer_is_not_reported_as_down() {
    let postgres = Postgres::start().await;
    let server = Server::on(postgres.database().await, &[]).await;
    server.admin.apply(SHOP).await.ok();
    server
        .admin
        .engage("recommendations", json!({ "for": "3s" }))
        .await;
    let mut other_writer = connect(&server.database.url).await;

    // The expiry waits for this lock, for longer than one round of a job may take.
    other_writer
        .execute("BEGIN; UPDATE meta SET generation = generation")
        .await
        .unwrap();
    let began = Instant::now();
    let is_long_enough = |_: &()| began.elapsed() > Duration::from_secs(20);
    until(
        async || assert_eq!(server.metric("store_available").await, 1.0),
        is_long_enough,
    )
    .await;

    other_writer.close().await.unwrap();
    server.admin.engage("new-orders", json!({})).await;
}
