//! Defines what the store holds for one idempotency key. Sidecars of two releases share the store
//! during an upgrade, so the field names must not change.

use axum::{
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode},
    response::Response,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use fusebox_agent::http::Body;
use fusebox_shared::Time;
use http_body_util::{BodyExt, Full};
use serde::{Deserialize, Serialize};

/// This header marks a response that was given before.
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub fingerprint: String,
    pub progress: Progress,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// A sidecar has forwarded the write. If it has stored nothing else by `until`, it has died.
    Running {
        owner: String,
        until: Time,
    },
    Answered(StoredResponse),
    /// The write was answered, but its response could not be kept.
    NotKept {
        status: u16,
    },
    /// The write was sent, and no answer came.
    Unknown,
}

/// Each field's name, and its value in base64.
type Fields = Vec<(String, String)>;

#[derive(Serialize, Deserialize)]
pub struct StoredResponse {
    status: u16,
    headers: Fields,
    /// The body in base64.
    body: String,
    trailers: Option<Fields>,
}

fn encode_fields(fields: &HeaderMap) -> Fields {
    let encode = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), BASE64_STANDARD.encode(value))
    };
    fields.iter().map(encode).collect()
}

fn decode_fields(fields: &Fields) -> Option<HeaderMap> {
    let decode = |(name, value): &(String, String)| {
        let value = HeaderValue::try_from(BASE64_STANDARD.decode(value).ok()?).ok()?;
        Some((HeaderName::try_from(name).ok()?, value))
    };
    fields.iter().map(decode).collect()
}

impl Record {
    pub fn encode(fingerprint: &str, progress: Progress) -> String {
        let fingerprint = fingerprint.into();
        serde_json::to_string(&Self {
            fingerprint,
            progress,
        })
        .expect("a record has only text and numbers")
    }
}

impl StoredResponse {
    /// Returns `None` unless the response's whole body is in memory.
    pub fn of(response: &Response<Body>) -> Option<Self> {
        Some(Self {
            status: response.status().as_u16(),
            headers: encode_fields(response.headers()),
            body: BASE64_STANDARD.encode(response.body().as_buffered()?),
            trailers: response.body().trailers().map(encode_fields),
        })
    }

    /// Returns `None` if the record has been damaged.
    pub fn replay(&self) -> Option<Response> {
        let bytes = BASE64_STANDARD.decode(&self.body).ok()?;
        let mut response = Response::new(match &self.trailers {
            Some(trailers) => {
                let trailers = std::future::ready(Some(Ok(decode_fields(trailers)?)));
                axum::body::Body::new(Full::from(bytes).with_trailers(trailers))
            }
            None => bytes.into(),
        });
        *response.status_mut() = StatusCode::from_u16(self.status).ok()?;
        *response.headers_mut() = decode_fields(&self.headers)?;
        response
            .headers_mut()
            .insert(REPLAYED, HeaderValue::from_static("true"));
        Some(response)
    }
}

#[test]
fn each_stored_form_is_read_and_written_back_unchanged() {
    for stored in include_str!("../../../tests/formats/idempotency.jsonl").lines() {
        let record: Record = serde_json::from_str(stored).unwrap();
        assert_eq!(Record::encode(&record.fingerprint, record.progress), stored);
    }
}
