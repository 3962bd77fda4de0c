//! Engaging, changing and releasing overrides.
//!
//! A write sets a state and never toggles one. Overrides from several sources stand side by side.

mod moves;
mod unknown;

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{
    Action, ActiveOverride, AuditEntry, ChangeOverride, Flip, Override, OverridePage, Page, ReleaseOverride,
};
use fusebox_domain::{Error, Result, audit::Filter, overrides::rules};
use fusebox_shared::{lever::Control, time::spoken};
use fusebox_store as store;

pub use self::moves::{Move, save, save_all};
use crate::{
    app::App,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
    registry::Live,
    services::InService,
    writer::Change,
};

/// The overrides in force in an environment: overdue ones first, then the oldest.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/overrides",
    params(Paging),
    responses((status = 200, body = OverridePage))
)]
pub async fn list_overrides(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<OverridePage>> {
    let services = app.registry.services(&app.registry.environment(path.get("env"))?);
    let active = services.iter().flat_map(|live| {
        live.view(|view| view.current.overrides.iter().map(|held| view.active(held)).collect::<Vec<_>>())
    });
    let Json(Page { items, next }) = paging
        .of(active, |ActiveOverride { held, .. }| {
            format!("{} {:016} {}", u8::from(!held.overdue), held.engaged_at.0, held.id)
        })
        .map(Json)?;
    let unknown = services.iter().flat_map(|live| live.current().unknown_overrides()).collect();
    Ok(Json(OverridePage { items, next, unknown }))
}

/// Changes one override's share, its time, or what happens at expiry.
#[utoipa::path(
    patch,
    path = "/api/v1/envs/{env}/services/{service}/overrides/{override}",
    responses((status = 200, body = Flip))
)]
pub async fn change_override(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(wanted): Json<ChangeOverride>,
) -> Result<Json<Flip>> {
    let mut change = writer.begin().await?;
    let held = find_override(&mut change, &live, path.get("override"), wanted.version).await?;
    let (control, changed) = (held.control(), rules::change(&live.current(), &held, &wanted, change.now)?);
    let flip =
        save(&mut change, &live, Action::Change, &control, vec![held], Some(changed), wanted.reason.as_ref())
            .await?;
    change.commit(flip).await.map(Json)
}

/// Ends one override, and leaves any others on its control. It may be of a kind that only a newer release knows.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/overrides/{override}/release",
    responses((status = 200, body = Flip))
)]
pub async fn release_override(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(wanted): Json<ReleaseOverride>,
) -> Result<Json<Flip>> {
    let mut change = writer.begin().await?;
    let current = live.current();
    if let Some(carried) = current.carried.iter().find(|carried| carried.id == path.get("override")) {
        let flip = unknown::release(&mut change, &live, carried, &wanted).await?;
        return change.commit(flip).await.map(Json);
    }
    let held = find_override(&mut change, &live, path.get("override"), wanted.version).await?;
    let control = held.control();
    let flip =
        save(&mut change, &live, Action::Release, &control, vec![held], None, wanted.reason.as_ref()).await?;
    change.commit(flip).await.map(Json)
}

async fn find_override(change: &mut Change, live: &Live, id: &str, seen: Option<u64>) -> Result<Override> {
    match live.current().overrides.iter().find(|held| held.id == id) {
        Some(held) if seen.is_none_or(|version| version == held.version) => Ok(held.clone()),
        Some(held) => Err(moved_on(change, live, &held.control()).await?),
        None => match store::audit::ending_of(change.db(), &live.id, id).await? {
            Some(entry) => Err(Error::conflict("stale_version", who_did_what(&entry, change))),
            None => {
                Err(Error::not_found("unknown_override", format!("{} has no such override.", live.id.name)))
            }
        },
    }
}

/// The refusal for a caller whose picture of `control` is out of date.
pub async fn moved_on(change: &mut Change, live: &Live, control: &Control) -> Result<Error> {
    let (environment, service) = (Some(live.id.environment.clone()), Some(live.id.name.clone()));
    let filter = Filter { environment, service, target: Some(control.name.clone()), ..Filter::default() };
    let recent = store::audit::list(change.db(), &filter, false, i64::MAX, 16).await?;
    let last =
        recent.iter().find(|entry| entry.revision.is_some() && entry.control().as_ref() == Some(control));
    let what =
        last.map_or_else(|| format!("{control} is not as you saw it."), |entry| who_did_what(entry, change));
    Ok(Error::conflict("stale_version", format!("{what} It is now {}.", live.current().position(control))))
}

fn who_did_what(entry: &AuditEntry, change: &Change) -> String {
    format!("{} ago, {} {}.", spoken(change.now.since(entry.at)), entry.source.name, entry.deed())
}
