//! A policy in use: what each instance runs, and the traffic that lint holds it against.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Effective, Observed};
use fusebox_domain::{Error, Result, views::View};
use fusebox_shared::{Name, policy::settings::Setting};

use crate::{
    app::App,
    http::{Json, Segments, auth::InService},
    telemetry::recent,
};

/// A service's rates and latencies over the last 10 minutes.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/observed", responses((status = 200, body = Observed)))]
pub async fn get_observed(State(app): State<Arc<App>>, InService(live): InService) -> Json<Observed> {
    Json(recent::read(&app.telemetry, &live).await.observed)
}

/// The settings that one instance runs, going by its last report.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/policy",
    responses((status = 200, body = Effective))
)]
pub async fn get_effective_policy(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
) -> Result<Json<Effective>> {
    let instance: Name = path.parsed("instance")?;
    let mut effective = live.view(|View { current, fleet, instant, .. }| {
        let namesakes = fleet.members().iter().filter(|(id, _)| id.name == instance);
        let Some((_, member)) = namesakes.max_by_key(|(_, member)| member.last_heard()) else {
            let known = fleet.members().keys().map(|id| id.name.as_str());
            return Err(Error::unknown("instance", &instance, &live.id.name, known));
        };
        let pins = member.status.iter().flat_map(|status| &status.emergency);
        let pins = pins.map(|(name, at)| Setting {
            field: name.to_string(),
            value: format!("{at}, by its emergency file"),
        });
        let obeyed = current.overrides.iter().filter(|held| member.obeys(held)).map(|held| Setting {
            field: held.control().to_string(),
            value: format!("{}, by {}", held.position(), held.source.name),
        });
        Ok(Effective {
            state: member.state(&current.revision, instant),
            version: member.status.as_ref().and_then(|status| status.policy_version),
            canary: current.is_canary(&instance),
            above: pins.chain(obeyed).collect(),
            settings: Vec::new(),
            instance,
        })
    })?;
    if let Some(version) = effective.version {
        effective.settings =
            crate::queries::policies::edition(&mut *app.store.reader().await?, &live, version)
                .await?
                .written
                .policy
                .settings();
    }
    Ok(Json(effective))
}
