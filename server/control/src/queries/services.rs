//! Reads services, their instances and their receipts.
//!
//! All of this comes from memory, except for old receipts, so it goes on while the store is down.

use fusebox_api::{Instance, Page, Receipt, ServiceSummary, Subject};
use fusebox_domain::{Error, Result, views::View};
use fusebox_shared::protocol::Snapshot;
use fusebox_store::{self as store, Store};

use crate::{
    paging::Paging,
    registry::{Registry, ServiceHandle},
    writer::Writer,
};

/// Lists an environment's services, by name.
pub fn list(
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<ServiceSummary>> {
    let mut services = registry.services(&registry.environment(environment)?);
    services.retain(|service| service.is_listed());
    let Page { items, next } = paging.of(services, |service| service.id.name.to_string())?;
    Ok(Page {
        items: items
            .iter()
            .map(|service| service.view(|view| view.summary()))
            .collect(),
        next,
    })
}

/// Returns what the service's agents should run now. Fails during a conflict, when the agents
/// hold a revision that the store does not have.
pub fn snapshot(service: &ServiceHandle) -> Result<Snapshot> {
    let current = service.current();
    if current.conflict.is_some() {
        let detail = "The agents hold a revision that the store does not have. Settle that first.";
        return Err(Error::conflict("in_conflict", detail));
    }
    Ok(current.snapshot())
}

/// Lists a service's instances, worst first.
pub fn list_instances(service: &ServiceHandle, paging: &Paging) -> Result<Page<Instance>> {
    let sort_key = |instance: &Instance| {
        format!(
            "{} {} {}",
            instance.state as u8, instance.name, instance.boot
        )
    };
    paging.of(service.view(|view| view.instances()), sort_key)
}

/// Returns a revision's receipt, with the agents of every replica and with its relief.
pub async fn complete_receipt(
    writer: &Writer,
    service: &ServiceHandle,
    revision: u64,
) -> Result<Receipt> {
    // Until the other replicas have read the change, the receipt may lack some of their agents.
    let opened_at = service.fleet.lock().opened_at(revision);
    if let Some(opened_at) = opened_at {
        writer
            .cluster
            .wait_for_peers(writer.generation(), opened_at)
            .await;
    }
    let mut receipt = receipt(&writer.store, service, revision).await?;
    // Memory has the relief of only a switch's latest use. That of an earlier use is in the store.
    if let Subject::Override { control, .. } = &receipt.subject
        && receipt.relief.is_none()
        && service
            .current()
            .uses
            .iter()
            .any(|latest| latest.switch == control.name && latest.revision > receipt.revision)
        && writer.readiness.is_store_available()
    {
        let db = &mut *writer.store.reader().await?;
        receipt.relief =
            store::switches::use_at(db, &service.id, receipt.revision, &control.name).await?;
    }
    Ok(receipt)
}

/// Returns a revision's receipt as this replica knows it now, from memory if it is recent.
pub async fn receipt(store: &Store, service: &ServiceHandle, revision: u64) -> Result<Receipt> {
    let recent = service.view(
        |View {
             current,
             fleet,
             instant,
             ..
         }| {
            fleet
                .tracker(revision)
                .map(|tracker| fleet.receipt(tracker, current, instant))
        },
    );
    if let Some(receipt) = recent {
        return Ok(receipt);
    }
    let Some(tracker) =
        store::revisions::find(&mut *store.reader().await?, &service.id, revision).await?
    else {
        return Err(Error::not_found(
            "unknown_revision",
            format!("{} has no revision {revision}.", service.id.name),
        ));
    };
    Ok(service.view(
        |View {
             current,
             fleet,
             instant,
             ..
         }| fleet.receipt(&tracker, current, instant),
    ))
}
