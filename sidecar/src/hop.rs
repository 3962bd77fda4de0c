//! What both of the sidecar's proxies do to a message.

use axum::{
    http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version, header, request::Parts},
    response::{IntoResponse, Response},
};
use fusebox_agent::http::{DEADLINE, REJECTED};

use crate::problem::Problem;

/// How many headers a request or an answer may have. hyper's own limit of 100 is less than real servers send.
pub const MAX_HEADERS: usize = 1000;

/// The members of a header that is a list.
fn members(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b',')).map(<[u8]>::trim_ascii)
}

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-connection"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Readies a message for its next hop, by dropping the headers that were about the last.
pub fn pass_on(version: &mut Version, headers: &mut HeaderMap) {
    *version = Version::HTTP_11;
    // The sidecar itself sets the deadline for the next hop, so a caller cannot have it dropped.
    let listed: Vec<_> = members(headers, header::CONNECTION)
        .filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"))
        .filter_map(|name| HeaderName::from_bytes(name).ok())
        .filter(|name| *name != DEADLINE)
        .collect();
    for name in listed {
        headers.remove(name);
    }
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        headers.remove(name);
    }
}

/// As [`pass_on`], and then says again what still holds on the next hop.
pub fn pass_on_request(head: &mut Parts) {
    let is_chunked_get = head.method == Method::GET && head.headers.contains_key(header::TRANSFER_ENCODING);
    let takes_trailers =
        members(&head.headers, header::TE).any(|name| name.eq_ignore_ascii_case(b"trailers"));
    if head.version == Version::HTTP_10 {
        // HTTP/1.0 has no interim answers, so RFC 9110 has this header ignored.
        head.headers.remove(header::EXPECT);
    }
    pass_on(&mut head.version, &mut head.headers);
    if is_chunked_get {
        // Unless it is told, the client takes a GET of unknown length to have no body.
        head.headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    if takes_trailers {
        head.headers.insert(header::TE, HeaderValue::from_static("trailers"));
        head.headers.insert(header::CONNECTION, HeaderValue::from_static("te"));
    }
}

/// The answer to a request that needs another protocol, such as WebSocket. Offers of HTTP/2 and TLS are only
/// declined, because some clients add them to ordinary requests.
pub fn refuse_upgrade(method: &Method, headers: &HeaderMap) -> Option<Response> {
    let is_optional = |protocol: &[u8]| {
        let name = protocol.split(|byte| *byte == b'/').next().unwrap_or_default();
        ["", "h2c", "h2", "http", "tls"].iter().any(|optional| name.eq_ignore_ascii_case(optional.as_bytes()))
    };
    if method != Method::CONNECT && members(headers, header::UPGRADE).all(is_optional) {
        return None;
    }
    let detail = "The Fusebox sidecar cannot carry a WebSocket, another protocol upgrade or a CONNECT tunnel. Make \
                  this connection directly, without the sidecar.";
    Some(refusal(StatusCode::NOT_IMPLEMENTED, "upgrade", detail.into()))
}

/// The sidecar's own answer, in place of one that it could not get.
pub fn refusal(status: StatusCode, cause: &str, detail: String) -> Response {
    ([(REJECTED, cause)], Problem::new(status, cause, detail)).into_response()
}
