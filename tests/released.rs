//! What the release at commit dba02e3 stored still opens whole.
//!
//! That build wrote the files in `formats/dba02e3/`. `answers.json` holds what its API then
//! answered, by path.

use std::{fs::File, io};

use flate2::read::GzDecoder;
use fusebox_agent::{Origin, SwitchState};
use fusebox_api::History;
use fusebox_telemetry::{DAY, floor};
use serde_json::{Map, Value, json};

use crate::rig::{Api, CHECKOUT, Database, Server, checkout_agent, history, until};

const WRITTEN_AT: i64 = 1_798_585_122_000;

/// Checks that `now` has everything that `then` had. It may have gained fields.
fn assert_contains(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            for (field, value) in then {
                assert_contains(
                    now.get(field).unwrap_or(&Value::Null),
                    value,
                    &format!("{path}.{field}"),
                );
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            for (index, value) in then.iter().enumerate() {
                assert_contains(&now[index], value, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

/// Moves the history by whole days into the last 24 hours, so that it has not aged out when this
/// test runs.
async fn make_history_recent(database: &Database) {
    let shift = floor(jiff::Timestamp::now().as_millisecond() - WRITTEN_AT, DAY);
    let mut db = history::connect(&database.url).await.unwrap();
    for update in [
        "UPDATE history_blocks SET start_at = start_at + $1",
        "UPDATE history_spans SET from_at = from_at + $1, until_at = until_at + $1",
    ] {
        sqlx::query(update)
            .bind(shift)
            .execute(&mut db)
            .await
            .unwrap();
    }
}

async fn opens_whole(database: Database) {
    make_history_recent(&database).await;
    let server = Server::on(database, &[]).await;

    let answers: Map<String, Value> =
        serde_json::from_str(include_str!("formats/dba02e3/answers.json")).unwrap();
    for (path, then) in &answers {
        assert_contains(&server.admin.get(path).await.read(), then, path);
    }
    Api::new(&server.url)
        .signed_in("oncall")
        .await
        .checkout()
        .await;

    // The stored cursor of this boot has its 500 calls, so they are not counted again.
    let agent = server.admin.bearing(&server.admin.agent_token().await);
    let status = json!({
        "boot": "b", "sequence": 2, "uptime_ms": 2000, "agent_version": "1", "origin": "server",
        "dependencies": { "pricing": { "counts": { "calls": 500, "attempts": 500, "successes": 500 } } },
    });
    let instance = format!("{CHECKOUT}/instances/pod-2");
    agent
        .post(&format!("{instance}/reports"), status)
        .await
        .ok();
    let reported = jiff::Timestamp::now().as_millisecond();
    agent
        .post(&format!("{instance}/sign-off"), json!({ "boot": "b" }))
        .await
        .ok();
    let history = async |range: &str| -> History {
        server
            .admin
            .get(&format!("{CHECKOUT}/history?last={range}"))
            .await
            .read()
    };
    until(
        async || history("5m").await.until,
        |saved| saved.0 > reported,
    )
    .await;
    let totals = history("2d").await.calls.unwrap().totals;
    assert_eq!((totals["calls"], totals["successes"]), (540, 540));
}

#[tokio::test]
async fn its_database_and_history_open_whole() {
    let database = Database::on_sqlite();
    for (name, packed) in [
        (
            "fusebox.db",
            &include_bytes!("formats/dba02e3/fusebox.db.gz")[..],
        ),
        (
            "fusebox.db.history",
            &include_bytes!("formats/dba02e3/fusebox.db.history.gz")[..],
        ),
    ] {
        let mut file = File::create(database.folder.path().join(name)).unwrap();
        io::copy(&mut GzDecoder::new(packed), &mut file).unwrap();
    }
    opens_whole(database).await;
}

#[tokio::test]
async fn its_backup_with_history_restores_whole() {
    let shell = Server::start().await;
    shell.save("backup.gz", include_bytes!("formats/dba02e3/backup.gz"));
    let database = Database::new().await;
    let ran = shell
        .cli(&format!("restore backup.gz --database {}", database.url))
        .await;
    assert_eq!(ran.status, 0, "{ran:?}");
    opens_whole(database).await;
}

#[tokio::test]
async fn its_agents_disk_copy_opens_whole() {
    let server = Server::start().await;
    server.front.cut();
    server.save(
        "checkout@production.json",
        include_str!("formats/dba02e3/checkout@production.json"),
    );

    let builder =
        checkout_agent(&server.url, "any", "pod-1").state_dir(server.database.folder.path());
    let agent = builder.start().await.unwrap();

    assert_eq!(agent.origin(), Origin::Disk);
    assert_eq!(agent.switch("new-orders").state(), SwitchState::Killed);
    assert_eq!(
        agent.switch("recommendations").state(),
        SwitchState::Degraded
    );
    let degraded = (0..1000)
        .filter(|user| !agent.switch("recommendations").allows_for(user.to_string()))
        .count();
    assert!(
        (200..300).contains(&degraded),
        "{degraded} of 1,000 users are degraded at 25%"
    );
}
