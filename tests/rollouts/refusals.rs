//! A change is refused if someone else came first, or if it adds a lint error.

use super::*;

#[tokio::test]
async fn a_concurrent_edit_is_refused_and_names_who_came_first() {
    let server = Server::with_policy(STABLE).await;
    let ana = server.admin.as_token("ana", "editor").await;
    propose(&ana, &harmless(50), json!({ "based_on": 1, "now": true }))
        .await
        .ok();
    for seen in [0, 1] {
        let late = propose(
            &server.admin,
            &harmless(40),
            json!({ "based_on": seen, "now": true }),
        )
        .await;
        assert!(
            late.refused(409, "stale_version")
                .contains("version 2, which ana wrote")
        );
    }
    assert_eq!(
        statuses(&server).await,
        [VersionStatus::Replaced, VersionStatus::Stable]
    );
}

#[tokio::test]
async fn new_lint_errors_block_a_change_but_nothing_blocks_a_rollback() {
    let unsafe_retry =
        |more| format!("dependencies: {{ db: {{ timeout: 1s, retry: {{}}{more} }} }}");
    let server = Server::start().await;
    server.save("p.yaml", format!("service: checkout\n{}", unsafe_retry("")));
    let ran = server.cli("apply p.yaml --reason test").await;
    assert!(
        ran.status == 1 && ran.err.starts_with("error[unsafe-retry] checkout → db: "),
        "{ran:?}"
    );
    server
        .push(&unsafe_retry(", waive: { unsafe-retry: It only reads. }"))
        .await;
    server.push(&harmless(50)).await;
    server.push(STABLE).await;
    server.admin.engage("orders", json!({})).await;

    for _ in 0..2 {
        assert_eq!(
            roll_back(&server.admin, json!({ "from": 3 }))
                .await
                .read::<RolledBack>()
                .version,
            2
        );
    }
    assert_eq!(
        roll_back(&server.admin, json!({}))
            .await
            .read::<RolledBack>()
            .version,
        1
    );

    roll_back(&server.admin, json!({}))
        .await
        .refused(409, "no_earlier_version");
    assert_eq!(server.admin.switch("orders").await.overrides.len(), 1);
    assert_eq!(
        roll_back(&server.admin, json!({ "to": 3 }))
            .await
            .read::<RolledBack>()
            .version,
        3
    );
    assert_eq!(
        statuses(&server).await,
        [
            VersionStatus::Replaced,
            VersionStatus::RolledBack,
            VersionStatus::Stable
        ]
    );
}

#[tokio::test]
async fn another_services_candidate_does_not_excuse_an_error_with_its_stable_version() {
    let calling = |callee: &str, attempts: u32| {
        format!(
            "dependencies: {{ {callee}: {{ timeout: 1s, idempotent: true, retry: {{ max_attempts: {attempts} }} }} }}"
        )
    };
    let server = Server::with_policy(&calling("db", 4)).await;
    begin(&server.admin, &calling("db", 1)).await;

    server
        .admin
        .apply(&format!("service: web\n{}", calling("checkout", 4)))
        .await
        .refused(422, "lint_errors");
}
