//! Records what agents have said to a relay, as if they had said it to this server.

use std::{sync::Arc, time::Instant};

use fusebox_api::{Source, relay::StreamMark};
use fusebox_domain::{Result, ids::AgentId};
use fusebox_shared::{
    Name,
    protocol::{Snapshot, Status},
    quota::{QuotaReport, QuotaShares},
};

use super::{AgentAddress, admit, quotas, record_status, sign_off};
use crate::{cluster::message::FleetEvent, commands::conflicts, writer::Writer};

pub enum AgentMessage {
    Connected(StreamMark),
    Disconnected(StreamMark),
    Status { status: Box<Status>, is_ack: bool },
    Conflict(Snapshot),
    Quotas(QuotaReport),
    SignOff { boot: Name },
}

/// Returns the shares to pass on to the agent, if it asked for any.
pub async fn record(
    writer: &Arc<Writer>,
    source: &Source,
    address: AgentAddress<'_>,
    message: AgentMessage,
) -> Result<Option<QuotaShares>> {
    let find_service = || {
        writer
            .registry
            .service(address.environment, address.service)
    };
    let agent_id =
        |boot| super::parse_name("instance", address.instance).map(|name| AgentId { name, boot });
    let connected = match message {
        AgentMessage::Connected(StreamMark { boot, revision }) => {
            let (service, agent) = admit(writer, source, address, boot).await?;
            writer.cluster.broadcast(
                &service,
                FleetEvent::Connected {
                    agent: agent.clone(),
                    revision,
                },
            );
            agent
        }
        AgentMessage::Status { status, is_ack } => {
            let agent = agent_id(status.boot.clone())?;
            record_status(writer, source, address, status, is_ack).await?;
            agent
        }
        AgentMessage::Disconnected(StreamMark { boot, .. }) => {
            writer
                .cluster
                .broadcast(&*find_service()?, FleetEvent::Disconnected(agent_id(boot)?));
            return Ok(None);
        }
        AgentMessage::Conflict(snapshot) => {
            return conflicts::report(writer, find_service()?, snapshot)
                .await
                .map(|()| None);
        }
        AgentMessage::Quotas(report) => return quotas::grant(writer, address, report).map(Some),
        AgentMessage::SignOff { boot } => {
            return sign_off(&writer.cluster, &*find_service()?, agent_id(boot)?)
                .await
                .map(|()| None);
        }
    };
    // The agent's stream is open on the relay, so a new process of the same name has not replaced it.
    find_service()?
        .fleet
        .lock()
        .record_connected_elsewhere(&connected, Instant::now());
    Ok(None)
}
