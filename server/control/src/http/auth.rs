//! Tells a handler which service a request is about.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use fusebox_domain::{Error, Result};

use super::Segments;
use crate::{app::App, registry::Live};

/// The service that a route's path names.
pub struct InService(pub Arc<Live>);

impl FromRequestParts<Arc<App>> for InService {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let path = Segments::from_request_parts(parts, app).await?;
        app.registry.service(path.get("env"), path.get("service")).map(Self)
    }
}
