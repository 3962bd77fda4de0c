//! Requests to the public API.

use fusebox_api::{Page, Problem};
use gloo_net::http::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use web_sys::AbortSignal;

use crate::model::{json::from_json, plan::Write};

pub const PREFIX: &str = "/api/v1";
const LONG_BYTES: usize = 50_000;
const READ_TIMEOUT_MS: u32 = 8_000;
const WRITE_TIMEOUT_MS: u32 = 20_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    Refused(Problem),
    /// Nothing came back from Fusebox itself.
    Unanswered(String),
}

impl Failure {
    pub fn code(&self) -> &str {
        match self {
            Self::Refused(problem) => &problem.code,
            Self::Unanswered(_) => "",
        }
    }

    /// Whether what was asked for is gone or forbidden, rather than out of reach for now.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Refused(Problem { status: 400..500, .. }))
    }

    pub fn words(&self) -> String {
        match self {
            Self::Refused(Problem { field: Some(field), detail, .. }) => {
                format!("Check the {field}: {detail}.")
            }
            Self::Refused(Problem { detail, findings, .. }) => findings
                .iter()
                .fold(detail.clone(), |words, it| format!("{words} {}: {}", it.place(), it.message)),
            Self::Unanswered(words) => words.clone(),
        }
    }
}

async fn exchange(request: RequestBuilder, body: Option<String>, timeout_ms: u32) -> Result<String, Failure> {
    let silent = |_| Failure::Unanswered("Fusebox did not answer.".into());
    let request = request.abort_signal(Some(&AbortSignal::timeout_with_u32(timeout_ms)));
    let response = request.body(body).map_err(silent)?.send().await.map_err(silent)?;
    let text = response.text().await.map_err(silent)?;
    if response.ok() {
        return Ok(text);
    }
    Err(from_json(&text).map(Failure::Refused).unwrap_or_else(|| {
        Failure::Unanswered(format!("Something in front of Fusebox answered {}.", response.status()))
    }))
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T, Failure> {
    from_json(text)
        .ok_or_else(|| Failure::Unanswered("This page cannot read the server's answer. Reload it.".into()))
}

/// Lets the browser take input in the middle of long work.
pub async fn pause() {
    let mut start =
        |resume: js_sys::Function, _| _ = leptos::prelude::window().set_timeout_with_callback(&resume);
    let _ = wasm_bindgen_futures::JsFuture::from(js_sys::Promise::new(&mut start)).await;
}

pub async fn get<T: DeserializeOwned>(path: String) -> Result<T, Failure> {
    let text = exchange(RequestBuilder::new(&format!("{PREFIX}{path}")), None, READ_TIMEOUT_MS).await?;
    let decoded = decode(&text);
    if text.len() > LONG_BYTES {
        pause().await;
    }
    decoded
}

/// Every page of a list.
pub async fn get_all<T: DeserializeOwned>(path: String) -> Result<Vec<T>, Failure> {
    let (mut all, mut cursor) = (Vec::new(), String::new());
    loop {
        let query = crate::model::url::Query::default().with("limit", "1000").with("cursor", &cursor);
        let page: Page<T> = get(query.at(&path)).await?;
        all.extend(page.items);
        match page.next {
            Some(next) => cursor = next,
            None => return Ok(all),
        }
    }
}

pub async fn send<T: DeserializeOwned>(write: &Write, idempotency_key: &str) -> Result<T, Failure> {
    let request = RequestBuilder::new(&format!("{PREFIX}{}", write.path))
        .method(write.method.parse().unwrap_or(Method::POST))
        .header("Content-Type", "application/json")
        .header("Idempotency-Key", idempotency_key);
    decode(&exchange(request, Some(write.body.to_string()), WRITE_TIMEOUT_MS).await?)
}
