//! The HTTP API of the control plane, and the dashboard's files.
//!
//! [`routes`] lists every route with the permission that it needs. A handler only reads its request
//! and calls a use case of `fusebox-control`. [`router`] adds the layers that all requests pass.

mod app;
mod assets;
mod auth;
mod connection;
pub mod cookies;
mod error;
mod extract;
pub mod frames;
pub mod freshness;
mod layers;
pub mod listener;
mod openapi;
mod query;
pub mod routes;
pub mod sse;
mod startup_guard;

mod writes;

use std::time::Duration;

pub use app::App;
pub use auth::{InService, until_refused};
pub use error::{ApiError, ApiResult};
pub use extract::{Json, PathParams, Query, bytes};
use fusebox_domain::access::permissions::Permission;
use fusebox_shared::limits::{APPLY_BYTES, SNAPSHOT_BYTES};
pub use layers::router;
pub use openapi::Routes;
use routes::{
    agents, alerts, audit, bulk, conflicts, destinations, environments, events, handoff, overrides,
    policies, probes, ramp_down, relays, retirement, rollouts, services, sessions, single_sign_on,
    targets, teams, telemetry, timeline, tokens, users,
};
use utoipa_axum::routes;
pub use writes::Pool;

/// Longer than a write may take, so that a write's own answer comes first.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

pub fn routes(app: &App) -> Routes {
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
        .requiring(
            Permission::RunAgent,
            Pool::Own,
            [
                routes!(agents::stream_snapshots),
                routes!(agents::acknowledge),
                routes!(agents::report),
                routes!(agents::ask_for_shares),
                routes!(agents::sign_off),
                routes!(relays::stream_environment),
            ],
        )
        .requiring_up_to(
            SNAPSHOT_BYTES,
            Permission::RunAgent,
            Pool::Own,
            [routes!(conflicts::report_conflict)],
        )
        .requiring_up_to(
            3 * SNAPSHOT_BYTES,
            Permission::RunAgent,
            Pool::Own,
            [routes!(relays::take_batch)],
        )
        .requiring_up_to(
            alerts::MAX_GROUP_BYTES,
            Permission::SendAlerts,
            Pool::Own,
            [routes!(alerts::take_alerts)],
        )
        .requiring(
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
                routes!(services::list_switches),
                routes!(services::list_instances),
                routes!(services::get_receipt),
                routes!(services::export_snapshot),
                routes!(telemetry::list_calls),
                routes!(telemetry::list_incidents),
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
                routes!(rollouts::review_rollout),
                routes!(audit::list_prior_changes),
                routes!(bulk::list_brownouts),
                routes!(bulk::get_bulk),
                routes!(bulk::list_callers),
                routes!(teams::list_teams),
                routes!(retirement::list_retired),
                routes!(timeline::get_timeline),
                routes!(timeline::export_timeline),
                routes!(alerts::list_rules),
                routes!(handoff::get_handoff),
                routes!(handoff::export_handoff),
                routes!(handoff::list_handoffs),
                routes!(handoff::get_accepted_handoff),
                routes!(handoff::export_accepted_handoff),
            ],
        )
        .requiring(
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
                routes!(bulk::open_callers_breakers),
                routes!(bulk::stop_callers_retries),
                routes!(handoff::acknowledge_glass),
                routes!(handoff::add_note),
                routes!(handoff::remove_note),
                routes!(handoff::accept_handoff),
                routes!(timeline::annotate),
            ],
        )
        // Files grow when they are written as JSON strings.
        .requiring_up_to(
            2 * APPLY_BYTES,
            Permission::EditPolicies,
            Pool::General,
            [
                routes!(policies::apply_policies),
                routes!(policies::dry_run_policies),
            ],
        )
        .requiring_up_to(
            2 * APPLY_BYTES,
            Permission::View,
            Pool::General,
            [routes!(policies::diff_policies)],
        )
        .requiring(
            Permission::EditPolicies,
            Pool::General,
            [
                routes!(rollouts::resume_rollout),
                routes!(rollouts::promote_rollout),
                routes!(rollouts::approve_rollout),
                routes!(rollouts::withdraw_rollout),
                routes!(retirement::retire_service),
                routes!(retirement::restore_service),
                routes!(retirement::rename_service),
            ],
        )
        .requiring(
            Permission::ManageEnvironments,
            Pool::General,
            [
                routes!(environments::create_environment),
                routes!(environments::change_environment),
                routes!(environments::delete_environment),
            ],
        )
        .requiring(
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
        .requiring(
            Permission::ManageAccess,
            Pool::General,
            [
                routes!(users::list_users),
                routes!(users::create_user),
                routes!(users::change_user),
                routes!(teams::create_team),
                routes!(teams::delete_team),
                routes!(teams::list_grants),
                routes!(teams::add_grant),
                routes!(teams::remove_grant),
                routes!(tokens::list_tokens),
                routes!(tokens::create_token),
                routes!(tokens::revoke_token),
                routes!(users::finish_access_review),
            ],
        )
}
