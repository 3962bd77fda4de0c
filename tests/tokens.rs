//! What a token reaches, whom it counts as, and roles that this release does not know.

use fusebox_api::{Environment, Token};
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, Api, CHECKOUT, PASSWORD, Postgres, SHOP, Server};

const ROUTES: &str = include_str!("routes.txt");
const ROLES: [&str; 4] = ["viewer", "operator", "editor", "admin"];

/// The shop in production, and one service in `eu`.
async fn two_environments() -> Server {
    let server = Server::with_shop().await;
    server
        .admin
        .post("/envs", json!({ "name": "eu" }))
        .await
        .ok();
    let files = json!([{ "name": "mail.yaml", "text": "service: mail" }]);
    server
        .admin
        .post(
            "/envs/eu/policies",
            json!({ "files": files, "reason": "A test" }),
        )
        .await
        .ok();
    server
}

async fn token_from_cli(server: &Server, arguments: &str) -> Api {
    let ran = server.cli(&format!("token create {arguments}")).await;
    assert_eq!(ran.status, 0, "{ran:?}");
    server.admin.bearing(ran.out.trim())
}

fn fill_in(route: &str, environment: &str) -> String {
    let route = route
        .replace("{env}", environment)
        .replace("{service}", "checkout");
    let segments = route.split('/').map(|segment| {
        if segment.starts_with('{') {
            "1"
        } else {
            segment
        }
    });
    segments.collect::<Vec<_>>().join("/")
}

