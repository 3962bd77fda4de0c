//! Probes for an orchestrator.

use std::sync::Arc;

use axum::extract::State;

use super::{Error, Result};
use crate::app::App;

/// Whether the process answers. Never touches the store.
#[utoipa::path(get, path = "/livez", responses((status = 200, body = String)))]
pub async fn live() -> &'static str {
    "ok\n"
}

/// Whether the server can save changes.
///
/// While it cannot, it still serves the last snapshots to agents that reach it.
#[utoipa::path(get, path = "/readyz", responses((status = 200, body = String)))]
pub async fn ready(State(app): State<Arc<App>>) -> Result<&'static str> {
    if app.is_store_available() { Ok("ok\n") } else { Err(Error::store_unavailable()) }
}
