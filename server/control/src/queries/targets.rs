//! Shows scrape targets with the result of their last scrape, and never their credentials.

use fusebox_api::{Page, Target};
use fusebox_domain::{Result, ids::ServiceId, model::scrape_target::ScrapeTarget};

use crate::{paging::Paging, registry::Registry};

pub fn list(registry: &Registry, environment: &str, paging: &Paging) -> Result<Page<Target>> {
    let environment = registry.environment(environment)?;
    let endpoints = registry.targets.borrow().clone();
    let in_environment = endpoints
        .iter()
        .filter(|endpoint| endpoint.service.environment == environment);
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
