//! Keeps requests away from the registry until the store has been read.
//!
//! While the registry is empty, every token would be refused and every service would be unknown.
//! The probes and the dashboard's files need no store, so they are let through.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use fusebox_control::readiness::Readiness;

use crate::ApiResult;

pub async fn guard(
    State(readiness): State<Arc<Readiness>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let needs_store =
        request.uri().path().starts_with("/api/") || request.uri().path() == "/metrics";
    if needs_store && readiness.check_started().is_err() {
        readiness.first_attempt().await;
        readiness.check_started()?;
    }
    Ok(next.run(request).await)
}
