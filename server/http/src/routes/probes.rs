//! The routes that tell an orchestrator whether this server is alive and whether it is ready.

use axum::extract::State;

use crate::{ApiResult, app::App};

/// Whether the process answers. Never touches the store.
#[utoipa::path(get, path = "/livez", responses((status = 200, body = String)))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Whether the server has read its store, and so has snapshots to serve.
///
/// Once it has, this stays 200 even while the store is down. It is the probe for a load balancer.
#[utoipa::path(get, path = "/startupz", responses((status = 200, body = String)))]
pub async fn started(State(app): State<App>) -> ApiResult<&'static str> {
    app.readiness.check_started()?;
    Ok("ok\n")
}

/// Whether the server can save changes, holds its lease and runs all its jobs. A refusal says which
/// it does not.
///
/// While it is not ready, it still serves the last snapshots to agents that reach it.
#[utoipa::path(get, path = "/readyz", responses((status = 200, body = String)))]
pub async fn ready(State(app): State<App>) -> ApiResult<&'static str> {
    app.readiness.check()?;
    Ok("ok\n")
}
