//! What both of the sidecar's proxies do to a message.

use axum::{
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version, header, request::Parts},
    response::{IntoResponse, Response},
};
use fusebox_agent::http::REJECTED;

use crate::http::Error;

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "trailer"
            | "transfer-encoding"
            | "upgrade"
            | "expect"
    )
}

/// Readies a message for its next hop, by dropping the headers that were about the last.
pub fn pass_on(version: &mut Version, headers: &mut HeaderMap) {
    *version = Version::HTTP_11;
    let listed = headers
        .get_all(header::CONNECTION)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    let listed: Vec<_> = listed
        .map(<[u8]>::trim_ascii)
        .filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"))
        .filter_map(|name| HeaderName::from_bytes(name).ok())
        .collect();
    listed.into_iter().for_each(|name| drop(headers.remove(name)));
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        headers.remove(name);
    }
}

/// Unless it is told, the client takes a GET of unknown length to have no body.
pub fn pass_on_request(head: &mut Parts) {
    let is_chunked_get = head.method == Method::GET && head.headers.contains_key(header::TRANSFER_ENCODING);
    pass_on(&mut head.version, &mut head.headers);
    if is_chunked_get {
        head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
}

/// The sidecar's own answer, in place of one that it could not get.
pub fn refusal(status: StatusCode, cause: &str, detail: String) -> Response {
    ([(REJECTED, cause)], Error::new(status, cause, detail)).into_response()
}
