//! Lists the brownouts that a bulk change can engage, and reads a bulk change's receipt.

use fusebox_api::{Brownout, Bulk, BulkReceipt, Page};
use fusebox_domain::{
    Error, Result,
    overrides::bulk::{brownouts, combine_receipts, describe_other_overrides, owns},
};
use fusebox_shared::Name;
use fusebox_store::{self as store, Connection, Store};

use super::services;
use crate::{paging::Paging, registry::Registry};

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
