//! Migrations that fill new tables from what is already stored.

use std::path::Path;

use fusebox_api::{RolledBack, VersionStatus, VersionSummary};
use serde_json::json;
use sqlx::{AnyConnection, Connection, migrate::Migrator};

use crate::rig::{CHECKOUT, Database, Server};

/// `checkout` has three versions and `pricing` has one. `bare` has no policy, and `staging` has its
/// own `checkout`.
const BEFORE_ROLLOUTS: &str = r#"
    INSERT INTO environments VALUES ('production', 1), ('staging', 1);
    INSERT INTO services VALUES ('production', 'checkout', 3, '[]'), ('production', 'pricing', 1, '[]'),
                                ('production', 'bare', NULL, '[]'), ('staging', 'checkout', 1, '[]');
    WITH numbers (n) AS (VALUES (1), (2), (3))
    INSERT INTO policy_versions
    SELECT environment, name, n, 'service: ' || name, '{"service":"' || name || '"}', 'user', 'ana', 'ana', 'A test', n
    FROM services, numbers WHERE n <= policy_version;
    INSERT INTO revisions
    SELECT environment, name, 3, environment || name, 3, 'user', 'ana', 'ana', 'policy.apply', '{"kind":"service"}', 0, '[]', 0
    FROM services"#;

#[tokio::test]
async fn versions_from_before_rollouts_get_fates_and_can_be_rolled_back_to_in_order() {
    let database = Database::new().await;
    let creating = if database.url.starts_with("sqlite") {
        "?mode=rwc"
    } else {
        ""
    };
    sqlx::any::install_default_drivers();
    let mut connection = AnyConnection::connect(&format!("{}{creating}", database.url))
        .await
        .unwrap();
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../migrations");
    Migrator::new(folder)
        .await
        .unwrap()
        .run_direct(Some(2), &mut connection, false)
        .await
        .unwrap();
    connection.close().await.unwrap();
    database.execute(BEFORE_ROLLOUTS).await;

    let server = Server::on(database, &[]).await;

    let fates = async |service: &str| {
        let versions = server
            .admin
            .list::<VersionSummary>(&format!("{service}/versions"))
            .await;
        assert!(
            versions
                .iter()
                .all(|version| version.was_stable && !version.has_rollout),
            "{versions:?}"
        );
        versions
            .iter()
            .map(|version| version.fate)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        fates(CHECKOUT).await,
        [
            VersionStatus::Stable,
            VersionStatus::Replaced,
            VersionStatus::Replaced
        ]
    );
    assert_eq!(
        fates("/envs/production/services/pricing").await,
        [VersionStatus::Stable]
    );
    assert_eq!(
        fates("/envs/staging/services/checkout").await,
        [VersionStatus::Stable]
    );
    assert!(fates("/envs/production/services/bare").await.is_empty());
    for expected in [2, 1] {
        let answer = server
            .admin
            .post(
                &format!("{CHECKOUT}/rollback"),
                json!({ "reason": "A test" }),
            )
            .await;
        assert_eq!(answer.read::<RolledBack>().version, expected);
    }
}
