//! Single sign-on, against the provider of the `oidc-provider-mock` package.

use std::process::Stdio;

use fantoccini::Locator;
use reqwest::Method;
use serde_json::json;
use tokio::{net::TcpStream, process::Command};

use super::tab::{Screen, Tab};
use crate::rig::{Answer, Api, Database, PASSWORD, Server, until, unused_port};

#[tokio::test]
#[ignore = "needs Chromium and Python"]
async fn groups_give_a_role_and_a_local_account_works_while_the_provider_is_down() {
    let port = unused_port();
    let mut provider = Command::new("oidc-provider-mock");
    provider
        .args(["--port", &port.to_string(), "--require-nonce", "true"])
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut provider = provider.kill_on_drop(true).spawn().unwrap();
    until(
        async || TcpStream::connect(("127.0.0.1", port)).await.is_ok(),
        |is_up| *is_up,
    )
    .await;
    let issuer = format!("http://localhost:{port}");
    let enrol = async |groups: &[&str]| {
        let claims = json!({ "preferred_username": "Ana@example.com", "groups": groups });
        assert_eq!(
            Answer::to(
                Api::new(&issuer)
                    .request(Method::PUT, "/users/42")
                    .json(&claims)
            )
            .await
            .status,
            204
        );
    };
    let flags = [
        &format!("--oidc-issuer={issuer}"),
        "--oidc-client-id=fusebox",
        "--oidc-role=staff=viewer;sre=operator",
    ];
    let server = Server::on(Database::new().await, &flags.map(String::from)).await;
    server.admin.add_user("ana", "admin").await;
    let tab = Tab::open(Screen::Desk, &format!("{}/account", server.direct_url)).await;
    let sign_in = async || {
        tab.press("Sign in with single sign-on").await;
        let address = until(
            async || tab.client.current_url().await.unwrap(),
            |url| url.port() == Some(port),
        )
        .await;
        assert!(
            address
                .query()
                .unwrap()
                .contains("code_challenge_method=S256")
        );
        let field = async || tab.client.find(Locator::Css("input[name=sub]")).await;
        until(field, Result::is_ok)
            .await
            .unwrap()
            .send_keys("42")
            .await
            .unwrap();
        tab.press("Authorize").await;
    };

    enrol(&["guests"]).await;
    sign_in().await;
    tab.sees("main", "None of your groups has a role").await;

    for (groups, role) in [
        (&["staff", "sre"][..], "with the operator role"),
        (&["staff"], "with the viewer role"),
    ] {
        enrol(groups).await;
        sign_in().await;
        // Not the local admin of the same name.
        tab.sees("main", "Signed in as ana-").await;
        tab.sees("main", role).await;
        tab.press("Sign out").await;
    }
    let forged = Answer::to(
        Api::new(&server.url).request(Method::GET, "/api/v1/oidc/callback?code=a&state=b"),
    )
    .await;
    assert_eq!(forged.headers["location"], "/#expired");

    provider.kill().await.unwrap();
    tab.press("Sign in with single sign-on").await;
    tab.sees("main", "The identity provider cannot be reached.")
        .await;
    tab.fill("Name", "ana").await;
    tab.fill("Password", PASSWORD).await;
    tab.press("Sign in").await;
    tab.sees("main", "Signed in as ana, with the admin role.")
        .await;
}
