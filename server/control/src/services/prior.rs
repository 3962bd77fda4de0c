//! The changes that came shortly before a service's trouble.

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::State;
use fusebox_api::{Action, AuditEntry, Page};
use fusebox_domain::Result;
use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_telemetry::MINUTE;

use crate::{
    app::App,
    http::{Json, Query, auth::InService},
    paging::Paging,
};

const REACH: i64 = 30 * MINUTE;
const MOST_CALLEES: usize = 20;
const MOST_EACH: usize = 200;

/// What reached the service's instances, or those of its failing dependencies, in the 30 minutes before its present
/// condition began. Newest first.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/prior-changes", params(Paging), responses((status = 200, body = Page<AuditEntry>)))]
pub async fn list_prior_changes(
    State(app): State<Arc<App>>,
    InService(live): InService,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<AuditEntry>>> {
    let service = live.view(|view| view.service());
    let began = service.summary.health.since.unwrap_or(now()).0;
    let callees = BTreeSet::from_iter(
        service.failing_calls().map(|edge| &*edge.callee).filter(|it| *it != live.id.name.as_str()),
    );
    let callees = callees.into_iter().filter_map(|name| app.registry.find(&live.id.environment, name));
    let (db, mut changes) = (&mut *app.store.reader().await?, Vec::new());
    for it in Vec::from_iter(callees.take(MOST_CALLEES).chain([live.clone()])) {
        changes.extend(store::audit::of_service(db, &it.id, began - REACH..began, MOST_EACH).await?);
    }
    changes.retain(|it| it.revision.is_some() && it.action != Action::RegisterService);
    paging.of(changes, |it| format!("{:020}", u64::MAX - it.id)).map(Json)
}
