//! Prepares a request or a response for its next hop.
//!
//! Some of a message's headers describe only the connection that it arrived on, so a proxy must not
//! forward them (RFC 9110, section 7.6.1). A request may also arrive in one version of HTTP and
//! leave in another, and then has to be translated (RFC 9113, section 8). Both of the sidecar's
//! proxies use this module.

use axum::{
    body::HttpBody,
    http::{
        HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version, header, request, response,
        uri::Authority,
    },
};
use fusebox_agent::http::{
    DEADLINE,
    proxy::{is_grpc, list_items},
};

use crate::upstream::BaseUrl;

/// How many headers a request or a response may have. Real servers send more than hyper's default
/// limit of 100.
pub const MAX_HEADERS: usize = 1000;
/// The limit on the size of an HTTP/2 message's headers. It is about what hyper allows in HTTP/1.
pub const MAX_HEADER_BYTES: u32 = 400 * 1024;
/// How many bytes of one HTTP/2 message's body may arrive before the sidecar reads them.
pub const STREAM_WINDOW: u32 = 256 * 1024;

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

/// Removes the standard hop-by-hop headers, and any others that `Connection` names.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named: Vec<_> = list_items(headers, header::CONNECTION)
        .filter(|name| !name.eq_ignore_ascii_case(b"keep-alive"))
        .filter_map(|name| HeaderName::from_bytes(name).ok())
        .collect();
    for name in named {
        // The sidecar itself sets the deadline for the next hop, so a caller cannot remove it.
        if name != DEADLINE {
            headers.remove(name);
        }
    }
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        headers.remove(name);
    }
}

/// Prepares an upstream's response for the caller.
pub fn prepare_response(head: &mut response::Parts) {
    // hyper changes this to the caller's version if that is not HTTP/1.1.
    head.version = Version::HTTP_11;
    remove_hop_by_hop(&mut head.headers);
    if head.status == StatusCode::SWITCHING_PROTOCOLS {
        add_websocket_headers(&mut head.headers);
    }
}

/// Whether a request opens a WebSocket.
pub fn is_websocket(head: &request::Parts) -> bool {
    head.version == Version::HTTP_11
        && head.method == Method::GET
        && list_items(&head.headers, header::UPGRADE)
            .any(|name| name.eq_ignore_ascii_case(b"websocket"))
}

fn add_websocket_headers(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}

/// Gives an HTTP/2 request the headers that it would have had in HTTP/1.1. This is done as soon as
/// it arrives, because a rate limit's key may be read from them.
pub fn translate_http2_headers(head: &mut request::Parts) {
    if head.version == Version::HTTP_2 {
        copy_authority_to_host(head);
        join_cookies(&mut head.headers);
    }
}

/// Prepares a caller's request for its upstream, and sets the version in which it is to be sent.
pub fn prepare_request(head: &mut request::Parts, body: &impl HttpBody, upstream: &BaseUrl) {
    if is_websocket(head) {
        remove_hop_by_hop(&mut head.headers);
        add_websocket_headers(&mut head.headers);
    } else if upstream.is_http2 || is_grpc(&head.headers) {
        prepare_http2_request(head);
    } else {
        prepare_http1_request(head, body);
    }
}

fn prepare_http2_request(head: &mut request::Parts) {
    head.version = Version::HTTP_2;
    remove_hop_by_hop(&mut head.headers);
    // The upstream's own name is sent as `:authority`, and a `Host` must not contradict that.
    head.headers.remove(header::HOST);
    head.headers.remove(header::EXPECT);
    // gRPC servers refuse a request without this.
    head.headers
        .insert(header::TE, HeaderValue::from_static("trailers"));
}

fn prepare_http1_request(head: &mut request::Parts, body: &impl HttpBody) {
    let needs_chunking = needs_chunking(head, body);
    let accepts_trailers =
        list_items(&head.headers, header::TE).any(|item| item.eq_ignore_ascii_case(b"trailers"));
    if head.version == Version::HTTP_10 {
        // HTTP/1.0 has no interim responses, so RFC 9110 says to ignore this header.
        head.headers.remove(header::EXPECT);
    }
    head.version = Version::HTTP_11;
    remove_hop_by_hop(&mut head.headers);

    if needs_chunking {
        // hyper removes any `Content-Length` from a request that has this header.
        head.headers.insert(
            header::TRANSFER_ENCODING,
            HeaderValue::from_static("chunked"),
        );
    }
    if accepts_trailers {
        head.headers
            .insert(header::TE, HeaderValue::from_static("trailers"));
        head.headers
            .insert(header::CONNECTION, HeaderValue::from_static("te"));
    }
}

/// Returns true if the body must be sent in chunks, and hyper would not choose that by itself.
fn needs_chunking(head: &request::Parts, body: &impl HttpBody) -> bool {
    if body.is_end_stream() {
        return false;
    }
    // hyper assumes that a GET of unknown length has no body.
    let is_get_of_unknown_length = head.method == Method::GET && body.size_hint().exact().is_none();
    // HTTP/2 can have trailers after a body of known length, but HTTP/1.1 cannot.
    let has_http2_trailers =
        head.version == Version::HTTP_2 && head.headers.contains_key(header::TRAILER);
    is_get_of_unknown_length || has_http2_trailers
}

/// HTTP/2 names the host in `:authority`, which takes precedence over any `Host` header.
fn copy_authority_to_host(head: &mut request::Parts) {
    let Some(authority) = head.uri.authority().map(Authority::as_str) else {
        return;
    };
    let host_and_port = authority
        .rsplit_once('@')
        .map_or(authority, |(_user, rest)| rest);
    if let Ok(host) = HeaderValue::from_str(host_and_port) {
        head.headers.insert(header::HOST, host);
    }
}

/// HTTP/2 lets each cookie have its own header, but an HTTP/1.1 server expects a single one.
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<&[u8]> = headers
        .get_all(header::COOKIE)
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(b"; ".as_slice()))
    {
        headers.insert(header::COOKIE, joined);
    }
}
