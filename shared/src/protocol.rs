//! Defines the messages between the server and its agents. `docs/protocol.md` is the specification.
//!
//! The server streams snapshots and heartbeats to each agent, and the agent posts its status back.
//! The two sides may run different releases, so both ignore fields that they do not know, and every
//! field that is added later must be optional.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;

use crate::{
    Name, Time,
    audience::{Audience, Keys},
    control::{Control, ControlState, OverrideKind},
    labels::Labels,
    priority::Priority,
    string_enum,
    switch::Percent,
    wire,
};

/// How often the server sends a heartbeat, and an agent a report.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// After this long without a message, an agent reconnects and the server marks the agent as stale.
pub const STALE_AFTER: Duration = Duration::from_secs(15);
/// The version of the [`Snapshot`] format, on the wire and on disk.
pub const FORMAT: u32 = 1;
/// The [`Status::policy_level`] of this release's agents.
pub const POLICY_LEVEL: u32 = 1;
/// What a snapshot gives as the kind of an override that does not affect everyone.
pub const SCOPED_KIND: &str = "scoped";

pub const SNAPSHOT_EVENT: &str = "snapshot";
/// The event that replaces a snapshot when the agent's revision is not in the store's history.
pub const CONFLICT_EVENT: &str = "conflict";
/// The event that precedes a conflict event if the store has also lost the revision of the previous
/// conflict event.
pub const LOST_EVENT: &str = "lost";
pub const HEARTBEAT_EVENT: &str = "heartbeat";

