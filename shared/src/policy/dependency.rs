//! Reads one dependency of a policy: its timeouts, retry, breaker, bulkhead, rate limit, hedge and
//! fallback. A field that is left out gets its default or, in a route, the dependency's value.

use super::{
    Backoff, Breaker, Budget, Bulkhead, Cache, Dependency, ErrorClass, Fallback, HedgeAfter,
    Idempotent, Retry, Window,
    routes::{Declared, dependency_routes},
    values::{
        MAX_COUNT, duration_or_zero, flag, integer, name, parse_flag, parse_positive_duration,
        positive_duration, positive_ratio, prose, rate_limit, switch_name, waivers,
    },
};
use crate::{
    Name,
    document::{Block, Field, Value},
    quantity::{is_bare_number, split_number},
    text::quoted,
};

const MAX_ATTEMPTS: u32 = 100;

/// The fields that both a dependency and a route may have.
pub const CALL_FIELDS: &[&str] = &[
    "idempotent",
    "timeout",
    "total_timeout",
    "idle_timeout",
    "stream",
    "retry",
    "breaker",
    "bulkhead",
    "rate_limit",
    "hedge",
    "fallback",
    "switch",
    "coalesce",
    "cache",
];
const DEPENDENCY_FIELDS: &[&str] = &[
    "service",
    "required",
    "fan_out",
    "parallel_group",
    "other_attempts",
    "connect_timeout",
    "routes",
    "waive",
];

pub fn dependency(
    own_name: &Name,
    field: &Field<'_>,
    declared: Declared<'_>,
) -> Option<Dependency> {
    let block = field.block_or_empty(&[CALL_FIELDS, DEPENDENCY_FIELDS].concat())?;
    let other_attempts =
        |field: &Field<'_>| field.named(16, |_, field| integer(1..=MAX_ATTEMPTS)(&field));
    let mut dependency = Dependency {
        service: block
            .optional("service", name)
            .unwrap_or_else(|| own_name.clone()),
        required: block.optional("required", flag).unwrap_or(true),
        fan_out: block
            .optional("fan_out", integer(1..=MAX_COUNT))
            .unwrap_or(1),
        parallel_group: block.optional("parallel_group", name),
        other_attempts: block
            .optional("other_attempts", other_attempts)
            .unwrap_or_default(),
        connect_timeout: block.optional("connect_timeout", positive_duration),
        waive: block.optional("waive", waivers).unwrap_or_default(),
        ..call_settings(&block, &Dependency::undeclared(), declared.switches, false)
    };
    // The routes are read even if the timeout is missing, so that their mistakes are reported too.
    let timeout = block.required("timeout", "500ms", positive_duration);
    dependency.timeout = timeout.unwrap_or_default();
    let routes = block.optional("routes", |field| {
        dependency_routes(field, (own_name, &dependency), declared)
    });
    dependency.routes = routes.unwrap_or_default();
    timeout.map(|_| dependency)
}

/// Returns `base` with the values that `block` gives to the [`CALL_FIELDS`] other than `timeout`.
pub fn call_settings(
    block: &Block<'_>,
    base: &Dependency,
    switches: &[&str],
    is_route: bool,
) -> Dependency {
    // A route can write `none` to do without a mechanism that its dependency has.
    let is_dropped = |name| is_route && block.get(name).is_some_and(|field| is_none(&field));
    let mut settings = base.clone();
    settings.idempotent = block
        .optional("idempotent", |field| field.keyword(idempotent))
        .unwrap_or(base.idempotent);
    settings.total_timeout = block
        .optional("total_timeout", positive_duration)
        .or(base.total_timeout);
    settings.idle_timeout = block
        .optional("idle_timeout", positive_duration)
        .unwrap_or(base.idle_timeout);
    settings.stream = block.optional("stream", flag).unwrap_or(base.stream);
    settings.coalesce = block.optional("coalesce", flag).unwrap_or(base.coalesce);
    settings.switch = block
        .optional("switch", switch_name(switches))
        .or(settings.switch);
    if settings.switch != base.switch {
        settings.inherited_switch = base.switch.clone();
    }
    settings.breaker = block
        .optional("breaker", |field| {
            breaker(field, base.breaker.clone().unwrap_or_default())
        })
        .or(settings.breaker);
    settings.bulkhead = block.optional("bulkhead", bulkhead).or(settings.bulkhead);
    settings.rate_limit = block
        .optional("rate_limit", rate_limit(&["rate", "burst", "scope"]))
        .or(settings.rate_limit);
    settings.retry = if is_dropped("retry") {
        None
    } else {
        let read =
            |field: &Field<'_>| retry(field, base.retry.clone().unwrap_or_default(), is_route);
        block.optional("retry", read).or(settings.retry)
    };
    settings.hedge = if is_dropped("hedge") {
        None
    } else {
        block.optional("hedge", hedge).or(base.hedge)
    };
    settings.fallback = if is_dropped("fallback") {
        None
    } else {
        let read = |field: &Field<'_>| fallback(field, base.fallback.clone().unwrap_or_default());
        block.optional("fallback", read).or(settings.fallback)
    };
    settings.cache = if is_dropped("cache") {
        None
    } else {
        block.optional("cache", cache).or(base.cache)
    };
    settings
}

