//! Reading policies: their versions, the difference between two, and their schema.

use std::sync::Arc;

use axum::{extract::State, http::header, response::IntoResponse};
use fusebox_api::{CurrentPolicy, Diff, Page, PolicyText, Version, VersionSummary};
use fusebox_domain::{
    Result,
    model::current::{Current, Edition},
};
use fusebox_shared::policy;
use fusebox_store as store;
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{
    app::App,
    http::{Json, Query, Segments, auth::InService},
    paging::Paging,
    queries::policies::{edition, find},
};

/// Each service's stable version and candidate, by name.
#[utoipa::path(get, path = "/api/v1/envs/{env}/policies", params(Paging), responses((status = 200, body = Page<CurrentPolicy>)))]
pub async fn list_policies(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<CurrentPolicy>>> {
    let services = app.registry.services(&app.registry.environment(path.get("env"))?);
    let all = services.iter().map(|live| live.current()).filter(|current| current.latest().is_some());
    let Json(Page { items, next }) = paging.of(all, |current| current.id.name.to_string()).map(Json)?;
    let text = |it: &Arc<Edition>| PolicyText { version: it.version, text: it.written.text.clone() };
    let described = |current: &Arc<Current>| CurrentPolicy {
        service: current.id.name.clone(),
        stable: current.policy.as_ref().map(text),
        candidate: current.rollout.as_ref().map(|open| text(&open.candidate)),
    };
    Ok(Json(Page { items: items.iter().map(described).collect(), next }))
}

/// A service's policy versions, newest first.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions",
    params(Paging),
    responses((status = 200, body = Page<VersionSummary>))
)]
pub async fn list_versions(
    State(app): State<Arc<App>>,
    InService(live): InService,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<VersionSummary>>> {
    let (below, most) = paging.descending()?;
    let versions = store::policies::list(&mut *app.store.reader().await?, &live.id, below, most).await?;
    paging.cut(versions, |summary| summary.version.to_string()).map(Json)
}

/// One version, as it was written.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions/{version}",
    responses((status = 200, body = Version))
)]
pub async fn get_version(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
) -> Result<Json<Version>> {
    find(&mut *app.store.reader().await?, &live, path.parsed("version")?).await.map(Json)
}

/// One version, as a file.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions/{version}/text",
    responses((status = 200, content_type = "application/yaml", body = Object))
)]
pub async fn export_version(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
) -> Result<impl IntoResponse> {
    let Version { summary, text } =
        find(&mut *app.store.reader().await?, &live, path.parsed("version")?).await?;
    let file = format!("attachment; filename=\"{}-v{}.yaml\"", live.id.name, summary.version);
    Ok(([(header::CONTENT_TYPE, "application/yaml".into()), (header::CONTENT_DISPOSITION, file)], text))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Between {
    from: u64,
    to: u64,
}

/// The fields in which two versions differ.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/diff",
    params(Between),
    responses((status = 200, body = Diff))
)]
pub async fn diff_versions(
    State(app): State<Arc<App>>,
    InService(live): InService,
    Query(Between { from, to }): Query<Between>,
) -> Result<Json<Diff>> {
    let db = &mut *app.store.reader().await?;
    let (before, after) = (edition(db, &live, from).await?, edition(db, &live, to).await?);
    Ok(Json(Diff { from, to, changes: policy::diff(Some(&before.written.policy), &after.written.policy) }))
}

/// The JSON Schema of one policy document, for text editors.
#[utoipa::path(get, path = "/api/v1/policy.schema.json", responses((status = 200, body = Object)))]
pub async fn get_policy_schema() -> Json<serde_json::Value> {
    Json(policy::schema())
}
