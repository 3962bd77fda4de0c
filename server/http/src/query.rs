//! Refuses query parameters that a route does not have, so that a misspelt filter does not return
//! everything.
//!
//! A route's parameters are those that the OpenAPI document lists for it.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    middleware::{Next, from_fn_with_state},
    response::Response,
    routing::MethodRouter,
};
use fusebox_api::Role;
use fusebox_domain::Error;
use fusebox_shared::{
    name::suggestion,
    text::{quoted, truncate},
};
use serde_json::{Value, json};
use utoipa::openapi::path::Paths;

use crate::{ApiResult, app::App};

/// Other programs decide what is sent to these routes. Newer agents, Alertmanager, identity
/// providers and load balancers may add parameters, and refusing them would stop delivery or
/// signing in.
fn tolerates_additions(path: &str, role: Option<Role>) -> bool {
    matches!(role, Some(Role::Agent | Role::Alerter))
        || matches!(path, "/livez" | "/readyz" | "/startupz")
        || path.starts_with("/api/v1/oidc/")
}

/// Guards `handler`, which serves the operations in `paths`.
pub fn refusing_unknown(
    paths: &Paths,
    role: Option<Role>,
    handler: MethodRouter<App>,
) -> MethodRouter<App> {
    let mut known = Vec::new();
    for (path, item) in &paths.paths {
        if tolerates_additions(path, role) {
            return handler;
        }
        for operation in [&item.get, &item.post, &item.put, &item.patch, &item.delete]
            .into_iter()
            .flatten()
        {
            for parameter in operation.parameters.iter().flatten() {
                let parameter: Value = json!(parameter);
                if parameter["in"] == "query" {
                    known.extend(parameter["name"].as_str().map(String::from));
                }
            }
        }
    }
    handler.route_layer(from_fn_with_state(Arc::new(known), check))
}

async fn check(
    State(known): State<Arc<Vec<String>>>,
    request: Request,
    next: Next,
) -> ApiResult<Response> {
    let query = request.uri().query().unwrap_or_default();
    let unknown = form_urlencoded::parse(query.as_bytes())
        .map(|(name, _)| name.into_owned())
        .find(|name| !known.contains(name));
    let Some(name) = unknown else {
        return Ok(next.run(request).await);
    };
    let known: Vec<_> = known.iter().map(String::as_str).collect();
    let remedy = if known.is_empty() {
        "this route takes none".into()
    } else {
        suggestion(&name, &known)
    };
    let detail = format!("{} is not a query parameter here: {remedy}", quoted(&name));
    Err(Error::invalid(&truncate(&name, 200), detail).into())
}
