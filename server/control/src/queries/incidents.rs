//! Diagnoses an environment from the figures in memory, so this goes on while the store is down.

use fusebox_api::{Incident, Page};
use fusebox_domain::{Result, diagnosis};
use fusebox_host::clock::now;

use crate::{paging::Paging, registry::Registry};

/// Returns every incident in an environment, worst first.
pub fn diagnose(registry: &Registry, environment: &str) -> Vec<Incident> {
    let mut services = registry.services(environment);
    services.retain(|service| service.is_listed());
    diagnosis::diagnose(
        &services,
        |service, switches| service.facts(switches),
        now(),
    )
}

/// Lists an environment's incidents, worst first.
pub fn list(registry: &Registry, environment: &str, paging: &Paging) -> Result<Page<Incident>> {
    let incidents = diagnose(registry, &registry.environment(environment)?);
    // The order changes with the figures, so the cursor can only be a position in the list.
    let numbered = incidents.into_iter().enumerate();
    let Page { items, next } = paging.of(numbered, |(position, _)| format!("{position:06}"))?;
    Ok(Page {
        items: items.into_iter().map(|(_, incident)| incident).collect(),
        next,
    })
}
