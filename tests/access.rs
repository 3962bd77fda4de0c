//! Signing in, sessions, users and tokens.

use fusebox_api::{Role, Session};
use reqwest::{Method, Response};
use serde_json::json;

use crate::rig::{Answer, Api, CHECKOUT, PASSWORD, Server, checkout_agent, until};

async fn stream(api: &Api, path: &str) -> Response {
    let mut stream = api
        .request(Method::GET, &format!("/api/v1{path}"))
        .send()
        .await
        .unwrap();
    assert_eq!(stream.status(), 200);
    assert!(stream.chunk().await.unwrap().is_some());
    stream
}

#[tokio::test]
async fn the_printed_link_creates_one_admin_once() {
    let server = Server::start().await;
    let (stranger, secret) = (
        Api::new(&server.url),
        server.link.rsplit('#').next().unwrap(),
    );
    let set_up = async |secret: &str, name: &str, password: &str| {
        stranger
            .post(
                "/setup",
                json!({ "secret": secret, "name": name, "password": password }),
            )
            .await
    };
    assert_eq!(set_up("a guess", "first", PASSWORD).await.status, 403);
    set_up(secret, "first", "short")
        .await
        .refused(422, "invalid_field");

    let answer = set_up(secret, "first", PASSWORD).await;
    let cookie = answer.headers["set-cookie"].to_str().unwrap();
    assert!(
        cookie.contains("HttpOnly") && cookie.contains("SameSite=Lax"),
        "{cookie}"
    );

    set_up(secret, "second", PASSWORD)
        .await
        .refused(409, "already_set_up");
    assert_eq!(
        stranger
            .signed_in("first")
            .await
            .get("/session")
            .await
            .read::<Session>()
            .role,
        Role::Admin
    );
}

#[tokio::test]
async fn guessing_a_password_is_throttled_without_locking_others_out() {
    let server = Server::start().await;
    server.admin.add_user("first", "operator").await;
    server.admin.add_user("second", "operator").await;
    let stranger = Api::new(&server.url);
    let guess = async |name| {
        stranger
            .post(
                "/sign-in",
                json!({ "name": name, "password": "a wrong guess" }),
            )
            .await
    };
    assert_eq!(
        guess("nobody").await.body,
        guess("second").await.body,
        "a refusal must not tell who exists"
    );

    let mut statuses = Vec::new();
    for _ in 0..16 {
        statuses.push(guess("first").await.status);
    }
    assert_eq!(statuses[..10], [401; 10]);
    assert!(statuses.contains(&429), "{statuses:?}");
    stranger
        .signed_in("second")
        .await
        .get("/session")
        .await
        .ok();
}

#[tokio::test]
async fn another_site_cannot_write_with_a_session() {
    let server = Server::with_shop().await;
    server.admin.add_user("oncall", "operator").await;
    let oncall = server.admin.signed_in("oncall").await;
    for (header, value) in [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "http://other.test"),
    ] {
        oncall
            .with(header, value)
            .try_engage("recommendations", json!({}))
            .await
            .refused(403, "cross_site");
    }
    oncall
        .with("origin", &server.url)
        .engage("recommendations", json!({}))
        .await;
}

#[tokio::test]
async fn the_page_forbids_foreign_scripts_and_framing() {
    let server = Server::start().await;
    let page = Answer::to(Api::new(&server.url).request(Method::GET, CHECKOUT)).await;
    assert!(page.body.as_str().unwrap().contains(".wasm"));
    let policy = page.headers["content-security-policy"].to_str().unwrap();
    assert!(
        policy.contains("default-src 'self'") && policy.contains("frame-ancestors 'none'"),
        "{policy}"
    );
    assert!(!policy.contains("unsafe-inline"), "{policy}");
}

#[tokio::test]
async fn an_agent_token_reaches_its_own_service_and_nothing_else() {
    let server = Server::with_shop().await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    let agent = server.admin.bearing(&server.admin.agent_token().await);
    stream(&agent, &format!("{CHECKOUT}/instances/one/stream?boot=a")).await;

    agent
        .try_engage("new-orders", json!({}))
        .await
        .refused(403, "forbidden");
    for other in [
        "/envs/production/services/pricing",
        "/envs/staging/services/checkout",
    ] {
        for read in [
            "",
            "/snapshot",
            "/versions/1",
            "/instances/one/stream?boot=a",
        ] {
            agent
                .get(&format!("{other}{read}"))
                .await
                .refused(403, "forbidden");
        }
        for write in ["acks", "reports", "quotas", "sign-off"] {
            agent
                .post(
                    &format!("{other}/instances/one/{write}"),
                    json!({ "boot": "a" }),
                )
                .await
                .refused(403, "forbidden");
        }
    }
}

