//! Lists who calls whom in an environment, from the figures in memory.

use fusebox_api::{Edge, Page};
use fusebox_domain::Result;

use crate::{paging::Paging, registry::Registry};

/// Lists every service's calls to each of its dependencies, over the last minute.
pub fn list(registry: &Registry, environment: &str, paging: &Paging) -> Result<Page<Edge>> {
    let services = registry.services(&registry.environment(environment)?);
    let edges = services
        .iter()
        .filter(|service| service.is_listed())
        .flat_map(|service| service.view(|view| view.edges()));
    paging.of(edges, |edge| {
        format!("{} {}", edge.service, edge.dependency)
    })
}
