//! Describes every field of the policy file: its kind, its default and its meaning. The editor's
//! form and the JSON Schema are both generated from this table, so a new field has to be described
//! only once.

use self::{
    Absent::{Default, Means, Required, RequiredUnless},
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
    /// Text, or any value that is sent as JSON.
    Body,
    /// The names of other layers that retry, each with its number of attempts.
    Layers,
}

/// What it means to leave a field out.
#[derive(Clone, Copy, PartialEq)]
pub enum Absent {
    /// The field is required. The value is the one that the form gives it in a new block.
    Required(&'static str),
    /// The same, but the field may be left out if the flag that the second text names is true.
    RequiredUnless(&'static str, &'static str),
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

/// A top-level section of a policy, or a route within one.
pub struct Part {
    /// The section's key. It is empty for the fields at the top level itself.
    pub key: &'static str,
    pub title: &'static str,
    /// The noun for one entry, if the part holds entries that the user names.
    pub entry: Option<&'static str>,
    pub takes_waivers: bool,
    /// Whether a field that is left out has the value of the section that holds this one.
    pub inherits: bool,
    /// The part that describes each of this part's routes, if it can have any.
    pub routes: Option<&'static Part>,
    pub groups: &'static [Group],
}

macro_rules! fields {
    ($($path:literal, $label:literal, $kind:expr, $absent:expr, $help:expr;)+) => {
        &[$(Field { path: $path, label: $label, kind: $kind, absent: $absent, help: $help }),+]
    };
}

const NONE: Absent = Means("none");
const FLAG: Kind = Choice(&["true", "false"]);
const COUNT: Kind = Integer(1, MAX_COUNT);

const SCOPE: Kind = Choice(&["instance", "fleet"]);
const SCOPE_HELP: &str = "Each instance has the whole rate, or the fleet shares it by demand.";
const BURST: Absent = Means("1 s, or 0.4 s for a fleet");
const ADAPTIVE_HELP: &str = "If true, the limit follows latency, and stays below any maximum.";

const SERVICE: &[Group] = &[Group {
    block: "",
    title: "About",
    fields: fields! {
        "team", "Team", Name, NONE, "Its members may change and override this service.";
        "owner", "Owner", Text, NONE, "Whom to call.";
        "runbook", "Runbook", Text, NONE, "A web address, or where to look.";
    },
}];

const INBOUND: &[Group] = &[
    Group {
        block: "",
        title: "Requests",
        fields: fields! {
            "deadline", "Deadline", Duration, NONE, "For a whole request. A caller can shorten it.";
            "max_concurrent", "Maximum concurrent requests", COUNT, NONE,
                "For each instance. The lowest priority, p3, is refused first.";
            "adaptive", "Adaptive", FLAG, Default("false"), ADAPTIVE_HELP;
            "idle_timeout", "Idle timeout", Duration, Default("5m"),
                "How long a stream or a WebSocket may be silent in the sidecar.";
        },
    },
    Group {
        block: "idempotency",
        title: "Duplicate writes",
        fields: fields! {
            "keep", "Keep responses for", Duration, Default("1d"),
                "A write with an Idempotency-Key runs once. Sidecars need --dedup-store.";
        },
    },
    Group {
        block: "rate_limit",
        title: "Rate limit",
        fields: fields! {
            "rate", "Rate", Rate, Required("200/s"), "Requests that may be admitted.";
            "scope", "Scope", SCOPE, Default("instance"), SCOPE_HELP;
            "burst", "Burst", COUNT, BURST, "Requests that may come together.";
            "per_key", "For each key", FLAG, Default("false"), "Each rate-limit key has a limit of its own.";
        },
    },
];

const RETRY: Group = Group {
    block: "retry",
    title: "Retry",
    fields: fields! {
        "max_attempts", "Maximum attempts", Integer(1, 100), Default("3"), "The first attempt counts as one.";
        "errors", "Errors to retry", Errors, Default("connect, timeout, 429, 502, 503, 504"),
            "You can also name any HTTP status, 5xx or transient.";
        "min_time_left", "Minimum time left", Duration, Default("0ms"),
            "No retry starts with less time left before the deadline.";
        "backoff.base", "Initial backoff", Duration, Default("50ms"), "The longest wait before the first retry.";
        "backoff.max", "Maximum backoff", Duration, Default("1s"), "The wait between retries grows no further.";
        "backoff.multiplier", "Backoff multiplier", Multiplier, Default("2"), "Each wait is this many times the last.";
        "backoff.jitter", "Jitter", Choice(&["full", "equal", "decorrelated", "none"]), Default("full"),
            "Varies the waits, so that instances do not retry together.";
        "budget", "Retry budget", Choice(&["none"]), Means("in force"),
            "It limits retries. With none, every failure is retried.";
        "budget.ratio", "Budget ratio", Percent, Default("10%"), "The part of a retry that each success earns.";
        "budget.floor", "Budget floor", Rate, Default("1/s"), "Retries earned with time, on each instance.";
        "budget.burst", "Budget burst", COUNT, Default("10"), "Retries that can be saved up.";
    },
};

const BREAKER: Group = Group {
    block: "breaker",
    title: "Breaker",
    fields: fields! {
        "window", "Window", Window, Default("100 calls"), "The last calls, or a duration such as 10s.";
        "min_calls", "Minimum calls", COUNT, Default("20"),
            "The breaker stays closed with fewer calls in the window.";
        "failure_rate", "Failure rate", Percent, Default("50%"),
            "The breaker opens when this share of calls fails.";
        "slow_call", "Slow call threshold", Duration, NONE, "A call that takes this long counts as slow.";
        "slow_rate", "Slow call rate", Percent, Default("100%"),
            "The breaker opens when this share of calls is slow.";
        "open_for", "Open for", Duration, Default("10s"),
            "How long the breaker stays open before it sends probes.";
        "probes", "Probes", COUNT, Default("5"), "Trial calls. All must succeed for the breaker to close.";
        "enforce", "Enforce", FLAG, Default("true"),
            "If false, the breaker only measures, and rejects nothing.";
        "per_partition", "For each partition", FLAG, Default("false"),
            "Each value of the Fusebox-Partition header has its own breaker, up to 64.";
    },
};

const BULKHEAD: Group = Group {
    block: "bulkhead",
    title: "Bulkhead",
    fields: fields! {
        "max_concurrent", "Maximum concurrent calls", COUNT, RequiredUnless("20", "adaptive"),
            "Attempts in flight on one instance.";
        "adaptive", "Adaptive", FLAG, Default("false"), ADAPTIVE_HELP;
        "max_queued", "Maximum queued calls", Integer(0, MAX_COUNT), Default("0"),
            "Calls that may wait for a place.";
        "max_wait", "Maximum wait", Duration, NONE,
            "How long a call may wait in the queue. Required with a queue.";
    },
};

const RATE_LIMIT: Group = Group {
    block: "rate_limit",
    title: "Rate limit",
    fields: fields! {
        "rate", "Rate", Rate, Required("200/s"), "Attempts that may be sent.";
        "scope", "Scope", SCOPE, Default("instance"), SCOPE_HELP;
        "burst", "Burst", COUNT, BURST, "Attempts that may go together.";
    },
};

const HEDGE: Group = Group {
    block: "hedge",
    title: "Hedge",
    fields: fields! {
        "after", "Hedge after", HedgeAfter, Required("p95"), "A duration, p95 or p99. Then a second request races the first.";
    },
};

const FALLBACK: Group = Group {
    block: "fallback",
    title: "Fallback",
    fields: fields! {
        "errors", "Errors to fall back on", Errors, Default("connect, timeout, 429, 5xx, transient, rejected"),
            "Rejected: refused by our own breaker or limits.";
        "max_staleness", "Maximum staleness", Duration, NONE,
            "How old a cached answer may be. Without this, none is cached.";
        "keeps", "What stays true", Text, NONE, "For users, while it is in use.";
    },
};

const CACHE: Group = Group {
    block: "cache",
    title: "Cache",
    fields: fields! {
        "fresh_for", "Fresh for", Duration, Required("5s"), "A GET is answered from memory for this long.";
        "stale_for", "Then stale for", Duration, Default("0ms"),
            "An old answer is still served while one request refreshes it.";
    },
};

const TRAFFIC: Group = Group {
    block: "",
    title: "Switch and streams",
    fields: fields! {
        "switch", "Switch", Name, NONE, "While it degrades a call, the call falls back without being sent.";
        "coalesce", "Coalesce reads", FLAG, Default("false"), "Identical GETs at the same time share one call.";
        "stream", "Stream", FLAG, Default("false"), "If true, the timeout covers only the head of the response.";
        "idle_timeout", "Idle timeout", Duration, Default("5m"), "How long a stream or a WebSocket may be silent.";
    },
};

const MATCH_HELP: &str =
    "A path with an optional method, as in POST /charge/*. The first route that matches wins.";

const DEPENDENCY_ROUTE: Part = Part {
    key: "routes",
    title: "Routes",
    entry: None,
    takes_waivers: false,
    inherits: true,
    routes: None,
    groups: &[
        Group {
            block: "",
            title: "Route",
            fields: fields! {
                "name", "Name", Name, Required("new-route"), "Charts and overrides call it DEPENDENCY.NAME.";
                "match", "Match", Text, Required("GET /path/*"), MATCH_HELP;
                "timeout", "Timeout", Duration, NONE, "For one attempt.";
                "total_timeout", "Total timeout", Duration, NONE, "For all attempts and waits.";
                "idempotent", "Idempotent", Choice(&["true", "false", "keyed"]), NONE,
                    "Here, true also lets a POST, a PATCH or a gRPC call be repeated.";
            },
        },
        TRAFFIC,
        RETRY,
        BREAKER,
        BULKHEAD,
        RATE_LIMIT,
        HEDGE,
        FALLBACK,
        CACHE,
    ],
};

const INBOUND_ROUTE: Part = Part {
    key: "routes",
    title: "Routes",
    entry: None,
    takes_waivers: false,
    inherits: false,
    routes: None,
    groups: &[
        Group {
            block: "",
            title: "Route",
            fields: fields! {
                "name", "Name", Name, NONE, "It labels the route in lists of changes.";
                "match", "Match", Text, Required("GET /path/*"), MATCH_HELP;
                "priority", "Priority", Choice(&["p0", "p1", "p2", "p3"]), Means("as the service says"),
                    "The lowest priority, p3, is refused first.";
                "deadline", "Deadline", Duration, Means("the inbound deadline"), "For a whole request.";
                "stream", "Stream", FLAG, Default("false"), "If true, the inbound deadline does not apply.";
                "switch", "Switch", Name, NONE, "While it degrades a request, the agent answers in place of the service.";
            },
        },
        Group {
            block: "degraded_response",
            title: "Degraded response",
            fields: fields! {
                "status", "Status", Integer(200, 599), Default("200"), "Without this block, the answer is 503.";
                "type", "Content type", Text, Means("text, or JSON"), "Such as text/html.";
                "body", "Body", Body, Means("empty"), "Text, or a JSON object or list.";
            },
        },
    ],
};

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
    RETRY,
    BREAKER,
    BULKHEAD,
    RATE_LIMIT,
    HEDGE,
    FALLBACK,
    CACHE,
    TRAFFIC,
    Group {
        block: "",
        title: "Call graph",
        fields: fields! {
            "service", "Service called", Name, Means("its own name"), "Lint follows the call there.";
            "required", "Required", FLAG, Default("true"), "False if this service can answer without it.";
            "fan_out", "Fan-out", COUNT, Default("1"), "Parallel calls for each request.";
            "parallel_group", "Parallel group", Name, NONE, "Dependencies in one group run side by side.";
            "other_attempts", "Attempts by other layers", Layers, NONE,
                "Other layers that retry, such as mesh: 2, sdk: 3.";
        },
    },
];

const SWITCH: &[Group] = &[Group {
    block: "",
    title: "Switch",
    fields: fields! {
        "kind", "Kind", Choice(&["brownout", "kill"]), Required("brownout"),
                "A brownout degrades a share of traffic. A kill switch stops all of it.";
        "tier", "Tier", Integer(1, 3), Default("2"), "Tier 1 costs users least, and is degraded first.";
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
        "under", "Latency threshold", Duration, NONE, "If set, a slower request counts as bad.";
        "degraded", "A degraded answer is", Choice(&["good", "bad"]), Default("good"), "Shed requests are always bad.";
    },
}];

pub const PARTS: &[Part] = &[
    Part {
        key: "",
        title: "Service",
        entry: None,
        takes_waivers: true,
        inherits: false,
        routes: None,
        groups: SERVICE,
    },
    Part {
        key: "inbound",
        title: "Inbound",
        entry: None,
        takes_waivers: false,
        inherits: false,
        routes: Some(&INBOUND_ROUTE),
        groups: INBOUND,
    },
    Part {
        key: "dependencies",
        title: "Dependencies",
        entry: Some("dependency"),
        takes_waivers: true,
        inherits: false,
        routes: Some(&DEPENDENCY_ROUTE),
        groups: DEPENDENCY,
    },
    Part {
        key: "switches",
        title: "Switches",
        entry: Some("switch"),
        takes_waivers: false,
        inherits: false,
        routes: None,
        groups: SWITCH,
    },
    Part {
        key: "slos",
        title: "SLOs",
        entry: Some("SLO"),
        takes_waivers: false,
        inherits: false,
        routes: None,
        groups: SLO,
    },
];

impl Part {
    /// Returns the fields of one of this part's groups. Routes share their dependency's retry budget.
    pub fn fields(&self, group: &Group) -> impl Iterator<Item = &'static Field> + use<'_> {
        let fields = group.fields.iter();
        fields.filter(|field| !(self.inherits && field.path.starts_with("budget")))
    }

    /// Whether a group can be written as `none`, to do without what it would inherit.
    pub fn can_drop(&self, group: &Group) -> bool {
        self.inherits && matches!(group.block, "retry" | "hedge" | "fallback" | "cache")
    }
}

impl Group {
    /// Returns the keys that lead to `field` from its part, or from one of the part's entries.
    pub fn keys(&self, field: &Field) -> impl Iterator<Item = &'static str> + use<> {
        [self.block]
            .into_iter()
            .filter(|block| !block.is_empty())
            .chain(field.path.split('.'))
    }
}
