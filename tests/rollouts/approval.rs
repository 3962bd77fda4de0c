//! A change that needs approval waits for a second person, and only while it is still current.

use super::*;

#[tokio::test]
async fn a_change_waits_for_a_second_person_and_an_edit_voids_what_they_read() {
    let server = Server::with_policy(STABLE).await;
    let _instances = server.under_load(2).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    let ana = editor(&server, "ana").await;
    let ben = editor(&server, "ben").await;

    begin(&ana, &harmless(50)).await;
    step(&ana, 2, "approve").await.refused(409, "own_change");
    step(&ana, 2, "promote").await.refused(409, "rollout_state");
    propose(&ana, &harmless(40), json!({ "now": true }))
        .await
        .ok();
    assert!(
        step(&ben, 2, "approve")
            .await
            .refused(409, "rollout_state")
            .contains("replaced it with version 3")
    );
    assert_eq!(sizes(&server).await, [(1, 2)]);

    assert_eq!(
        step(&ben, 3, "approve").await.read::<Rollout>().state,
        Complete
    );
    assert_eq!(sizes(&server).await, [(3, 2)]);
    begin(&ana, &harmless(30)).await;
    let approved: Rollout = step(&ben, 4, "approve").await.read();
    assert_eq!((approved.state, approved.from), (Running, Some(3)));
    assert_eq!(
        statuses(&server).await,
        [
            VersionStatus::Replaced,
            VersionStatus::Withdrawn,
            VersionStatus::Stable,
            VersionStatus::RollingOut
        ]
    );
}

#[tokio::test]
async fn a_review_shows_changed_comments_and_lint_and_tells_the_author_apart() {
    let server = Server::with_policy(STABLE).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    let ben = editor(&server, "ben").await;
    let review = async |api: &Api, version: u64| -> Review {
        let path = format!("{CHECKOUT}/rollouts/{version}/review");
        api.get(&path).await.read()
    };
    begin(&server.admin, &format!("# Agreed with Ben.\n{STABLE}")).await;

    let seen = review(&ben, 2).await;
    assert!(
        seen.text_diff.contains("\n+# Agreed with Ben.\n"),
        "{seen:?}"
    );
    assert!(!seen.is_own_change && review(&server.admin, 2).await.is_own_change);
    for command in ["rollout review checkout", "policy diff checkout 1 2"] {
        let ran = server.cli(command).await;
        assert!(ran.out.contains("+# Agreed with Ben."), "{ran:?}");
    }

    let overrun = "inbound: { deadline: 1s }\n\
                   dependencies: { a: { timeout: 800ms }, b: { timeout: 800ms } }\n";
    let applied = begin(&server.admin, overrun).await;
    assert_eq!(review(&ben, 3).await.findings, Some(applied.findings));
    let ran = server.cli("rollout review checkout 3").await;
    assert!(ran.out.contains("warning[deadline-overrun]"), "{ran:?}");
    assert_eq!(review(&ben, 2).await.findings, None);
}

#[tokio::test]
async fn a_new_service_that_awaits_approval_has_no_policy_even_after_a_restart() {
    let mut server = Server::start().await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    begin(&server.admin, STABLE).await;
    server.kill().await;
    server.start_again().await;
    assert_eq!(server.admin.checkout().await.summary.policy_version, None);
    step(&editor(&server, "ben").await, 1, "approve").await.ok();
    assert_eq!(
        server.admin.checkout().await.summary.policy_version,
        Some(1)
    );
}

#[tokio::test]
async fn a_rollback_sends_what_was_built_on_that_version_back_to_its_author() {
    let server = Server::with_policy(STABLE).await;
    server.push(&harmless(50)).await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    let ben = editor(&server, "ben").await;
    let commented = format!("# Why.\n{}", harmless(50));
    begin(&server.admin, &commented).await;
    // A rollback that changes nothing leaves it waiting.
    roll_back(&server.admin, json!({ "to": 2 })).await.ok();
    assert_eq!(rollout(&server, 3).await.state, AwaitingApproval);

    let back: RolledBack = roll_back(&server.admin, json!({})).await.read();

    let late = step(&ben, 3, "approve").await;
    assert!(
        late.refused(409, "rollout_state")
            .contains("on top of version 2"),
        "{late:?}"
    );
    assert!(
        back.outcome
            .contains("Version 3 was written on top of version 2"),
        "{back:?}"
    );
    assert_eq!(
        statuses(&server).await,
        [
            VersionStatus::Stable,
            VersionStatus::RolledBack,
            VersionStatus::Withdrawn
        ]
    );

    // Applied again, it shows all that it would bring back, and goes through stages.
    begin(&server.admin, &commented).await;
    let again: Rollout = step(&ben, 4, "approve").await.read();
    assert_eq!(
        (again.state, again.from, again.changes.len()),
        (Running, Some(1), 1)
    );
}

#[tokio::test]
async fn a_version_that_an_earlier_releases_rollback_left_waiting_cannot_be_approved() {
    let server = Server::with_policy(STABLE).await;
    server.push(&harmless(50)).await;
    roll_back(&server.admin, json!({})).await.ok();
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    begin(&server.admin, &harmless(40)).await;
    server
        .database
        .execute("UPDATE audit SET at = at + 60000 WHERE action = 'policy.rollback'")
        .await;

    let late = step(&editor(&server, "ben").await, 3, "approve").await;

    assert!(
        late.refused(409, "rollout_state")
            .contains("could undo that"),
        "{late:?}"
    );
    step(&server.admin, 3, "withdraw").await.ok();
}
