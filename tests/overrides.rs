//! Engaging, changing, releasing and expiring, and what the audit log says of them.

use fusebox_api::{Action, AuditEntry, OverrideResult, Page, ServiceState};
use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::rig::{CHECKOUT, Server, until};

#[tokio::test]
async fn two_peoples_overrides_stand_side_by_side_and_the_strongest_wins() {
    let server = Server::with_shop().await;
    let (one, other) = (
        server.admin.as_token("one", "operator").await,
        server.admin.as_token("other", "operator").await,
    );
    one.engage("recommendations", json!({ "percent": 10 }))
        .await;
    let strong = other
        .engage("recommendations", json!({ "percent": 50 }))
        .await
        .engaged
        .unwrap();

    let again = one
        .engage("recommendations", json!({ "percent": 25 }))
        .await;
    assert_eq!(
        (
            again.position.to_string(),
            again.replaced.unwrap().percent.get()
        ),
        ("DEGRADED 50%".into(), 10)
    );

    let released: OverrideResult = one
        .post(
            &format!("{CHECKOUT}/overrides/{}/release", strong.id),
            json!({}),
        )
        .await
        .read();
    assert_eq!(released.position.to_string(), "DEGRADED 25%");
    assert_eq!(other.release("recommendations").await.released.len(), 1);
    assert_eq!(other.release("recommendations").await.receipt, None);
}

#[tokio::test]
async fn a_change_to_what_has_moved_on_is_refused_and_says_who_moved_it() {
    let server = Server::with_shop().await;
    let engaged = server
        .admin
        .engage("recommendations", json!({}))
        .await
        .engaged
        .unwrap();
    let (path, other) = (
        format!("{CHECKOUT}/overrides/{}", engaged.id),
        server.admin.as_token("night-shift", "operator").await,
    );
    other
        .send(
            Method::PATCH,
            &path,
            json!({ "percent": 40, "version": engaged.version }),
        )
        .await
        .ok();

    let seen = json!({ "seen": [{ "id": engaged.id, "version": engaged.version }] });
    for answer in [
        server
            .admin
            .send(
                Method::PATCH,
                &path,
                json!({ "for": "2h", "version": engaged.version }),
            )
            .await,
        server
            .admin
            .post(
                &format!("{path}/release"),
                json!({ "version": engaged.version }),
            )
            .await,
        server
            .admin
            .post(
                &format!("{CHECKOUT}/switches/recommendations/release"),
                seen,
            )
            .await,
    ] {
        assert!(
            answer.refused(409, "stale_version").contains("night-shift"),
            "{answer:?}"
        );
    }
    assert_eq!(
        server
            .admin
            .switch("recommendations")
            .await
            .position
            .to_string(),
        "DEGRADED 40%"
    );
}

#[tokio::test]
async fn at_its_time_a_brownout_is_released_and_a_kill_switch_is_held_as_overdue() {
    let server = Server::with_shop().await;
    server
        .admin
        .engage("recommendations", json!({ "for": "1s" }))
        .await;
    let kill = server
        .admin
        .engage("new-orders", json!({ "for": "1s" }))
        .await
        .engaged
        .unwrap();

    let summary = async || server.admin.checkout().await.summary;
    let summary = until(summary, |summary| {
        summary.state == ServiceState::Overdue && summary.engaged.len() == 1
    })
    .await;
    assert_eq!(summary.engaged[0].position.to_string(), "KILLED");
    let by_the_clock: Vec<_> = server
        .admin
        .audit("source=fusebox")
        .await
        .iter()
        .map(AuditEntry::describe)
        .collect();
    assert_eq!(
        by_the_clock,
        [
            "found that the kill switch new-orders was still engaged when its time was up",
            "released the brownout recommendations, because its time was up"
        ]
    );

    server
        .admin
        .send(
            Method::PATCH,
            &format!("{CHECKOUT}/overrides/{}", kill.id),
            json!({ "for": "1h" }),
        )
        .await
        .ok();
    assert_eq!(
        server.admin.checkout().await.summary.state,
        ServiceState::Killed
    );
}

