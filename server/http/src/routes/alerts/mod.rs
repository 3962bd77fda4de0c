//! Alertmanager's webhook, and the routes that manage the rules which act on its alerts.

mod body;

use axum::extract::{Request, State};
use fusebox_api::{AlertRule, Alerts, AlertsTaken, Done, NewAlertRule, Page, Why};
use fusebox_control::{
    auth::Caller, commands::alerts, paging::Paging, queries::alert_rules, writer::WriteRequest,
};

pub use self::body::MAX_GROUP_BYTES;
use crate::{ApiResult, Json, PathParams, Query, app::App};

/// Takes a group of alerts from Alertmanager, and engages the brownout of each matching rule.
///
/// A group may have up to 64 MiB.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/alerts",
    request_body = Alerts,
    responses((status = 200, body = AlertsTaken))
)]
pub async fn take_alerts(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    request: Request,
) -> ApiResult<Json<AlertsTaken>> {
    let environment = app.registry.environment(path.get("env"))?;
    let group = body::read(request).await?;
    Ok(Json(
        alerts::receive(&app.writer, caller, environment, group).await?,
    ))
}

/// Lists an environment's alert rules, by name.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/alert-rules",
    params(Paging),
    responses((status = 200, body = Page<AlertRule>))
)]
pub async fn list_rules(
    State(app): State<App>,
    path: PathParams,
    Query(paging): Query<Paging>,
) -> ApiResult<Json<Page<AlertRule>>> {
    Ok(Json(
        alert_rules::list(&app.store, &app.registry, path.get("env"), &paging).await?,
    ))
}

/// Lets alerts with certain labels engage one brownout.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/alert-rules",
    responses((status = 200, body = AlertRule))
)]
pub async fn add_rule(
    request: WriteRequest,
    path: PathParams,
    Json(wanted): Json<NewAlertRule>,
) -> ApiResult<Json<AlertRule>> {
    Ok(Json(
        alerts::add_rule(&request, path.get("env"), wanted).await?,
    ))
}

/// Removes a rule. An override that it has engaged stays until its time is up.
#[utoipa::path(
    delete,
    path = "/api/v1/envs/{env}/alert-rules/{rule}",
    responses((status = 200, body = Done))
)]
pub async fn remove_rule(
    request: WriteRequest,
    path: PathParams,
    Json(why): Json<Why>,
) -> ApiResult<Json<Done>> {
    Ok(Json(
        alerts::remove_rule(
            &request,
            path.get("env"),
            path.get("rule"),
            why.reason.as_ref(),
        )
        .await?,
    ))
}
