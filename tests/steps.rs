//! Measured relief, and releasing in steps.

use fusebox_api::{Action, AtExpiry, AuditEntry, Receipt};
use fusebox_shared::control::ControlState;
use reqwest::Method;
use serde_json::json;

use crate::rig::{CHECKOUT, Server, until};

#[tokio::test]
async fn relief_is_measured_and_a_release_begun_while_the_fault_remains_goes_back_and_holds() {
    let demo = Server::demo().await;
    assert_eq!(demo.admin.switch("recommendations").await.last_use, None);
    demo.admin
        .send(
            Method::PUT,
            "/demo/services/recommendations/fault",
            json!({ "fault": "failing" }),
        )
        .await
        .ok();
    let status = until(
        async || demo.cli("status checkout").await.out,
        |out| out.contains("because recommendations is failing."),
    )
    .await;
    let command = "engage checkout recommendations --for 1h --reason 'Dependency is failing' --env production";
    assert!(status.contains(&format!("fusebox {command}\n")), "{status}");
    assert!(
        status.contains("This switch has never been used.\n    Keeps: Prices"),
        "{status}"
    );
    let prior_changes = format!("{CHECKOUT}/prior-changes");
    until(
        async || demo.admin.list::<AuditEntry>(&prior_changes).await,
        |changes| {
            changes
                .iter()
                .any(|entry| entry.action == Action::ApplyPolicy)
        },
    )
    .await;

    let flip = demo.admin.engage("recommendations", json!({})).await;

    let used = until(
        async || demo.admin.receipt(&flip).await.relief.unwrap(),
        |usage| usage.after.is_some(),
    )
    .await;
    let (before, after) = (used.before.unwrap(), used.after.unwrap());
    assert!(
        before.load > Some(0.0) && before.trouble.unwrap().bad > 0 && after.load == Some(0.0),
        "{before:?} {after:?}"
    );

    let ran = demo
        .cli("release checkout recommendations --step-every 5m --wait")
        .await;

    assert!(
        ran.status == 1 && ran.out.contains("is DEGRADED 75%."),
        "{ran:?}"
    );
    assert!(
        ran.out.contains("While it was 75% degraded, ")
            && ran
                .out
                .contains("went back to 100% degraded, and has stopped.")
            && ran.out.contains("at recommendations failed"),
        "{ran:?}"
    );
    let switch = demo.admin.switch("recommendations").await;
    assert_eq!(
        (switch.position.percent, switch.last_use.unwrap().revision),
        (100, used.revision)
    );
    assert_eq!(
        demo.admin.audit("service=checkout").await[0].action,
        Action::StepBack
    );
    let try_again = "fusebox release checkout recommendations --step-every 2m";
    until(
        async || demo.cli("status").await.out,
        |out| out.contains("Try again once the cause has been fixed.") && out.contains(try_again),
    )
    .await;
}

#[tokio::test]
async fn with_no_data_it_holds_through_a_restart_until_someone_moves_the_switch() {
    let mut server = Server::with_shop().await;
    let steps = async |server: &Server, switch: &str, every: &str| {
        server
            .admin
            .post(
                &format!("{CHECKOUT}/switches/{switch}/steps"),
                json!({ "every": every }),
            )
            .await
    };
    server.admin.engage("new-orders", json!({})).await;
    for switch in ["new-orders", "recommendations"] {
        steps(&server, switch, "15s")
            .await
            .refused(409, "not_degraded");
    }
    let first = server
        .admin
        .engage("recommendations", json!({ "percent": 60 }))
        .await;
    server
        .admin
        .as_token("ana", "operator")
        .await
        .engage("recommendations", json!({ "percent": 10 }))
        .await;
    steps(&server, "recommendations", "14s")
        .await
        .refused(422, "invalid_field");

    steps(&server, "recommendations", "15s").await.ok();
    steps(&server, "recommendations", "15s")
        .await
        .refused(409, "already_stepping");
    server.kill().await;
    server.start_again().await;

    let switch = async || server.admin.switch("recommendations").await;
    let waiting = until(switch, |switch| {
        switch.stepping.as_ref().unwrap().why.is_some()
    })
    .await;
    assert_eq!(waiting.stepping.unwrap().why.unwrap(), "There is no data.");
    assert_eq!(
        Vec::from_iter(
            waiting
                .overrides
                .iter()
                .map(|active| (active.engaged.percent.get(), active.engaged.at_expiry))
        ),
        [(50, AtExpiry::Release)]
    );
    assert_eq!(
        server
            .cli("extend checkout recommendations --for 2h")
            .await
            .status,
        0
    );
    assert!(switch().await.stepping.is_some());
    let raised = server.admin.engage("recommendations", json!({})).await;
    assert!(
        raised
            .warnings
            .contains(&"This ended the stepped release.".into())
            && switch().await.stepping.is_none()
    );
    let earlier: Receipt = server.admin.receipt(&first).await;
    assert_eq!(earlier.relief.unwrap().position.percent, 60);
}

