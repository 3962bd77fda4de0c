//! Describes a service's figures over time, in the form that the dashboard's charts draw.

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time, control::ControlMode, protocol::BreakerState, string_enum, wire};

use crate::{AuditEntry, Calls, Reporter};

string_enum! {
    /// A figure of which history keeps the highest value in any 5 s, however wide its steps become.
    /// History stores peaks by their position in this list, so a new one must go at the end.
    pub enum Peak {
        /// The requests each second, or the calls with their retries and hedges.
        Traffic = "traffic",
        /// The requests each second that failed or were shed, or the attempts that failed or were
        /// rejected.
        Bad = "bad",
        /// The fallbacks each second.
        Fallbacks = "fallbacks",
        /// The calls that were in flight or queued.
        Concurrency = "concurrency",
        /// The calls in flight, as a share of the bulkhead's limit.
        Fullness = "fullness",
        /// The 99th percentile of latency, in milliseconds.
        P99 = "p99",
        /// The share of an SLO's requests that were bad.
        BadShare = "bad_share",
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
        /// When the service's stored history begins, or null if it has none.
        pub first_data: Option<Time>,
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
        /// The periods in which an override forced a breaker open or closed, oldest first. A
        /// breaker goes on measuring while it is forced, and `breakers` has what it measured.
        #[serde(default)]
        pub forced_breakers: Vec<ForcedSpan>,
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
        /// The highest value in any 5 s of each step, or null where that was not kept. The series
        /// are `traffic`, `bad` and `fallbacks` in events per second, `concurrency` in calls in
        /// flight or queued, `fullness` as a share of the bulkhead, and `p99` in milliseconds.
        #[serde(default)]
        pub peaks: BTreeMap<String, Vec<Option<f64>>>,
        /// For calls, the totals in the form that a service's last minute has.
        pub summary: Option<Calls>,
    }

    /// The burn rate and the remaining budget of one SLO over the range.
    pub struct SloChart {
        pub name: Name,
        pub total: u64,
        pub bad: u64,
        pub burn: Vec<Option<f64>>,
        /// The highest burn rate in any 5 s of each step, or null where that was not kept.
        #[serde(default)]
        pub peak_burn: Vec<Option<f64>>,
        /// The share of the current error budget that was unspent at the end of each step. It is
        /// null throughout while it is too early to judge the budget.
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

    /// A period in which one override forced a dependency's breaker.
    pub struct ForcedSpan {
        pub dependency: String,
        pub from: Time,
        /// When the override ended, or null if it is still engaged.
        pub until: Option<Time>,
        /// This is `forced_open` or `forced_closed`.
        pub state: ControlMode,
        /// The name of the override's owner.
        pub owner: String,
        pub reason: String,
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
