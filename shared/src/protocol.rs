//! What the server and its agents say to each other. `docs/protocol.md` is the specification.
//!
//! Both sides pass over fields that they do not know, and every field added later must be optional.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use crate::{
    Name, Time,
    lever::{Control, OverrideKind, Position},
    priority::Priority,
    switch::Percent,
    wire, words,
};

/// How often the server sends a heartbeat, and an agent a report.
pub const BEAT: Duration = Duration::from_secs(5);
/// Silence for this long makes an agent reconnect, and makes the server call it stale.
pub const SILENCE: Duration = Duration::from_secs(15);
/// The version of [`Snapshot`], on the wire and on disk.
pub const FORMAT: u32 = 1;

pub const SNAPSHOT_EVENT: &str = "snapshot";
/// In place of a snapshot, for an agent whose revision is not in the store's history.
pub const CONFLICT_EVENT: &str = "conflict";
/// Before a conflict event, if the store has also lost the revision of the last one.
pub const LOST_EVENT: &str = "lost";
pub const HEARTBEAT_EVENT: &str = "heartbeat";

wire! {
    /// A point in one service's history.
    #[derive(Eq)]
    pub struct Revision {
        /// Rises with every change.
        pub number: u64,
        /// Random, so that the same number in a restored store is not mistaken for it.
        pub id: String,
    }

    /// What one agent should run now. Also its disk copy, and the bootstrap file.
    pub struct Snapshot {
        pub format: u32,
        pub environment: Name,
        pub service: Name,
        pub revision: Revision,
        /// When this revision was made.
        pub issued_at: Time,
        /// A `SnapshotPolicy`, or null for a service that has none. Read apart from the overrides.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<SnapshotPolicy>))]
        pub policy: Value,
        /// Each is read on its own, so that a bad one blocks no other.
        #[cfg_attr(feature = "openapi", schema(value_type = Vec<SnapshotOverride>))]
        pub overrides: Value,
    }

    pub struct SnapshotPolicy {
        pub version: u64,
        /// The policy's fields as they were written, without defaults.
        pub document: Value,
    }

    pub struct SnapshotOverride {
        pub id: String,
        pub kind: OverrideKind,
        /// The switch, the dependency or the priority.
        pub target: Name,
        pub percent: Percent,
        /// When a permissive override ends, by the server's clock. Others hold until the server ends them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub until: Option<Time>,
        /// For a protective override. An agent never acts on it, and only hands it back in a conflict.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub expiry: Option<Expiry>,
        /// In a conflict: written since the server came up on its store, so it may be taken.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub fresh: bool,
    }

    /// What was chosen for the end of an override.
    pub struct Expiry {
        pub at: Time,
        /// Whether the server releases it then. Otherwise it is held.
        pub release: bool,
    }

    /// Opens every stream, and repeats every 5 s.
    pub struct Heartbeat {
        /// Before acknowledging a snapshot, wait for this long, so that it reaches the rest of the fleet first.
        #[serde(default)]
        pub ack_after_ms: u64,
        /// Then acknowledge at a random moment within this time.
        #[serde(default)]
        pub ack_within_ms: u64,
        /// Acknowledge with a `brief` status, except for a stream's first snapshot.
        #[serde(default)]
        pub brief_acks: bool,
        /// The server's clock.
        pub now: Time,
        /// This server cannot reach its store, so another may know more.
        #[serde(default)]
        pub cut_off: bool,
    }

    /// An agent's state: the body of both an acknowledgement and a report.
    pub struct Status {
        /// Random for each start of the agent. Counters begin at zero with it.
        pub boot: Name,
        /// Rises with each message of a boot. A message that is not the newest is not counted.
        pub sequence: u64,
        /// By the agent's monotonic clock.
        pub uptime_ms: u64,
        pub agent_version: String,
        /// Null for an origin that the server does not know.
        pub origin: Option<Origin>,
        /// How long it ran with no snapshot after it started, or has so far. Under a second counts as 0.
        #[serde(default)]
        pub no_snapshot_ms: u64,
        /// The version that the agent runs, which is not the snapshot's if it rejected that.
        pub policy_version: Option<u64>,
        /// The answer to the last snapshot from the server.
        pub ack: Option<Ack>,
        /// It leaves out `switches`, `dependencies` and `inbound`, for which the last report stands.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub brief: bool,
        /// Every switch that the service has checked.
        #[serde(default)]
        pub switches: BTreeMap<Name, SwitchCounts>,
        /// Every dependency that the service has asked for.
        #[serde(default)]
        pub dependencies: BTreeMap<Name, DependencyStatus>,
        /// Null if the agent does not admit the service's requests.
        pub inbound: Option<InboundStatus>,
        /// What the emergency file sets.
        #[serde(default)]
        pub emergency: BTreeMap<Name, Position>,
        #[serde(default)]
        pub warnings: Vec<String>,
    }

    pub struct Ack {
        pub revision: Revision,
        /// Why the policy was not applied.
        pub policy_rejected: Option<String>,
        #[serde(default)]
        pub overrides_rejected: Vec<Rejection>,
        /// Only in a conflict: the overrides that the agent keeps from its own history.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub conflict: Option<Vec<SnapshotOverride>>,
    }

    pub struct Rejection {
        /// The override, or none if all were rejected.
        pub id: Option<String>,
        pub reason: String,
    }

    /// Totals since the boot.
    #[derive(Copy)]
    pub struct SwitchCounts {
        /// The share that the agent degrades now.
        pub percent: u8,
        pub evaluations: u64,
        /// Evaluations that took the degraded path.
        pub degraded: u64,
    }

    pub struct DependencyStatus {
        /// What it has measured, whatever the overrides say. Null if the policy has no breaker.
        pub breaker: Option<BreakerState>,
        /// The breaker's last transition, and up to seven before it from the last minute. Oldest first.
        #[serde(default)]
        pub transitions: Vec<Transition>,
        /// The parts of a policy that need the service's help, and get it: `keyed`, `connect_timeout`, `fallback`
        /// and `last_good`.
        #[serde(default)]
        pub abilities: Vec<String>,
        /// Totals since the boot. Zeros are left out.
        #[serde(default)]
        pub counts: BTreeMap<String, u64>,
        /// Of attempts that were not cancelled.
        #[serde(default)]
        pub latency: Latency,
        /// The time that attempts have spent in flight, and calls in the bulkhead's queue.
        #[serde(default)]
        pub busy_ms: u64,
        #[serde(default)]
        pub waited_ms: u64,
        /// The bulkhead's size now.
        pub max_concurrent: Option<u32>,
    }

    pub struct Transition {
        /// From 1, for each boot and dependency.
        pub number: u64,
        pub uptime_ms: u64,
        pub to: BreakerState,
        /// "62% of 140 calls failed; the limit is 50%".
        pub why: String,
    }

    /// Totals since the boot.
    #[derive(Default)]
    pub struct Latency {
        pub total_us: u64,
        /// Results in each bucket alone, by its upper bound in microseconds. Empty buckets are left out.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
        pub buckets: BTreeMap<u64, u64>,
    }

    /// Totals since the boot.
    pub struct InboundStatus {
        /// Whether the service gives its requests rate-limit keys.
        pub keyed: bool,
        /// Requests as `full`, `degraded`, `failed` or `shed`.
        pub served: BTreeMap<String, u64>,
        /// Requests, and those that were refused.
        pub shed: BTreeMap<Priority, Share>,
        /// Requests, and those that were bad.
        pub slos: BTreeMap<Name, Share>,
        /// Of requests that were admitted.
        #[serde(default)]
        pub latency: Latency,
    }

    #[derive(Copy, Default)]
    pub struct Share {
        pub all: u64,
        pub part: u64,
    }

    pub struct SignOff {
        pub boot: Name,
    }
}