#[tokio::test]
async fn a_write_sent_again_with_its_key_happens_once() {
    let server = Server::with_shop().await;
    let keyed = server.admin.with("idempotency-key", "one-tap");
    let first = keyed.engage("recommendations", json!({})).await;
    server.admin.release("recommendations").await;

    assert_eq!(keyed.engage("recommendations", json!({})).await, first);

    assert!(server.admin.checkout().await.summary.engaged.is_empty());
    keyed
        .try_engage("new-orders", json!({}))
        .await
        .refused(422, "key_reused");
}

#[tokio::test]
async fn simultaneous_writes_each_get_a_revision_and_an_audit_entry() {
    let server = Server::with_shop().await;
    let flips = join_all((1..=20).map(|percent| {
        server
            .admin
            .engage("recommendations", json!({ "percent": percent }))
    }))
    .await;

    let last = flips
        .iter()
        .max_by_key(|flip| flip.receipt.as_ref().unwrap().revision)
        .unwrap();
    assert_eq!(
        server.admin.switch("recommendations").await.position,
        last.position
    );
    let revisions: Vec<_> = server
        .admin
        .audit("target=recommendations")
        .await
        .iter()
        .filter_map(|entry| entry.revision)
        .collect();
    assert_eq!(revisions, (2..=21).rev().collect::<Vec<_>>());
}

#[tokio::test]
async fn bad_terms_name_their_field_and_change_nothing() {
    let server = Server::with_shop().await;
    for (switch, terms, field) in [
        ("recommendations", json!({ "percent": 0 }), "percent"),
        ("recommendations", json!({ "percent": 101 }), "percent"),
        ("recommendations", json!({ "percnt": 5 }), "percnt"),
        ("recommendations", json!({ "for": "30" }), "for"),
        ("recommendations", json!({ "for": "31d" }), "for"),
        ("recommendations", json!({ "reason": "  " }), "reason"),
        (
            "recommendations",
            json!({ "reason": "x".repeat(1_001) }),
            "reason",
        ),
        ("new-orders", json!({ "percent": 50 }), "percent"),
    ] {
        let answer = server.admin.try_engage(switch, terms).await;
        answer.refused(422, "invalid_field");
        assert_eq!(answer.body["field"], field);
    }
    let unexplained = server
        .admin
        .post(
            &format!("{CHECKOUT}/switches/new-orders/engage"),
            json!({ "for": "1h" }),
        )
        .await;
    assert_eq!(unexplained.body["field"], "reason");
    assert_eq!(
        server.admin.get("/audit?limit=x").await.body["field"],
        "limit"
    );
    assert_eq!(server.admin.checkout().await.summary.revision.number, 1);
}

#[tokio::test]
async fn the_audit_log_says_who_when_why_before_and_after_and_can_be_filtered() {
    let server = Server::with_shop().await;
    let oncall = server.admin.as_token("oncall", "operator").await;
    let reason = "100% of 'Búsqueda' is_slow; --";
    oncall
        .engage(
            "recommendations",
            json!({ "percent": 25, "reason": "1000 is slow" }),
        )
        .await;
    let flip = oncall
        .engage(
            "recommendations",
            json!({ "percent": 50, "reason": reason }),
        )
        .await;

    let entry = server.admin.audit("").await.remove(0);
    assert_eq!(
        (entry.source.name.as_str(), entry.reason.as_deref()),
        ("oncall", Some(reason))
    );
    assert_eq!(
        (entry.at, &entry.before["percent"], &entry.after["percent"]),
        (flip.receipt.unwrap().saved_at, &json!(25), &json!(50))
    );

    for query in ["reason=100%25", "reason=IS_SLOW", "reason=B%C3%9ASQUEDA"] {
        assert_eq!(
            server.admin.audit(query).await,
            std::slice::from_ref(&entry),
            "{query}"
        );
    }
    assert_eq!(
        server.admin.audit("service=pricing").await[0].action,
        Action::ApplyPolicy
    );
    assert_eq!(
        server
            .admin
            .audit("source=oncall&action=override.engage&environment=production")
            .await
            .len(),
        2
    );
    assert_eq!(server.admin.audit("until=2001-01-01T00:00:00Z").await, []);
    assert_eq!(
        server.admin.audit(&format!("since={}", entry.at)).await[0],
        entry
    );

    let first: Page<AuditEntry> = server.admin.get("/audit?limit=2").await.read();
    let rest = server
        .admin
        .audit(&format!("cursor={}", first.next.unwrap()))
        .await;
    assert_eq!([first.items, rest].concat(), server.admin.audit("").await);
}
