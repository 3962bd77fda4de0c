//! The audit log: what a change records, and reading it.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{AuditEntry, Page, Role};
use fusebox_domain::{Result, audit::Filter};
use fusebox_store as store;

use crate::{
    app::App,
    auth::caller::Caller,
    http::{Json, Query},
    paging::Paging,
};

/// Changes, newest first.
///
/// Only admins see those to users and tokens. A token that is limited to one environment sees only the changes there.
#[utoipa::path(get, path = "/api/v1/audit", params(Filter, Paging), responses((status = 200, body = Page<AuditEntry>)))]
pub async fn list_audit(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(mut filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AuditEntry>>> {
    if filter.environment.is_none() {
        filter.environment = caller.environment.clone();
    }
    if !caller.reaches(filter.environment.as_ref()) {
        return Err(caller.out_of_reach());
    }
    let (below, most) = paging.descending()?;
    let mut db = app.store.reader().await?;
    let entries = store::audit::list(&mut db, &filter, caller.role == Role::Admin, below, most).await?;
    paging.cut(entries, |entry| entry.id.to_string()).map(Json)
}
