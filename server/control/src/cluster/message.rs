//! What a server hears of one service, whether directly or from another replica.

use std::time::Instant;

use fusebox_api::{TargetHealth, UnreadableLine};
use fusebox_domain::{fleet::member::Member, ids::AgentId};
use fusebox_shared::{Time, protocol::Status};
use fusebox_telemetry::{Instance, Reading, figures::Figures, sources::agent};
use serde::{Deserialize, Serialize};

use crate::{app::App, registry::Live};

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
                    live.watch.hear(agent::reading((&agent).into(), &status, at));
                }
                let fleet = &mut *live.fleet.lock();
                hear(live, || fleet.members().get(&agent), &status);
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
            app.registry.activity.send_replace(());
        }
    }
}

/// Counts what an agent did between its last status and `status`, if it ran one version all that time. The version
/// that it reports decides its cohort, not the one that it was sent.
pub fn hear<'a>(live: &Live, member: impl Fn() -> Option<&'a Member>, status: &Status) {
    let current = live.current();
    let Some(open) = &current.rollout else { return };
    let Some(member @ Member { status: Some(last), .. }) = member() else { return };
    let since = open.course.trial.since;
    if open.is_proposal()
        || member.is_in_conflict()
        || member.answered < Some(since)
        || last.brief
        || status.brief
        || last.sequence >= status.sequence
        || last.policy_version != status.policy_version
    {
        return;
    }
    let grown = Figures::of(status).since(&Figures::of(last));
    let trial = &mut *live.trial.lock();
    match status.policy_version {
        _ if trial.since != since => {}
        Some(version) if version == open.candidate.version => trial.count(true, &grown),
        version if version == open.course.from => trial.count(false, &grown),
        _ => {}
    }
}

#[test]
fn a_relayed_scrape_loses_only_its_unknown_series_and_breakers() {
    let cells = fusebox_telemetry::Cells::default();
    let relayed = serde_json::json!({ "scraped": {
        "instance": { "name": "a", "boot": "b" }, "sequence": 1, "at": 0, "uptime": 0, "patience": 0, "hosts": {},
        "series": [[["Requests", "later"], cells], [["Requests", "agent"], cells], [[{ "Later": "x" }, "agent"], cells]],
        "breakers": {
            "cache": { "state": "later", "transitions": [] },
            "db": { "state": "open", "transitions": [] },
        },
    }});

    let word = serde_json::from_str(&relayed.to_string()).unwrap();

    let Word::Scraped(reading) = word else { panic!("it was read as another kind of word") };
    assert_eq!(reading.series.len(), 1);
    assert_eq!(Vec::from_iter(reading.breakers.keys()), ["db"]);
}