fn is_none(field: &Field<'_>) -> bool {
    matches!(field.value(), Value::Text(text) if text.trim().eq_ignore_ascii_case("none"))
}

fn cache(field: &Field<'_>) -> Option<Cache> {
    let block = field.block_or_empty(&["fresh_for", "stale_for"])?;
    Some(Cache {
        stale_for: block
            .optional("stale_for", duration_or_zero)
            .unwrap_or_default(),
        fresh_for: block.required("fresh_for", "5s", positive_duration)?,
    })
}

fn idempotent(text: &str) -> Result<Idempotent, String> {
    match parse_flag(text) {
        Ok(true) => Ok(Idempotent::Yes),
        Ok(false) => Ok(Idempotent::No),
        Err(_) if text.eq_ignore_ascii_case("keyed") => Ok(Idempotent::Keyed),
        Err(_) => Err(format!(
            "{} will not do: write true, false or keyed",
            quoted(text)
        )),
    }
}

fn error_class(text: &str) -> Result<ErrorClass, String> {
    match text.to_ascii_lowercase().as_str() {
        "connect" => Ok(ErrorClass::Connect),
        "timeout" => Ok(ErrorClass::Timeout),
        "5xx" => Ok(ErrorClass::ServerError),
        "transient" => Ok(ErrorClass::Transient),
        "rejected" => Ok(ErrorClass::Rejected),
        other => match other.parse() {
            Ok(status @ 400..=599) => Ok(ErrorClass::Status(status)),
            _ => Err(format!(
                "{} is not a kind of error: write connect, timeout, transient, 5xx or a status from 400 to 599",
                quoted(text)
            )),
        },
    }
}

fn retry(field: &Field<'_>, default: Retry, is_route: bool) -> Option<Retry> {
    let block = field.block(&[
        "max_attempts",
        "errors",
        "backoff",
        "budget",
        "min_time_left",
    ])?;
    let retried = |field: Field<'_>| match field.keyword(error_class)? {
        ErrorClass::Rejected => field.refuse(
            "our own rejections are never retried: list \"rejected\" under fallback instead",
        ),
        class => Some(class),
    };
    if let Some(budget) = block.get("budget").filter(|_| is_route) {
        budget.refuse_key("routes share their dependency's retry budget: set it there");
    }
    Some(Retry {
        max_attempts: block
            .optional("max_attempts", integer(1..=MAX_ATTEMPTS))
            .unwrap_or(default.max_attempts),
        errors: block
            .optional("errors", |field| field.list(retried))
            .unwrap_or(default.errors),
        backoff: block
            .optional("backoff", |field| backoff(field, &default.backoff))
            .unwrap_or(default.backoff),
        budget: block.optional("budget", budget).unwrap_or(default.budget),
        min_time_left: block
            .optional("min_time_left", duration_or_zero)
            .unwrap_or(default.min_time_left),
    })
}

fn backoff(field: &Field<'_>, default: &Backoff) -> Option<Backoff> {
    let block = field.block(&["base", "max", "multiplier", "jitter"])?;
    let multiplier = |field: &Field<'_>| {
        field.scalar(|text| match split_number(text) {
            Some((multiplier @ 1.0..=100.0, "")) => Ok(multiplier),
            _ => Err(format!(
                "{} will not do: write a number from 1 to 100",
                quoted(text)
            )),
        })
    };
    let multiplier = block
        .optional("multiplier", multiplier)
        .unwrap_or(default.multiplier);
    let jitter = block
        .optional("jitter", |field| field.keyword(str::parse))
        .unwrap_or(default.jitter);
    // Both are read before either can return early, so that a mistake in each is reported.
    let base = block
        .get("base")
        .map_or(Some(default.base), |field| duration_or_zero(&field));
    let max = block
        .get("max")
        .map_or(Some(default.max), |field| duration_or_zero(&field));
    let (base, max) = (base?, max?);
    if base > max {
        return field.refuse(format!(
            "base ({base:?}) is longer than max ({max:?}): raise max or lower base"
        ));
    }
    Some(Backoff {
        base,
        max,
        multiplier,
        jitter,
    })
}

/// Reads a retry budget. `budget: none` gives `Some(None)`, and a mistake gives `None`.
fn budget(field: &Field<'_>) -> Option<Option<Budget>> {
    match field.value() {
        _ if is_none(field) => return Some(None),
        Value::Map(_) => {}
        _ => {
            return field
                .refuse("write none, or a block such as { ratio: 10%, floor: 1/s, burst: 10 }");
        }
    }
    let block = field.block(&["ratio", "floor", "burst"])?;
    let default = Budget::default();
    Some(Some(Budget {
        ratio: block
            .optional("ratio", Field::parsed)
            .unwrap_or(default.ratio),
        floor: block
            .optional("floor", Field::parsed)
            .unwrap_or(default.floor),
        burst: block
            .optional("burst", integer(1..=MAX_COUNT))
            .unwrap_or(default.burst),
    }))
}

