//! Reads services, their switches, their instances and their receipts.
//!
//! All of this comes from memory, except for old receipts, so it goes on while the store is down.

use std::sync::Arc;

use fusebox_api::{
    Instance, Page, Receipt, RetiredService, Service, ServiceSummary, ServiceSwitch, Subject,
};
use fusebox_domain::{Error, Result, views::View};
use fusebox_shared::{Name, protocol::Snapshot};
use fusebox_store::{self as store, Store};

use super::troubles::TroubleCache;
use crate::{
    paging::Paging,
    registry::{Registry, ServiceHandle},
    writer::Writer,
};

/// Lists an environment's services, by name.
pub fn list(
    registry: &Registry,
    troubles: &TroubleCache,
    environment: &str,
    paging: &Paging,
) -> Result<Page<ServiceSummary>> {
    let environment = registry.environment(environment)?;
    let troubles = troubles.get(registry, &environment);
    let mut services = registry.services(&environment);
    services.retain(|service| service.is_listed());
    let Page { items, next } = paging.of(services, |service| service.id.name.to_string())?;
    let mut summaries = Vec::new();
    for service in items {
        let mut summary = service.view(|view| view.summary());
        troubles.apply(&mut summary);
        summaries.push(summary);
    }
    Ok(Page {
        items: summaries,
        next,
    })
}

/// Returns everything about one service.
pub fn show(registry: &Registry, troubles: &TroubleCache, service: &ServiceHandle) -> Service {
    let troubles = troubles.get(registry, &service.id.environment);
    let mut shown = service.view(|view| view.service());
    troubles.apply(&mut shown.summary);
    shown
}

/// Lists the switches of all an environment's services, by service and then by name.
pub fn list_switches(
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<ServiceSwitch>> {
    let services = registry.services(&registry.environment(environment)?);
    let mut names = Vec::new();
    for service in services.iter().filter(|service| service.is_listed()) {
        service.view(|view| {
            let own = view.switch_names().into_iter();
            names.extend(own.map(|name| (service, name.clone())));
        });
    }
    let key = |(service, name): &(&Arc<ServiceHandle>, Name)| format!("{} {name}", service.id.name);
    let Page { items, next } = paging.of(names, key)?;
    let items = items.iter().map(|(service, name)| ServiceSwitch {
        service: service.id.name.clone(),
        switch: service.view(|view| view.switch(name)),
    });
    Ok(Page {
        items: items.collect(),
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

/// Lists an environment's retired services, by name.
pub fn list_retired(
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<RetiredService>> {
    let mut all = Vec::new();
    for service in registry.services(&registry.environment(environment)?) {
        let current = service.current();
        if let Some(retired) = &current.lifecycle.retired {
            all.push(RetiredService {
                name: service.id.name.clone(),
                team: current.team.clone(),
                sentence: retired.sentence(),
                at: retired.at,
            });
        }
    }
    paging.of(all, |retired| retired.name.to_string())
}
