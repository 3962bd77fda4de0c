//! What a server hears of one service, whether directly or from another replica.

use std::time::Instant;

use fusebox_api::{TargetHealth, UnreadableLine};
use fusebox_history::{Instance, Reading};
use fusebox_shared::{Time, protocol::Status};
use serde::{Deserialize, Serialize};

use super::AgentId;
use crate::{app::App, rollouts, services::Live, telemetry::intake};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Word {
    /// One that has been checked.
    Status {
        agent: AgentId,
        status: Box<Status>,
        is_ack: bool,
    },
    /// From an agent whose report was shed.
    Alive(AgentId),
    /// It has opened a stream, which begins at this revision.
    Connected {
        agent: AgentId,
        revision: u64,
    },
    /// It is silent, but its stream on the replica that says so is still open.
    StillConnected(AgentId),
    /// Its last stream on the replica that says so has closed.
    Disconnected(AgentId),
    SignedOff(AgentId),
    Retired(AgentId),
    Scraped(Reading),
    Target {
        id: String,
        health: TargetHealth,
        lines: Vec<UnreadableLine>,
    },
    /// Nothing should wait for this run of a scraper.
    Unscraped(Instance),
}

impl Word {
    /// The agent that it shows to be in touch with the replica which says it.
    pub fn connected_agent(&self) -> Option<&AgentId> {
        match self {
            Self::Status { agent, .. }
            | Self::Alive(agent)
            | Self::Connected { agent, .. }
            | Self::StillConnected(agent) => Some(agent),
            _ => None,
        }
    }

    /// `at` and `instant` both say when it was heard: for history, and for ages.
    pub fn take_in(self, app: &App, live: &Live, at: Time, instant: Instant) {
        let mut is_news = false;
        match self {
            Self::Status { agent, status, is_ack } => {
                if !status.brief {
                    live.watch.hear(intake::reading(&agent, &status, at));
                }
                let fleet = &mut *live.fleet.lock();
                rollouts::hear(live, || fleet.members().get(&agent), &status);
                fleet.hear(&agent, *status, instant);
                is_news = is_ack;
            }
            Self::Alive(agent) => live.fleet.lock().still_lives(&agent, instant),
            Self::Connected { agent, revision } => live.fleet.lock().connected(&agent, revision, instant),
            // It is no sign of life. The relay notes the connection, as it does for the words above.
            Self::StillConnected(_) => {}
            Self::Disconnected(agent) => live.fleet.lock().disconnected(&agent, instant),
            Self::SignedOff(agent) => {
                is_news = live.fleet.lock().sign_off(&agent, instant);
                live.watch.sign_off((&agent).into());
            }
            Self::Retired(agent) => is_news = live.fleet.lock().retire(&agent, instant),
            Self::Scraped(reading) => live.watch.hear(reading),
            Self::Target { id, health, lines } => live.watch.update_target(&id, health, lines),
            Self::Unscraped(instance) => live.watch.sign_off(instance),
        }
        if is_news {
            app.activity.send_replace(());
        }
    }
}
