//! Serves switches as boolean flags, over OpenFeature's remote evaluation protocol (OFREP).
//!
//! A flag is true if the feature may run. A sidecar that has no snapshot knows no switch, so it
//! answers that it is not ready, and the default in the caller's code applies.

use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State, rejection::BytesRejection},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::post,
};
use fusebox_agent::{Agent, SwitchState};
use fusebox_shared::{limits::MIB, name::suggestion, text::quoted};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const NOT_READY: &str =
    "the sidecar is not ready: it has no snapshot from the server, its disk or a bootstrap file";
const FLAG_PREFIX: &str = "/ofrep/v1/evaluate/flags/";

pub fn routes() -> Router<Agent> {
    Router::new()
        .route("/ofrep/v1/evaluate/flags", post(evaluate_all))
        .route("/ofrep/v1/evaluate/flags/{*switch}", post(evaluate_one))
        .layer(DefaultBodyLimit::max(MIB))
}

/// An error in the form that the protocol defines.
struct EvaluationError {
    status: StatusCode,
    code: &'static str,
    details: String,
}

impl EvaluationError {
    fn bad_request(code: &'static str, details: impl Into<String>) -> Self {
        Self {
            status: StatusCode::BAD_REQUEST,
            code,
            details: details.into(),
        }
    }

    /// The protocol has no 503, but providers pass on the details of a 500.
    fn not_ready() -> Self {
        Self {
            status: StatusCode::INTERNAL_SERVER_ERROR,
            code: "PROVIDER_NOT_READY",
            details: NOT_READY.into(),
        }
    }

    fn not_found(agent: &Agent, name: &str) -> Self {
        let known = agent.switch_names();
        let known: Vec<&str> = known.iter().map(String::as_str).collect();
        let details = format!(
            "there is no switch {}: {}",
            quoted(name),
            suggestion(name, &known)
        );
        Self {
            status: StatusCode::NOT_FOUND,
            code: "FLAG_NOT_FOUND",
            details,
        }
    }

    /// Builds the response to a request for one flag, which has to name that flag.
    fn into_response_for(self, name: &str) -> Response {
        let body = json!({ "key": name, "errorCode": self.code, "errorDetails": self.details });
        (self.status, Json(body)).into_response()
    }
}

impl IntoResponse for EvaluationError {
    fn into_response(self) -> Response {
        (
            self.status,
            Json(json!({ "errorCode": self.code, "errorDetails": self.details })),
        )
            .into_response()
    }
}

/// Reads the key that decides whom a partial brownout affects. The body and the key are optional.
fn targeting_key(body: Result<Bytes, BytesRejection>) -> Result<Option<String>, EvaluationError> {
    let Ok(body) = body else {
        return Err(EvaluationError::bad_request(
            "GENERAL",
            "the request is cut short, or over the limit of 1 MiB",
        ));
    };
    let text = body
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(&body)
        .trim_ascii();
    if text.is_empty() {
        return Ok(None);
    }
    let request: Value = serde_json::from_slice(text).map_err(|error| {
        EvaluationError::bad_request("PARSE_ERROR", format!("the body is not JSON: {error}"))
    })?;

    let invalid = |details| Err(EvaluationError::bad_request("INVALID_CONTEXT", details));
    if !request.is_object() {
        return invalid("the body must be an object");
    }
    let context = &request["context"];
    match &context["targetingKey"] {
        Value::Null if context.is_object() || context.is_null() => Ok(None),
        // Some providers send an empty key when they have none. Treating it as a key would put all
        // of those callers on the same side of a partial brownout.
        Value::String(key) if key.is_empty() => Ok(None),
        Value::String(key) => Ok(Some(key.clone())),
        Value::Number(key) => Ok(Some(key.to_string())),
        _ => invalid("context must be an object, and its targetingKey a string"),
    }
}

fn evaluate(agent: &Agent, name: &str, key: Option<&str>) -> Value {
    let switch = agent.switch(name);
    let allowed = match key {
        Some(key) => switch.allows_for(key),
        None => switch.allows(),
    };
    let named = key.and_then(|key| switch.state_of_key(key));
    let variant = if allowed {
        "normal"
    } else if switch.state() == SwitchState::Killed || named == Some(SwitchState::Killed) {
        "killed"
    } else {
        "degraded"
    };
    let reason = if named.is_some() {
        "TARGETING_MATCH"
    } else if matches!(switch.percent(), 0 | 100) {
        "STATIC"
    } else {
        "SPLIT"
    };
    json!({ "key": name, "value": allowed, "variant": variant, "reason": reason })
}

async fn evaluate_one(
    State(agent): State<Agent>,
    uri: Uri,
    body: Result<Bytes, BytesRejection>,
) -> Response {
    let name = uri.path().strip_prefix(FLAG_PREFIX).unwrap_or_default();
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    let key = match targeting_key(body) {
        Ok(key) => key,
        Err(error) => return error.into_response_for(&name),
    };
    // The first snapshot may arrive at any moment. Reading these before the evaluation ensures that
    // a value from before the snapshot is never reported as the switch's own.
    let is_ready = agent.is_ready();
    let is_known = agent.switch(&name).is_known();
    // An unknown switch is evaluated too. The dashboard then lists it as undeclared, and an
    // operator can engage it.
    let flag = evaluate(&agent, &name, key.as_deref());
    if is_known {
        Json(flag).into_response()
    } else if is_ready {
        EvaluationError::not_found(&agent, &name).into_response_for(&name)
    } else {
        EvaluationError::not_ready().into_response_for(&name)
    }
}

async fn evaluate_all(
    State(agent): State<Agent>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Result<Response, EvaluationError> {
    let key = targeting_key(body)?;
    let is_ready = agent.is_ready();
    let flags: Vec<_> = agent
        .switch_names()
        .iter()
        .map(|name| evaluate(&agent, name, key.as_deref()))
        .collect();
    // The switches that the emergency file sets are known even without a snapshot.
    if !is_ready && flags.is_empty() {
        return Err(EvaluationError::not_ready());
    }
    let body = json!({ "flags": flags });
    let etag = format!("\"{}\"", hex::encode(Sha256::digest(body.to_string())));
    if is_cached(&headers, &etag) {
        return Ok((StatusCode::NOT_MODIFIED, [(header::ETAG, etag)]).into_response());
    }
    Ok(([(header::ETAG, etag)], Json(body)).into_response())
}

/// Returns true if the request's `If-None-Match` lists this tag.
fn is_cached(headers: &HeaderMap, etag: &str) -> bool {
    let lines = headers
        .get_all(header::IF_NONE_MATCH)
        .into_iter()
        .filter_map(|line| line.to_str().ok());
    lines
        .flat_map(|line| line.split(','))
        .any(|tag| tag.trim().trim_start_matches("W/") == etag)
}
