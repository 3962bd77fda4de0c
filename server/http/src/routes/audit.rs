//! The routes that read the audit log.

use axum::extract::State;
use fusebox_api::{AuditEntry, Page};
use fusebox_control::{auth::Caller, paging::Paging, queries};
use fusebox_domain::audit::Filter;

use crate::{ApiResult, InService, Json, Query, app::App};

/// Changes, newest first.
///
/// Only admins see those to users and tokens. A token that is limited to one environment sees only
/// the changes there.
#[utoipa::path(get, path = "/api/v1/audit", params(Filter, Paging), responses((status = 200, body = Page<AuditEntry>)))]
pub async fn list_audit(
    State(app): State<App>,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<AuditEntry>>> {
    Ok(Json(
        queries::audit::list(&app.store, &caller, filter, &paging).await?,
    ))
}

/// What reached the service's instances, or those of its failing dependencies, in the 30 minutes
/// before its present condition began. Newest first.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/prior-changes", params(Paging), responses((status = 200, body = Page<AuditEntry>)))]
pub async fn list_prior_changes(
    State(app): State<App>,
    InService(service): InService,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<AuditEntry>>> {
    Ok(Json(
        queries::audit::list_prior_changes(&app.registry, &app.store, &service, &paging).await?,
    ))
}
