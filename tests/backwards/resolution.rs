//! An operator ends a conflict by adopting or discarding what the agents have.

use super::*;

#[tokio::test]
async fn discarding_gives_the_agent_what_the_store_holds() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;

    assert_eq!(
        scene
            .server
            .cli("conflict discard checkout --wait")
            .await
            .status,
        0
    );

    assert_eq!(scene.allows(), [true, false]);
    assert!(
        scene
            .server
            .cli("conflict discard checkout")
            .await
            .err
            .contains("has no conflict")
    );
}

#[tokio::test]
async fn adopting_after_a_second_restore_keeps_what_was_engaged_during_the_conflict() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.restore_a_backup().await;
    scene.conflict().await;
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
    scene.back_up().await;
    let restored = scene.restored().await;

    scene.start_on(restored).await;

    let differences = async || {
        scene
            .server
            .admin
            .checkout()
            .await
            .conflict
            .unwrap()
            .differences
    };
    until(differences, |differences| {
        differences[1].agents == "DEGRADED 100%"
    })
    .await;
    assert_eq!(
        scene
            .server
            .cli("conflict adopt checkout --wait")
            .await
            .status,
        0
    );
    assert_eq!(scene.allows(), [false, false]);
}

#[tokio::test]
async fn adopted_overrides_expire_as_was_chosen() {
    let mut scene = Scene::on(Database::new().await).await;
    scene.back_up().await;
    let admin = &scene.server.admin;
    // The backup has the brownout, but to be released after an hour. It lacks the kill switch.
    admin
        .engage(
            "recommendations",
            json!({ "for": "8h", "at_expiry": "hold" }),
        )
        .await;
    admin
        .delivered(
            &admin
                .engage("new-orders", json!({ "for": "5m", "at_expiry": "release" }))
                .await,
        )
        .await;
    let expiries = async |server: &Server| {
        let mut expiries = Vec::new();
        for switch in ["new-orders", "recommendations"] {
            let engaged = server
                .admin
                .switch(switch)
                .await
                .overrides
                .remove(0)
                .engaged;
            expiries.push((engaged.until, engaged.at_expiry));
        }
        expiries
    };
    let chosen = expiries(&scene.server).await;
    let restored = scene.restored().await;
    scene.start_on(restored).await;
    until(
        async || scene.server.admin.checkout().await.conflict,
        Option::is_some,
    )
    .await;

    assert_eq!(scene.server.cli("conflict adopt checkout").await.status, 0);

    assert_eq!(expiries(&scene.server).await, chosen);
}

#[tokio::test]
async fn for_an_agent_that_does_not_say_what_was_chosen_the_stores_own_record_stands() {
    let mut server = Server::with_shop().await;
    server
        .admin
        .engage("recommendations", json!({ "at_expiry": "release" }))
        .await;
    let mut snapshot: serde_json::Value =
        serde_json::from_str(&server.cli("snapshot checkout").await.out).unwrap();
    snapshot["revision"] = json!({ "number": 9, "id": "lost" });
    snapshot["overrides"] = json!([
        { "id": snapshot["overrides"][0]["id"], "kind": "brownout", "target": "recommendations", "percent": 100 },
        { "id": "lost", "kind": "kill", "target": "new-orders", "percent": 100 },
    ]);
    let token = server.admin.agent_token().await;
    server.stop().await;
    server.start_again().await;
    let agent = Api::new(&server.url).bearing(&token);
    agent
        .post(&format!("{CHECKOUT}/instances/one/conflict"), snapshot)
        .await
        .ok();

    assert_eq!(server.cli("conflict adopt checkout").await.status, 0);

    for (switch, at_expiry) in [
        ("recommendations", AtExpiry::Release),
        ("new-orders", AtExpiry::Hold),
    ] {
        assert_eq!(
            server.admin.switch(switch).await.overrides[0]
                .engaged
                .at_expiry,
            at_expiry
        );
    }
}
