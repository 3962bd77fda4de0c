//! Single sign-on against a provider that checks PKCE, and that answers in the ways that real
//! providers do.

use std::{collections::HashMap, sync::Arc};

use axum::{
    Json, Router,
    extract::State,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use base64::{
    Engine,
    prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD},
};
use hmac::{Hmac, KeyInit, Mac};
use parking_lot::Mutex;
use reqwest::{Method, Url};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::rig::{Answer, Api, Database, Mock, Server};

/// The client's secret, as the tests' servers are given it.
const SECRET: &str = "a secret";

/// How the provider behaves in one sign-in. Each JSON object is laid over a standard answer.
#[derive(Clone, Default)]
struct Behaviour {
    metadata: Value,
    id_token: Value,
    token_answer: Value,
    user_info: Value,
    takes_secret_in_body_only: bool,
}

#[derive(Default)]
struct ProviderState {
    issuer: String,
    behaviour: Behaviour,
    subject: String,
    /// The query with which the browser was sent to the provider, by the code that it was given.
    authorizations: HashMap<String, HashMap<String, String>>,
}

type Shared = Arc<Mutex<ProviderState>>;

fn overlay(mut standard: Value, changes: &Value) -> Value {
    for (name, value) in changes.as_object().into_iter().flatten() {
        standard[name] = value.clone();
    }
    standard
}

fn sign(claims: &Value) -> String {
    let encode = |part: &Value| BASE64_URL_SAFE_NO_PAD.encode(part.to_string());
    let signed = format!("{}.{}", encode(&json!({ "alg": "HS256" })), encode(claims));
    let mac = Hmac::<Sha256>::new_from_slice(SECRET.as_bytes())
        .unwrap()
        .chain_update(&signed);
    format!(
        "{signed}.{}",
        BASE64_URL_SAFE_NO_PAD.encode(mac.finalize().into_bytes())
    )
}

async fn metadata(State(state): State<Shared>) -> Json<Value> {
    let state = state.lock();
    let issuer = &state.issuer;
    let standard = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "userinfo_endpoint": format!("{issuer}/userinfo"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["HS256"],
    });
    Json(overlay(standard, &state.behaviour.metadata))
}

async fn token(
    State(state): State<Shared>,
    headers: HeaderMap,
    body: String,
) -> (StatusCode, Json<Value>) {
    let state = state.lock();
    let form: HashMap<String, String> = form_urlencoded::parse(body.as_bytes())
        .into_owned()
        .collect();
    let basic = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("fusebox:{}", SECRET.replace(' ', "+")))
    );
    let is_client = if state.behaviour.takes_secret_in_body_only {
        form.get("client_secret")
            .is_some_and(|secret| secret == SECRET)
    } else {
        headers
            .get("authorization")
            .is_some_and(|value| *value == basic)
    };
    if !is_client {
        return (
            StatusCode::UNAUTHORIZED,
            Json(json!({ "error": "invalid_client" })),
        );
    }
    let asked = &state.authorizations[&form["code"]];
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
    if asked["code_challenge_method"] != "S256" || asked["code_challenge"] != challenge {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({ "error": "invalid_grant" })),
        );
    }
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({
        "iss": state.issuer, "sub": state.subject, "aud": "fusebox", "iat": now, "exp": now + 600, "nonce": asked["nonce"],
    });
    let id_token = sign(&overlay(claims, &state.behaviour.id_token));
    let standard = json!({ "access_token": "access", "token_type": "Bearer", "expires_in": 600, "id_token": id_token });
    (
        StatusCode::OK,
        Json(overlay(standard, &state.behaviour.token_answer)),
    )
}

async fn user_info(State(state): State<Shared>, headers: HeaderMap) -> Json<Value> {
    assert_eq!(headers["authorization"], "Bearer access");
    let state = state.lock();
    Json(overlay(
        json!({ "sub": state.subject }),
        &state.behaviour.user_info,
    ))
}

struct Scene {
    server: Server,
    provider: Shared,
    mock: Mock,
}

/// A browser that is on its way back from the provider.
struct Returning {
    browser: Api,
    state: String,
    code: String,
}

