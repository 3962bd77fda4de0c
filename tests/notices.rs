//! Notices, from the change to the receiver.

use fusebox_api::{Destination, Handoff, ItemKind};
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::rig::{CHECKOUT, Hook, Server, until};

async fn destinations(server: &Server) -> Vec<Destination> {
    server.admin.list("/envs/production/destinations").await
}

#[tokio::test]
async fn a_notice_queued_before_sigkill_is_delivered_after_the_restart_signed_and_in_order() {
    let mut server = Server::with_shop().await;
    let hook = Hook::add(&server.admin, "json").await;
    hook.answer(503);
    server
        .admin
        .engage("recommendations", json!({ "reason": "<b>slow</b>" }))
        .await;
    server.admin.release("recommendations").await;
    let refused = hook.requests(|all| !all.is_empty()).await.remove(0);

    server.kill().await;
    hook.answer(200);
    server.start_again().await;

    let [engaged, _] = &hook.notices_until("override.release").await[..] else {
        panic!()
    };
    assert!(engaged.text.starts_with(
        "checkout in production: admin-token engaged the brownout recommendations on 100% of traffic"
    ));
    assert_eq!(
        (engaged.reason.as_deref(), &*engaged.id),
        (
            Some("<b>slow</b>"),
            refused.headers["webhook-id"].to_str().unwrap()
        )
    );
    assert_eq!(
        engaged.link,
        format!("{}{CHECKOUT}?receipt=2", server.direct_url)
    );
    let verifier = standardwebhooks::Webhook::new(&hook.secret).unwrap();
    for request in hook.requests(|_| true).await {
        verifier
            .verify(request.body.as_bytes(), &request.headers)
            .unwrap();
        assert!(
            verifier
                .verify(format!("{} ", request.body).as_bytes(), &request.headers)
                .is_err()
        );
    }
    until(
        async || destinations(&server).await,
        |all| all[0].waiting == 0 && all[0].failure.is_none(),
    )
    .await;
}

#[tokio::test]
async fn expiries_and_rollbacks_are_told_and_a_bulk_change_only_once() {
    let server =
        Server::with_policy("switches: { a: { kind: brownout }, b: { kind: brownout } }").await;
    let hook = Hook::add(&server.admin, "json").await;
    let bulk = server
        .cli("bulk engage checkout --tier 2 --for 1h --reason test")
        .await;
    assert_eq!(
        server
            .cli(&format!(
                "bulk release {}",
                bulk.out.lines().next().unwrap().rsplit(' ').next().unwrap()
            ))
            .await
            .status,
        0
    );
    server.push("switches: { a: { kind: brownout } }").await;
    assert_eq!(
        server.cli("rollback checkout --reason test").await.status,
        0
    );
    server.admin.engage("a", json!({ "for": "24s" })).await;

    let kinds = Vec::from_iter(
        hook.notices_until("override.expire")
            .await
            .into_iter()
            .map(|notice| notice.kind),
    );

    assert_eq!(
        kinds,
        [
            "bulk.engage",
            "bulk.release",
            "policy.rollback",
            "override.engage",
            "override.expiring",
            "override.expire"
        ]
    );
}

#[tokio::test]
async fn a_kill_switch_that_outlasts_its_time_is_said_to_be_still_engaged() {
    let server = Server::with_shop().await;
    let hook = Hook::add(&server.admin, "json").await;
    server
        .admin
        .engage("new-orders", json!({ "for": "2s" }))
        .await;

    let overdue = hook.notices_until("override.overdue").await.pop().unwrap();

    assert_eq!(
        overdue.text,
        "checkout in production: The kill switch new-orders is still engaged, although its time is up. It stays until someone releases it."
    );
}

#[tokio::test]
async fn a_reason_is_plain_text_in_slack_and_a_destination_that_hangs_holds_up_no_other() {
    let (server, silent) = (
        Server::with_shop().await,
        TcpListener::bind("127.0.0.1:0").await.unwrap(),
    );
    assert_eq!(
        server
            .cli(&format!(
                "destination add dead http://{}/hidden",
                silent.local_addr().unwrap()
            ))
            .await
            .status,
        0
    );
    let slack = Hook::add(&server.admin, "slack").await;

    for _ in 0..20 {
        server
            .admin
            .engage(
                "recommendations",
                json!({ "reason": "<!channel> *now* <http://a|b> & :fire:" }),
            )
            .await;
    }

    let message: Value =
        serde_json::from_str(&slack.requests(|all| all.len() >= 20).await[0].body).unwrap();
    let typed = "“&lt;!channel&gt; *now* &lt;http://a|b&gt; &amp; :fire:”";
    assert_eq!(
        message["blocks"][1]["text"],
        json!({ "type": "plain_text", "text": typed, "emoji": false })
    );
    assert!(!message["text"].as_str().unwrap().contains("now"));
    let dead = until(
        async || destinations(&server).await.remove(0),
        |destination| destination.failure.is_some(),
    )
    .await;
    assert_eq!(
        (dead.waiting, dead.failure.unwrap().as_str()),
        (20, "It did not answer within 10 s.")
    );
    let handoff: Handoff = server.admin.get("/envs/production/handoff").await.read();
    assert!(
        handoff
            .abnormal
            .iter()
            .any(|item| item.matter == ItemKind::Notices
                && item.words.contains("20 notices waiting"))
    );
    assert!(
        !json!([
            server.admin.audit("").await,
            destinations(&server).await,
            handoff
        ])
        .to_string()
        .contains("hidden")
    );
}

#[tokio::test]
async fn a_notice_that_is_refused_for_good_is_counted_and_does_not_block_the_next() {
    let server = Server::with_shop().await;
    let hook = Hook::add(&server.admin, "json").await;
    hook.answer(400);
    server.admin.engage("recommendations", json!({})).await;
    until(async || destinations(&server).await, |all| all[0].lost == 1).await;
    hook.answer(200);

    assert_eq!(server.cli("destination test json").await.status, 0);

    assert_eq!(hook.notices_until("test").await.len(), 1);
    assert!(
        server
            .cli("destination list")
            .await
            .out
            .contains("1 notice lost")
    );
    assert_eq!(server.cli("destination remove json").await.status, 0);
    assert_eq!(destinations(&server).await, []);
}

#[tokio::test]
async fn a_destination_that_answers_410_gets_no_more_notices_until_it_is_tested() {
    let server = Server::with_shop().await;
    let hook = Hook::add(&server.admin, "json").await;
    hook.answer(410);
    server.admin.engage("recommendations", json!({})).await;
    let gone = until(
        async || destinations(&server).await.remove(0),
        |state| state.failure.is_some(),
    )
    .await;
    assert_eq!((gone.waiting, gone.lost), (0, 1));

    server.admin.release("recommendations").await;
    until(async || destinations(&server).await, |all| all[0].lost == 2).await;
    assert_eq!(hook.requests(|_| true).await.len(), 1);

    hook.answer(200);
    assert_eq!(server.cli("destination test json").await.status, 0);
    server.admin.engage("recommendations", json!({})).await;
    assert_eq!(hook.notices_until("override.engage").await.len(), 2);
}
