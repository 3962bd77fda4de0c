//! Reads a request's body, query and path, refusing with a problem that names the field.

use std::str::FromStr;

use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, RawPathParams, Request},
    http::{StatusCode, request::Parts},
    response::{IntoResponse, Response},
};
use fusebox_domain::{Error, ErrorKind, Result};
use fusebox_shared::text::truncate;
use serde::{Serialize, de::DeserializeOwned};

use crate::{ApiError, ApiResult};

/// A JSON body, whatever its content type says. An empty one is `{}`.
pub struct Json<T>(pub T);

pub struct Query<T>(pub T);

/// The named parts of a route's path.
pub struct PathParams(RawPathParams);

/// Reads the body, up to the route's limit.
pub async fn bytes(request: Request) -> Result<Bytes> {
    Bytes::from_request(request, &()).await.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => Error::new(ErrorKind::TooLarge,
            "too_large",
            "The request is over its limit: 8 MiB of policy files or of a snapshot, or 1 MiB of anything else.",
        ),
        _ => Error::malformed(&rejection.body_text()),
    })
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> ApiResult<Self> {
        Ok(Self(Self::parse(&bytes(request).await?)?))
    }
}

impl<T: DeserializeOwned> Json<T> {
    pub fn parse(body: &[u8]) -> Result<T> {
        // Tracking the field's path doubles the cost of parsing, and only a refusal needs the path.
        if let Ok(value) = serde_json::from_slice(body) {
            return Ok(value);
        }
        let body = body
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(body)
            .trim_ascii();
        let mut reader =
            serde_json::Deserializer::from_slice(if body.is_empty() { b"{}" } else { body });
        let not_json =
            |error: &serde_json::Error| Error::malformed(&format!("The body is not JSON: {error}"));
        let value = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
            if error.inner().is_data() {
                invalid(&error.path().to_string(), &without_position(error.inner()))
            } else {
                not_json(error.inner())
            }
        })?;
        reader.end().map_err(|error| not_json(&error))?;
        Ok(value)
    }
}

/// Serde gives a missing field the path of its parent, and names it only in the message.
fn invalid(path: &str, message: &str) -> Error {
    let field = match message.strip_prefix("missing field `") {
        Some(rest) => format!("{path}.{}", rest.trim_end_matches('`'))
            .trim_start_matches('.')
            .into(),
        None => path.to_owned(),
    };
    Error::invalid(&truncate(&field, 200), truncate(message, 500))
}

/// The field's path says where, so the line and column would only be noise in a dialog.
fn without_position(error: &serde_json::Error) -> String {
    error
        .to_string()
        .trim_end_matches(&format!(
            " at line {} column {}",
            error.line(),
            error.column()
        ))
        .into()
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> ApiResult<Self> {
        let pairs = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        let query = query
            .map_err(|error| invalid(&error.path().to_string(), &error.inner().to_string()))?;
        Ok(Self(query))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for PathParams {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> ApiResult<Self> {
        let segments = RawPathParams::from_request_parts(parts, state).await;
        Ok(Self(segments.map_err(|rejection| {
            Error::malformed(&rejection.body_text())
        })?))
    }
}

impl PathParams {
    /// Returns an empty string if the route has no such part.
    pub fn get(&self, name: &str) -> &str {
        self.0
            .iter()
            .find(|(key, _)| *key == name)
            .map_or("", |(_, value)| value)
    }

    pub fn parsed<T: FromStr<Err: ToString>>(&self, name: &str) -> Result<T> {
        self.get(name)
            .parse()
            .map_err(|why: T::Err| Error::invalid(name, why.to_string()))
    }
}
