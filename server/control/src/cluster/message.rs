//! The events that change what a server knows about a service's agents and scrape targets.
//!
//! An event has the same effect whether this replica heard it directly or another one gossiped it.
//! That is how every replica comes to know the whole fleet.

use std::time::Instant;

use fusebox_api::{TargetHealth, UnreadableLine};
use fusebox_domain::{
    fleet::{Fleet, agent_state::AgentState, quotas::Grant},
    ids::AgentId,
};
use fusebox_shared::{Time, protocol::Status};
use fusebox_telemetry::{
    CumulativeSample, Instance, sources::agent, traffic_totals::TrafficTotals,
};
use serde::{Deserialize, Serialize};

use crate::registry::{Registry, ServiceHandle};

/// The names of the variants and their fields are part of the format that replicas exchange.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FleetEvent {
    /// An agent sent a report or an acknowledgement, which has been validated.
    Status {
        agent: AgentId,
        status: Box<Status>,
        is_ack: bool,
    },
    /// An agent sent a report that was refused because of overload.
    Alive(AgentId),
    /// An agent opened a stream, which begins at this revision.
    Connected { agent: AgentId, revision: u64 },
    /// An agent is silent, but its stream to the sending replica is still open.
    StillConnected(AgentId),
    /// An agent's last stream to the sending replica has closed.
    Disconnected(AgentId),
    /// An agent was given these shares of quotas.
    Quotas { agent: AgentId, grants: Vec<Grant> },
    /// An agent said that it is stopping.
    SignedOff(AgentId),
    /// An operator removed an agent from the fleet.
    Retired(AgentId),
    /// A scrape produced these figures.
    Scraped(CumulativeSample),
    /// A scrape ended, and this is the target's health now.
    Target {
        id: String,
        health: TargetHealth,
        lines: Vec<UnreadableLine>,
    },
    /// A scraper failed or stopped, so aggregation should not wait for its figures.
    Unscraped(Instance),
}

impl FleetEvent {
    /// The agent that this event shows to be connected to the sending replica.
    pub fn connected_agent(&self) -> Option<&AgentId> {
        match self {
            Self::Status { agent, .. }
            | Self::Alive(agent)
            | Self::Connected { agent, .. }
            | Self::StillConnected(agent) => Some(agent),
            _ => None,
        }
    }

    /// Updates the service in memory. `at` and `instant` both say when the event happened: the
    /// first is for history, and the second for measuring ages.
    pub fn apply(self, registry: &Registry, service: &ServiceHandle, at: Time, instant: Instant) {
        let mut wakes_dashboards = false;
        match self {
            Self::Status {
                agent,
                status,
                is_ack,
            } => {
                if !status.brief {
                    let reading = agent::reading((&agent).into(), &status, at);
                    service.telemetry.ingest_labelled(reading, &status.labels);
                }
                let fleet = &mut *service.fleet.lock();
                count_for_rollout(service, fleet, &agent, &status);
                fleet.record_status(&agent, *status, instant);
                wakes_dashboards = is_ack;
            }
            Self::Alive(agent) => service.fleet.lock().record_alive(&agent, instant),
            Self::Connected { agent, revision } => {
                service.fleet.lock().connected(&agent, revision, instant)
            }
            // An open stream is no sign of life. The gossip records the connection itself.
            Self::StillConnected(_) => {}
            Self::Disconnected(agent) => service.fleet.lock().disconnected(&agent, instant),
            Self::Quotas { agent, grants } => {
                let quotas = &mut service.fleet.lock().quotas;
                for grant in grants {
                    quotas.record(&agent, grant, instant);
                }
            }
            Self::SignedOff(agent) => {
                wakes_dashboards = service.fleet.lock().sign_off(&agent, instant);
                service.telemetry.sign_off((&agent).into());
            }
            Self::Retired(agent) => wakes_dashboards = service.fleet.lock().retire(&agent, instant),
            Self::Scraped(reading) => service.telemetry.ingest(reading),
            Self::Target { id, health, lines } => {
                service.telemetry.update_target(&id, health, lines)
            }
            Self::Unscraped(instance) => service.telemetry.sign_off(instance),
        }
        if wakes_dashboards {
            registry.activity.send_replace(());
        }
    }
}

/// Adds what an agent did since its last status to the open rollout's stage, if it ran one version
/// all that time. Its cohort is decided by the version that it reports, not the one that it was
/// sent.
fn count_for_rollout(service: &ServiceHandle, fleet: &Fleet, agent: &AgentId, status: &Status) {
    let current = service.current();
    let Some(open) = &current.rollout else { return };
    let Some(
        agent_state @ AgentState {
            status: Some(last), ..
        },
    ) = fleet.agents().get(agent)
    else {
        return;
    };
    let since = open.record.observation.since;
    if open.is_proposal()
        || agent_state.is_in_conflict()
        || agent_state.answered < Some(since)
        || last.brief
        || status.brief
        || last.sequence >= status.sequence
        || last.policy_version != status.policy_version
    {
        return;
    }
    let delta = TrafficTotals::of(status).since(&TrafficTotals::of(last));
    let observation = &mut *service.observation.lock();
    if observation.since != since {
        return;
    }
    if status.policy_version == Some(open.candidate.version) {
        observation.count(true, &delta);
    } else if status.policy_version == open.record.from {
        observation.count(false, &delta);
    }
}

#[test]
fn a_gossiped_scrape_loses_only_its_unknown_series_and_breakers() {
    let values = fusebox_telemetry::MetricValues::default();
    let gossiped = serde_json::json!({ "scraped": {
        "instance": { "name": "a", "boot": "b" }, "sequence": 1, "at": 0, "uptime": 0, "patience": 0, "hosts": {},
        "series": [[["Requests", "later"], values], [["Requests", "agent"], values], [[{ "Later": "x" }, "agent"], values]],
        "breakers": {
            "cache": { "state": "later", "transitions": [] },
            "db": { "state": "open", "transitions": [] },
        },
    }});

    let event = serde_json::from_str(&gossiped.to_string()).unwrap();

    let FleetEvent::Scraped(reading) = event else {
        panic!("it was read as another kind of event")
    };
    assert_eq!(reading.series.len(), 1);
    assert_eq!(Vec::from_iter(reading.breakers.keys()), ["db"]);
}