#[tokio::test]
async fn a_token_for_one_environment_is_refused_on_every_route_that_reaches_beyond_it() {
    let server = two_environments().await;
    let kept_to_own = [
        "GET /api/v1/audit",
        "GET /api/v1/envs",
        "GET /api/v1/events",
        "GET /api/v1/session",
        "GET /api/v1/teams",
        "GET /api/v1/tokens",
        "GET /metrics",
        "POST /api/v1/tokens",
        "POST /api/v1/tokens/{token}/revoke",
    ];
    for (rank, role) in ROLES.into_iter().enumerate() {
        let api = token_from_cli(&server, &format!("--role {role} --env eu")).await;
        for line in ROUTES.lines().filter(|line| !line.starts_with("public")) {
            let [needed, method, route] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            let status = async |environment: &str| {
                let request = api.request(method.parse().unwrap(), &fill_in(route, environment));
                request
                    .json(&json!({}))
                    .send()
                    .await
                    .unwrap()
                    .status()
                    .as_u16()
            };
            let is_kept_to_own = kept_to_own.contains(&format!("{method} {route}").as_str());
            if !is_kept_to_own {
                assert_eq!(status("production").await, 403, "{role}: {line}");
            }
            if (is_kept_to_own || route.contains("{env}")) && ROLES[..=rank].contains(&needed) {
                assert!(
                    ![401, 403, 500].contains(&status("eu").await),
                    "{role}: {line}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_token_for_one_environment_reads_nothing_of_another_and_makes_no_wider_token() {
    let server = two_environments().await;
    server.admin.add_user("oncall", "operator").await;
    let global = server.admin.as_token("global", "admin").await;
    let eu = token_from_cli(&server, "--role admin --env eu --name eu-admin").await;

    let environments = eu.list::<Environment>("/envs").await;
    assert_eq!(
        Vec::from_iter(
            environments
                .iter()
                .map(|environment| environment.name.as_str())
        ),
        ["eu"]
    );
    let audit = eu.audit("").await;
    assert!(
        !audit.is_empty()
            && audit
                .iter()
                .all(|entry| entry.environment.as_deref() == Some("eu"))
    );
    eu.get("/audit?environment=production")
        .await
        .refused(403, "forbidden");
    let metrics = Answer::to(eu.request(Method::GET, "/metrics"))
        .await
        .body
        .to_string();
    assert!(
        metrics.contains("mail") && !metrics.contains("production"),
        "{metrics}"
    );

    for wider in [
        json!({ "role": "viewer" }),
        json!({ "role": "agent", "environment": "production" }),
    ] {
        eu.post("/tokens", wider).await.refused(403, "forbidden");
    }
    eu.token(json!({ "name": "eu-ci", "role": "editor", "environment": "eu" }))
        .await;
    let tokens = eu.list::<Token>("/tokens").await;
    assert_eq!(
        Vec::from_iter(tokens.iter().map(|token| token.name.as_str())),
        ["eu-admin", "eu-ci"]
    );
    let global_id = global.get("/session").await.body["source"]["id"]
        .as_str()
        .unwrap()
        .to_owned();
    for name in ["global", global_id.as_str()] {
        eu.post(&format!("/tokens/{name}/revoke"), json!({}))
            .await
            .refused(404, "unknown_token");
    }
    eu.post("/tokens/eu-ci/revoke", json!({})).await.ok();
    global.get(CHECKOUT).await.ok();
}

#[tokio::test]
async fn a_token_is_for_every_environment_only_if_none_is_named_or_all_are_asked_for() {
    let server = two_environments().await;
    for (arguments, reaches) in [
        ("", [200, 200]),
        (" --env production", [200, 403]),
        (" --env eu --all-envs", [200, 200]),
    ] {
        let api = token_from_cli(&server, &format!("--role viewer{arguments}")).await;
        let statuses = [
            api.get(CHECKOUT).await.status,
            api.get("/envs/eu/services").await.status,
        ];
        assert_eq!(statuses, reaches, "{arguments}");
    }
    let misspelt = server.cli("token create --role viewer --env ue").await;
    assert!(
        misspelt.status == 1 && misspelt.out.is_empty(),
        "{misspelt:?}"
    );
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_token_for_one_environment_waits_until_every_replica_is_upgraded() {
    let postgres = Postgres::start().await;
    let server = Server::on(postgres.database().await, &[]).await;
    let older_replica =
        "INSERT INTO replicas (id, since, until) VALUES ('older', now(), now() + '1 hour')";
    server.database.execute(older_replica).await;
    let editor = json!({ "role": "editor", "environment": "production" });

    server
        .admin
        .post("/tokens", editor.clone())
        .await
        .refused(409, "cluster_not_upgraded");
    server.admin.agent_token().await;

    server
        .database
        .execute("DELETE FROM replicas WHERE id = 'older'")
        .await;
    server.admin.token(editor).await;
}

#[tokio::test]
async fn nobody_approves_their_own_change_through_a_token() {
    let server = Server::with_shop().await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    server.admin.add_user("ana", "admin").await;
    server.admin.add_user("ben", "admin").await;
    let ana = server.admin.signed_in("ana").await;
    let ben = server.admin.signed_in("ben").await;
    let anas = ana.as_token("terraform", "admin").await;
    let sibling = ana.as_token("ci", "editor").await;
    let grandchild = anas.as_token("deploy", "editor").await;
    let made_for_ana = server.admin.as_token("Ana", "editor").await;
    let bens = ben.as_token("review", "editor").await;

    let all_ana = [&ana, &anas, &sibling, &grandchild, &made_for_ana];
    for (index, author) in all_ana.into_iter().enumerate() {
        author
            .apply(&SHOP.replace("team-payments", &format!("team-{index}")))
            .await
            .ok();
        let approve = format!("{CHECKOUT}/rollouts/{}/approve", index + 2);
        for approver in all_ana {
            approver
                .post(&approve, json!({}))
                .await
                .refused(409, "own_change");
        }
        bens.post(&approve, json!({})).await.ok();
    }

    server.admin.apply(SHOP).await.ok();
    let approve = format!("{CHECKOUT}/rollouts/7/approve");
    let second = server.admin.as_token("second", "editor").await;
    second
        .post(&approve, json!({}))
        .await
        .refused(409, "own_change");
    ben.post(&approve, json!({})).await.ok();
}

#[tokio::test]
async fn no_token_or_user_takes_a_built_in_name() {
    let server = Server::start().await;
    for name in ["Fusebox", "fusebox", "admin-token", "Admin_Token"] {
        let token = json!({ "name": name, "role": "viewer" });
        server
            .admin
            .post("/tokens", token)
            .await
            .refused(409, "name_taken");
        let user = json!({ "name": name, "role": "viewer", "password": PASSWORD });
        server
            .admin
            .post("/users", user)
            .await
            .refused(409, "name_taken");
        assert_eq!(server.cli(&format!("reset-admin {name}")).await.status, 1);
    }
    let secret = server.link.rsplit('#').next().unwrap();
    let first = json!({ "secret": secret, "name": "fusebox", "password": PASSWORD });
    server
        .admin
        .post("/setup", first)
        .await
        .refused(409, "name_taken");
    server
        .admin
        .as_token("fusebox-ci", "viewer")
        .await
        .get("/session")
        .await
        .ok();
}

#[tokio::test]
async fn a_role_from_a_newer_release_is_kept_has_no_rights_and_stops_nothing_else() {
    let mut server = Server::with_shop().await;
    server.admin.add_user("ana", "admin").await;
    let session = server.admin.signed_in("ana").await;
    let token = server.admin.as_token("future", "admin").await;
    server.stop().await;
    server
        .database
        .execute("UPDATE users SET role = 'auditor'; UPDATE tokens SET role = 'auditor'")
        .await;

    server.start_again().await;

    server.admin.engage("new-orders", json!({})).await;
    for api in [&session, &token] {
        assert!(
            api.get(CHECKOUT)
                .await
                .refused(403, "forbidden")
                .contains("auditor")
        );
    }
    let sign_in = json!({ "name": "ana", "password": PASSWORD });
    Api::new(&server.url)
        .post("/sign-in", sign_in)
        .await
        .refused(403, "forbidden");
    let namesake = json!({ "name": "ana", "role": "viewer", "password": PASSWORD });
    server
        .admin
        .post("/users", namesake)
        .await
        .refused(409, "name_taken");
    assert!(server.cli("token list").await.out.contains("auditor"));
    assert_eq!(server.cli("token revoke future").await.status, 0);
    server
        .admin
        .send(Method::PATCH, "/users/ana", json!({ "disabled": true }))
        .await
        .ok();
    assert_eq!(
        server.admin.list::<Value>("/users").await[0]["role"],
        "auditor"
    );
}
