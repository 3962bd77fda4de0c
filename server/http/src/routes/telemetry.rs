//! The routes that show traffic: live figures, incidents, history, and metrics for Prometheus.

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use fusebox_api::{Edge, History, Incident, Page};
use fusebox_control::{
    auth::Caller,
    paging::Paging,
    queries::{calls, history, history::HistoryQuery, incidents, metrics},
};
use fusebox_shared::{Time, labels::Label};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{ApiResult, InService, Json, PathParams, Query, app::App};

/// Every service's calls to each of its dependencies, over the last minute.
#[utoipa::path(get, path = "/api/v1/envs/{env}/calls", params(Paging), responses((status = 200, body = Page<Edge>)))]
pub async fn list_calls(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Edge>>> {
    Ok(Json(calls::list(&app.registry, path.get("env"), &paging)?))
}

/// What is going wrong now, worst first.
///
/// Each incident has a likely cause, the services that suffer from it, and a suggested next step.
#[utoipa::path(get, path = "/api/v1/envs/{env}/incidents", params(Paging), responses((status = 200, body = Page<Incident>)))]
pub async fn list_incidents(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Incident>>> {
    Ok(Json(incidents::list(
        &app.registry,
        path.get("env"),
        &paging,
    )?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryParams {
    /// The length of the range, from `1m` to `90d`. The default is `15m`.
    last: Option<String>,
    /// The end of the range. The default is now.
    #[param(inline)]
    until: Option<Time>,
    /// The dependency whose calls and breakers are wanted. The default is all of them together.
    dependency: Option<String>,
    /// If true, the range begins no earlier than the service's first data, and may have finer steps.
    fit: Option<bool>,
    /// A label, such as `region=eu`. The figures are then those of the instances that have it.
    #[serde(rename = "where")]
    #[param(inline)]
    label: Option<Label>,
}

/// A service's figures over time, with its breakers' states and its changes.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/history",
    params(HistoryParams),
    responses((status = 200, body = History))
)]
pub async fn get_history(
    State(app): State<App>,
    InService(service): InService,
    Query(HistoryParams {
        last,
        until,
        dependency,
        fit,
        label,
    }): Query<HistoryParams>,
) -> ApiResult<Json<History>> {
    let query = HistoryQuery {
        last,
        until,
        dependency: dependency.unwrap_or_default(),
        fit: fit.unwrap_or(false),
        label,
    };
    Ok(Json(
        history::get(&app.telemetry, &app.registry, &app.store, service, query).await?,
    ))
}

/// The fleet's figures, in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
pub async fn get_metrics(State(app): State<App>, caller: Caller) -> ApiResult<impl IntoResponse> {
    let text = metrics::render(app.writer.clone(), app.troubles.clone(), caller).await?;
    Ok((
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        text,
    ))
}
