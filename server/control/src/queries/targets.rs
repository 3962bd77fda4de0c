//! Shows scrape targets with the result of their last scrape, and never their credentials.

use fusebox_api::{Asset, Page, Target};
use fusebox_domain::{
    Result, access::permissions::Permission, ids::ServiceId, model::scrape_target::ScrapeTarget,
};

use crate::{auth::Caller, paging::Paging, registry::Registry};

/// Lists the targets of the services whose targets the caller may manage.
pub fn list(
    registry: &Registry,
    caller: &Caller,
    environment: &str,
    paging: &Paging,
) -> Result<Page<Target>> {
    let environment = registry.environment(environment)?;
    let endpoints = registry.targets.borrow().clone();
    let in_environment = endpoints.iter().filter(|endpoint| {
        endpoint.service.environment == environment
            && require_admin(registry, caller, &endpoint.service).is_ok()
    });
    let Page { items, next } = paging.of(in_environment, |endpoint| {
        format!("{} {}", endpoint.service.name, endpoint.url)
    })?;
    Ok(Page {
        items: items
            .into_iter()
            .map(|endpoint| describe(registry, endpoint))
            .collect(),
        next,
    })
}

pub fn describe(registry: &Registry, endpoint: &ScrapeTarget) -> Target {
    let ScrapeTarget {
        id,
        service: ServiceId { environment, name },
        url,
        interval,
        credentials,
    } = endpoint;
    let scraped = registry
        .find(environment, name)
        .and_then(|service| service.telemetry.target(id));
    let (health, unreadable_lines) =
        scraped.unwrap_or_else(|| (endpoint.initial_health(), Vec::new()));
    Target {
        id: id.clone(),
        environment: environment.clone(),
        service: name.clone(),
        url: url.to_string(),
        interval_ms: interval.as_millis() as u64,
        has_credentials: credentials.is_some(),
        health,
        unreadable_lines,
    }
}

/// Fails unless the caller may manage the targets of a service, which need not exist yet.
pub fn require_admin(registry: &Registry, caller: &Caller, id: &ServiceId) -> Result<()> {
    let team = registry.team_of(&id.environment, &id.name);
    let asset = Asset {
        environment: &id.environment,
        team: team.as_deref(),
        service: Some(&id.name),
    };
    caller.require(Permission::ManageIntegrations, asset)
}