wire! {
    /// Identifies one point in the history of a service's policy and overrides.
    #[derive(Eq)]
    pub struct Revision {
        /// A number that rises with every change.
        pub number: u64,
        /// A random id. It tells this revision apart from one with the same number in a restored
        /// database.
        pub id: String,
    }

    /// The policy and overrides that one agent should run now. An agent's disk copy and its
    /// bootstrap file have the same format.
    pub struct Snapshot {
        pub format: u32,
        pub environment: Name,
        pub service: Name,
        pub revision: Revision,
        /// When this revision was made.
        pub issued_at: Time,
        /// The service's policy, or null if it has none. An agent parses it separately from the
        /// overrides, so that a bad policy does not block them.
        #[cfg_attr(feature = "openapi", schema(value_type = Option<SnapshotPolicy>))]
        pub policy: Value,
        /// The overrides in force. An agent parses each one separately, so that a bad one does not
        /// block the others.
        #[cfg_attr(feature = "openapi", schema(value_type = Vec<OverrideEntry>))]
        pub overrides: Value,
    }

    /// One version of a policy, as an agent receives it.
    pub struct SnapshotPolicy {
        pub version: u64,
        /// The policy's fields as they were written, without defaults.
        pub document: Value,
    }

    /// An override, as it is written in a snapshot.
    #[cfg_attr(feature = "openapi", schema(as = SnapshotOverride))]
    pub struct OverrideEntry {
        id: String,
        /// The kind of override, or `scoped` if it has `where` or `keys`. An agent that does not
        /// know those fields then rejects it, and never applies it to everyone.
        #[cfg_attr(feature = "openapi", schema(value_type = String))]
        kind: Value,
        /// The kind of an override whose `kind` is `scoped`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        scoped_kind: Option<OverrideKind>,
        /// Only an agent that has all these labels applies it.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        selector: Labels,
        /// It applies only to the checks that are made with one of these keys.
        #[serde(default, skip_serializing_if = "Keys::is_empty")]
        keys: Keys,
        /// The name of the switch, the dependency or the priority.
        target: Name,
        percent: Percent,
        /// When a permissive override ends, by the server's clock. Other overrides last until the
        /// server ends them.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        until: Option<Time>,
        /// When a protective override expires. An agent never acts on this. It only sends it back
        /// to the server in a conflict.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expiry: Option<Expiry>,
        /// Set only in a conflict. True if the override was written after the server started on its
        /// present database, in which case the agent applies it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        fresh: bool,
    }

    /// When an override expires, and what happens then.
    pub struct Expiry {
        pub at: Time,
        /// Whether the server releases the override at that time. Otherwise the override is held.
        pub release: bool,
    }

    /// The first event of every stream. It is repeated every 5 s.
    pub struct Heartbeat {
        /// How long to wait before acknowledging a snapshot, so that the snapshot reaches the rest
        /// of the fleet first.
        #[serde(default)]
        pub ack_after_ms: u64,
        /// After that wait, the agent acknowledges at a random moment within this time.
        #[serde(default)]
        pub ack_within_ms: u64,
        /// Whether to acknowledge with a `brief` status. This does not apply to the first snapshot
        /// of a stream.
        #[serde(default)]
        pub brief_acks: bool,
        /// The time by the server's clock.
        pub now: Time,
        /// True if this server cannot reach its database, so that another server may have newer
        /// state.
        #[serde(default)]
        pub cut_off: bool,
    }

    /// The state of an agent. It is the body of both an acknowledgement and a periodic report.
    pub struct Status {
        /// A random id for this run of the agent. Counters start from zero in each boot.
        pub boot: Name,
        /// A number that rises with each message of a boot. The server does not count a message
        /// that is older than one it has seen.
        pub sequence: u64,
        /// The time since the agent started, by its monotonic clock.
        pub uptime_ms: u64,
        pub agent_version: String,
        /// Which of the policy's fields the agent knows. Level 1 adds routes, streams, partitions,
        /// a dependency's switch, inbound idempotency, adaptive limits, quotas and scoped overrides.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub policy_level: u32,
        /// What tells this instance apart from others of its service, such as its region.
        #[serde(default, skip_serializing_if = "Labels::is_empty")]
        pub labels: Labels,
        /// The relay that the message came through. The server fills this in.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub relay: Option<Name>,
        /// Where the agent's configuration came from. It is null if the server does not know the
        /// value.
        pub origin: Option<Origin>,
        /// How long the agent ran without a snapshot after it started, or has done so far. Less
        /// than a second counts as 0.
        #[serde(default)]
        pub no_snapshot_ms: u64,
        /// The policy version that the agent runs. It differs from the snapshot's if the agent
        /// rejected that policy.
        pub policy_version: Option<u64>,
        /// The agent's response to the last snapshot from the server.
        pub ack: Option<Ack>,
        /// True if this message leaves out `switches`, `dependencies`, `slices` and `inbound`. The
        /// server then keeps their values from the last report.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub brief: bool,
        /// Every switch that the service has checked.
        #[serde(default)]
        pub switches: BTreeMap<Name, SwitchCounts>,
        /// Every dependency that the service has asked for.
        #[serde(default)]
        pub dependencies: BTreeMap<Name, DependencyStatus>,
        /// The calls of each route and each partition, by names such as `payments.charge` and
        /// `payments[eu]`. They are in their dependency's totals too.
        #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
        pub slices: BTreeMap<String, DependencyStatus>,
        /// The service's inbound requests. It is null if they do not pass through the agent.
        pub inbound: Option<InboundStatus>,
        /// The switches that the agent's emergency file sets.
        #[serde(default)]
        pub emergency: BTreeMap<Name, ControlState>,
        #[serde(default)]
        pub warnings: Vec<String>,
    }

    /// An agent's acknowledgement of a snapshot, with any parts of it that the agent rejected.
    pub struct Ack {
        pub revision: Revision,
        /// Why the policy was not applied.
        pub policy_rejected: Option<String>,
        #[serde(default)]
        pub overrides_rejected: Vec<Rejection>,
        /// Set only in a conflict. It lists the overrides that the agent has kept from its own
        /// revision.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        #[cfg_attr(feature = "openapi", schema(value_type = Option<Vec<OverrideEntry>>))]
        pub conflict: Option<Vec<SnapshotOverride>>,
    }

    /// An override that an agent could not apply.
    pub struct Rejection {
        /// The id of the override, or null if all the overrides were rejected.
        pub id: Option<String>,
        pub reason: String,
    }

    /// How often a switch has been checked since the agent started.
    #[derive(Copy)]
    pub struct SwitchCounts {
        /// The percentage of traffic that the agent degrades now.
        pub percent: u8,
        pub evaluations: u64,
        /// The evaluations that took the degraded path.
        pub degraded: u64,
        /// The number of keys that overrides degrade by name.
        #[serde(default, skip_serializing_if = "is_zero")]
        pub keys: u32,
        /// Whether any check has been made with a key.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub keyed: bool,
    }

    /// What an agent has measured of its calls to one dependency.
    pub struct DependencyStatus {
        /// The state that the breaker's own measurements give it, ignoring overrides. It is null if
        /// the policy has no breaker.
        pub breaker: Option<BreakerState>,
        /// The breaker's last transition, and up to seven earlier ones from the last minute. The
        /// oldest comes first.
        #[serde(default)]
        pub transitions: Vec<Transition>,
        /// The policy features that need support from the service's code and have it. The values
        /// are `keyed`, `connect_timeout`, `fallback`, `last_good` and `http`.
        #[serde(default)]
        pub abilities: Vec<String>,
        /// The total of each counter since the agent started. Zeros are left out.
        #[serde(default)]
        pub counts: BTreeMap<String, u64>,
        /// The latency of attempts that were not cancelled.
        #[serde(default)]
        pub latency: Latency,
        /// The total time that attempts have spent in flight.
        #[serde(default)]
        pub busy_ms: u64,
        /// The total time that calls have spent in the bulkhead's queue.
        #[serde(default)]
        pub waited_ms: u64,
        /// The current size of the bulkhead.
        pub max_concurrent: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub adaptive: Option<AdaptiveStatus>,
    }

    /// The state of an adaptive concurrency limit.
    pub struct AdaptiveStatus {
        pub limit: u32,
        /// This is null until the limit first moves.
        pub last_move: Option<LimitMove>,
    }

    /// A change of an adaptive limit.
    pub struct LimitMove {
        pub uptime_ms: u64,
        pub from: u32,
        pub to: u32,
        /// The reason, in words that can follow "because".
        pub why: String,
    }

    /// A change in the state of a breaker.
    pub struct Transition {
        /// Transitions are numbered from 1, for each boot and dependency.
        pub number: u64,
        pub uptime_ms: u64,
        pub to: BreakerState,
        /// The reason for the change, such as "62% of 140 calls failed; the limit is 50%".
        pub why: String,
    }

    /// A histogram of the latencies since the agent started.
    #[derive(Default)]
    pub struct Latency {
        /// The sum of the latencies, in microseconds.
        pub total_us: u64,
        /// The number of results in each bucket, keyed by its upper bound in microseconds. Counts
        /// are not cumulative, and empty buckets are left out.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
        pub buckets: BTreeMap<u64, u64>,
    }

    /// The totals of a service's inbound requests since the agent started.
    pub struct InboundStatus {
        /// Whether the service gives its requests rate-limit keys.
        pub keyed: bool,
        /// The number of requests with each outcome: `full`, `degraded`, `failed` or `shed`.
        pub served: BTreeMap<String, u64>,
        /// For each priority, the number of requests and how many of them were refused.
        pub shed: BTreeMap<Priority, Share>,
        /// For each SLO, the number of requests and how many of them were bad.
        pub slos: BTreeMap<Name, Share>,
        /// The latency of requests that were admitted.
        #[serde(default)]
        pub latency: Latency,
        /// The total time that requests have spent in progress.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub busy_ms: Option<u64>,
        /// The current limit on requests in progress, whether it is fixed or adaptive.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub max_concurrent: Option<u32>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub adaptive: Option<AdaptiveStatus>,
    }

    /// A count, and the part of it that met some condition.
    #[derive(Copy, Default)]
    pub struct Share {
        pub all: u64,
        pub part: u64,
    }

    /// The message that an agent sends when it shuts down, so that the server stops waiting for it.
    pub struct SignOff {
        pub boot: Name,
    }
}

