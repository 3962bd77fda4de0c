//! Checks that a rename in the code does not change what is stored.
//!
//! Each file in `tests/formats/records` is a list of records that together have every field and
//! every variant. If one of these tests fails after a rename, give the record's field its stored
//! name again. Change a file only to add a new field or variant.

use std::path::Path;

use fusebox_api::{
    AlertRule, AtExpiry, Basis, Bulk, Handoff, ItemKind, Measure, Note, Notice, RolloutState,
    Severity, SourceKind, Subject, SwitchUse, Verdict,
};
use fusebox_domain::{
    access::Directory,
    ids::AgentId,
    model::{
        ack_tracker::PendingAcks, diverged_state::DivergedState, lifecycle::Lifecycle,
        ramp_down::RampDown, rollout_record::RolloutRecord,
    },
};
use fusebox_shared::{
    Time,
    control::{ControlKind, ControlMode, OverrideKind},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sqlx::{Executor, query};

use crate::{
    DatabaseUrl, SideFileRecord, alert_periods,
    backup::{Part, Row, Tables},
    changes::Invalidations,
    codec::{RowExt, to_json},
    database::pairing::Pairing,
    records::Storable,
};

fn golden_records(name: &str) -> Vec<Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/formats/records");
    let text = std::fs::read_to_string(folder.join(format!("{name}.json"))).unwrap();
    let records: Vec<Value> = serde_json::from_str(&text).unwrap();
    assert!(!records.is_empty(), "{name} has no records");
    records
}

fn database_in(folder: &Path) -> DatabaseUrl {
    format!("sqlite://{}/test.db", folder.display())
        .parse()
        .unwrap()
}

/// Decodes each record from a database row, as the store does, and checks that encoding it again
/// gives the same JSON.
async fn assert_round_trip<T: Storable>(name: &str) {
    let folder = tempfile::tempdir().unwrap();
    let mut db = database_in(folder.path()).connect(true).await.unwrap();
    for stored in golden_records(name) {
        let row = query("SELECT $1 AS body")
            .bind(stored.to_string())
            .fetch_one(&mut db)
            .await
            .unwrap();
        let decoded: T = row.json("body").unwrap();
        let encoded: Value = serde_json::from_str(&to_json(&decoded).unwrap()).unwrap();
        assert_eq!(encoded, stored, "{name}");
    }
}

/// Checks that each variant is the value of `key` somewhere in the file.
fn assert_has_variants(name: &str, key: &str, variants: &[impl Serialize]) {
    let text = Value::Array(golden_records(name)).to_string();
    for variant in variants {
        let field = format!("{}:{}", json!(key), json!(variant));
        assert!(
            text.contains(&field),
            "add a record with {field} to {name}.json"
        );
    }
}

#[tokio::test]
async fn a_rollout_keeps_its_stored_format() {
    assert_round_trip::<RolloutRecord>("rollout").await;
    assert_has_variants("rollout", "state", RolloutState::ALL);
    assert_has_variants("rollout", "basis", Basis::ALL);
    assert_has_variants("rollout", "measure", Measure::ALL);
    assert_has_variants("rollout", "verdict", Verdict::ALL);
}

fn assert_rollout_is_written_back(stored: &Value) {
    let rollout = RolloutRecord::from_record(Deserialize::deserialize(stored).unwrap());
    assert_eq!(&json!(rollout.to_record()), stored);
}

#[test]
fn a_rollout_that_an_earlier_release_stored_is_read_whole() {
    let stored = include_str!("../../../tests/formats/course-1.json");
    assert_rollout_is_written_back(&stored.parse().unwrap());
}

#[test]
fn a_rollout_keeps_the_fields_that_a_newer_release_added() {
    let mut stored = golden_records("rollout").remove(0);
    for object in ["", "/terms", "/stage", "/trial", "/before", "/events/0"] {
        stored.pointer_mut(object).unwrap()["added_later"] = json!(object);
    }
    assert_rollout_is_written_back(&stored);
}

#[tokio::test]
async fn a_conflict_keeps_its_stored_format() {
    assert_round_trip::<DivergedState>("conflict").await;
    assert_has_variants("conflict", "kind", OverrideKind::ALL);
}

