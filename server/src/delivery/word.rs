//! What a server hears of one service, whether directly or from another replica.

use fusebox_history::{Instance, Reading};
use fusebox_shared::{
    Time,
    api::{TargetHealth, UnreadableLine},
    protocol::Status,
};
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
    pub fn take_in(self, app: &App, live: &Live, at: Time) {
        let is_news =
            matches!(self, Self::Status { is_ack: true, .. } | Self::SignedOff(_) | Self::Retired(_));
        match self {
            Self::Status { agent, status, .. } => {
                if !status.brief {
                    live.watch.hear(intake::reading(&agent, &status, at));
                }
                let fleet = &mut *live.fleet.lock();
                rollouts::hear(live, || fleet.members().get(&agent), &status);
                fleet.hear(&agent, *status, at);
            }
            Self::Alive(agent) => live.fleet.lock().still_lives(&agent, at),
            Self::SignedOff(agent) => {
                live.fleet.lock().sign_off(&agent);
                live.watch.sign_off((&agent).into());
            }
            Self::Retired(agent) => live.fleet.lock().remove(&agent),
            Self::Scraped(reading) => live.watch.hear(reading),
            Self::Target { id, health, lines } => live.watch.update_target(&id, health, lines),
            Self::Unscraped(instance) => live.watch.sign_off(instance),
        }
        if is_news {
            app.activity.send_replace(());
        }
    }
}