/// An override, as an agent receives it. [`OverrideEntry`] describes its fields and its JSON.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(try_from = "OverrideEntry", into = "OverrideEntry")]
pub struct SnapshotOverride {
    pub id: String,
    pub kind: OverrideKind,
    pub audience: Audience,
    pub target: Name,
    pub percent: Percent,
    pub until: Option<Time>,
    pub expiry: Option<Expiry>,
    pub fresh: bool,
}

impl From<SnapshotOverride> for OverrideEntry {
    fn from(active: SnapshotOverride) -> Self {
        let scoped_kind = (!active.audience.is_everyone()).then_some(active.kind);
        Self {
            id: active.id,
            kind: scoped_kind
                .map_or(active.kind.as_str(), |_| SCOPED_KIND)
                .into(),
            scoped_kind,
            selector: active.audience.selector,
            keys: active.audience.keys,
            target: active.target,
            percent: active.percent,
            until: active.until,
            expiry: active.expiry,
            fresh: active.fresh,
        }
    }
}

impl TryFrom<OverrideEntry> for SnapshotOverride {
    type Error = String;

    fn try_from(entry: OverrideEntry) -> Result<Self, String> {
        let audience = Audience {
            selector: entry.selector,
            keys: entry.keys,
        };
        let kind = match entry.scoped_kind {
            _ if entry.kind != SCOPED_KIND => {
                serde_json::from_value(entry.kind).map_err(|error| error.to_string())?
            }
            Some(kind) if !audience.is_everyone() => kind,
            _ => return Err("it is limited in a way that this agent does not know".into()),
        };
        Ok(Self {
            id: entry.id,
            kind,
            audience,
            target: entry.target,
            percent: entry.percent,
            until: entry.until,
            expiry: entry.expiry,
            fresh: entry.fresh,
        })
    }
}