#[tokio::test]
async fn a_receipt_keeps_its_stored_format() {
    assert_round_trip::<PendingAcks>("receipt-agents").await;
    assert_round_trip::<Subject>("receipt-subject").await;
    assert_has_variants("receipt-subject", "lever", ControlKind::ALL);
    assert_has_variants("receipt-subject", "state", ControlMode::ALL);
}

#[tokio::test]
async fn a_services_lifecycle_keeps_its_stored_format() {
    assert_round_trip::<Lifecycle>("lifecycle").await;
}

#[tokio::test]
async fn a_roster_keeps_its_stored_format() {
    assert_round_trip::<Vec<AgentId>>("roster").await;
}

#[tokio::test]
async fn a_stepped_release_keeps_its_stored_format() {
    assert_round_trip::<RampDown>("stepped-release").await;
    assert_has_variants("stepped-release", "at_expiry", AtExpiry::ALL);
}

#[tokio::test]
async fn a_use_of_a_switch_keeps_its_stored_format() {
    assert_round_trip::<SwitchUse>("switch-use").await;
}

#[tokio::test]
async fn a_bulk_change_keeps_its_stored_format() {
    assert_round_trip::<Bulk>("bulk-change").await;
    assert_has_variants("bulk-change", "kind", SourceKind::ALL);
}

#[tokio::test]
async fn a_handoff_keeps_its_stored_format() {
    assert_round_trip::<Handoff>("handoff").await;
    assert_has_variants("handoff", "matter", ItemKind::ALL);
    assert_round_trip::<Note>("note").await;
}

#[tokio::test]
async fn an_alert_rule_keeps_its_stored_format() {
    assert_round_trip::<AlertRule>("alert-rule").await;
}

#[tokio::test]
async fn a_notice_keeps_its_stored_format() {
    assert_round_trip::<Notice>("notice").await;
}

#[tokio::test]
async fn the_change_log_keeps_its_stored_format() {
    assert_round_trip::<Invalidations>("change-log").await;
}

#[tokio::test]
async fn the_access_directory_keeps_its_stored_format() {
    assert_round_trip::<Directory>("access-directory").await;
}

#[test]
fn the_side_file_keeps_its_stored_format() {
    for stored in golden_records("side-file") {
        let record = SideFileRecord::deserialize(&stored).unwrap();
        let written = SideFileRecord::new(record.generation, &record.into_directory());
        assert_eq!(json!(written), stored);
    }
}

#[test]
fn the_lock_file_keeps_its_stored_format() {
    for stored in golden_records("lock-file") {
        assert_eq!(json!(Pairing::deserialize(&stored).unwrap()), stored);
    }
}

/// These are stored as columns, so each record is a row as a backup holds it.
#[tokio::test]
async fn a_burn_alert_keeps_its_stored_format() {
    let folder = tempfile::tempdir().unwrap();
    let mut tables = Tables::to_fill(&database_in(folder.path()), Part::Main, 6)
        .await
        .unwrap();
    // The transaction is never committed, so the rows need no service to refer to.
    tables
        .db()
        .execute("PRAGMA defer_foreign_keys = ON")
        .await
        .unwrap();
    let stored = golden_records("burn-episode");
    for row in &stored {
        tables
            .add(
                "burn_episodes",
                serde_json::from_value(row.clone()).unwrap(),
            )
            .await
            .unwrap();
    }

    let decoded = alert_periods::since(tables.db(), Time(0)).await.unwrap();
    tables
        .db()
        .execute("DELETE FROM burn_episodes")
        .await
        .unwrap();
    for alert in &decoded {
        alert_periods::save(tables.db(), alert).await.unwrap();
    }

    let mut encoded = Vec::new();
    let collect = |row: Row| {
        encoded.push(json!(row));
        Ok(())
    };
    tables.each_row("burn_episodes", collect).await.unwrap();
    encoded.sort_by_key(|row| row["id"].to_string());
    assert_eq!(encoded, stored);
    assert_has_variants("burn-episode", "severity", Severity::ALL);
}
