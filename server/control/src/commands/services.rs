//! Registers services that have no policy yet, and retires instances that have gone silent.

use std::sync::Arc;

use fusebox_api::{Action, Done, Instance, InstanceState, Subject};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::AuditEvent,
    ids::{AgentId, ServiceId},
};
use fusebox_shared::{Name, text::Reason};

use crate::{
    cluster::message::FleetEvent,
    registry::{Registry, ServiceHandle},
    writer::{Change, WriteRequest},
};

/// Gives a new service its first revision, so that it has a page and its switches can be engaged
/// before it has a policy. A service that already exists is returned as it is.
pub async fn register(
    registry: &Registry,
    change: &mut Change,
    id: ServiceId,
) -> Result<Arc<ServiceHandle>> {
    let service = registry.existing_or_new(id)?;
    let current = service.current();
    if current.revision.number == 0 {
        let first = current.next(change.now, |_| {});
        let receipt = change
            .revise(&service, first, Action::RegisterService, Subject::Service)
            .await?;
        change.audit(
            AuditEvent::new(Action::RegisterService, (), ())
                .in_service(&service.id, Some(receipt.revision)),
        );
    }
    Ok(service)
}

/// Stops counting the stale instances that are called `name`.
pub async fn retire_instance(
    request: &WriteRequest,
    service: &ServiceHandle,
    name: &Name,
    reason: Option<&Reason>,
) -> Result<Done> {
    let mut change = request.begin_on(service, Permission::Operate).await?;
    let mut instances = service.view(|view| view.instances());
    if !instances.iter().any(|instance| instance.name == *name) {
        let known = instances.iter().map(|instance| instance.name.as_str());
        return Err(Error::unknown("instance", name, &service.id.name, known));
    }
    instances.retain(|instance| instance.name == *name && instance.state == InstanceState::Stale);
    if instances.is_empty() {
        let detail = format!("{name} is reporting. Only a stale instance can be retired.");
        return Err(Error::conflict("instance_live", detail));
    }
    let event =
        AuditEvent::new(Action::RetireInstance, &instances, ()).in_service(&service.id, None);
    change.audit(event.on(name).because(reason));
    let done = change.commit(Done {}).await?;
    for Instance { name, boot, .. } in instances {
        request
            .writer
            .cluster
            .broadcast(service, FleetEvent::Retired(AgentId { name, boot }));
    }
    Ok(done)
}
