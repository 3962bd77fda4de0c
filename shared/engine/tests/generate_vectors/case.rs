//! Describes a case: what happens to an agent and when, and how its dependency answers.

use fusebox_engine::Outcome;
use fusebox_shared::{counters::Served, priority::Priority};
use serde_json::Value;

/// How the dependency answers one request. All times in a case are in milliseconds.
#[derive(Clone, Copy)]
pub struct Reply {
    pub after: u64,
    pub outcome: Outcome,
    pub retry_after: u64,
}

#[derive(Clone, Default)]
pub struct CallPlan {
    /// The replies to the call's requests, in order. The last one repeats.
    pub replies: Vec<Reply>,
    /// The options of the `begin` event, as the vectors have them.
    pub options: Value,
    pub cancel_after: Option<u64>,
    /// How long the caller takes to supply the request's body.
    pub upload: Option<u64>,
    /// How long a successful answer's body takes, and how it ends.
    pub stream: Option<(u64, Outcome)>,
    /// Whether that answer is a stream, such as one of server-sent events.
    pub is_event_stream: bool,
    pub waits_for_caller: bool,
    /// For a body that is sent as it arrives, how long the caller pauses before it ends the body.
    pub sends_for: Option<u64>,
}

#[derive(Clone)]
pub enum Action {
    Snapshot {
        revision: u64,
        policy: Value,
        overrides: Value,
    },
    Call(CallPlan),
    /// The agent asks for its shares of the quotas, and gets this answer unless it is null.
    Shares(Value),
    Request {
        priority: Priority,
        cost: u32,
        key: Option<u64>,
        allowed: Option<u64>,
        takes: u64,
        served: Served,
    },
    Check {
        switch: &'static str,
        key: Option<String>,
        random: f64,
    },
}

pub struct Case {
    pub name: String,
    /// Every random number that a call draws.
    pub random: f64,
    pub actions: Vec<(u64, Action)>,
}
