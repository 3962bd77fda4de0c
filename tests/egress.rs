//! Notices and single sign-on through an egress proxy.

use std::{process::Stdio, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, Uri},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    task::JoinSet,
};

use crate::rig::{Api, Database, Mock, fusebox, until};

const ADMIN_TOKEN: &str = "a-token-for-tests-that-is-long-enough";

type Seen = Arc<Mutex<Vec<(&'static str, String)>>>;

/// Records who was asked for which path.
fn recorder(name: &'static str, seen: &Seen) -> Router {
    let seen = seen.clone();
    Router::new().fallback(async move |uri: Uri| {
        seen.lock().push((name, uri.path().to_owned()));
        StatusCode::OK
    })
}

#[tokio::test]
#[cfg_attr(
    not(target_os = "linux"),
    ignore = "needs more loopback addresses than 127.0.0.1"
)]
async fn notices_and_sign_in_go_through_the_proxy_unless_their_host_is_exempt() {
    let seen = Seen::default();
    let proxy = Mock::start(recorder("proxy", &seen)).await;
    let mut hosts = JoinSet::new();
    let mut urls = Vec::new();
    for address in ["127.0.0.1:0", "127.0.0.2:0", "127.0.0.3:0"] {
        let listener = TcpListener::bind(address).await.unwrap();
        urls.push(format!("http://{}", listener.local_addr().unwrap()));
        hosts.spawn(axum::serve(listener, recorder("host", &seen)).into_future());
    }
    let [local, outside, exempt] = &urls[..] else {
        panic!()
    };
    let database = Database::new().await;
    let mut server = fusebox()
        .args([
            "serve",
            "--listen",
            "127.0.0.1:0",
            "--database",
            &database.url,
        ])
        .args([
            "--oidc-issuer",
            outside,
            "--oidc-client-id",
            "fusebox",
            "--oidc-role",
            "sre=viewer",
        ])
        .env("FUSEBOX_ADMIN_TOKEN", ADMIN_TOKEN)
        .env("FUSEBOX_LOG", "error")
        .env("HTTP_PROXY", &proxy.url)
        .env("no_proxy", "127.0.0.3")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let listening = lines.next_line().await.unwrap().unwrap();
    let admin = Api::new(listening.rsplit(' ').next().unwrap()).bearing(ADMIN_TOKEN);
    until(
        async || admin.get("/envs/production/destinations").await.status,
        |status| *status == 200,
    )
    .await;

    assert_eq!(admin.get("/oidc/start").await.status, 303);
    for (name, url) in [("local", local), ("outside", outside), ("exempt", exempt)] {
        let destination = json!({ "name": name, "url": format!("{url}/{name}") });
        admin
            .post("/envs/production/destinations", destination)
            .await
            .ok();
        admin
            .post(
                &format!("/envs/production/destinations/{name}/test"),
                json!({}),
            )
            .await
            .ok();
    }

    let mut requests = until(async || seen.lock().clone(), |requests| requests.len() >= 4).await;
    requests.sort();
    assert_eq!(
        Vec::from_iter(
            requests
                .iter()
                .map(|(asked, path)| format!("{asked} {path}"))
        ),
        [
            "host /exempt",
            "host /local",
            "proxy /.well-known/openid-configuration",
            "proxy /outside"
        ]
    );
}
