//! What outlives the server, and its database.

use fusebox_agent::{Origin, SwitchState};
use fusebox_api::{Action, ReceiptState};
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, CHECKOUT, SHOP, Server, checkout_agent, until};

async fn everything_stored(server: &Server) -> Vec<Value> {
    let mut stored =
        vec![server.admin.get("/envs/production/overrides").await.body["items"][0].take()];
    stored[0]
        .as_object_mut()
        .unwrap()
        .retain(|field, _| !["applied", "agents"].contains(&field.as_str()));
    for path in ["/snapshot", "/versions", "/versions/1", "/versions/2"] {
        stored.push(server.admin.get(&format!("{CHECKOUT}{path}")).await.read());
    }
    for path in ["/audit", "/tokens", "/users", "/envs"] {
        stored.push(server.admin.get(path).await.read());
    }
    stored
}

#[tokio::test]
async fn a_kill_switch_outlives_a_killed_server_and_a_restarted_agent() {
    let mut server = Server::with_shop().await;
    server
        .admin
        .apply(&SHOP.replace("team-payments", "team-checkout"))
        .await
        .ok();
    server.admin.add_user("oncall", "operator").await;
    let (oncall, token) = (
        server.admin.signed_in("oncall").await,
        server.admin.agent_token().await,
    );
    let (url, folder) = (server.url.clone(), tempfile::tempdir().unwrap());
    let start = async |name| {
        checkout_agent(&url, &token, name)
            .state_dir(folder.path().join(name))
            .start()
            .await
            .unwrap()
    };
    let (steady, restarting) = (start("steady").await, start("restarting").await);
    server.admin.await_current_agents(2).await;
    let flip = oncall.engage("new-orders", json!({})).await;
    server.admin.delivered(&flip).await;
    let before = everything_stored(&server).await;
    assert_eq!(before[0]["target"], "new-orders");

    server.kill().await;
    restarting.sign_off().await;
    let restarted = start("restarting").await;

    assert_eq!(
        (restarted.switch("new-orders").state(), restarted.origin()),
        (SwitchState::Killed, Origin::Disk)
    );
    assert!(!restarted.switch("new-orders").allows() && !steady.switch("new-orders").allows());

    server.start_again().await;
    assert_eq!(everything_stored(&server).await, before);
    server.admin.await_current_agents(2).await;
    server
        .admin
        .delivered(&oncall.release("new-orders").await)
        .await;
    assert!(restarted.switch("new-orders").allows() && steady.switch("new-orders").allows());
}

#[tokio::test]
async fn a_stopped_server_keeps_its_receipts_and_remembers_its_agents() {
    let mut server = Server::with_shop().await;
    let agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    let flip = server.admin.engage("new-orders", json!({})).await;
    server.admin.delivered(&flip).await;

    assert!(server.stop().await.success());
    agent.sign_off().await;
    server.start_again().await;

    assert_eq!(
        server.admin.receipt(&flip).await.headline(),
        "Applied on 1 of 1 agent"
    );
    let unheard = server.admin.release("new-orders").await.receipt.unwrap();
    assert_eq!(
        (unheard.state, unheard.applied, unheard.agents),
        (ReceiptState::Delivering, 0, 1)
    );
}

#[tokio::test]
async fn an_override_that_expired_while_the_server_was_down_gets_notice() {
    let mut server = Server::with_shop().await;
    let engaged = server
        .admin
        .engage("recommendations", json!({ "for": "1h" }))
        .await
        .engaged
        .unwrap();
    server.kill().await;
    server
        .database
        .execute("UPDATE overrides SET until_at = engaged_at + 1")
        .await;

    server.start_again().await;

    until(
        async || server.admin.audit("").await[0].action,
        |action| *action == Action::Notice,
    )
    .await;
    let still = server
        .admin
        .switch("recommendations")
        .await
        .overrides
        .remove(0)
        .engaged;
    assert!(
        still
            .release_at
            .unwrap()
            .since(engaged.engaged_at)
            .as_secs()
            >= 600,
        "{still:?}"
    );
}

#[tokio::test]
async fn without_its_database_the_server_refuses_writes_and_keeps_serving_agents() {
    let mut server = Server::with_shop().await;
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;

    server.database.cut().await;

    server
        .admin
        .try_engage("recommendations", json!({}))
        .await
        .refused(503, "store_unavailable");
    assert_eq!(
        Answer::to(server.admin.request(Method::GET, "/readyz"))
            .await
            .status,
        503
    );
    let agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    assert!(!agent.switch("new-orders").allows() && agent.switch("recommendations").allows());
    assert_eq!(
        Answer::to(server.admin.request(Method::GET, "/livez"))
            .await
            .status,
        200
    );

    server.database.mend().await;
    until(
        async || server.admin.try_engage("recommendations", json!({})).await,
        |answer| answer.status == 200,
    )
    .await;
    assert_eq!(server.admin.audit("target=recommendations").await.len(), 1);
}