fn window(text: &str) -> Result<Window, String> {
    let shown = quoted(text);
    match split_number(text) {
        Some((_, "")) => Err(format!(
            "{shown} needs a unit: write {text} calls or {text}s"
        )),
        Some((calls, unit))
            if unit.eq_ignore_ascii_case("calls") || unit.eq_ignore_ascii_case("call") =>
        {
            if calls.fract() == 0.0 && (1.0..=f64::from(MAX_COUNT)).contains(&calls) {
                Ok(Window::Calls(calls as u32))
            } else {
                Err(format!(
                    "{shown} will not do: write a whole number of calls from 1 to {MAX_COUNT}"
                ))
            }
        }
        _ => parse_positive_duration(text)
            .map(Window::Time)
            .map_err(|_| format!("{shown} is not a window: write it like 100 calls or 10s")),
    }
}

fn breaker(field: &Field<'_>, default: Breaker) -> Option<Breaker> {
    let block = field.block(&[
        "window",
        "min_calls",
        "failure_rate",
        "open_for",
        "probes",
        "slow_call",
        "slow_rate",
        "enforce",
        "per_partition",
    ])?;
    if let (Some(slow_rate), None) = (block.get("slow_rate"), block.get("slow_call"))
        && default.slow_call.is_none()
    {
        slow_rate.refuse_key(
            "no call counts as slow without slow_call: add \"slow_call: 200ms\", or remove this",
        );
    }
    Some(Breaker {
        window: block
            .optional("window", |field| field.scalar(window))
            .unwrap_or(default.window),
        min_calls: block
            .optional("min_calls", integer(1..=MAX_COUNT))
            .unwrap_or(default.min_calls),
        failure_rate: block
            .optional("failure_rate", positive_ratio)
            .unwrap_or(default.failure_rate),
        open_for: block
            .optional("open_for", positive_duration)
            .unwrap_or(default.open_for),
        probes: block
            .optional("probes", integer(1..=MAX_COUNT))
            .unwrap_or(default.probes),
        slow_call: block
            .optional("slow_call", positive_duration)
            .or(default.slow_call),
        slow_rate: block
            .optional("slow_rate", positive_ratio)
            .unwrap_or(default.slow_rate),
        enforce: block.optional("enforce", flag).unwrap_or(default.enforce),
        per_partition: block
            .optional("per_partition", flag)
            .unwrap_or(default.per_partition),
    })
}

fn bulkhead(field: &Field<'_>) -> Option<Bulkhead> {
    let block = field.block_or_empty(&["max_concurrent", "adaptive", "max_queued", "max_wait"])?;
    let max_queued = block
        .optional("max_queued", integer(0..=MAX_COUNT))
        .unwrap_or(0);
    let max_wait = match max_queued {
        0 => block.optional("max_wait", duration_or_zero),
        _ => block.required("max_wait", "50ms", positive_duration),
    };
    let adaptive = block.optional("adaptive", flag).unwrap_or(false);
    let max_concurrent = if adaptive {
        block.optional("max_concurrent", integer(1..=MAX_COUNT))
    } else {
        Some(block.required("max_concurrent", "20", integer(1..=MAX_COUNT))?)
    };
    Some(Bulkhead {
        max_concurrent,
        adaptive,
        max_queued,
        max_wait: max_wait.unwrap_or_default(),
    })
}

fn hedge(field: &Field<'_>) -> Option<HedgeAfter> {
    field
        .block_or_empty(&["after"])?
        .required("after", "p95", |field| field.scalar(hedge_after))
}

fn hedge_after(text: &str) -> Result<HedgeAfter, String> {
    match text.to_ascii_lowercase().as_str() {
        "p95" => Ok(HedgeAfter::P95),
        "p99" => Ok(HedgeAfter::P99),
        _ => match parse_positive_duration(text) {
            Ok(delay) => Ok(HedgeAfter::Fixed(delay)),
            Err(message) if is_bare_number(text) => Err(message),
            Err(_) => Err(format!(
                "{} will not do: write p95, p99 or a duration such as 100ms",
                quoted(text)
            )),
        },
    }
}

fn fallback(field: &Field<'_>, default: Fallback) -> Option<Fallback> {
    let block = field.block(&["errors", "max_staleness", "keeps"])?;
    Some(Fallback {
        errors: block
            .optional("errors", |field| {
                field.list(|field| field.keyword(error_class))
            })
            .unwrap_or(default.errors),
        max_staleness: block
            .optional("max_staleness", positive_duration)
            .or(default.max_staleness),
        keeps: block.optional("keeps", prose).or(default.keeps),
    })
}
