//! However a store goes backwards, the agents keep what they have and report any difference.

use super::*;

#[tokio::test]
async fn a_restored_backup_releases_nothing_brings_nothing_back_and_can_adopt_what_the_agent_holds()
{
    let mut scene = Scene::on(Database::new().await).await;

    scene.restore_a_backup().await;

    let differences = Vec::from_iter(
        scene
            .conflict()
            .await
            .differences
            .into_iter()
            .map(|difference| [difference.what, difference.agents, difference.store]),
    );
    let expected = [
        ["new-orders", "KILLED", "NORMAL"],
        ["recommendations", "NORMAL", "DEGRADED 100%"],
        ["policy", "version 2", "version 1"],
        ["owner", "team-checkout", "team-payments"],
    ];
    assert_eq!(differences, expected);
    let status = scene.server.cli("status").await.out;
    assert!(
        status.contains("ON THE AGENTS") && status.contains("fusebox conflict adopt checkout"),
        "{status}"
    );
    scene.adopt().await;
}

#[tokio::test]
async fn so_does_a_copy_put_back_by_hand_even_once_its_revisions_outnumber_the_agents() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy().await;
    scene.server.start_again().await;
    scene.move_on().await;
    let mut elsewhere = Server::on(copy, &[]).await;
    for _ in 0..5 {
        elsewhere.admin.engage("new-orders", json!({})).await;
        elsewhere.admin.release("new-orders").await;
    }
    elsewhere.stop().await;

    scene.start_on(elsewhere.database).await;

    assert_eq!(scene.conflict().await.revision.number, 5);
    scene.adopt().await;
}

#[tokio::test]
async fn so_does_an_empty_database_once_the_token_is_registered_again() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.move_on().await;

    scene.start_on(Database::new().await).await;

    scene
        .server
        .save("token", format!("\u{feff}{}\r\n", scene.token));
    let register = async || {
        scene
            .server
            .cli("token create --role agent --service checkout --again token")
            .await
    };
    assert_eq!(register().await.out.trim(), scene.token);
    assert!(register().await.err.contains("The store has this token"));
    scene
        .server
        .admin
        .post(
            "/tokens",
            json!({ "role": "admin", "secret": "fusebox_weak" }),
        )
        .await
        .refused(422, "invalid_field");
    scene.conflict().await;
    scene.adopt().await;
    let text = scene.server.cli("policy show checkout").await.out;
    scene.server.save("adopted.yaml", text);
    assert!(
        scene
            .server
            .cli("apply adopted.yaml --reason test --json")
            .await
            .out
            .contains("\"created\": false")
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn so_does_a_postgresql_that_goes_back_under_a_running_server() {
    let mut postgres = Postgres::start().await;
    let scene = Scene::on(postgres.database().await).await;
    postgres.stop().await;
    postgres.run("cp -a data old").await;
    postgres.start_again().await;
    until(
        async || {
            scene
                .server
                .admin
                .try_engage("recommendations", json!({}))
                .await
                .status
        },
        |status| *status == 200,
    )
    .await;
    scene.server.admin.apply("service: newcomer").await.ok();
    scene.move_on().await;

    postgres.stop().await;
    postgres.run("mv data new").await;
    postgres.run("mv old data").await;
    postgres.start_again().await;

    scene.conflict().await;
    scene
        .server
        .admin
        .get("/envs/production/services/newcomer")
        .await
        .refused(404, "unknown_service");
    scene.adopt().await;
}

#[tokio::test]
async fn where_nothing_differs_nobody_is_asked() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.admin.release("recommendations").await;
    scene.server.cli("backup old.gz").await;
    scene.server.admin.engage("new-orders", json!({})).await;
    scene
        .server
        .admin
        .delivered(&scene.server.admin.release("new-orders").await)
        .await;
    let restored = Database::new().await;
    scene
        .server
        .cli(&format!("restore old.gz --database {}", restored.url))
        .await;

    scene.start_on(restored).await;

    scene.server.admin.await_current_agents(1).await;
    assert_eq!(
        scene.server.admin.checkout().await.summary.revision.number,
        6
    );
}
