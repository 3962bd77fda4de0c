//! The stored record of which agents have acknowledged a revision. A receipt is made from it.
//!
//! Agents that have applied the revision are only counted. The others are listed by name, except
//! that most of those that were already stale share one entry. The rules that update the record are
//! in [`crate::fleet`].

use std::collections::BTreeMap;

use fusebox_api::{Action, Source, Subject};
use fusebox_shared::{Time, protocol::Revision};
use serde::{Deserialize, Serialize, Serializer, ser::Error};

use crate::ids::AgentId;

/// The stale agents that are only counted are stored as one agent with this boot and a name such as
/// `9990-more`, which every release can read.
const UNNAMED_BOOT: &str = "stale-before";
const UNNAMED_SUFFIX: &str = "-more";

/// One revision, and how far its delivery has got.
#[derive(Clone)]
pub struct AckTracker {
    pub revision: Revision,
    pub saved_at: Time,
    pub source: Source,
    pub action: Action,
    pub subject: Subject,
    /// How many agents have applied the revision.
    pub applied: u32,
    /// The agents that should apply the revision and have not.
    pub pending: PendingAcks,
}

/// The agents that have not applied a revision. They are stored as a list of pairs, since a JSON
/// key cannot be an object.
#[derive(Clone, Default, Deserialize)]
#[serde(from = "StoredPairs")]
pub struct PendingAcks {
    pub(crate) named: BTreeMap<AgentId, PendingAck>,
    /// How many further agents were already stale, and are only counted.
    pub(crate) unnamed: u32,
    pub(crate) has_given_up_on_unnamed: bool,
}

/// One agent that has not applied a revision.
#[derive(Clone, Serialize, Deserialize)]
pub struct PendingAck {
    /// Whether the agent was already stale when the revision was saved.
    pub stale_before: bool,
    pub answer: AckState,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AckState {
    /// The agent may still acknowledge the revision.
    Awaited,
    /// The agent has answered, but the change is not in force on it, for this reason.
    Rejected(String),
    /// The agent left or stayed silent, and the server no longer waits for it.
    #[serde(rename = "never_came")]
    Unconfirmed,
}

type StoredPairs = Vec<(AgentId, PendingAck)>;

impl From<StoredPairs> for PendingAcks {
    fn from(pairs: StoredPairs) -> Self {
        let mut pending = Self::default();
        for (id, pending_ack) in pairs {
            let count = id
                .name
                .strip_suffix(UNNAMED_SUFFIX)
                .and_then(|count| count.parse::<u32>().ok());
            if let Some(count) = count.filter(|_| id.boot.as_str() == UNNAMED_BOOT) {
                pending.unnamed = count;
                pending.has_given_up_on_unnamed = pending_ack.answer != AckState::Awaited;
            } else {
                pending.named.insert(id, pending_ack);
            }
        }
        pending
    }
}

impl Serialize for PendingAcks {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.unnamed == 0 {
            return serializer.collect_seq(&self.named);
        }
        let id = AgentId {
            name: format!("{}{UNNAMED_SUFFIX}", self.unnamed)
                .parse()
                .map_err(S::Error::custom)?,
            boot: UNNAMED_BOOT.parse().map_err(S::Error::custom)?,
        };
        let answer = if self.has_given_up_on_unnamed {
            AckState::Unconfirmed
        } else {
            AckState::Awaited
        };
        let pending_ack = PendingAck {
            stale_before: true,
            answer,
        };
        serializer.collect_seq(self.named.iter().chain([(&id, &pending_ack)]))
    }
}