#[tokio::test]
async fn revoking_a_token_ends_its_streams_and_its_agent_keeps_its_state() {
    let server = Server::with_shop().await;
    let secret = server
        .admin
        .token(json!({ "name": "agents", "role": "agent", "environment": "production" }))
        .await;
    let (api, viewer) = (
        server.admin.bearing(&secret),
        server.admin.as_token("wall", "viewer").await,
    );
    let agent = checkout_agent(&server.url, &secret, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    server
        .admin
        .delivered(&server.admin.engage("new-orders", json!({})).await)
        .await;
    let path = format!("{CHECKOUT}/instances/two/stream?boot=a");
    let streams = [stream(&api, &path).await, stream(&viewer, "/events").await];

    for name in ["agents", "wall"] {
        server
            .admin
            .post(&format!("/tokens/{name}/revoke"), json!({}))
            .await
            .ok();
    }

    for stream in streams {
        stream.bytes().await.expect("the stream should end");
    }
    api.get(&path).await.refused(401, "unauthenticated");
    assert!(!agent.switch("new-orders").allows());
}

#[tokio::test]
async fn a_session_follows_its_users_role_and_ends_when_they_are_disabled() {
    let server = Server::with_shop().await;
    server.admin.add_user("oncall", "operator").await;
    let oncall = server.admin.signed_in("oncall").await;
    let change = async |body| {
        server
            .admin
            .send(Method::PATCH, "/users/oncall", body)
            .await
            .ok()
    };

    change(json!({ "role": "viewer" })).await;
    oncall
        .try_engage("recommendations", json!({}))
        .await
        .refused(403, "forbidden");

    let events = stream(&oncall, "/events").await;
    change(json!({ "disabled": true })).await;
    events.bytes().await.expect("the stream should end");
    change(json!({ "disabled": false })).await;
    oncall.get("/session").await.refused(401, "unauthenticated");
}

#[tokio::test]
async fn signing_out_ends_one_session_and_a_new_password_ends_the_others() {
    let server = Server::start().await;
    server.admin.add_user("oncall", "viewer").await;
    let sign_in = async || server.admin.signed_in("oncall").await;
    let (desk, phone, laptop) = (sign_in().await, sign_in().await, sign_in().await);

    desk.post("/sign-out", json!({})).await.ok();
    desk.get("/session").await.refused(401, "unauthenticated");
    phone.get("/session").await.ok();

    laptop
        .post(
            "/session/password",
            json!({ "current": PASSWORD, "password": "another long password" }),
        )
        .await
        .ok();
    phone.get("/session").await.refused(401, "unauthenticated");
    laptop.get("/session").await.ok();
}

#[tokio::test]
async fn the_last_admin_cannot_be_demoted_or_disabled() {
    let server = Server::start().await;
    server.admin.add_user("first", "admin").await;
    for body in [json!({ "role": "editor" }), json!({ "disabled": true })] {
        server
            .admin
            .send(Method::PATCH, "/users/first", body)
            .await
            .refused(409, "last_admin");
    }
}

#[tokio::test]
async fn no_secret_reaches_the_audit_log_or_a_list_and_only_admins_see_who_has_access() {
    let server = Server::start().await;
    server.admin.add_user("oncall", "operator").await;
    let secret = server
        .admin
        .with("idempotency-key", "k")
        .token(json!({ "role": "viewer" }))
        .await;
    for path in ["/audit", "/tokens", "/users"] {
        let text = server.admin.get(path).await.body.to_string();
        assert!(
            ![&secret, PASSWORD, "argon2"]
                .iter()
                .any(|secret| text.contains(secret)),
            "{text}"
        );
    }
    assert_eq!(server.admin.audit("").await.len(), 2);
    assert_eq!(server.admin.bearing(&secret).audit("").await, []);
}

#[tokio::test]
async fn a_lost_admin_is_reset_from_the_shell_under_a_running_server() {
    let server = Server::start().await;
    server.admin.add_user("ana", "viewer").await;
    let old_session = server.admin.signed_in("ana").await;

    let password = server.cli("reset-admin Ana").await.out;

    until(
        async || old_session.get("/session").await.status,
        |status| *status == 401,
    )
    .await;
    let signed_in = Api::new(&server.url)
        .post(
            "/sign-in",
            json!({ "name": "ana", "password": password.trim() }),
        )
        .await;
    assert_eq!(signed_in.body["role"], "admin");
    assert_eq!(
        server.admin.audit("").await[0].reason.as_deref(),
        Some("Reset from the server's shell")
    );
}
