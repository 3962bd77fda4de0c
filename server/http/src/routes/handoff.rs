//! The routes that read, export, annotate and accept handoffs.

use axum::{extract::State, http::header, response::IntoResponse};
use fusebox_api::{Accept, Acceptance, Done, Handoff, NewNote, Note, Page, Why, handoff_markdown};
use fusebox_control::{
    commands, paging::Paging, queries, queries::handoff::Coverage, writer::WriteRequest,
};
use fusebox_shared::{Name, time::Lifetime};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::{ApiResult, Json, PathParams, Query, app::App};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct NextShift {
    /// The next shift's length. The default is `12h`.
    #[param(inline)]
    shift: Option<Lifetime>,
    /// The team whose handoff is wanted. The default is that of the whole environment.
    #[param(inline)]
    team: Option<Name>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct OfTeam {
    /// The team whose handoff is wanted. The default is that of the whole environment.
    #[param(inline)]
    team: Option<Name>,
}

/// Returns the report of the shift in progress.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/handoff",
    params(NextShift),
    responses((status = 200, body = Handoff))
)]
pub async fn get_handoff(
    State(app): State<App>,
    path: PathParams,
    Query(next): Query<NextShift>,
) -> ApiResult<Json<Handoff>> {
    let coverage = Coverage::find(&app.registry, path.get("env"), next.team.as_ref())?;
    let handoff = queries::handoff::current(
        &app.store,
        &app.registry,
        &app.handoff_cache,
        &coverage,
        next.shift,
    )
    .await?;
    Ok(Json(handoff))
}

/// Returns the report of the shift in progress as a Markdown file.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/handoff/markdown",
    params(NextShift),
    responses((status = 200, body = String, content_type = "text/markdown"))
)]
pub async fn export_handoff(
    State(app): State<App>,
    path: PathParams,
    Query(next): Query<NextShift>,
) -> ApiResult<impl IntoResponse> {
    let coverage = Coverage::find(&app.registry, path.get("env"), next.team.as_ref())?;
    let handoff = queries::handoff::current(
        &app.store,
        &app.registry,
        &app.handoff_cache,
        &coverage,
        next.shift,
    )
    .await?;
    Ok(markdown_file(&handoff, &app.url))
}

/// Lists the accepted handoffs, newest first.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/handoffs",
    params(OfTeam, Paging),
    responses((status = 200, body = Page<Acceptance>))
)]
pub async fn list_handoffs(
    State(app): State<App>,
    path: PathParams,
    Query(OfTeam { team }): Query<OfTeam>,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<Acceptance>>> {
    let coverage = Coverage::find(&app.registry, path.get("env"), team.as_ref())?;
    Ok(Json(
        queries::handoff::list_accepted(&app.store, &coverage, &paging).await?,
    ))
}

/// Returns a handoff as it was when it was accepted.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/handoffs/{number}",
    responses((status = 200, body = Handoff))
)]
pub async fn get_accepted_handoff(
    State(app): State<App>,
    path: PathParams,
) -> ApiResult<Json<Handoff>> {
    let environment = app.registry.environment(path.get("env"))?;
    let handoff =
        queries::handoff::accepted(&app.store, &environment, path.parsed("number")?).await?;
    Ok(Json(handoff))
}

/// Returns an accepted handoff as a Markdown file.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/handoffs/{number}/markdown",
    responses((status = 200, body = String, content_type = "text/markdown"))
)]
pub async fn export_accepted_handoff(
    State(app): State<App>,
    path: PathParams,
) -> ApiResult<impl IntoResponse> {
    let environment = app.registry.environment(path.get("env"))?;
    let handoff =
        queries::handoff::accepted(&app.store, &environment, path.parsed("number")?).await?;
    Ok(markdown_file(&handoff, &app.url))
}

/// Adds a note to the handoff of the shift in progress.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/handoff/notes",
    responses((status = 200, body = Note))
)]
pub async fn add_note(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<NewNote>,
) -> ApiResult<Json<Note>> {
    Ok(Json(
        commands::handoff::add_note(&request, path.get("env"), &wanted).await?,
    ))
}

/// Removes one of your own notes. An admin can remove anyone's. The audit log keeps the note.
#[utoipa::path(
    delete,
    path = "/api/v1/envs/{env}/handoff/notes/{note}",
    responses((status = 200, body = Done))
)]
pub async fn remove_note(request: WriteRequest, path: PathParams) -> ApiResult<Json<Done>> {
    let id = path.get("note");
    Ok(Json(
        commands::handoff::remove_note(&request, path.get("env"), id).await?,
    ))
}

/// Accepts the handoff, with a decision on each override.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/handoff/accept",
    responses((status = 200, body = Handoff))
)]
pub async fn accept_handoff(
    State(app): State<App>,
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<Accept>,
) -> ApiResult<Json<Handoff>> {
    Ok(Json(
        commands::handoff::accept(&request, &app.handoff_cache, path.get("env"), &wanted).await?,
    ))
}

/// Confirms that the owners of a service know that someone broke glass, which takes it out of their
/// handoff.
///
/// The id is what follows `glass/` in the key of the handoff's item.
#[utoipa::path(post, path = "/api/v1/envs/{env}/broken-glass/{glass}/acknowledge", responses((status = 200, body = Done)))]
pub async fn acknowledge_glass(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    let (environment, id) = (path.get("env"), path.get("glass"));
    Ok(Json(
        commands::handoff::acknowledge_glass(&request, environment, id, why.reason.as_ref())
            .await?,
    ))
}

fn markdown_file(handoff: &Handoff, dashboard_url: &str) -> impl IntoResponse + use<> {
    let suffix = match &handoff.accepted {
        Some(acceptance) => acceptance.number.to_string(),
        None => "draft".into(),
    };
    let disposition = format!(
        "attachment; filename=\"handoff-{}-{suffix}.md\"",
        handoff.environment
    );
    let headers = [
        (
            header::CONTENT_TYPE,
            "text/markdown; charset=utf-8".to_owned(),
        ),
        (header::CONTENT_DISPOSITION, disposition),
    ];
    (headers, handoff_markdown::of(handoff, dashboard_url))
}