impl Heartbeat {
    /// How long to wait before acknowledging, given a `random` number from 0 to 1.
    pub fn ack_delay(&self, random: f64) -> Duration {
        let [after, within] =
            [self.ack_after_ms, self.ack_within_ms].map(|ms| BEAT.min(Duration::from_millis(ms)));
        after + within.mul_f64(random)
    }
}

impl SnapshotOverride {
    pub fn control(&self) -> Control {
        self.kind.lever().on(&self.target)
    }

    pub fn position(&self) -> Position {
        Position::engaged(self.kind, self.percent)
    }
}

impl Share {
    pub fn count(&mut self, in_part: bool) {
        self.all += 1;
        self.part += u64::from(in_part);
    }
}

words! {
    /// A part of a dependency's policy that works only if the code that makes the call provides for it.
    pub enum Ability {
        Keyed = "keyed",
        ConnectTimeout = "connect_timeout",
        Fallback = "fallback",
        LastGood = "last_good",
    }
}

words! {
    /// Where the values that an agent runs came from.
    pub enum Origin {
        Server = "server",
        Disk = "disk",
        Bootstrap = "bootstrap",
        Defaults = "defaults",
    }
}

words! {
    /// Worst first.
    pub enum BreakerState {
        Open = "open",
        HalfOpen = "half_open",
        Closed = "closed",
    }
}

impl BreakerState {
    /// As a sentence has it.
    pub fn word(self) -> &'static str {
        if self == Self::HalfOpen { "half-open" } else { self.as_str() }
    }
}
