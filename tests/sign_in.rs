//! The throttle on passwords. Every request here comes from one address, as it would behind a
//! proxy.

use futures_util::future::join_all;
use serde_json::json;

use crate::rig::{Answer, Api, PASSWORD, Server};

const WRONG: &str = "a wrong password";

async fn sign_in(client: &Api, name: &str, password: &str) -> Answer {
    client
        .post("/sign-in", json!({ "name": name, "password": password }))
        .await
}

async fn with_ana_and_ben() -> (Server, Api) {
    let server = Server::start().await;
    server.admin.add_user("ana", "operator").await;
    server.admin.add_user("ben", "operator").await;
    let stranger = Api::new(&server.url);
    (server, stranger)
}

#[tokio::test]
async fn wrong_passwords_for_one_name_or_for_many_lock_nobody_else_out() {
    let (_server, stranger) = with_ana_and_ben().await;

    for _ in 0..70 {
        assert_ne!(sign_in(&stranger, "ana", WRONG).await.status, 200);
    }
    sign_in(&stranger, "ana", WRONG)
        .await
        .refused(429, "throttled");
    sign_in(&stranger, "ben", PASSWORD).await.ok();

    for number in 0..65 {
        assert_eq!(
            sign_in(&stranger, &format!("nobody-{number}"), WRONG)
                .await
                .status,
            401
        );
    }
    sign_in(&stranger, "ben", PASSWORD).await.ok();
}

#[tokio::test]
async fn right_passwords_are_never_throttled() {
    let (_server, stranger) = with_ana_and_ben().await;
    for answer in join_all((0..15).map(|_| sign_in(&stranger, "ana", PASSWORD))).await {
        answer.ok();
    }
}

#[tokio::test]
async fn a_user_whose_name_is_being_guessed_signs_in_from_another_client_or_a_known_browser() {
    let (_server, stranger) = with_ana_and_ben().await;
    let browser_of = async |name: &str| {
        let answer = sign_in(&stranger, name, PASSWORD).await;
        let last_cookie = answer
            .headers
            .get_all("set-cookie")
            .iter()
            .next_back()
            .unwrap();
        stranger.with(
            "cookie",
            last_cookie.to_str().unwrap().split(';').next().unwrap(),
        )
    };
    let anas_browser = browser_of("ana").await;
    let bens_browser = browser_of("ben").await;
    let forwarded_for = |number: u8| stranger.with("x-forwarded-for", &format!("192.0.2.{number}"));

    for _ in 0..40 {
        sign_in(&forwarded_for(1), "ana", WRONG).await;
    }
    sign_in(&forwarded_for(1), "ana", PASSWORD)
        .await
        .refused(429, "throttled");
    sign_in(&forwarded_for(2), "ana", PASSWORD).await.ok();

    // Changing the header with each guess does not escape the throttle, and nor does another user's
    // cookie.
    let mut statuses = Vec::new();
    for number in 10..50 {
        statuses.push(sign_in(&forwarded_for(number), "ana", WRONG).await.status);
    }
    assert!(statuses.contains(&429), "{statuses:?}");
    let same_client = bens_browser.with("x-forwarded-for", "192.0.2.1");
    let mut statuses = Vec::new();
    for _ in 0..5 {
        statuses.push(sign_in(&same_client, "ana", WRONG).await.status);
    }
    assert!(statuses.contains(&429), "{statuses:?}");
    sign_in(
        &anas_browser.with("x-forwarded-for", "192.0.2.1"),
        "ana",
        PASSWORD,
    )
    .await
    .ok();
}
