//! Lists the brownouts and the callers that a bulk change can engage, and reads a bulk change's receipt.

use std::{collections::BTreeSet, sync::Arc};

use fusebox_api::{Brownout, Bulk, BulkReceipt, CallingService, Page};
use fusebox_domain::{
    Error, Result,
    overrides::bulk::{
        brownouts, callee_of, calls_to, combine_receipts, describe_other_overrides, owns,
    },
};
use fusebox_shared::Name;
use fusebox_store::{self as store, Connection, Store};

use super::services;
use crate::{
    paging::Paging,
    registry::{Registry, ServiceHandle},
};

/// Lists the brownouts that an environment's policies declare, by service and then by tier.
pub fn list_brownouts(
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<Brownout>> {
    let services = registry.services(&registry.environment(environment)?);
    let all = services
        .iter()
        .flat_map(|service| brownouts(&service.current()));
    paging.of(all, |brownout| {
        format!("{} {} {}", brownout.service, brownout.tier, brownout.name)
    })
}

/// Returns each service that calls `callee`, with the dependencies in which it does. If there is none,
/// the error suggests the nearest name that is called.
pub fn callers(
    registry: &Registry,
    environment: &Name,
    callee: &str,
) -> Result<Vec<(Arc<ServiceHandle>, Vec<Name>)>> {
    let services = registry.services(environment);
    let mut callers = Vec::new();
    for service in &services {
        let dependencies = service.view(|view| calls_to(&view, callee));
        if !dependencies.is_empty() {
            callers.push((service.clone(), dependencies));
        }
    }
    if callers.is_empty() {
        let mut called = BTreeSet::new();
        for service in &services {
            service.view(|view| {
                let names = view.dependency_names().into_iter();
                called.extend(names.map(|name| callee_of(view.current, name).clone()));
            });
        }
        return Err(Error::unknown(
            "dependency",
            callee,
            environment,
            called.iter().map(Name::as_str),
        ));
    }
    Ok(callers)
}

/// Lists the services that call `callee`, by name.
pub fn list_callers(
    registry: &Registry,
    environment: &str,
    callee: &str,
    paging: &Paging,
) -> Result<Page<CallingService>> {
    let callers = callers(registry, &registry.environment(environment)?, callee)?;
    let described = callers
        .into_iter()
        .map(|(service, dependencies)| CallingService {
            service: service.id.name.clone(),
            team: service.current().team.clone(),
            dependencies,
        });
    paging.of(described, |caller| caller.service.to_string())
}

pub async fn find(db: &mut Connection, environment: &Name, id: &str) -> Result<Bulk> {
    let id = id
        .parse::<Name>()
        .map_err(|why| Error::invalid("bulk", why.to_string()))?;
    let bulk = store::bulk::find(db, environment, &id).await?;
    bulk.ok_or_else(|| {
        Error::not_found(
            "unknown_bulk",
            format!("{environment} has no such bulk change."),
        )
    })
}

/// Returns one receipt for all the services of a bulk change.
pub async fn receipt(
    store: &Store,
    registry: &Registry,
    environment: &str,
    id: &str,
) -> Result<BulkReceipt> {
    let environment = registry.environment(environment)?;
    let bulk = find(&mut *store.reader().await?, &environment, id).await?;
    let mut engaged = 0;
    let mut receipts = Vec::new();
    let mut others = Vec::new();
    for part in &bulk.parts {
        let service = registry.service(&environment, &part.service)?;
        let current = service.current();
        engaged += current
            .overrides
            .iter()
            .filter(|active| owns(&bulk, active))
            .count();
        others.extend(describe_other_overrides(&current, &bulk, part));
        receipts.push(services::receipt(store, &service, part.revision).await?);
    }
    Ok(combine_receipts(bulk, engaged, &receipts, others))
}
