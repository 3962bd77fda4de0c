//! Describes every field of the policy file: its kind, its default and its meaning. The editor's
//! form and the JSON Schema are both generated from this table, so a new field has to be described
//! only once.

use self::{
    Absent::{Default, Means, Required},
    Kind::*,
};
use super::values::MAX_COUNT;

/// The kind of value that a field takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    Name,
    Duration,
    Percent,
    Rate,
    /// A whole number between these two bounds, inclusive.
    Integer(u32, u32),
    Multiplier,
    Choice(&'static [&'static str]),
    /// A number of calls, or a duration.
    Window,
    /// A duration, or a percentile.
    HedgeAfter,
    /// A list of error classes and HTTP statuses.
    Errors,
    Names,
    /// The names of other layers that retry, each with its number of attempts.
    Layers,
}

/// What it means to leave a field out.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    /// The field is required. The value is the one that the form gives it in a new block.
    Required(&'static str),
    /// The field takes this value.
    Default(&'static str),
    /// The field has no default value. The text tells the user what applies instead.
    Means(&'static str),
}

/// One field of the policy file.
pub struct Field {
    /// The dotted path of the field within its group's block.
    pub path: &'static str,
    pub label: &'static str,
    pub kind: Kind,
    pub absent: Absent,
    pub help: &'static str,
}

/// Fields that the form shows together under one title.
pub struct Group {
    /// The key of the optional block that holds the fields. It is empty if the fields belong
    /// directly to the part.
    pub block: &'static str,
    pub title: &'static str,
    pub fields: &'static [Field],
}

/// A top-level section of a policy.
pub struct Part {
    /// The section's key. It is empty for the fields at the top level itself.
    pub key: &'static str,
    pub title: &'static str,
    /// The noun for one entry, if the part holds entries that the user names.
    pub entry: Option<&'static str>,
    pub takes_waivers: bool,
    pub groups: &'static [Group],
}

macro_rules! fields {
    ($($path:literal, $label:literal, $kind:expr, $absent:expr, $help:literal;)+) => {
        &[$(Field { path: $path, label: $label, kind: $kind, absent: $absent, help: $help }),+]
    };
}

const NONE: Absent = Means("none");
const FLAG: Kind = Choice(&["true", "false"]);
const COUNT: Kind = Integer(1, MAX_COUNT);

const SERVICE: &[Group] = &[Group {
    block: "",
    title: "About",
    fields: fields! {
        "owner", "Owner", Text, NONE, "The team to call.";
        "runbook", "Runbook", Text, NONE, "A web address, or where to look.";
    },
}];

const INBOUND: &[Group] = &[
    Group {
        block: "",
        title: "Requests",
        fields: fields! {
            "deadline", "Deadline", Duration, NONE, "For a whole request. A caller can shorten it.";
            "max_concurrent", "Most at once", COUNT, NONE, "Requests in progress on one instance. p3 is shed first.";
        },
    },
    Group {
        block: "rate_limit",
        title: "Rate limit",
        fields: fields! {
            "rate", "Rate", Rate, Required("200/s"), "For each instance.";
            "burst", "Burst", COUNT, Means("1 s of the rate"), "Requests that may come together.";
            "per_key", "For each key", FLAG, Default("false"), "Each rate-limit key has a limit of its own.";
        },
    },
];

const DEPENDENCY: &[Group] = &[
    Group {
        block: "",
        title: "Call",
        fields: fields! {
            "timeout", "Timeout", Duration, Required("500ms"), "For one attempt.";
            "total_timeout", "Total timeout", Duration, NONE, "For all attempts and waits.";
            "connect_timeout", "Connect timeout", Duration, NONE, "For opening a connection.";
            "idempotent", "Idempotent", Choice(&["true", "false", "keyed"]), Default("false"),
                "Safe to repeat, except a POST or PATCH. Keyed: all are safe with one Idempotency-Key.";
        },
    },
    Group {
        block: "retry",
        title: "Retry",
        fields: fields! {
            "max_attempts", "Attempts", Integer(1, 100), Default("3"), "The first one included.";
            "errors", "Errors to retry", Errors, Default("connect, timeout, 429, 502, 503, 504"),
                "Also any status, 5xx and transient.";
            "min_time_left", "Least time left", Duration, Default("0ms"), "No retry starts with less.";
            "backoff.base", "First wait", Duration, Default("50ms"), "Before the first retry, at most.";
            "backoff.max", "Longest wait", Duration, Default("1s"), "Waits grow no further.";
            "backoff.multiplier", "Multiplier", Multiplier, Default("2"), "From one wait to the next.";
            "backoff.jitter", "Jitter", Choice(&["full", "equal", "decorrelated", "none"]), Default("full"),
                "Keeps instances from retrying together.";
            "budget", "Budget", Choice(&["none"]), Means("in force"), "Without one, every failure is retried.";
            "budget.ratio", "Budget ratio", Percent, Default("10%"), "The part of a retry that each success earns.";
            "budget.floor", "Budget floor", Rate, Default("1/s"), "Retries earned with time, on each instance.";
            "budget.burst", "Budget burst", COUNT, Default("10"), "Retries that can be saved up.";
        },
    },
    Group {
        block: "breaker",
        title: "Breaker",
        fields: fields! {
            "window", "Window", Window, Default("100 calls"), "The last calls, or a duration such as 10s.";
            "min_calls", "Least calls", COUNT, Default("20"), "It stays closed with fewer in the window.";
            "failure_rate", "Failure rate", Percent, Default("50%"), "It opens at or above this.";
            "slow_call", "Slow call", Duration, NONE, "A call that takes this long counts as slow.";
            "slow_rate", "Slow rate", Percent, Default("100%"), "It opens when this share is slow.";
            "open_for", "Open for", Duration, Default("10s"), "Before it lets probes through.";
            "probes", "Probes", COUNT, Default("5"), "All must succeed for it to close.";
            "enforce", "Enforce", FLAG, Default("true"), "False measures, and rejects nothing.";
        },
    },
    Group {
        block: "bulkhead",
        title: "Bulkhead",
        fields: fields! {
            "max_concurrent", "Most at once", COUNT, Required("20"), "Attempts in flight on one instance.";
            "max_queued", "Queue", Integer(0, MAX_COUNT), Default("0"), "Calls that may wait for a place.";
            "max_wait", "Longest queueing", Duration, NONE, "A queue needs one.";
        },
    },
    Group {
        block: "rate_limit",
        title: "Rate limit",
        fields: fields! {
            "rate", "Rate", Rate, Required("200/s"), "Attempts from each instance.";
            "burst", "Burst", COUNT, Means("1 s of the rate"), "Attempts that may go together.";
        },
    },
    Group {
        block: "hedge",
        title: "Hedge",
        fields: fields! {
            "after", "Hedge after", HedgeAfter, Required("p95"), "A duration, p95 or p99. Then a second request races the first.";
        },
    },
    Group {
        block: "fallback",
        title: "Fallback",
        fields: fields! {
            "errors", "Errors to fall back on", Errors, Default("connect, timeout, 429, 5xx, transient, rejected"),
                "Rejected: refused by our own breaker or limits.";
            "max_staleness", "Oldest answer", Duration, NONE, "A last good answer is kept only if this is set.";
            "keeps", "What stays true", Text, NONE, "For users, while it is in use.";
        },
    },
    Group {
        block: "",
        title: "Call graph",
        fields: fields! {
            "service", "Service called", Name, Means("its own name"), "Lint follows the call there.";
            "required", "Required", FLAG, Default("true"), "False if this service can answer without it.";
            "fan_out", "Fan-out", COUNT, Default("1"), "Parallel calls for each request.";
            "parallel_group", "Parallel group", Name, NONE, "Dependencies in one group run side by side.";
            "other_attempts", "Other attempts", Layers, NONE, "Made by other layers, such as mesh: 2, sdk: 3.";
        },
    },
];

const SWITCH: &[Group] = &[Group {
    block: "",
    title: "Switch",
    fields: fields! {
        "kind", "Kind", Choice(&["brownout", "kill"]), Required("brownout"), "A brownout takes a share. A kill switch takes all.";
        "tier", "Tier", Integer(1, 3), Default("2"), "1 hurts least, and goes first.";
        "relieves", "Relieves", Names, NONE, "The dependencies that it takes load from.";
        "users_lose", "Users lose", Text, NONE, "Shown to whoever is about to engage it.";
        "keeps", "What stays true", Text, NONE, "For users, while it is engaged.";
        "runbook", "Runbook", Text, NONE, "A web address, or where to look.";
    },
}];

const SLO: &[Group] = &[Group {
    block: "",
    title: "Objective",
    fields: fields! {
        "target", "Target", Percent, Required("99.9%"), "The share of requests that must be good.";
        "period", "Period", Duration, Default("30d"), "From 7d to 90d.";
        "under", "Under", Duration, NONE, "Makes it a latency SLO.";
        "degraded", "A degraded answer is", Choice(&["good", "bad"]), Default("good"), "Shed requests are always bad.";
    },
}];

pub const PARTS: &[Part] = &[
    Part {
        key: "",
        title: "Service",
        entry: None,
        takes_waivers: true,
        groups: SERVICE,
    },
    Part {
        key: "inbound",
        title: "Inbound",
        entry: None,
        takes_waivers: false,
        groups: INBOUND,
    },
    Part {
        key: "dependencies",
        title: "Dependencies",
        entry: Some("dependency"),
        takes_waivers: true,
        groups: DEPENDENCY,
    },
    Part {
        key: "switches",
        title: "Switches",
        entry: Some("switch"),
        takes_waivers: false,
        groups: SWITCH,
    },
    Part {
        key: "slos",
        title: "SLOs",
        entry: Some("SLO"),
        takes_waivers: false,
        groups: SLO,
    },
];

impl Group {
    /// Returns the keys that lead to `field` from its part, or from one of the part's entries.
    pub fn keys(&self, field: &Field) -> impl Iterator<Item = &'static str> + use<> {
        [self.block]
            .into_iter()
            .filter(|block| !block.is_empty())
            .chain(field.path.split('.'))
    }
}
