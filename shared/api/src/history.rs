//! A service's figures over time.

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time, protocol::BreakerState, wire, words};

use crate::{AuditEntry, Reporter};

words! {
    /// What a chart counts, besides an agent's own counters. History is stored by position in this list, so a new
    /// one goes at the end.
    pub enum Figure {
        /// Milliseconds of the step that the counts are for.
        Spanned = "spanned_ms",
        /// The part of those that reports covered as they happened.
        Heard = "heard_ms",
        Good = "good",
        Bad = "bad",
        Full = "full",
        Degraded = "degraded",
        Failed = "failed",
        Shed = "shed",
        /// Milliseconds, for each instance that reported.
        Reporting = "reporting_ms",
        /// Milliseconds, for each attempt in flight.
        Busy = "busy_ms",
        /// Milliseconds, for each place in the bulkhead.
        Capacity = "capacity_ms",
        /// Milliseconds, for each call in the bulkhead's queue.
        Waited = "waited_ms",
        /// The sum of the latencies. Charts leave it out.
        Took = "took_ms",
        /// Retries that may have been made, beyond those that surely were.
        PossibleRetries = "possible_retries",
        /// Milliseconds in which the source gave no upper bound on retries.
        Unbounded = "unbounded_ms",
        /// From a source that gives no cause.
        OtherFailures = "failures_of_unknown_cause",
        OtherRejections = "rejections_of_unknown_cause",
        OtherFallbacks = "fallbacks_of_unknown_cause",
        /// Checks of any switch that said not to run the feature.
        SwitchRefusals = "switch_refusals",
        /// Milliseconds in which the traffic had each kind of blind spot, for each target.
        BlindToGrpc = "blind_to_grpc_ms",
        BlindToTcp = "blind_to_tcp_ms",
        BlindToHosts = "blind_to_hosts_ms",
    }
}

wire! {
    /// Every list of steps has `steps` entries, in which null is a gap.
    pub struct History {
        pub from: Time,
        /// The end of the figures, which may be within the last step.
        pub until: Time,
        pub step_ms: u64,
        pub steps: u32,
        /// How many instances and targets reported, on average.
        pub instances: Vec<Option<f64>>,
        /// Inbound requests. Null if none were reported in the range.
        pub requests: Option<Chart>,
        /// Calls to the dependency that was asked for, or else to all.
        pub calls: Option<Chart>,
        /// That dependency's timeout in today's policy.
        pub timeout_ms: Option<f64>,
        pub slos: Vec<SloChart>,
        /// At most 24, those with the most transitions first. They are kept for 3 days.
        pub breakers: Vec<BreakerLane>,
        pub breakers_left_out: u32,
        /// Whether the range has more than the newest 2,000 spans that are given.
        pub spans_left_out: bool,
        /// To the service, and to up to 20 services that those calls go to. The newest 200, oldest first.
        pub changes: Vec<AuditEntry>,
    }

    pub struct Chart {
        pub reported_by: Vec<Reporter>,
        /// How long each step's counts are for.
        pub seconds: Vec<Option<f64>>,
        /// By a counter's name. One that the source does not report is left out.
        pub counts: BTreeMap<String, Vec<Option<u64>>>,
        /// Over the range, with what was reported late for its gaps.
        pub totals: BTreeMap<String, u64>,
        /// In milliseconds: `p50`, `p95` and `p99`. Empty if the source reports no latency.
        pub latency: BTreeMap<String, Vec<Option<f64>>>,
    }

    pub struct SloChart {
        pub name: Name,
        pub total: u64,
        pub bad: u64,
        pub burn: Vec<Option<f64>>,
        /// The share of today's budget that was unspent at each step's end.
        pub budget_left: Vec<Option<f64>>,
    }

    /// One instance's breaker for one dependency.
    pub struct BreakerLane {
        pub dependency: String,
        pub instance: String,
        /// Oldest first. Between two that do not touch, its state is unknown.
        pub spans: Vec<BreakerSpan>,
    }

    pub struct BreakerSpan {
        pub from: Time,
        pub until: Time,
        pub state: BreakerState,
        /// Why it entered that state. Null if it began in it.
        pub why: Option<String>,
    }
}
