//! Describes a service's figures over time, in the form that the dashboard's charts draw.

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time, protocol::BreakerState, string_enum, wire};

use crate::{AuditEntry, Reporter};

string_enum! {
    /// A figure that history records in addition to an agent's counters. History stores figures by
    /// their position in this list, so a new one must go at the end.
    pub enum Figure {
        /// The milliseconds of the step that the counts cover.
        CoveredMs = "spanned_ms",
        /// The part of that time for which reports arrived on schedule.
        ReportedMs = "heard_ms",
        Good = "good",
        Bad = "bad",
        Full = "full",
        Degraded = "degraded",
        Failed = "failed",
        Shed = "shed",
        /// The milliseconds that were reported, summed over the instances.
        Reporting = "reporting_ms",
        /// The milliseconds in flight, summed over the attempts.
        Busy = "busy_ms",
        /// The size of the bulkhead, multiplied by the milliseconds for which it had that size.
        Capacity = "capacity_ms",
        /// The milliseconds in the bulkhead's queue, summed over the calls.
        Waited = "waited_ms",
        /// The sum of the latencies. Charts leave it out.
        LatencySumMs = "took_ms",
        /// Retries that may have been made, beyond those that surely were.
        PossibleRetries = "possible_retries",
        /// Milliseconds in which the source gave no upper bound on retries.
        Unbounded = "unbounded_ms",
        /// Failures from a source that gives no cause. The next two figures are the same for
        /// rejections and fallbacks.
        OtherFailures = "failures_of_unknown_cause",
        OtherRejections = "rejections_of_unknown_cause",
        OtherFallbacks = "fallbacks_of_unknown_cause",
        /// Checks of any switch that said not to run the feature.
        SwitchRefusals = "switch_refusals",
        /// The milliseconds in which the traffic had this blind spot, summed over the targets. The
        /// next two figures are the same for the other blind spots.
        BlindToGrpc = "blind_to_grpc_ms",
        BlindToTcp = "blind_to_tcp_ms",
        BlindToHosts = "blind_to_hosts_ms",
    }
}

wire! {
    /// A service's figures over a range of time. Each series has `steps` entries, in which null is
    /// a gap in the data.
    pub struct History {
        pub from: Time,
        /// The end of the data, which may fall within the last step.
        pub until: Time,
        pub step_ms: u64,
        pub steps: u32,
        /// The average number of instances and targets that reported in each step.
        pub instances: Vec<Option<f64>>,
        /// The inbound requests, or null if none were reported in the range.
        pub requests: Option<Chart>,
        /// The calls to the dependency that you asked for, or to all dependencies if you named
        /// none.
        pub calls: Option<Chart>,
        /// That dependency's timeout in the current policy.
        pub timeout_ms: Option<f64>,
        pub slos: Vec<SloChart>,
        /// The states of up to 24 breakers, those with the most transitions first. Breaker states
        /// are kept for 3 days.
        pub breakers: Vec<BreakerTimeline>,
        pub breakers_left_out: u32,
        /// True if the range has more than 2,000 breaker spans. Only the newest 2,000 are returned.
        pub spans_left_out: bool,
        /// The newest 200 changes to the service, and to up to 20 services that its calls go to.
        /// The oldest comes first.
        pub changes: Vec<AuditEntry>,
    }

    /// The series of one chart.
    pub struct Chart {
        pub reported_by: Vec<Reporter>,
        /// How many seconds each step's counts cover.
        pub seconds: Vec<Option<f64>>,
        /// The series of each counter, by name. A counter that the source does not report is left
        /// out.
        pub counts: BTreeMap<String, Vec<Option<u64>>>,
        /// The total of each counter over the range. It includes counts that were reported late,
        /// which the series show as gaps.
        pub totals: BTreeMap<String, u64>,
        /// The series `p50`, `p95` and `p99`, in milliseconds. It is empty if the source reports no
        /// latency.
        pub latency: BTreeMap<String, Vec<Option<f64>>>,
    }

    /// The burn rate and the remaining budget of one SLO over the range.
    pub struct SloChart {
        pub name: Name,
        pub total: u64,
        pub bad: u64,
        pub burn: Vec<Option<f64>>,
        /// The share of the current error budget that was unspent at the end of each step.
        pub budget_left: Vec<Option<f64>>,
    }

    /// The states of one instance's breaker for one dependency.
    #[cfg_attr(feature = "openapi", schema(as = BreakerLane))]
    pub struct BreakerTimeline {
        pub dependency: String,
        pub instance: String,
        /// The spans, oldest first. In a gap between two spans, the state is unknown.
        pub spans: Vec<BreakerSpan>,
    }

    /// A period in which a breaker stayed in one state.
    pub struct BreakerSpan {
        pub from: Time,
        pub until: Time,
        pub state: BreakerState,
        /// Why the breaker entered the state, or null if it started in it.
        pub why: Option<String>,
    }
}
