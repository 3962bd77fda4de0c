//! Walks the OpenAPI document, so that a new route is tested without anyone remembering to.

use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, Api, Server, checkout_agent};

/// Every route, and the least role that may call it. A released line may never go, or ask for more.
const ROUTES: &str = include_str!("routes.txt");

/// Written out here, so that the server's own idea of rank is under test too.
fn too_low(needed: &str) -> &'static [&'static str] {
    match needed {
        "agent" => &["alerter", "viewer", "operator", "editor"],
        "alerter" => &["agent", "viewer", "operator", "editor"],
        "viewer" => &["agent", "alerter"],
        "operator" => &["agent", "alerter", "viewer"],
        "editor" => &["agent", "alerter", "viewer", "operator"],
        "admin" => &["agent", "alerter", "viewer", "operator", "editor"],
        other => panic!("no role is called {other}"),
    }
}

/// Each operation's path, method and role.
pub async fn operations(server: &Server) -> Vec<(String, String, String)> {
    let document: Value = Api::new(&server.url).get("/openapi.json").await.read();
    let mut all = Vec::new();
    for (path, item) in document["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let role = operation["security"][0]["token"][0]
                .as_str()
                .unwrap_or("public");
            all.push((path.clone(), method.to_uppercase(), role.to_owned()));
        }
    }
    all.sort();
    all
}

async fn walk(server: &Server) {
    let stranger = Api::new(&server.url);
    let agent = server
        .admin
        .token(json!({ "role": "agent", "environment": "production" }))
        .await;
    let mut callers = vec![("agent", stranger.bearing(&agent))];
    let alerter = server
        .admin
        .token(json!({ "role": "alerter", "environment": "production" }))
        .await;
    callers.push(("alerter", stranger.bearing(&alerter)));
    for role in ["viewer", "operator", "editor"] {
        server.admin.add_user(role, role).await;
        callers.push((role, server.admin.signed_in(role).await));
        callers.push((
            role,
            server.admin.as_token(&format!("{role}-token"), role).await,
        ));
    }
    let strangers = [
        stranger.bearing("not-a-token"),
        stranger.with("cookie", "fusebox_session=made-up"),
        stranger.clone(),
    ];
    let audited = server.admin.audit("").await;

    for (path, method, needed) in operations(server)
        .await
        .into_iter()
        .filter(|(.., role)| role != "public")
    {
        let segment = |segment| match segment {
            "{env}" | "{environment}" => "production",
            "{service}" => "checkout",
            segment if segment.starts_with('{') => "1",
            segment => segment,
        };
        let path = path.split('/').map(segment).collect::<Vec<_>>().join("/");
        let request = |api: &Api| api.request(method.parse().unwrap(), &path).json(&json!({}));
        println!("{method} {path}");
        for api in &strangers {
            Answer::to(request(api))
                .await
                .refused(401, "unauthenticated");
        }
        for (_, api) in callers
            .iter()
            .filter(|(role, _)| too_low(&needed).contains(role))
        {
            Answer::to(request(api)).await.refused(403, "forbidden");
        }
        let least = callers
            .iter()
            .rfind(|(role, _)| *role == needed)
            .map_or(&server.admin, |(_, api)| api);
        let status = request(least).send().await.unwrap().status().as_u16();
        assert!(![401, 403, 500].contains(&status), "{needed} got {status}");
    }
    assert_eq!(server.admin.audit("").await, audited);
}

#[tokio::test]
async fn every_route_refuses_no_credentials_and_every_role_too_low() {
    let server = Server::with_shop().await;
    // A service that has no agent would be retired by a request with an empty body.
    let token = server.admin.agent_token().await;
    let _agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;
    walk(&server).await;
}

#[tokio::test]
async fn so_does_every_route_of_the_demo() {
    walk(&Server::demo().await).await;
}

#[tokio::test]
async fn the_routes_and_their_roles_are_the_ones_listed() {
    let all = operations(&Server::start().await).await;
    let listed: String = all
        .iter()
        .map(|(path, method, role)| format!("{role:8} {method:6} {path}\n"))
        .collect();
    assert!(listed == ROUTES, "tests/routes.txt should be:\n{listed}");
}

#[tokio::test]
async fn every_reference_in_the_document_leads_somewhere() {
    let server = Server::start().await;
    let document: Value = server.admin.get("/openapi.json").await.read();
    let text = document.to_string();
    let references: Vec<_> = text
        .split("\"$ref\":\"#")
        .skip(1)
        .filter_map(|rest| rest.split('"').next())
        .collect();
    assert!(references.len() > 100);
    let broken: Vec<_> = references
        .iter()
        .filter(|pointer| document.pointer(pointer).is_none())
        .collect();
    assert!(broken.is_empty(), "{broken:?}");
}

#[tokio::test]
async fn a_real_server_has_no_demo_routes() {
    let server = Server::with_shop().await;
    let secret = server.link.rsplit('#').next().unwrap();
    let entering = server
        .admin
        .request(Method::GET, &format!("/demo/enter/{secret}"));
    Answer::to(entering).await.refused(404, "unknown_route");
    server
        .admin
        .get("/demo/services")
        .await
        .refused(404, "unknown_route");
}

/// Drops the prose from an OpenAPI document, so that rewording it is no change.
fn remove_prose(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, field| {
                !(field.is_string() && matches!(name.as_str(), "description" | "summary"))
            });
            for field in fields.values_mut() {
                remove_prose(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                remove_prose(item);
            }
        }
        _ => {}
    }
}

/// Programs are generated from the document, so a rename in the code must not reach it by accident.
#[tokio::test]
async fn the_openapi_document_is_the_recorded_one() {
    let server = Server::with_shop().await;
    let mut served: Value = Api::new(&server.url).get("/openapi.json").await.read();
    remove_prose(&mut served);

    let components = &served["components"];
    let mut lines = String::new();
    for part in [
        &served["paths"],
        &components["schemas"],
        &components["securitySchemes"],
    ] {
        for (name, definition) in part.as_object().unwrap() {
            lines += &format!("{name} {definition}\n");
        }
    }

    let copy = concat!(env!("CARGO_TARGET_TMPDIR"), "/openapi.txt");
    std::fs::write(copy, &lines).unwrap();
    let is_recorded = lines == include_str!("formats/openapi.txt");
    assert!(
        is_recorded,
        "The API has changed. If that is intended, copy {copy} to tests/formats."
    );
}
