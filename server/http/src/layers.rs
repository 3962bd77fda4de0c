//! Wraps the routes in the layers that every request passes: tracing, limits and security headers.

use std::time::Duration;

use axum::{
    Router,
    extract::{DefaultBodyLimit, MatchedPath, Request},
    http::{HeaderValue, header},
    middleware::{Next, from_fn, from_fn_with_state},
    response::{IntoResponse, Response},
};
use fusebox_domain::{Error, ErrorKind};
use fusebox_shared::limits::REPORT_BYTES;
use tower_http::{
    compression::CompressionLayer,
    csrf::CsrfLayer,
    request_id::{MakeRequestUuid, PropagateRequestIdLayer, RequestId, SetRequestIdLayer},
    trace::TraceLayer,
};
use tracing::Span;

use crate::{ApiError, REQUEST_TIMEOUT, app::App, assets, startup_guard, writes};

/// A caller may choose its request's id, so only this much of it goes into the log.
const MAX_LOGGED_ID_CHARS: usize = 128;

pub fn router(app: &App, routes: Router<App>) -> Router {
    let other_site = |_| {
        ApiError(Error::new(
            ErrorKind::Forbidden,
            "cross_site",
            "Another site cannot write here.",
        ))
        .into_response()
    };
    let wrong_method = async || {
        ApiError(Error::new(
            ErrorKind::WrongMethod,
            "wrong_method",
            "This route takes another method.",
        ))
    };
    let trace = TraceLayer::new_for_http()
        .make_span_with(request_span)
        .on_request(())
        .on_response(log_response)
        .on_body_chunk(())
        .on_eos(())
        .on_failure(());
    // A request meets these layers from the last to the first.
    routes
        .method_not_allowed_fallback(wrong_method)
        .fallback(assets::serve)
        .layer(DefaultBodyLimit::max(REPORT_BYTES))
        .layer(CsrfLayer::new().with_rejection_response(other_site))
        .layer(from_fn_with_state(
            app.readiness.clone(),
            startup_guard::guard,
        ))
        .layer(from_fn(limit_time_and_set_headers))
        .layer(CompressionLayer::new())
        .layer(trace)
        .layer(PropagateRequestIdLayer::x_request_id())
        .layer(SetRequestIdLayer::x_request_id(MakeRequestUuid))
        .with_state(app.clone())
}

/// Every line that is logged for a request carries this span's fields. It names the route and not
/// the path, because a path can hold a secret.
fn request_span(request: &Request) -> Span {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map(MatchedPath::as_str);
    // A span is entered for each event that its response sends, which slows a change on its way to
    // thousands of agents.
    if route.is_some_and(|route| route.ends_with("/stream")) {
        return tracing::debug_span!("request", route);
    }
    let id = request
        .extensions()
        .get::<RequestId>()
        .and_then(|id| id.header_value().to_str().ok());
    let id = id.map(|id| &id[..id.len().min(MAX_LOGGED_ID_CHARS)]);
    tracing::info_span!("request", method = %request.method(), route, id)
}

fn log_response<B>(response: &Response<B>, latency: Duration, _: &Span) {
    tracing::debug!(
        status = response.status().as_u16(),
        ms = latency.as_millis() as u64,
        "answered"
    );
}

async fn limit_time_and_set_headers(request: Request, next: Next) -> Response {
    let limit = writes::longer_limit(&request).unwrap_or(REQUEST_TIMEOUT);
    let too_slow = |_| {
        let detail = format!("The request took over {} s.", limit.as_secs());
        ApiError(Error::unavailable("timed_out", detail)).into_response()
    };
    let mut response = tokio::time::timeout(limit, next.run(request))
        .await
        .unwrap_or_else(too_slow);

    let headers = response.headers_mut();
    headers
        .entry(header::CACHE_CONTROL)
        .or_insert(HeaderValue::from_static("no-store"));
    headers.insert(
        header::CONTENT_SECURITY_POLICY,
        assets::CONTENT_SECURITY.clone(),
    );
    headers.insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    headers.insert(
        header::REFERRER_POLICY,
        HeaderValue::from_static("same-origin"),
    );
    response
}
