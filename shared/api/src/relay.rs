//! Defines the messages between the server and a relay, which serves the agents of one cluster from
//! a cache. `docs/relay.md` describes the exchange.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name, control::ControlState, protocol::Snapshot, quota::QuotaShares, string_enum, wire,
};
use serde_json::Value;

/// The event that carries every [`RelayedToken`] of the environment.
pub const TOKENS_EVENT: &str = "tokens";
/// The event that carries one [`RelayedService`].
pub const SERVICE_EVENT: &str = "service";
/// The event that names every service of the environment. It says that the relay now has them all.
pub const SYNCED_EVENT: &str = "synced";

string_enum! {
    /// What an agent did.
    pub enum RelayedKind {
        Connected = "connected",
        Disconnected = "disconnected",
        Ack = "ack",
        Report = "report",
        Conflict = "conflict",
        Quotas = "quotas",
        SignOff = "sign_off",
    }
}

wire! {
    /// An agent token that is in force.
    pub struct RelayedToken {
        /// The SHA-256 of its secret, in hexadecimal.
        pub hash: String,
        /// If this or `teams` is set, the token is only for this service and those teams.
        pub service: Option<Name>,
        pub teams: Vec<Name>,
    }

    /// Everything that a relay needs to serve one service's agents.
    pub struct RelayedService {
        /// What the instances on the stable version should run.
        pub snapshot: Snapshot,
        pub team: Option<Name>,
        /// The instances that run `candidate` in place of the snapshot's policy.
        pub canaries: Vec<Name>,
        pub candidate: Value,
        /// The overrides of a `conflict` event.
        pub conflict_overrides: Value,
        /// The XXH3 hash of the id of each revision that the store has, in rising order.
        pub known_revisions: Vec<u64>,
    }

    /// What a relay's agents have said, in the order in which they said it.
    pub struct RelayedBatch {
        /// The name of the relay.
        pub relay: Name,
        pub messages: Vec<RelayedMessage>,
    }

    pub struct RelayedMessage {
        pub service: Name,
        pub instance: Name,
        pub kind: RelayedKind,
        /// The JSON that the agent posted. For a stream that opened or closed, it is a `StreamMark`.
        pub body: String,
        /// The switches of this service that the relay's emergency file sets.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub emergency: BTreeMap<Name, ControlState>,
    }

    /// Identifies a stream between a relay and an agent.
    pub struct StreamMark {
        pub boot: Name,
        /// The revision at which it began.
        pub revision: u64,
    }

    /// The answer to a batch. Every message that `refused` does not list was accepted.
    pub struct RelayedAnswers {
        pub refused: Vec<RelayedRefusal>,
        /// The answer to each `quotas` message that was accepted.
        pub shares: Vec<RelayedShares>,
    }

    pub struct RelayedShares {
        /// The message's position in the batch, from 0.
        pub index: usize,
        pub answer: QuotaShares,
    }

    pub struct RelayedRefusal {
        /// The message's position in the batch, from 0.
        pub index: usize,
        /// The HTTP status that the agent would have got from the server.
        pub status: u16,
        pub code: String,
        pub detail: String,
    }
}

impl RelayedToken {
    pub fn is_for(&self, service: &Name, team: Option<&Name>) -> bool {
        (self.service.is_none() && self.teams.is_empty())
            || self.service.as_ref() == Some(service)
            || team.is_some_and(|team| self.teams.contains(team))
    }
}
