//! Lists the overrides that are in force, and finds the controls that they can act on.

use fusebox_api::{OverridePage, Page};
use fusebox_domain::{Error, Result};
use fusebox_shared::{
    control::{Control, ControlKind},
    priority::Priority,
};

use crate::{
    paging::Paging,
    registry::{Registry, ServiceHandle},
};

/// Lists an environment's overrides. Overdue ones come first, and then the oldest.
pub fn list(registry: &Registry, environment: &str, paging: &Paging) -> Result<OverridePage> {
    let environment = registry.environment(environment)?;
    let mut overrides = Vec::new();
    let mut unknown = Vec::new();
    for service in registry.services(&environment) {
        service.view(|view| {
            overrides.extend(
                view.current
                    .overrides
                    .iter()
                    .map(|active| view.active(active)),
            )
        });
        unknown.extend(service.current().unknown_overrides());
    }
    let Page { items, next } = paging.of(overrides, |active| {
        let active = &active.engaged;
        format!(
            "{} {:016} {}",
            u8::from(!active.overdue),
            active.engaged_at.0,
            active.id
        )
    })?;
    Ok(OverridePage {
        items,
        next,
        unknown,
    })
}

/// Finds the service's control of this kind and name. The error suggests the nearest known name.
pub fn find_control(service: &ServiceHandle, lever: ControlKind, target: &str) -> Result<Control> {
    // A declared switch is the usual case, and it needs no search through every agent's switches.
    if lever == ControlKind::Switch
        && service.current().declared(target).is_some()
        && let Ok(name) = target.parse()
    {
        return Ok(lever.on(&name));
    }
    let priorities: Vec<_> = Priority::ALL
        .iter()
        .map(|priority| priority.name())
        .collect();
    service.view(|view| {
        let (noun, names) = match lever {
            ControlKind::Switch => ("switch", view.switch_names()),
            ControlKind::Breaker | ControlKind::Retries => (
                "dependency",
                &view.dependency_names() | &view.current.route_names(),
            ),
            ControlKind::Priority => ("priority", priorities.iter().collect()),
        };
        match names.iter().find(|name| name.as_str() == target) {
            Some(name) => Ok(lever.on(name)),
            None => Err(Error::unknown(
                noun,
                target,
                &service.id.name,
                names.iter().map(|name| name.as_str()),
            )),
        }
    })
}
