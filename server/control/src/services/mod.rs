//! Services, their instances and their receipts.

pub mod prior;

use std::sync::Arc;

use axum::{
    extract::{FromRequestParts, State},
    http::request::Parts,
};
use fusebox_api::{
    Action, Done, Instance, InstanceState, Page, Receipt, Service, ServiceSummary, Subject, Why,
};
use fusebox_domain::{Error, Result, audit::Deed, ids::AgentId};
use fusebox_shared::{Name, protocol::Snapshot};
use fusebox_store as store;

use crate::{
    app::App,
    cluster::message::Word,
    http::{Json, Query, Segments, Writer, auth::InService},
    paging::Paging,
    queries::services::receipt,
};

/// An environment's services, by name.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services",
    params(Paging),
    responses((status = 200, body = Page<ServiceSummary>))
)]
pub async fn list_services(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<ServiceSummary>>> {
    let services = app.registry.services(&app.registry.environment(path.get("env"))?);
    let listed = services.into_iter().filter(|live| live.is_listed());
    let Json(Page { items, next }) = paging.of(listed, |live| live.id.name.to_string()).map(Json)?;
    Ok(Json(Page { items: items.iter().map(|live| live.view(|view| view.summary())).collect(), next }))
}

/// A service and its switches.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}", responses((status = 200, body = Service)))]
pub async fn get_service(InService(live): InService) -> Json<Service> {
    Json(live.view(|view| view.service()))
}

/// What the service's agents should run now. Saved to a file, it is a bootstrap file.
#[utoipa::path(get, path = "/api/v1/envs/{env}/services/{service}/snapshot", responses((status = 200, body = Snapshot)))]
pub async fn export_snapshot(
    _: crate::http::freshness::MustBeCurrent,
    InService(live): InService,
) -> Result<Json<Snapshot>> {
    let current = live.current();
    match current.conflict {
        None => Ok(Json(current.snapshot())),
        Some(_) => Err(Error::conflict(
            "in_conflict",
            "The agents hold a revision that the store does not have. Settle that first.",
        )),
    }
}

/// A service's instances, worst first.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/instances",
    params(Paging),
    responses((status = 200, body = Page<Instance>))
)]
pub async fn list_instances(
    InService(live): InService,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Instance>>> {
    let order = |instance: &Instance| format!("{} {} {}", instance.state as u8, instance.name, instance.boot);
    paging.of(live.view(|view| view.instances()), order).map(Json)
}

/// The receipt for one revision.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/receipts/{revision}",
    responses((status = 200, body = Receipt))
)]
pub async fn get_receipt(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
) -> Result<Json<Receipt>> {
    let number = path.parsed("revision")?;
    // Until the other replicas have read the change, they may have agents that it does not count yet.
    let opened_at = live.fleet.lock().opened_at(number);
    if let Some(opened_at) = opened_at {
        app.cluster.wait_for_peers(app.writer.generation(), opened_at).await;
    }
    let mut receipt = receipt(&app.store, &live, number).await?;
    // Memory has only a switch's last use.
    if let (Subject::Override { control, .. }, None) = (&receipt.subject, &receipt.relief)
        && live.current().uses.iter().any(|it| it.switch == control.name && it.revision > receipt.revision)
        && app.readiness.is_store_available()
    {
        receipt.relief = store::switches::use_at(
            &mut *app.store.reader().await?,
            &live.id,
            receipt.revision,
            &control.name,
        )
        .await?;
    }
    Ok(Json(receipt))
}

/// Stops counting a stale instance. If it speaks again, it is counted again.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/retire",
    responses((status = 200, body = Done))
)]
pub async fn retire_instance(
    writer: Writer,
    InService(live): InService,
    path: Segments,
    Json(why): Json<Why>,
) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let (name, instances): (Name, _) = (path.parsed("instance")?, live.view(|view| view.instances()));
    if !instances.iter().any(|instance| instance.name == name) {
        let known = instances.iter().map(|instance| instance.name.as_str());
        return Err(Error::unknown("instance", &name, &live.id.name, known));
    }
    let is_retired = |instance: &Instance| instance.name == name && instance.state == InstanceState::Stale;
    let retired: Vec<_> = instances.into_iter().filter(is_retired).collect();
    if retired.is_empty() {
        return Err(Error::conflict(
            "instance_live",
            format!("{name} is reporting. Only a stale instance can be retired."),
        ));
    }
    let deed = Deed::new(Action::RetireInstance, &retired, ()).in_service(&live.id, None);
    change.audit(deed.on(&name).because(why.reason.as_ref()));
    let done = change.commit(Done {}).await.map(Json)?;
    for Instance { name, boot, .. } in retired {
        writer.app.cluster.broadcast(&live, Word::Retired(AgentId { name, boot }));
    }
    Ok(done)
}
