//! Answers an agent's request for its shares of the quotas. Any replica can answer, because each
//! tells the others what it has granted.

use std::time::Instant;

use fusebox_domain::{
    Error, Result,
    fleet::quotas::{Occasion, validate},
    ids::AgentId,
};
use fusebox_host::clock::now;
use fusebox_shared::quota::{QuotaReport, QuotaShares};

use super::{AgentAddress, parse_name};
use crate::{cluster::message::FleetEvent, writer::Writer};

pub fn grant(
    writer: &Writer,
    address: AgentAddress<'_>,
    report: QuotaReport,
) -> Result<QuotaShares> {
    validate(&report.quotas)?;
    let service = writer
        .registry
        .service(address.environment, address.service)?;
    let agent = AgentId {
        name: parse_name("instance", address.instance)?,
        boot: report.boot,
    };
    // A replica that cannot hear the others would give their agents' shares away.
    if writer.cluster.is_shared && !writer.readiness.is_store_available() {
        let detail = "This server cannot reach the other replicas, so agents keep their shares.";
        return Err(Error::unavailable("store_unavailable", detail));
    }
    let current = service.current();
    let (shares, grants) = {
        let mut fleet = service.fleet.lock();
        let instant = Instant::now();
        let occasion = Occasion {
            now: now(),
            instant,
            instances: fleet.running(instant).max(1),
            known_instances: fleet.agents().len() as u32,
        };
        fleet.quotas.grant(
            &agent,
            report.quotas,
            |quota| current.quota(quota),
            occasion,
        )
    };
    writer
        .cluster
        .send_to_peers(&service.id, &FleetEvent::Quotas { agent, grants });
    Ok(shares)
}
