//! This module sends requests to the public API, and turns each way of failing into a message for
//! the user.

use fusebox_api::{Page, Problem};
use gloo_net::http::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use web_sys::AbortSignal;

use crate::model::{
    json::from_json,
    plan::{WriteRequest, refused_field},
    url::Query,
};

pub const PREFIX: &str = "/api/v1";
const LARGE_RESPONSE_BYTES: usize = 50_000;
const READ_TIMEOUT_MS: u32 = 8_000;
const WRITE_TIMEOUT_MS: u32 = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub enum ApiError {
    Refused(Problem),
    /// Fusebox itself gave no answer that the page can read.
    Unanswered(String),
}

impl ApiError {
    pub fn code(&self) -> &str {
        match self {
            Self::Refused(problem) => &problem.code,
            Self::Unanswered(_) => "",
        }
    }

    /// Returns true if the server refused the request, so that sending it again would not help.
    pub fn is_final(&self) -> bool {
        matches!(
            self,
            Self::Refused(Problem {
                status: 400..500,
                ..
            })
        )
    }

    pub fn message(&self) -> String {
        match self {
            Self::Refused(Problem {
                field: Some(field),
                detail,
                ..
            }) => refused_field(field, label_of(field), detail),
            Self::Refused(Problem {
                detail, findings, ..
            }) => {
                let mut message = detail.clone();
                for finding in findings {
                    message += &format!(" {}: {}", finding.place(), finding.message);
                }
                message
            }
            Self::Unanswered(words) => words.clone(),
        }
    }
}

/// Returns the label of the input on the page that stands for a field of the API.
fn label_of(field: &str) -> Option<String> {
    let selector = format!("[name=\"{field}\"][data-field]");
    let input = leptos::prelude::document().query_selector(&selector);
    input.ok()??.get_attribute("data-field")
}

async fn exchange(
    request: RequestBuilder,
    body: Option<String>,
    timeout_ms: u32,
) -> Result<String, ApiError> {
    let silent = |_| ApiError::Unanswered("Fusebox did not answer.".into());
    let request = request.abort_signal(Some(&AbortSignal::timeout_with_u32(timeout_ms)));
    let response = request
        .body(body)
        .map_err(silent)?
        .send()
        .await
        .map_err(silent)?;
    let text = response.text().await.map_err(silent)?;
    if response.ok() {
        return Ok(text);
    }
    Err(from_json(&text).map(ApiError::Refused).unwrap_or_else(|| {
        ApiError::Unanswered(format!(
            "Something in front of Fusebox answered {}.",
            response.status()
        ))
    }))
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, ApiError> {
    from_json(text).ok_or_else(|| {
        ApiError::Unanswered("This page cannot read the server's answer. Reload it.".into())
    })
}

/// Yields to the browser, so that it can handle input in the middle of long work.
pub async fn pause() {
    let mut start = |resume: js_sys::Function, _| {
        _ = leptos::prelude::window().set_timeout_with_callback(&resume)
    };
    let _ = wasm_bindgen_futures::JsFuture::from(js_sys::Promise::new(&mut start)).await;
}

pub async fn get<T: DeserializeOwned>(path: String) -> Result<T, ApiError> {
    let text = exchange(
        RequestBuilder::new(&format!("{PREFIX}{path}")),
        None,
        READ_TIMEOUT_MS,
    )
    .await?;
    let decoded = decode(&text);
    if text.len() > LARGE_RESPONSE_BYTES {
        pause().await;
    }
    decoded
}

/// Fetches every page of a list.
pub async fn get_all<T: DeserializeOwned>(path: String) -> Result<Vec<T>, ApiError> {
    let (path, search) = path.split_once('?').unwrap_or((&path, ""));
    let mut all = Vec::new();
    let mut cursor = String::new();
    loop {
        let query = Query::parse(search)
            .with("limit", "1000")
            .with("cursor", &cursor);
        let page: Page<T> = get(query.at(path)).await?;
        all.extend(page.items);
        match page.next {
            Some(next) => cursor = next,
            None => return Ok(all),
        }
    }
}

pub async fn send<T: DeserializeOwned>(
    write: &WriteRequest,
    idempotency_key: &str,
) -> Result<T, ApiError> {
    let request = RequestBuilder::new(&format!("{PREFIX}{}", write.path))
        .method(write.method.parse().unwrap_or(Method::POST))
        .header("Content-Type", "application/json")
        .header("Idempotency-Key", idempotency_key);
    decode(&exchange(request, Some(write.body.to_string()), WRITE_TIMEOUT_MS).await?)
}
