//! Agents obey the overrides that were engaged after a restore, and not the old ones that it
//! brought back. That holds through restarts and further restores.

use super::*;

#[tokio::test]
async fn in_a_conflict_a_new_override_works_and_outlasts_restarts_and_a_release_says_that_it_did_not()
 {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;

    let other = scene.server.admin.as_token("other", "operator").await;
    scene
        .server
        .admin
        .delivered(&other.engage("recommendations", json!({})).await)
        .await;
    scene.agent.sign_off().await;
    scene.server.kill().await;
    scene.server.start_again().await;
    scene.agent = checkout_agent(&scene.server.url, &scene.token, "one")
        .state_dir(scene.folder.path())
        .start()
        .await
        .unwrap();
    let admin = &scene.server.admin;
    until(
        async || admin.checkout().await.summary.agents,
        |agents| (agents.rejecting, agents.total) == (1, 1),
    )
    .await;
    assert_eq!(scene.allows(), [false, false]);

    admin.engage("new-orders", json!({})).await;
    let release = admin.release("new-orders").await;
    let receipt = until(
        async || admin.receipt(&release).await,
        |receipt| receipt.state == ReceiptState::Incomplete,
    )
    .await;
    assert!(
        receipt.stragglers[0]
            .explanation()
            .contains("it keeps new-orders engaged"),
        "{receipt:?}"
    );

    admin
        .post(
            &format!("{CHECKOUT}/conflict/adopt"),
            json!({ "seen": "another" }),
        )
        .await
        .refused(409, "stale_version");
    admin
        .post(&format!("{CHECKOUT}/conflict/adopt"), json!({}))
        .await
        .read::<Receipt>();
    admin.await_current_agents(1).await;
    assert_eq!(
        (
            scene.allows(),
            admin.switch("recommendations").await.overrides[0]
                .engaged
                .source
                .name
                .as_str()
        ),
        ([false, false], "other")
    );
}

#[tokio::test]
async fn going_backwards_a_second_time_does_not_release_what_was_engaged_during_the_conflict() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;
    assert!(
        scene
            .server
            .cli("snapshot checkout")
            .await
            .err
            .contains("Settle that first")
    );
    scene
        .server
        .admin
        .delivered(
            &scene
                .server
                .admin
                .engage("recommendations", json!({}))
                .await,
        )
        .await;
    let empty = Server::start().await;
    let token = json!({ "role": "agent", "environment": "production", "secret": scene.token });
    empty.admin.token(token).await;

    scene.server.front.lead_to(&empty.url);

    let difference = until(
        async || empty.admin.get(CHECKOUT).await.body["conflict"]["differences"][1].clone(),
        |value| !value.is_null(),
    )
    .await;
    assert_eq!(
        (difference["agents"].as_str(), scene.allows()),
        (Some("DEGRADED 100%"), [false, false])
    );
}

#[tokio::test]
async fn a_kill_switch_thrown_after_a_restore_outlasts_restarts_that_come_before_any_agent() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    scene.release_the_brownout().await;

    let restored = scene.restored().await;

    scene
        .assert_kill_switch_outlasts_restarts_on(restored)
        .await;
}

#[tokio::test]
async fn a_kill_switch_outlasts_a_restart_even_if_the_old_server_has_made_later_revisions_meanwhile()
 {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    let mut unseen = Server::on(scene.restored().await, &[]).await;
    unseen.admin.engage("new-orders", json!({})).await;
    unseen.stop().await;
    scene.release_the_brownout().await;

    scene.start_on(unseen.database).await;

    until(async || scene.allows(), |allows| *allows == [false, true]).await;
}

#[tokio::test]
async fn a_restore_that_agents_have_followed_since_does_not_hide_a_later_one_that_nothing_noticed()
{
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.admin.release("recommendations").await;
    scene.back_up().await;
    let restored = scene.restored().await;
    scene.start_on(restored).await;
    scene.server.admin.await_current_agents(1).await;
    scene
        .server
        .admin
        .delivered(
            &scene
                .server
                .admin
                .engage("recommendations", json!({}))
                .await,
        )
        .await;
    scene.server.stop().await;
    let copy = scene.server.database.copy_as_disk_snapshot().await;
    scene.server.start_again().await;

    scene.release_the_brownout().await;

    scene.assert_kill_switch_outlasts_restarts_on(copy).await;
}

#[tokio::test]
async fn a_kill_switch_outlasts_restarts_on_a_copy_that_nothing_tells_from_the_store_itself() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.server.stop().await;
    let copy = scene.server.database.copy_as_disk_snapshot().await;
    scene.server.start_again().await;

    scene.release_the_brownout().await;

    scene.assert_kill_switch_outlasts_restarts_on(copy).await;
}

#[tokio::test]
async fn an_agent_from_a_history_that_was_lost_long_ago_brings_back_nothing_that_a_later_backup_holds()
 {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    scene.release_the_brownout().await;
    let mut unseen = Server::on(scene.restored().await, &[]).await;
    unseen.admin.engage("new-orders", json!({})).await;
    assert_eq!(unseen.cli("backup later.gz").await.status, 0);
    unseen.admin.release("new-orders").await;
    let restored = Database::new().await;
    assert_eq!(
        unseen
            .cli(&format!("restore later.gz --database {}", restored.url))
            .await
            .status,
        0
    );
    unseen.kill().await;

    scene.start_on(restored).await;

    let admin = &scene.server.admin;
    until(async || admin.checkout().await.conflict, Option::is_some).await;
    let other = admin.as_token("other", "operator").await;
    admin
        .delivered(&other.engage("recommendations", json!({})).await)
        .await;
    assert_eq!(scene.allows(), [true, false]);
}
