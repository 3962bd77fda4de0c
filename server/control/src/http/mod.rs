//! The HTTP API: every route with the permission that it needs, and the layers around them all.

mod assets;
mod auth;
mod connection;
pub mod cookies;
mod error;
mod extract;
pub mod frames;
pub mod freshness;
pub mod listener;
mod openapi;
mod probes;
mod query;
mod routes;
pub mod sse;
mod startup_guard;
pub mod tls;
mod writes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{DefaultBodyLimit, MatchedPath, Request},
    http::{HeaderValue, header},
    middleware::{Next, from_fn, from_fn_with_state},
    response::{IntoResponse, Response},
};
use fusebox_domain::{Error, ErrorKind, access::permissions::Permission};
use fusebox_shared::limits::{APPLY_BYTES, REPORT_BYTES, SNAPSHOT_BYTES};
use tower_http::{compression::CompressionLayer, csrf::CsrfLayer};
use utoipa_axum::routes;

use self::routes::{
    agents, alerts, audit, bulk, conflicts, destinations, environments, events, handoff, overrides, policies,
    ramp_down, rollouts, services, sessions, single_sign_on, targets, telemetry, tokens, users,
};
pub use self::{
    auth::{InService, until_refused},
    connection::Then,
    error::{ApiError, ApiResult},
    extract::{Json, Query, Segments, bytes},
    openapi::Routes,
    writes::{Pool, Writer},
};
use crate::app::App;

/// Longer than a write may take, so that a write's own answer comes first.
const LONGEST_REQUEST: Duration = Duration::from_secs(30);

pub fn routes(app: &Arc<App>) -> Routes {
    Routes::new(app)
        .public([
            routes!(probes::live),
            routes!(probes::started),
            routes!(probes::ready),
            routes!(openapi::openapi),
            routes!(policies::get_policy_schema),
            routes!(sessions::set_up),
            routes!(sessions::sign_in),
            routes!(single_sign_on::get_sign_in_ways),
            routes!(single_sign_on::start_single_sign_on),
            routes!(single_sign_on::finish_single_sign_on),
        ])
        .needing(
            Permission::RunAgent,
            Pool::Own,
            [
                routes!(agents::stream_snapshots),
                routes!(agents::acknowledge),
                routes!(agents::report),
                routes!(agents::sign_off),
            ],
        )
        .needing_up_to(SNAPSHOT_BYTES, Permission::RunAgent, Pool::Own, [routes!(conflicts::report_conflict)])
        .needing_up_to(
            alerts::MAX_GROUP_BYTES,
            Permission::SendAlerts,
            Pool::Own,
            [routes!(alerts::take_alerts)],
        )
        .needing(
            Permission::View,
            Pool::General,
            [
                routes!(sessions::get_session),
                routes!(sessions::sign_out),
                routes!(sessions::change_password),
                routes!(events::stream_events),
                routes!(audit::list_audit),
                routes!(environments::list_environments),
                routes!(services::list_services),
                routes!(services::get_service),
                routes!(services::list_instances),
                routes!(services::get_receipt),
                routes!(services::export_snapshot),
                routes!(telemetry::list_calls),
                routes!(telemetry::get_history),
                routes!(telemetry::get_metrics),
                routes!(overrides::list_overrides),
                routes!(policies::list_policies),
                routes!(policies::list_versions),
                routes!(policies::get_version),
                routes!(policies::export_version),
                routes!(policies::diff_versions),
                routes!(policies::get_observed),
                routes!(policies::get_effective_policy),
                routes!(rollouts::get_rollout),
                routes!(audit::list_prior_changes),
                routes!(bulk::list_brownouts),
                routes!(bulk::get_bulk),
                routes!(alerts::list_rules),
                routes!(handoff::get_handoff),
                routes!(handoff::export_handoff),
                routes!(handoff::list_handoffs),
                routes!(handoff::get_accepted_handoff),
                routes!(handoff::export_accepted_handoff),
            ],
        )
        .needing(
            Permission::Operate,
            Pool::Urgent,
            [
                routes!(overrides::engage_switch),
                routes!(overrides::release_switch),
                routes!(overrides::force_breaker_open),
                routes!(overrides::force_breaker_closed),
                routes!(overrides::release_breaker),
                routes!(overrides::stop_retries),
                routes!(overrides::release_retries),
                routes!(overrides::shed_priority),
                routes!(overrides::release_priority),
                routes!(overrides::change_override),
                routes!(overrides::release_override),
                routes!(services::retire_instance),
                routes!(conflicts::adopt_conflict),
                routes!(conflicts::discard_conflict),
                routes!(rollouts::pause_rollout),
                routes!(rollouts::roll_back),
                routes!(ramp_down::start_steps),
                routes!(ramp_down::stop_steps),
                routes!(bulk::engage_bulk),
                routes!(bulk::release_bulk),
                routes!(handoff::add_note),
                routes!(handoff::remove_note),
                routes!(handoff::accept_handoff),
            ],
        )
        // Files grow when they are written as JSON strings.
        .needing_up_to(
            2 * APPLY_BYTES,
            Permission::EditPolicies,
            Pool::General,
            [routes!(policies::apply_policies)],
        )
        .needing(
            Permission::EditPolicies,
            Pool::General,
            [
                routes!(rollouts::resume_rollout),
                routes!(rollouts::promote_rollout),
                routes!(rollouts::approve_rollout),
                routes!(rollouts::withdraw_rollout),
            ],
        )
        .needing(
            Permission::ManageEnvironments,
            Pool::General,
            [
                routes!(environments::create_environment),
                routes!(environments::change_environment),
                routes!(environments::delete_environment),
            ],
        )
        .needing(
            Permission::ManageIntegrations,
            Pool::General,
            [
                routes!(targets::list_targets),
                routes!(targets::add_target),
                routes!(targets::remove_target),
                routes!(alerts::add_rule),
                routes!(alerts::remove_rule),
                routes!(destinations::list_destinations),
                routes!(destinations::add_destination),
                routes!(destinations::test_destination),
                routes!(destinations::remove_destination),
            ],
        )
        .needing(
            Permission::ManageAccess,
            Pool::General,
            [
                routes!(users::list_users),
                routes!(users::create_user),
                routes!(users::change_user),
                routes!(tokens::list_tokens),
                routes!(tokens::create_token),
                routes!(tokens::revoke_token),
                routes!(users::finish_access_review),
            ],
        )
}

