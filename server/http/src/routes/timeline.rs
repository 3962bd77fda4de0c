//! The routes that read a timeline, and add notes to it.

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use fusebox_api::{Done, NewTimelineNote, Timeline};
use fusebox_control::{
    commands::notes,
    queries::timeline::{self, TimelineQuery},
    writer::WriteRequest,
};
use fusebox_domain::{Error, Result};
use fusebox_shared::{Name, Time};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{ApiResult, Json, PathParams, Query, app::App};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct TimelineParams {
    /// Up to 50 services, with commas between them. The default is the whole environment.
    services: Option<String>,
    /// The default is an hour before `until`. The range lasts at most 31 days.
    #[param(inline)]
    since: Option<Time>,
    /// The default is now.
    #[param(inline)]
    until: Option<Time>,
}

async fn read(app: &App, path: &PathParams, params: TimelineParams) -> Result<Timeline> {
    let mut services = Vec::new();
    for name in params
        .services
        .iter()
        .flat_map(|names| names.split(','))
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        services.push(
            name.parse::<Name>()
                .map_err(|why| Error::invalid("services", why.to_string()))?,
        );
    }
    let query = TimelineQuery {
        services,
        since: params.since,
        until: params.until,
    };
    timeline::get(&app.writer, &app.telemetry, path.get("env"), query).await
}

/// Troubles, alerts, breakers, changes with their receipts, relief and notes, in order of time.
#[utoipa::path(get, path = "/api/v1/envs/{env}/timeline", params(TimelineParams), responses((status = 200, body = Timeline)))]
pub async fn get_timeline(
    State(app): State<App>,
    path: PathParams,
    Query(params): Query<TimelineParams>,
) -> ApiResult<Json<Timeline>> {
    Ok(Json(read(&app, &path, params).await?))
}

/// The same, as Markdown for a post-mortem.
#[utoipa::path(get, path = "/api/v1/envs/{env}/timeline/markdown", params(TimelineParams), responses((status = 200, content_type = "text/markdown", body = String)))]
pub async fn export_timeline(
    State(app): State<App>,
    path: PathParams,
    Query(params): Query<TimelineParams>,
) -> ApiResult<impl IntoResponse> {
    let text = read(&app, &path, params).await?.markdown(&app.url);
    Ok(([(CONTENT_TYPE, "text/markdown; charset=utf-8")], text))
}

/// Adds a note, such as the marker of a deploy, to the timeline and the charts.
#[utoipa::path(post, path = "/api/v1/envs/{env}/timeline/notes", responses((status = 200, body = Done)))]
pub async fn annotate(
    request: WriteRequest,
    path: PathParams,
    Json(note): Json<NewTimelineNote>,
) -> ApiResult<Json<Done>> {
    Ok(Json(notes::add(&request, path.get("env"), &note).await?))
}
