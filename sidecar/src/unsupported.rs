//! Refuses what the sidecar cannot carry, with an answer for the caller and a line in the log.

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use axum::{
    http::{Method, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use fusebox_agent::http::proxy::list_items;
use parking_lot::Mutex;

use crate::{
    hop::{MAX_HEADERS, is_websocket},
    problem::{Problem, rejection},
};

/// A client that keeps trying must not flood the log, so each period has only a few lines.
const LOG_PERIOD: Duration = Duration::from_secs(10);
const LINES_PER_PERIOD: u32 = 10;

/// When the current period began, and how many refusals it has had.
static LOGGED: Mutex<Option<(Instant, u32)>> = Mutex::new(None);

pub fn log(peer: Option<&SocketAddr>, why: &str) {
    let mut logged = LOGGED.lock();
    logged.take_if(|(since, _)| since.elapsed() >= LOG_PERIOD);
    let (_, lines) = logged.get_or_insert((Instant::now(), 0));
    *lines = lines.saturating_add(1);
    if *lines <= LINES_PER_PERIOD {
        tracing::warn!(
            peer = peer.map(tracing::field::display),
            why,
            "the sidecar cannot carry a caller's traffic"
        );
    }
}

/// Returns the refusal for a request that the sidecar cannot carry, or `None` for any other.
pub fn refuse(head: &Parts) -> Option<Response> {
    // hyper counts the headers only in HTTP/1.
    if head.headers.len() > MAX_HEADERS {
        let detail = format!("A request can have at most {MAX_HEADERS} headers.");
        let problem = Problem::new(
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            "too_many_headers",
            detail,
        );
        return Some(problem.into_response());
    }
    let needs_upgrade = !list_items(&head.headers, header::UPGRADE).all(is_optional_upgrade);
    if head.method == Method::CONNECT || (needs_upgrade && !is_websocket(head)) {
        let detail = "The Fusebox sidecar cannot carry a CONNECT tunnel, or any upgrade but that of a GET in \
                      HTTP/1.1 to a WebSocket. Make this connection directly, and guard it with /permits.";
        log(head.extensions.get(), detail);
        return Some(rejection(
            StatusCode::NOT_IMPLEMENTED,
            "upgrade",
            detail.into(),
        ));
    }
    None
}

/// Some clients offer an upgrade to HTTP/2 or TLS on ordinary requests, which work without it.
fn is_optional_upgrade(protocol: &[u8]) -> bool {
    let name = protocol
        .split(|byte| *byte == b'/')
        .next()
        .unwrap_or_default();
    ["", "h2c", "h2", "http", "tls"]
        .iter()
        .any(|optional| name.eq_ignore_ascii_case(optional.as_bytes()))
}
