//! The routes that engage an override on a control, or end all those on it.

use fusebox_api::{Action, Engage, Flip, Override, ReleaseAll};
use fusebox_domain::{Error, Result, overrides::rules};
use fusebox_shared::{
    lever::{Control, Lever, OverrideKind},
    priority::Priority,
};

use crate::{
    commands::overrides::{moved_on, save},
    http::{Json, Segments, Writer},
    registry::Live,
    services::InService,
};

macro_rules! route {
    ($(#[$doc:meta])* $handler:ident, $path:literal, $body:ty, $act:ident($segment:literal, $($argument:expr),+)) => {
        $(#[$doc])*
        #[utoipa::path(post, path = $path, request_body = $body, responses((status = 200, body = Flip)))]
        pub async fn $handler(
            writer: Writer,
            service: InService,
            path: Segments,
            Json(wanted): Json<$body>,
        ) -> Result<Json<Flip>> {
            $act(writer, service, path.get($segment), $($argument),+, wanted).await
        }
    };
}

route! {
    /// Engages a switch, in place of any override that the caller already has on it.
    engage_switch, "/api/v1/envs/{env}/services/{service}/switches/{switch}/engage",
    Engage, engage("switch", None)
}
route! {
    /// Ends every override on a switch.
    release_switch, "/api/v1/envs/{env}/services/{service}/switches/{switch}/release",
    ReleaseAll, release("switch", Lever::Switch)
}
route! {
    /// Refuses every call to a dependency, on every instance.
    force_breaker_open, "/api/v1/envs/{env}/services/{service}/breakers/{dependency}/open",
    Engage, engage("dependency", Some(OverrideKind::ForceOpen))
}
route! {
    /// Lets calls to a dependency through whatever its breakers have measured. It cannot be held past its time.
    force_breaker_closed, "/api/v1/envs/{env}/services/{service}/breakers/{dependency}/close",
    Engage, engage("dependency", Some(OverrideKind::ForceClosed))
}
route! {
    /// Ends every override on a dependency's breaker.
    release_breaker, "/api/v1/envs/{env}/services/{service}/breakers/{dependency}/release",
    ReleaseAll, release("dependency", Lever::Breaker)
}
route! {
    /// Stops a dependency's retries and hedges.
    stop_retries, "/api/v1/envs/{env}/services/{service}/retries/{dependency}/stop",
    Engage, engage("dependency", Some(OverrideKind::StopRetries))
}
route! {
    /// Ends every override on a dependency's retries.
    release_retries, "/api/v1/envs/{env}/services/{service}/retries/{dependency}/release",
    ReleaseAll, release("dependency", Lever::Retries)
}
route! {
    /// Refuses inbound requests of this priority and the less important ones.
    shed_priority, "/api/v1/envs/{env}/services/{service}/priorities/{priority}/shed",
    Engage, engage("priority", Some(OverrideKind::Shed))
}
route! {
    /// Ends every override that sheds from this priority.
    release_priority, "/api/v1/envs/{env}/services/{service}/priorities/{priority}/release",
    ReleaseAll, release("priority", Lever::Priority)
}

/// A switch takes its `kind` from the policy.
async fn engage(
    writer: Writer,
    InService(live): InService,
    name: &str,
    kind: Option<OverrideKind>,
    wanted: Engage,
) -> Result<Json<Flip>> {
    let mut change = writer.begin().await?;
    let control = find(&live, kind.map_or(Lever::Switch, OverrideKind::lever), name)?;
    let (kind, warnings) = live.view(|view| match kind {
        None => {
            let switch = view.switch(&control.name);
            (switch.kind.into(), switch.warnings())
        }
        Some(kind @ OverrideKind::Shed) => (kind, view.inbound().warnings(&control.name)),
        Some(kind) => (kind, view.dependency(&control.name).warnings(kind)),
    });
    let (engaged, replaced) =
        rules::engage(&live.current(), kind, &control.name, &change.source, &wanted, change.now)?;
    // A handoff can leave one person with several.
    let is_also_own = |held: &&Override| held.source == change.source && held.id != engaged.id;
    let ended = live.current().overrides_on(&control).filter(is_also_own).cloned().chain(replaced).collect();
    let mut flip =
        save(&mut change, &live, Action::Engage, &control, ended, Some(engaged), Some(&wanted.reason))
            .await?;
    flip.warnings.extend(warnings);
    change.commit(flip).await.map(Json)
}

async fn release(
    writer: Writer,
    InService(live): InService,
    name: &str,
    lever: Lever,
    wanted: ReleaseAll,
) -> Result<Json<Flip>> {
    let mut change = writer.begin().await?;
    let control = find(&live, lever, name)?;
    let held: Vec<_> = live.current().overrides_on(&control).cloned().collect();
    if wanted.seen.is_some_and(|seen| !rules::as_seen(&held, &seen)) {
        return Err(moved_on(&mut change, &live, &control).await?);
    }
    let mut flip =
        save(&mut change, &live, Action::Release, &control, held, None, wanted.reason.as_ref()).await?;
    // Whether an override of an unknown kind acts on this control cannot be told, so it stays.
    for unknown in live.current().unknown_overrides() {
        if unknown.target == name {
            flip.warnings.push(unknown.sentence);
        }
    }
    change.commit(flip).await.map(Json)
}

pub fn find(live: &Live, lever: Lever, name: &str) -> Result<Control> {
    // Spares a flip the walk through every agent's switches.
    if let Some(declared) =
        name.parse().ok().filter(|_| lever == Lever::Switch && live.current().declared(name).is_some())
    {
        return Ok(lever.on(&declared));
    }
    let priorities: Vec<_> = Priority::ALL.iter().map(|priority| priority.name()).collect();
    live.view(|view| {
        let (what, known) = match lever {
            Lever::Switch => ("switch", view.switch_names()),
            Lever::Breaker | Lever::Retries => ("dependency", view.dependency_names()),
            Lever::Priority => ("priority", priorities.iter().collect()),
        };
        let unknown = || Error::unknown(what, name, &live.id.name, known.iter().map(|name| name.as_str()));
        known.iter().find(|known| known.as_str() == name).map(|name| lever.on(name)).ok_or_else(unknown)
    })
}
