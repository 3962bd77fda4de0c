//! An agent whose server sends what it should not.

use std::sync::Arc;

use axum::{
    Json, Router,
    body::Body,
    extract::DefaultBodyLimit,
    routing::{get, post},
};
use fusebox_agent::{Cause, Rejection};
use fusebox_shared::protocol::Status;
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::rig::{checkout_agent, until};

fn snapshot(number: u64, timeout: Value) -> String {
    let document = json!({ "service": "checkout", "dependencies": { "db": { "timeout": timeout, "rate_limit": { "rate": "1/h" } } } });
    let snapshot = json!({
        "format": 1, "environment": "production", "service": "checkout", "issued_at": "2027-01-01T00:00:00Z",
        "revision": { "number": number, "id": "r" }, "policy": { "version": number, "document": document },
        "overrides": [{ "id": "a", "kind": "kill", "target": "s", "percent": 100 }],
    });
    snapshot.to_string()
}

#[tokio::test]
async fn the_last_good_snapshot_stays_in_force_and_the_agent_says_why() {
    let (to_send, sending) = watch::channel(snapshot(1, json!("60s")));
    let heard = Arc::new(watch::Sender::new(None));
    let events = async move || {
        let changes = stream::unfold((sending.clone(), true), async |(mut sending, first)| {
            if !first {
                sending.changed().await.ok()?;
            }
            let event = format!(
                "event: snapshot\ndata: {}\n\n",
                *sending.borrow_and_update()
            );
            Some((event, (sending, false)))
        });
        Body::from_stream(changes.map(Ok::<_, std::io::Error>))
    };
    let hear = heard.clone();
    let hear = post(async move |Json(status): Json<Status>| drop(hear.send_replace(Some(status))));
    let routes = Router::new().route(
        "/api/v1/envs/production/services/checkout/instances/one/stream",
        get(events),
    );
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(
            listener,
            routes.fallback(hear).layer(DefaultBodyLimit::disable()),
        )
        .into_future(),
    );
    let agent = checkout_agent(&url, "any", "one").start().await.unwrap();
    let said = async || format!("{:?}", *heard.borrow());
    until(said, |said| said.contains("policy_version: Some(1)")).await;
    let db = agent.dependency("db");
    let call = async || {
        db.call(|_| async { Ok::<_, ()>(()) })
            .run()
            .await
            .map_err(|error| error.cause())
    };
    assert_eq!(call().await, Ok(()));

    for (bad, why) in [
        (
            snapshot(2, json!("60s"))[..99].to_owned(),
            "could not be read: EOF",
        ),
        (
            snapshot(2, json!("x".repeat(9 << 20))),
            "over the limit of 8 MiB",
        ),
        ("[".repeat(100_000), "could not be read"),
        (
            snapshot(2, json!("9999999999999999999d")),
            "dependencies.db.timeout",
        ),
    ] {
        to_send.send_replace(bad);
        until(said, |said| {
            said.contains(why) && said.contains("policy_version: Some(1)")
        })
        .await;
        assert_eq!(
            (call().await, agent.switch("s").allows()),
            (Err(Cause::Rejected(Rejection::RateLimit)), false)
        );
    }
}