#[tokio::test]
async fn what_was_chosen_for_expiry_stands_through_the_steps_and_after_them() {
    let server = Server::with_shop().await;
    let in_force = async || {
        server
            .admin
            .switch("recommendations")
            .await
            .overrides
            .remove(0)
            .engaged
    };
    for choice in [AtExpiry::Hold, AtExpiry::Release] {
        let terms = json!({ "for": "10m", "at_expiry": choice });
        let engaged = server
            .admin
            .engage("recommendations", terms)
            .await
            .engaged
            .unwrap();

        let ran = server
            .cli("release checkout recommendations --step-every 5m")
            .await;
        assert_eq!(in_force().await.at_expiry, choice);
        assert_eq!(
            ran.err.contains("before the last step"),
            choice == AtExpiry::Release,
            "{ran:?}"
        );
        assert_eq!(
            server
                .cli("release checkout recommendations --stop-steps")
                .await
                .status,
            0
        );

        let stopped = in_force().await;
        assert_eq!(
            (stopped.percent.get(), stopped.at_expiry, stopped.until),
            (75, choice, engaged.until)
        );
    }

    // With no data the steps wait, and the override still ends on time.
    assert_eq!(
        server
            .cli("release checkout recommendations --step-every 5m")
            .await
            .status,
        0
    );
    assert_eq!(
        server
            .cli("change checkout recommendations --for 1s")
            .await
            .status,
        0
    );
    let switch = async || server.admin.switch("recommendations").await;
    assert_eq!(
        until(switch, |switch| switch.overrides.is_empty())
            .await
            .stepping,
        None
    );
}

#[tokio::test]
async fn a_stepped_release_that_cannot_be_read_stops_nothing_and_is_replaced_by_the_next() {
    let mut server = Server::with_shop().await;
    server.admin.engage("recommendations", json!({})).await;
    assert!(server.stop().await.success());
    let newer = r#"INSERT INTO stepped_releases VALUES ('production', 'checkout', 'recommendations', '{"ramp": 1}')"#;
    server.database.execute(newer).await;
    server.start_again().await;

    let switch = server.admin.switch("recommendations").await;
    assert_eq!((switch.position.percent, switch.stepping), (100, None));
    assert_eq!(
        server
            .cli("release checkout recommendations --step-every 5m")
            .await
            .status,
        0
    );
    assert_eq!(
        server
            .admin
            .switch("recommendations")
            .await
            .stepping
            .unwrap()
            .percent,
        75
    );
}

#[tokio::test]
async fn the_last_step_is_watched_too_and_engages_the_override_again_if_it_must() {
    let demo = Server::demo().await;
    demo.admin
        .send(
            Method::PUT,
            "/demo/services/recommendations/fault",
            json!({ "fault": "failing" }),
        )
        .await
        .ok();
    let engaged = demo
        .admin
        .engage("recommendations", json!({ "percent": 25 }))
        .await
        .engaged
        .unwrap();

    let ran = demo
        .cli("release checkout recommendations --step-every 5m --wait")
        .await;

    assert!(
        ran.status == 1 && ran.out.contains(&format!("is {}.", ControlState::NORMAL)),
        "{ran:?}"
    );
    let again = demo
        .admin
        .switch("recommendations")
        .await
        .overrides
        .remove(0)
        .engaged;
    assert_eq!(
        (again.id, again.source, again.percent),
        (engaged.id, engaged.source, engaged.percent)
    );
    assert_eq!(
        demo.cli("release checkout recommendations --stop-steps")
            .await
            .status,
        0
    );
    assert_eq!(demo.admin.switch("recommendations").await.stepping, None);
}