fn is_zero(number: &u32) -> bool {
    *number == 0
}

impl Status {
    /// Returns the figures of each dependency, and then those of each slice.
    pub fn calls(&self) -> impl Iterator<Item = (&str, &DependencyStatus)> {
        let dependencies = self.dependencies.iter();
        let slices = self.slices.iter();
        dependencies
            .map(|(name, status)| (name.as_str(), status))
            .chain(slices.map(|(name, status)| (name.as_str(), status)))
    }
}

impl Heartbeat {
    /// Returns the heartbeat of a server or a relay that holds this many `streams`. It spreads a
    /// large fleet's acknowledgements, so that they do not delay its snapshots.
    pub fn for_fleet(streams: usize, now: Time, cut_off: bool) -> Self {
        /// With fewer streams than this, agents acknowledge at once.
        const LARGE_FLEET: usize = 200;
        /// From this many streams, agents leave their totals out of acknowledgements.
        const HUGE_FLEET: usize = 1000;
        const SNAPSHOTS_PER_MS: usize = 35;
        const ACKS_PER_MS: usize = 50;
        let ms_for_all = |rate: usize| {
            if streams < LARGE_FLEET {
                0
            } else {
                (streams / rate) as u64
            }
        };
        Self {
            ack_after_ms: ms_for_all(SNAPSHOTS_PER_MS),
            ack_within_ms: ms_for_all(ACKS_PER_MS),
            brief_acks: streams >= HUGE_FLEET,
            now,
            cut_off,
        }
    }

    /// Returns how long to wait before acknowledging, given a `random` number from 0 to 1.
    pub fn ack_delay(&self, random: f64) -> Duration {
        let [after, within] = [self.ack_after_ms, self.ack_within_ms]
            .map(|ms| HEARTBEAT_INTERVAL.min(Duration::from_millis(ms)));
        after + within.mul_f64(random)
    }
}

impl SnapshotOverride {
    pub fn control(&self) -> Control {
        self.kind.control_kind().on(&self.target)
    }

    pub fn position(&self) -> ControlState {
        ControlState::engaged(self.kind, self.percent)
    }
}

impl Share {
    /// Counts one event, and counts it in `part` too if `in_part` is true.
    pub fn count(&mut self, in_part: bool) {
        self.all += 1;
        self.part += u64::from(in_part);
    }
}

string_enum! {
    /// A feature of a dependency's policy that works only if the code that makes the call supports
    /// it.
    #[cfg_attr(feature = "openapi", schema(as = Ability))]
    pub enum Capability {
        Keyed = "keyed",
        ConnectTimeout = "connect_timeout",
        Fallback = "fallback",
        LastGood = "last_good",
        /// The calls are HTTP requests, which routes, `coalesce` and `cache` need.
        Http = "http",
    }
}

string_enum! {
    /// Where an agent's current configuration came from.
    pub enum Origin {
        Server = "server",
        Disk = "disk",
        Bootstrap = "bootstrap",
        Defaults = "defaults",
    }
}

string_enum! {
    /// The state of a circuit breaker. The worst state is listed first.
    pub enum BreakerState {
        Open = "open",
        HalfOpen = "half_open",
        Closed = "closed",
    }
}

impl BreakerState {
    /// Returns the state as it is written in a sentence.
    pub fn word(self) -> &'static str {
        if self == Self::HalfOpen {
            "half-open"
        } else {
            self.as_str()
        }
    }
}

/// Encodes one server-sent event, which many streams can then share. Compact JSON has no line break
/// in it.
pub fn event_text(event: &str, data: &impl serde::Serialize) -> String {
    let data = serde_json::to_string(data).expect("wire types are JSON");
    format!("event: {event}\ndata: {data}\n\n")
}
