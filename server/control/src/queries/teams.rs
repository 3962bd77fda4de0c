//! Lists teams, and the grants that make users and groups their members.

use std::collections::HashMap;

use fusebox_api::{Grant, Page, Team};
use fusebox_domain::Result;
use fusebox_shared::Name;

use crate::{auth::Caller, paging::Paging, registry::Registry};

/// Lists the teams by name. Each counts its services in the environments that the caller may see.
pub fn list(registry: &Registry, caller: &Caller, paging: &Paging) -> Result<Page<Team>> {
    let mut services = HashMap::<Name, u32>::new();
    for service in registry.all() {
        if let Some(team) = &service.current().team
            && caller.reaches(Some(&service.id.environment))
        {
            *services.entry(team.clone()).or_default() += 1;
        }
    }
    let directory = registry.directory();
    let teams = directory.teams.iter().map(|(name, created_at)| Team {
        name: name.clone(),
        created_at: *created_at,
        services: services.get(name).copied().unwrap_or(0),
    });
    paging.of(teams, |team| team.name.to_string())
}

/// Lists the grants by team, and then by holder.
pub fn list_grants(registry: &Registry, paging: &Paging) -> Result<Page<Grant>> {
    paging.of(registry.directory().grants.iter().cloned(), |grant| {
        let team = grant.right.team.as_deref().unwrap_or("~");
        format!("{team} {} {}", grant.holder, grant.id)
    })
}
