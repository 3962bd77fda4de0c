//! The server's side of its conversation with agents, whatever protocol carries it.
//!
//! An agent [subscribes](subscribe) to its service's configuration, [acknowledges](acknowledge)
//! each snapshot, [reports](report) its state every 5 s, and [signs off](sign_off) when it stops.
//! Nothing here waits for the store in the usual case, so agents are served while it is down.

pub mod quotas;
pub mod relay_feed;
pub mod relayed;
mod subscription;

use std::{sync::Arc, time::Duration};

use fusebox_api::Source;
use fusebox_domain::{
    Error, Result,
    fleet::{Fleet, outdated, validate::validate},
    ids::{AgentId, ServiceId},
};
use fusebox_shared::{Name, protocol::Status};

pub use self::subscription::{Resume, Update, subscribe};
use crate::{
    cluster::{Cluster, message::FleetEvent},
    commands::services,
    registry::{Registry, ServiceHandle},
    writer::Writer,
};

const MAX_AGENTS_PER_SERVICE: usize = 50_000;

/// The names that an agent gives for itself. They have not been checked yet.
#[derive(Clone, Copy)]
pub struct AgentAddress<'a> {
    pub environment: &'a str,
    pub service: &'a str,
    pub instance: &'a str,
}

/// Records an agent's answer to a snapshot.
pub async fn acknowledge(
    writer: &Arc<Writer>,
    source: &Source,
    address: AgentAddress<'_>,
    status: Box<Status>,
) -> Result<()> {
    record_status(writer, source, address, status, true).await
}

/// Records an agent's periodic report. It takes processor time, so call it through
/// [`Capacity::process_report`](crate::capacity::Capacity::process_report).
pub async fn report(
    writer: &Arc<Writer>,
    source: &Source,
    address: AgentAddress<'_>,
    status: Box<Status>,
) -> Result<()> {
    record_status(writer, source, address, status, false).await
}

/// Records that an agent is alive, although there was no capacity to read its report.
pub fn record_shed_report(cluster: &Cluster, service: &ServiceHandle, agent: AgentId) {
    cluster.broadcast(service, FleetEvent::Alive(agent));
}

/// Counts a status that could not be read or was not valid, if its service is known.
pub fn count_refusal(registry: &Registry, address: AgentAddress<'_>) {
    if let Some(service) = registry.find(address.environment, address.service) {
        service.telemetry.lose(|losses| losses.refused_reports += 1);
    }
}

/// Records that an agent is stopping. It fails if the other replicas might not learn of this.
pub async fn sign_off(cluster: &Cluster, service: &ServiceHandle, agent: AgentId) -> Result<()> {
    if !cluster
        .broadcast_durably(service, FleetEvent::SignedOff(agent))
        .await
    {
        let detail =
            "This server could not store the sign-off for the other replicas. Send it again.";
        return Err(Error::unavailable("store_unavailable", detail));
    }
    Ok(())
}

async fn record_status(
    writer: &Arc<Writer>,
    source: &Source,
    address: AgentAddress<'_>,
    mut status: Box<Status>,
    is_ack: bool,
) -> Result<()> {
    validate(&mut status).inspect_err(|_| count_refusal(&writer.registry, address))?;
    let (service, agent) = admit(writer, source, address, status.boot.clone()).await?;
    // The agent may have got a revision from another replica before this one has read it.
    if status
        .ack
        .as_ref()
        .is_some_and(|ack| ack.revision.number > service.current().revision.number)
    {
        writer.catch_up_briefly().await;
    }
    outdated::add_rejections(&mut status, &service.current());
    writer.cluster.broadcast(
        &service,
        FleetEvent::Status {
            agent,
            status,
            is_ack,
        },
    );
    Ok(())
}

/// Finds the agent's service, or registers it if it is new, and checks that it has room for the
/// agent.
async fn admit(
    writer: &Arc<Writer>,
    source: &Source,
    address: AgentAddress<'_>,
    boot: Name,
) -> Result<(Arc<ServiceHandle>, AgentId)> {
    let agent = AgentId {
        name: parse_name("instance", address.instance)?,
        boot,
    };
    let service = match writer.registry.find(address.environment, address.service) {
        Some(service) => service,
        None => {
            let id = ServiceId {
                environment: writer.registry.environment(address.environment)?,
                name: parse_name("service", address.service)?,
            };
            writer
                .run_detached(register(writer.clone(), source.clone(), id))
                .await??
        }
    };
    if !has_room_for(&service.fleet.lock(), &agent) {
        let detail = "A service has at most 50,000 agents.";
        return Err(Error::too_many(
            "too_many_agents",
            detail,
            Duration::from_secs(60),
        ));
    }
    Ok((service, agent))
}

fn has_room_for(fleet: &Fleet, agent: &AgentId) -> bool {
    fleet.agents().len() < MAX_AGENTS_PER_SERVICE || fleet.agents().contains_key(agent)
}

fn parse_name(field: &str, text: &str) -> Result<Name> {
    text.parse::<Name>()
        .map_err(|why| Error::invalid(field, why.to_string()))
}

async fn register(
    writer: Arc<Writer>,
    source: Source,
    id: ServiceId,
) -> Result<Arc<ServiceHandle>> {
    let _lock = writer.capacity.agent_change_lock.lock().await;
    // Another agent may have registered the service while this one waited for the lock.
    if let Some(service) = writer.registry.find(&id.environment, &id.name) {
        return Ok(service);
    }
    let mut change = writer.begin(source).await?;
    let service = services::register(&writer.registry, &mut change, id).await?;
    change.commit(()).await?;
    Ok(service)
}
