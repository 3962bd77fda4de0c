//! The routes for applying and reading policies.

use axum::{
    extract::State,
    http::header,
    response::{IntoResponse, Response},
};
use fusebox_api::{
    Applied, Apply, CurrentPolicy, Diff, Effective, Observed, Page, Preview, Version,
    VersionSummary,
};
use fusebox_control::{
    commands,
    commands::policies::{Strictness, preview},
    paging::Paging,
    queries,
    telemetry::recent,
    writer::WriteRequest,
};
use fusebox_shared::policy;
use serde::Deserialize;
use tokio::task::block_in_place;
use utoipa::IntoParams;

use crate::{ApiError, ApiResult, InService, Json, PathParams, Query, app::App};

/// Stores each document of the files as its service's next version.
///
/// A mistake or a lint error in any document stores none. If a rollout or an engaged switch keeps
/// some services from taking their documents, the answer is 409 and names them, and its `applied`
/// says what became of the others.
#[utoipa::path(post, path = "/api/v1/envs/{env}/policies", responses((status = 200, body = Applied)))]
pub async fn apply_policies(
    State(app): State<App>,
    request: WriteRequest,
    path: PathParams,
    Json(apply): Json<Apply>,
) -> Response {
    let outcome = commands::policies::apply(&request, &app.telemetry, path.get("env"), apply).await;
    // The answer for thousands of services takes long to encode, even if it is a refusal.
    block_in_place(|| outcome.map(Json).map_err(ApiError).into_response())
}

/// What applying these files would change. It writes nothing, and needs no right to apply them.
#[utoipa::path(post, path = "/api/v1/envs/{env}/policies/diff", responses((status = 200, body = Preview)))]
pub async fn diff_policies(
    State(app): State<App>,
    request: WriteRequest,
    path: PathParams,
    Json(apply): Json<Apply>,
) -> ApiResult<Json<Preview>> {
    Ok(Json(
        preview(
            &request,
            &app.telemetry,
            path.get("env"),
            apply,
            Strictness::Diff,
        )
        .await?,
    ))
}

/// The same, after every check that an apply makes, including that of the caller's rights.
#[utoipa::path(post, path = "/api/v1/envs/{env}/policies/dry-run", responses((status = 200, body = Preview)))]
pub async fn dry_run_policies(
    State(app): State<App>,
    request: WriteRequest,
    path: PathParams,
    Json(apply): Json<Apply>,
) -> ApiResult<Json<Preview>> {
    Ok(Json(
        preview(
            &request,
            &app.telemetry,
            path.get("env"),
            apply,
            Strictness::DryRun,
        )
        .await?,
    ))
}

/// Each service's stable version and candidate, by name.
#[utoipa::path(get, path = "/api/v1/envs/{env}/policies", params(Paging), responses((status = 200, body = Page<CurrentPolicy>)))]
pub async fn list_policies(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<CurrentPolicy>>> {
    Ok(Json(queries::policies::list(
        &app.registry,
        path.get("env"),
        &paging,
    )?))
}

/// A service's policy versions, newest first.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions",
    params(Paging),
    responses((status = 200, body = Page<VersionSummary>))
)]
pub async fn list_versions(
    State(app): State<App>,
    InService(service): InService,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<VersionSummary>>> {
    Ok(Json(
        queries::policies::list_versions(&app.store, &service, &paging).await?,
    ))
}

/// One version, as it was written.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions/{version}",
    responses((status = 200, body = Version))
)]
pub async fn get_version(
    State(app): State<App>,
    InService(service): InService,
    path: PathParams,
) -> ApiResult<Json<Version>> {
    Ok(Json(
        queries::policies::get_version(&app.store, &service, path.parsed("version")?).await?,
    ))
}

/// One version, as a file.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions/{version}/text",
    responses((status = 200, content_type = "application/yaml", body = Object))
)]
pub async fn export_version(
    State(app): State<App>,
    InService(service): InService,
    path: PathParams,
) -> ApiResult<impl IntoResponse> {
    let Version { summary, text } =
        queries::policies::get_version(&app.store, &service, path.parsed("version")?).await?;
    let disposition = format!(
        "attachment; filename=\"{}-v{}.yaml\"",
        service.id.name, summary.version
    );
    Ok((
        [
            (header::CONTENT_TYPE, "application/yaml".into()),
            (header::CONTENT_DISPOSITION, disposition),
        ],
        text,
    ))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct DiffParams {
    from: u64,
    to: u64,
}

/// The settings and the lines in which two versions differ.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/diff",
    params(DiffParams),
    responses((status = 200, body = Diff))
)]
pub async fn diff_versions(
    State(app): State<App>,
    InService(service): InService,
    Query(DiffParams { from, to }): Query<DiffParams>,
) -> ApiResult<Json<Diff>> {
    Ok(Json(
        queries::policies::diff(&app.store, &service, from, to).await?,
    ))
}

/// A service's rates and latencies over the last 10 minutes.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/observed", responses((status = 200, body = Observed)))]
pub async fn get_observed(State(app): State<App>, InService(service): InService) -> Json<Observed> {
    Json(recent::read(&app.telemetry, &service).await.observed)
}

/// The settings that one instance runs, going by its last report.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/policy",
    responses((status = 200, body = Effective))
)]
pub async fn get_effective_policy(
    State(app): State<App>,
    InService(service): InService,
    path: PathParams,
) -> ApiResult<Json<Effective>> {
    Ok(Json(
        queries::policies::effective(&app.store, &service, path.parsed("instance")?).await?,
    ))
}

/// The JSON Schema of one policy document, for text editors.
#[utoipa::path(get, path = "/api/v1/policy.schema.json", responses((status = 200, body = Object)))]
pub async fn get_policy_schema() -> Json<serde_json::Value> {
    Json(policy::schema())
}
