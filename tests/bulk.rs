//! Several brownouts as one change.

use fusebox_api::{ActiveOverride, BulkReceipt, Handoff, ReceiptState};
use serde_json::{Value, json};

use crate::rig::{Answer, Hook, Server};

const SWITCHES: &str = "switches:
  a: { kind: brownout, tier: 1 }
  b: { kind: brownout, tier: 2 }
  c: { kind: brownout, tier: 3 }
  k: { kind: kill, tier: 1 }
";

async fn with_three_services() -> Server {
    let server = Server::with_policy(SWITCHES).await;
    server
        .admin
        .apply(&format!("service: search\n{SWITCHES}---\nservice: plain"))
        .await
        .ok();
    server
}

async fn engage(server: &Server, services: Value, tier: u32) -> Answer {
    server
        .admin
        .post(
            "/envs/production/bulk",
            json!({ "services": services, "tier": tier, "for": "1h", "reason": "A test" }),
        )
        .await
}

async fn engaged(server: &Server) -> Vec<String> {
    let all = server
        .admin
        .list::<ActiveOverride>("/envs/production/overrides")
        .await;
    let mut names = Vec::from_iter(
        all.iter()
            .map(|active| format!("{}/{}", active.engaged.service, active.engaged.target)),
    );
    names.sort();
    names
}

#[tokio::test]
async fn it_engages_brownouts_up_to_the_tier_with_one_receipt_and_its_undo_leaves_other_peoples() {
    let mut server = with_three_services().await;
    let instances = server.under_load(2).await;
    server.admin.engage("a", json!({ "percent": 10 })).await;

    let ran = server
        .cli("bulk engage checkout search plain checkout --tier 2 --for 1h --reason test --wait --json")
        .await;

    let BulkReceipt {
        change,
        state,
        applied,
        unheard,
        ..
    } = serde_json::from_str(&ran.out).unwrap();
    assert_eq!(
        (ran.status, state, applied, json!([unheard, change.skipped])),
        (0, ReceiptState::Complete, 2, json!([["search"], ["plain"]]))
    );
    assert!(instances.iter().all(|instance| {
        ["a", "b", "c", "k"].map(|name| instance.agent.switch(name).allows())
            == [false, false, true, true]
    }));
    assert_eq!(
        server.admin.audit("action=bulk.engage").await[0].describe(),
        "engaged 4 brownouts in 2 services, up to tier 2"
    );
    server.kill().await;
    server.start_again().await;
    assert_eq!(
        engaged(&server).await,
        [
            "checkout/a",
            "checkout/a",
            "checkout/b",
            "search/a",
            "search/b"
        ]
    );

    for _ in 0..2 {
        assert_eq!(
            server
                .cli(&format!("bulk release {}", change.id))
                .await
                .status,
            0
        );
    }
    assert_eq!(
        (
            engaged(&server).await,
            server.admin.audit("action=bulk.release").await.len()
        ),
        (vec!["checkout/a".into()], 1)
    );
}

#[tokio::test]
async fn an_empty_selection_or_one_wrong_name_engages_nothing() {
    let server = with_three_services().await;
    for (services, tier) in [
        (json!([]), 3),
        (Value::Null, 3),
        (json!(["plain"]), 3),
        (json!(["search"]), 0),
        (json!(["search"]), 4),
    ] {
        engage(&server, services, tier)
            .await
            .refused(422, "invalid_field");
    }
    assert!(
        engage(&server, json!(["checkout", "serch"]), 3)
            .await
            .refused(404, "unknown_service")
            .contains("search")
    );
    assert_eq!(engaged(&server).await, [""; 0]);
}

#[tokio::test]
async fn it_makes_one_revision_of_each_service_and_expires_with_one_notice() {
    let server = with_three_services().await;
    let hook = Hook::add(&server.admin, "json").await;

    server
        .cli("bulk engage checkout search --tier 3 --for 1s --reason test")
        .await;

    let expiry = hook.notices_until("override.expire").await.pop().unwrap();
    assert!(expiry.text.contains("5 more overrides"), "{expiry:?}");
    assert_eq!(
        (
            engaged(&server).await.len(),
            server.admin.checkout().await.summary.revision.number
        ),
        (0, 3)
    );
}

#[tokio::test]
async fn after_a_handoff_its_undo_names_what_was_taken_over_and_engaging_again_replaces_all_of_that()
 {
    let server = with_three_services().await;
    server.admin.engage("a", json!({ "percent": 60 })).await;
    let bulk = engage(&server, json!(["checkout"]), 1)
        .await
        .read::<BulkReceipt>()
        .change;
    let mark = server
        .admin
        .get("/envs/production/handoff")
        .await
        .read::<Handoff>()
        .mark;
    assert_eq!(
        server.cli(&format!("handoff accept {mark}")).await.status,
        0
    );

    let undo = server.cli(&format!("bulk release {}", bulk.id)).await;

    assert!(
        undo.err
            .contains("admin-token holds checkout / a at DEGRADED 100%."),
        "{undo:?}"
    );
    let flip = server.admin.engage("a", json!({ "percent": 25 })).await;
    assert_eq!(
        (flip.position.percent, engaged(&server).await.len()),
        (25, 1)
    );
}

#[tokio::test]
async fn its_undo_and_a_plain_release_each_end_steps_that_have_reached_nought() {
    let server = with_three_services().await;
    let ran = server
        .cli("bulk engage checkout --tier 2 --percent 25 --for 1h --reason test --json")
        .await;
    let bulk = serde_json::from_str::<BulkReceipt>(&ran.out)
        .unwrap()
        .change;

    for (switch, release) in [
        ("a", "release checkout a".into()),
        ("b", format!("bulk release {}", bulk.id)),
    ] {
        server
            .cli(&format!("release checkout {switch} --step-every 5m"))
            .await;
        assert_eq!(
            server.admin.switch(switch).await.stepping.unwrap().percent,
            0
        );
        assert_eq!(server.cli(&release).await.status, 0);
        assert_eq!(server.admin.switch(switch).await.stepping, None);
    }
    assert_eq!(server.admin.audit("action=steps.stop").await.len(), 2);
}
