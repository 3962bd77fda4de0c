//! Switches as boolean flags, over OpenFeature's remote evaluation protocol. True means that the feature may run.
//!
//! A sidecar with no snapshot knows no switch. It says that it is not ready, both here and on `/readyz`.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use fusebox_agent::{Agent, SwitchState};
use fusebox_shared::{limits::MIB, name::suggestion, text::quoted};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::problem::Problem;

const NOT_READY: &str =
    "the sidecar is not ready: it has no snapshot from the server, its disk or a bootstrap file";
/// The protocol has no 503. Providers pass on the details of a 500, and the default in the caller's code applies.
const NOT_READY_STATUS: StatusCode = StatusCode::INTERNAL_SERVER_ERROR;

pub fn routes(agent: Agent) -> Router {
    Router::new()
        .route("/ofrep/v1/evaluate/flags", post(all))
        .route("/ofrep/v1/evaluate/flags/{*switch}", post(one))
        .route("/readyz", get(readiness))
        .layer(DefaultBodyLimit::max(MIB))
        .with_state(agent)
}

async fn readiness(State(agent): State<Agent>) -> Response {
    if agent.is_ready() {
        "ok\n".into_response()
    } else {
        let problem = Problem::new(StatusCode::SERVICE_UNAVAILABLE, "not_ready", NOT_READY);
        ([(header::RETRY_AFTER, "2")], problem).into_response()
    }
}

/// An error's code and details.
type Mistake = (&'static str, String);

fn targeting_key(body: Result<Bytes, BytesRejection>) -> Result<Option<String>, Mistake> {
    let body =
        body.map_err(|_| ("GENERAL", "the request is cut short, or over the limit of 1 MiB".into()))?;
    let request = match body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body).trim_ascii() {
        b"" => json!({}),
        body => serde_json::from_slice(body)
            .map_err(|error| ("PARSE_ERROR", format!("the body is not JSON: {error}")))?,
    };
    let invalid = |why: &str| Err(("INVALID_CONTEXT", why.into()));
    match (&request["context"], &request["context"]["targetingKey"]) {
        _ if !request.is_object() => invalid("the body must be an object"),
        (Value::Object(_) | Value::Null, Value::Null) => Ok(None),
        // Some providers send an empty key for none, and it would put all such callers on one side of a share.
        (_, Value::String(key)) => Ok(Some(key.clone()).filter(|key| !key.is_empty())),
        (_, Value::Number(key)) => Ok(Some(key.to_string())),
        _ => invalid("context must be an object, and its targetingKey a string"),
    }
}

fn evaluate(agent: &Agent, name: &str, key: Option<&str>) -> Value {
    let switch = agent.switch(name);
    let allowed = key.map_or_else(|| switch.allows(), |key| switch.allows_for(key));
    let variant = match switch.state() {
        _ if allowed => "normal",
        SwitchState::Killed => "killed",
        _ => "degraded",
    };
    let reason = if matches!(switch.percent(), 0 | 100) { "STATIC" } else { "SPLIT" };
    json!({ "key": name, "value": allowed, "variant": variant, "reason": reason })
}

async fn one(State(agent): State<Agent>, uri: Uri, body: Result<Bytes, BytesRejection>) -> Response {
    let name = uri.path().splitn(6, '/').last().unwrap_or_default();
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    // The first snapshot may arrive at any moment. Asking in this order never passes off a guess as its value.
    let is_ready = agent.is_ready();
    let is_known = agent.switch(&name).is_known();
    // An unknown switch is checked too, so that the dashboard lists it as undeclared and it can be engaged.
    let (status, (code, details)) =
        match targeting_key(body).map(|key| evaluate(&agent, &name, key.as_deref())) {
            Ok(flag) if is_known => return Json(flag).into_response(),
            Ok(_) if !is_ready => (NOT_READY_STATUS, ("PROVIDER_NOT_READY", NOT_READY.into())),
            Ok(_) => {
                let known = agent.switch_names();
                let hint = suggestion(&name, &known.iter().map(String::as_str).collect::<Vec<_>>());
                (
                    StatusCode::NOT_FOUND,
                    ("FLAG_NOT_FOUND", format!("there is no switch {}: {hint}", quoted(&name))),
                )
            }
            Err(mistake) => (StatusCode::BAD_REQUEST, mistake),
        };
    (status, Json(json!({ "key": name, "errorCode": code, "errorDetails": details }))).into_response()
}

async fn all(
    State(agent): State<Agent>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let key = match targeting_key(body) {
        Ok(key) => key,
        Err((code, details)) => {
            return (StatusCode::BAD_REQUEST, Json(json!({ "errorCode": code, "errorDetails": details })))
                .into_response();
        }
    };
    let is_ready = agent.is_ready();
    let flags: Vec<_> =
        agent.switch_names().iter().map(|name| evaluate(&agent, name, key.as_deref())).collect();
    // What the emergency file sets holds even with no snapshot.
    if !is_ready && flags.is_empty() {
        let failure = json!({ "errorCode": "PROVIDER_NOT_READY", "errorDetails": NOT_READY });
        return (NOT_READY_STATUS, Json(failure)).into_response();
    }
    let answer = json!({ "flags": flags });
    let tag = format!("\"{}\"", hex::encode(Sha256::digest(answer.to_string())));
    let held = headers.get_all(header::IF_NONE_MATCH).into_iter().filter_map(|value| value.to_str().ok());
    match held.flat_map(|tags| tags.split(',')).any(|held| held.trim().trim_start_matches("W/") == tag) {
        true => (StatusCode::NOT_MODIFIED, [(header::ETAG, tag)]).into_response(),
        false => ([(header::ETAG, tag)], Json(answer)).into_response(),
    }
}
