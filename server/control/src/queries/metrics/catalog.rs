//! The name and help text of every metric. Users' dashboards and alerts depend on the names.

use fusebox_host::metrics::Metric;

pub const STATE: Metric = (
    "service_state",
    "1 for the worst thing known about the service",
);
pub const AGENTS: Metric = ("agents", "Agents, by state");
pub const OVERRIDES: Metric = (
    "overrides",
    "Overrides in force, by kind and by switch, dependency or priority",
);
pub const REQUESTS: Metric = ("requests", "Inbound requests, by how they were served");
pub const REQUEST_TIME: Metric = ("request_duration_seconds", "Latency of inbound requests");
pub const EVENTS: Metric = (
    "dependency_events",
    "Calls to a dependency and what became of them, by the counter's name",
);
pub const ATTEMPT_TIME: Metric = (
    "attempt_duration_seconds",
    "Latency of attempts at a dependency",
);
pub const BREAKERS: Metric = ("breakers", "Instances, by the state of their breaker");
pub const SLO_REQUESTS: Metric = ("slo_requests", "Requests, as the SLO judges them");
pub const BURN: Metric = (
    "slo_burn_rate",
    "Burn rate over a window, absent with no requests",
);
pub const BUDGET: Metric = (
    "slo_budget_left_ratio",
    "The share of the error budget that is left",
);
pub const ALERT: Metric = (
    "slo_alert_firing",
    "Whether an alert pair fires, absent with no data or too little",
);
pub const TARGET: Metric = ("target_up", "Whether a target's last scrape gave figures");
pub const REFUSED: Metric = (
    "reports_refused",
    "Reports that were impossible, malformed or too large",
);
pub const DROPPED: Metric = (
    "names_dropped",
    "Names past the limit, each time that they were reported",
);
pub const REPLICAS: Metric = (
    "replicas",
    "Servers on this database, when this one last reached it",
);
pub const LEADS: Metric = ("leader", "Whether this server is the leader");
pub const STORE: Metric = ("store_available", "Whether this server can save changes");
pub const READY: Metric = ("ready", "Whether this server's /readyz passes");
pub const JOB_FAILURES: Metric = (
    "job_failures",
    "Times that a background job has panicked or been found stuck",
);
pub const LOG_DROPPED: Metric = (
    "log_lines_dropped",
    "Log lines dropped because standard error was blocked",
);
pub const OWN_VERSION: Metric = (
    "replica_version",
    "The version of stored data that this server can read",
);
pub const CLUSTER_VERSION: Metric = (
    "cluster_version",
    "The lowest version among the live replicas",
);
pub const IN_USE: Metric = (
    "capacity_in_use",
    "Capacity in use on this server, by kind of work; for reports, in KiB",
);
pub const SHED: Metric = (
    "capacity_refused",
    "Requests for which this server had no room, by kind of work",
);