impl Scene {
    async fn start(groups_claim: &str, roles: &str) -> Self {
        let provider = Shared::default();
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(metadata))
            .route("/keys", get(async || Json(json!({ "keys": [] }))))
            .route("/token", post(token))
            .route("/userinfo", get(user_info));
        let mock = Mock::start(routes.with_state(provider.clone())).await;
        provider.lock().issuer = mock.url.clone();
        let flags = [
            format!("--oidc-issuer={}", mock.url),
            "--oidc-client-id=fusebox".into(),
            format!("--oidc-groups-claim={groups_claim}"),
            format!("--oidc-role={roles}"),
        ];
        Self {
            server: Server::on(Database::new().await, &flags).await,
            provider,
            mock,
        }
    }

    /// The next sign-in is that of a new person.
    fn behave(&self, behaviour: Behaviour) {
        let mut provider = self.provider.lock();
        provider.behaviour = behaviour;
        provider.subject = fastrand::u64(..).to_string();
    }

    async fn authorize(&self) -> Result<Returning, String> {
        let stranger = Api::new(&self.server.url);
        let answer = stranger.get("/oidc/start").await;
        let location = answer.headers["location"].to_str().unwrap();
        let url = Url::parse(location).map_err(|_| location.to_owned())?;
        let query: HashMap<String, String> = url.query_pairs().into_owned().collect();
        let cookie = answer.headers["set-cookie"]
            .to_str()
            .unwrap()
            .split(';')
            .next()
            .unwrap();
        let returning = Returning {
            browser: stranger.with("cookie", cookie),
            state: query["state"].clone(),
            code: fastrand::u64(..).to_string(),
        };
        self.provider
            .lock()
            .authorizations
            .insert(returning.code.clone(), query);
        Ok(returning)
    }

    /// Gives a client with the new session, or the address that says why there is none.
    async fn session(
        &self,
        Returning {
            browser,
            state,
            code,
        }: Returning,
    ) -> Result<Api, String> {
        // Providers add parameters of their own.
        let path = format!("/api/v1/oidc/callback?code={code}&state={state}&session_state=1&iss=x");
        let answer = Answer::to(browser.request(Method::GET, &path)).await;
        let mut cookies = answer
            .headers
            .get_all("set-cookie")
            .iter()
            .map(|value| value.to_str().unwrap());
        match cookies.find(|cookie| cookie.starts_with("fusebox_session=")) {
            Some(cookie) => Ok(browser.with("cookie", cookie.split(';').next().unwrap())),
            None => Err(answer.headers["location"].to_str().unwrap().into()),
        }
    }

    /// Gives "NAME as ROLE", or the address that says why there is no session.
    async fn come_back(&self, returning: Returning) -> String {
        let session = match self.session(returning).await {
            Ok(browser) => browser.get("/session").await.body,
            Err(location) => return location,
        };
        format!(
            "{} as {}",
            session["source"]["name"].as_str().unwrap(),
            session["role"].as_str().unwrap()
        )
    }

    async fn sign_in(&self, behaviour: Behaviour) -> String {
        self.behave(behaviour);
        match self.authorize().await {
            Ok(returning) => self.come_back(returning).await,
            Err(location) => location,
        }
    }
}

fn with_claims(id_token: Value, user_info: Value) -> Behaviour {
    Behaviour {
        id_token,
        user_info,
        ..Behaviour::default()
    }
}

#[tokio::test]
async fn a_group_with_a_role_in_one_team_lets_its_members_in_with_only_that() {
    let scene = Scene::start("groups", "sre=operator").await;
    let server = &scene.server;
    let in_groups = |groups: Value| member("ana", json!({ "groups": groups }));
    assert_eq!(scene.sign_in(in_groups(json!(["pay"]))).await, "/#no_role");

    server.cli_ok("team create payments").await;
    server
        .cli_ok("team add payments --group pay --role editor")
        .await;
    scene.behave(in_groups(json!(["pay", "unrelated"])));
    let browser = scene
        .session(scene.authorize().await.unwrap())
        .await
        .unwrap();
    browser
        .apply("service: checkout\nteam: payments")
        .await
        .ok();
    browser
        .apply("service: search")
        .await
        .refused(403, "forbidden");

    // The same person signs in again after leaving the group, which their first session feels too.
    scene.provider.lock().behaviour = in_groups(json!(["sre"]));
    assert_eq!(
        scene.come_back(scene.authorize().await.unwrap()).await,
        "ana as operator"
    );
    let answer = browser
        .apply("service: checkout\nteam: payments\nowner: ana")
        .await;
    assert!([401, 403].contains(&answer.status), "{answer:?}");
}

/// A member of `sre`, with more claims in their ID token.
fn member(name: &str, more: Value) -> Behaviour {
    with_claims(
        overlay(
            json!({ "preferred_username": name, "groups": ["sre"] }),
            &more,
        ),
        json!({}),
    )
}

#[tokio::test]
async fn a_code_works_only_in_the_browser_that_has_its_pkce_verifier() {
    let scene = Scene::start("groups", "sre=operator").await;
    scene.behave(member("ana", json!({})));
    let first = scene.authorize().await.unwrap();
    let second = scene.authorize().await.unwrap();
    // With the same nonce for both, nothing but PKCE tells the two apart.
    {
        let authorizations = &mut scene.provider.lock().authorizations;
        let nonce = authorizations[&second.code]["nonce"].clone();
        let mut crossed = authorizations[&first.code].clone();
        crossed.insert("nonce".into(), nonce);
        authorizations.insert("crossed".into(), crossed);
    }

    assert_eq!(
        scene
            .come_back(Returning {
                code: "crossed".into(),
                ..second
            })
            .await,
        "/#failed"
    );
    assert_eq!(scene.come_back(first).await, "ana as operator");
}