pub fn router(app: &Arc<App>, routes: Router<Arc<App>>) -> Router {
    let other_site = |_| {
        ApiError(Error::new(ErrorKind::Forbidden, "cross_site", "Another site cannot write here."))
            .into_response()
    };
    let wrong_method =
        async || Error::new(ErrorKind::WrongMethod, "wrong_method", "This route takes another method.");
    routes
        .method_not_allowed_fallback(wrong_method)
        .fallback(assets::serve)
        .layer(DefaultBodyLimit::max(REPORT_BYTES))
        .layer(CsrfLayer::new().with_rejection_response(other_site))
        .layer(from_fn_with_state(app.readiness.clone(), startup_guard::guard))
        .layer(from_fn(around))
        .layer(CompressionLayer::new())
        .with_state(app.clone())
}

/// Bounds a request, sets the headers that every answer has, and logs its route. A path can hold a secret.
async fn around(request: Request, next: Next) -> Response {
    let (began, method) = (Instant::now(), request.method().clone());
    let route = request.extensions().get::<MatchedPath>().cloned();
    let limit = writes::longer_limit(&request).unwrap_or(LONGEST_REQUEST);
    let too_slow = |_| {
        Error::unavailable("timed_out", format!("The request took over {} s.", limit.as_secs()))
            .into_response()
    };
    let mut response = tokio::time::timeout(limit, next.run(request)).await.unwrap_or_else(too_slow);

    let headers = response.headers_mut();
    headers.entry(header::CACHE_CONTROL).or_insert(HeaderValue::from_static("no-store"));
    headers.insert(header::CONTENT_SECURITY_POLICY, assets::CONTENT_SECURITY.clone());
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::REFERRER_POLICY, HeaderValue::from_static("same-origin"));
    let (route, status) = (route.as_ref().map(MatchedPath::as_str), response.status().as_u16());
    tracing::debug!(%method, route, status, ms = began.elapsed().as_millis() as u64, "answered");
    response
}