#[tokio::test]
async fn the_answers_of_real_providers_are_understood() {
    let scene = Scene::start("groups", "sre=operator;42=viewer").await;
    let with_slash = format!("{}/", scene.mock.url);
    let post_only = json!({ "token_endpoint_auth_methods_supported": ["client_secret_post"] });
    let odd_user_info =
        json!({ "groups": ["sre"], "address": "Main Street", "updated_at": "yesterday" });
    let cases = [
        (
            "date as operator",
            member("date", json!({ "updated_at": "2026-01-31T04:10:00.000Z" })),
        ),
        (
            "string as operator",
            member("string", json!({ "email_verified": "true" })),
        ),
        (
            "object as operator",
            member(
                "object",
                json!({ "groups": { "sre": { "1": "example.com" } } }),
            ),
        ),
        (
            "number as viewer",
            member("number", json!({ "groups": [42] })),
        ),
        (
            "audiences as operator",
            member(
                "audiences",
                json!({ "aud": ["fusebox", "api"], "azp": "fusebox" }),
            ),
        ),
        (
            "post as operator",
            Behaviour {
                metadata: post_only,
                takes_secret_in_body_only: true,
                ..member("post", json!({}))
            },
        ),
        (
            "unlisted as operator",
            Behaviour {
                takes_secret_in_body_only: true,
                ..member("unlisted", json!({}))
            },
        ),
        (
            "expiry as operator",
            Behaviour {
                token_answer: json!({ "expires_in": "3600", "scope": ["openid"] }),
                ..member("expiry", json!({}))
            },
        ),
        (
            "slash as operator",
            Behaviour {
                metadata: json!({ "issuer": with_slash }),
                ..member("slash", json!({ "iss": with_slash }))
            },
        ),
        (
            "token as operator",
            with_claims(
                json!({ "preferred_username": "token" }),
                json!({ "groups": ["sre"] }),
            ),
        ),
        (
            "odd as operator",
            with_claims(json!({ "preferred_username": "odd" }), odd_user_info),
        ),
        (
            "info as operator",
            with_claims(
                json!({ "groups": "sre" }),
                json!({ "email": "Info@example.com" }),
            ),
        ),
        (
            "cognito as operator",
            with_claims(
                json!({ "groups": ["sre"], "cognito:username": "cognito" }),
                json!({}),
            ),
        ),
        (
            "/#too_many_groups",
            with_claims(json!({ "_claim_names": { "groups": "src1" } }), json!({})),
        ),
        (
            "/#too_many_groups",
            with_claims(json!({ "hasgroups": true }), json!({})),
        ),
        ("/#no_role", with_claims(json!({}), json!({}))),
        (
            "/#failed",
            with_claims(
                json!({}),
                json!({ "sub": "someone else", "groups": ["sre"] }),
            ),
        ),
        (
            "/#failed",
            member(
                "other-client",
                json!({ "aud": ["fusebox", "api"], "azp": "api" }),
            ),
        ),
    ];

    let mut wrong = Vec::new();
    for (expected, behaviour) in cases {
        let outcome = scene.sign_in(behaviour).await;
        if outcome != expected {
            wrong.push(format!("expected {expected}, but got {outcome}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert!(
        scene
            .sign_in(member("Fusebox", json!({})))
            .await
            .starts_with("fusebox-")
    );
}

#[tokio::test]
async fn an_e_mail_address_that_is_not_verified_gives_no_role() {
    let scene = Scene::start("email", "boss@example.com=admin").await;
    let boss = |more: Value| overlay(json!({ "email": "boss@example.com" }), &more);
    for (id_token, user_info) in [
        (boss(json!({ "email_verified": false })), json!({})),
        (boss(json!({ "email_verified": "false" })), json!({})),
        (boss(json!({ "xms_edov": false })), json!({})),
        (boss(json!({})), boss(json!({ "email_verified": false }))),
        (json!({}), boss(json!({ "email_verified": false }))),
    ] {
        assert_eq!(
            scene
                .sign_in(with_claims(id_token.clone(), user_info))
                .await,
            "/#unverified",
            "{id_token}"
        );
    }
    let verified = with_claims(boss(json!({ "email_verified": true })), json!({}));
    assert_eq!(scene.sign_in(verified).await, "boss as admin");

    let by_group = Scene::start("groups", "sre=operator").await;
    assert_eq!(
        by_group
            .sign_in(member("ana", boss(json!({ "email_verified": false }))))
            .await,
        "ana as operator"
    );
}
