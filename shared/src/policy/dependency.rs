//! Reads one dependency of a policy: its timeouts, retry, breaker, bulkhead, rate limit, hedge and
//! fallback. Fields that are left out get their defaults here.

use std::time::Duration;

use super::{
    Backoff, Breaker, Budget, Bulkhead, Dependency, ErrorClass, Fallback, HedgeAfter, Idempotent,
    Retry, Window,
    values::{
        MAX_COUNT, duration_or_zero, flag, integer, name, parse_flag, parse_positive_duration,
        positive_duration, positive_ratio, prose, rate_limit, waivers,
    },
};
use crate::{
    Name,
    document::{Field, Value},
    quantity::{Ratio, is_bare_number, split_number},
    text::quoted,
};

const MAX_ATTEMPTS: u32 = 100;

pub fn dependency(own_name: &Name, field: &Field<'_>) -> Option<Dependency> {
    let block = field.block_or_empty(&[
        "service",
        "required",
        "idempotent",
        "fan_out",
        "parallel_group",
        "other_attempts",
        "timeout",
        "connect_timeout",
        "total_timeout",
        "retry",
        "breaker",
        "bulkhead",
        "rate_limit",
        "hedge",
        "fallback",
        "waive",
    ])?;
    let other_attempts =
        |field: &Field<'_>| field.named(16, |_, field| integer(1..=MAX_ATTEMPTS)(&field));
    Some(Dependency {
        service: block
            .optional("service", name)
            .unwrap_or_else(|| own_name.clone()),
        required: block.optional("required", flag).unwrap_or(true),
        idempotent: block
            .optional("idempotent", |field| field.keyword(idempotent))
            .unwrap_or(Idempotent::No),
        fan_out: block
            .optional("fan_out", integer(1..=MAX_COUNT))
            .unwrap_or(1),
        parallel_group: block.optional("parallel_group", name),
        other_attempts: block
            .optional("other_attempts", other_attempts)
            .unwrap_or_default(),
        connect_timeout: block.optional("connect_timeout", positive_duration),
        total_timeout: block.optional("total_timeout", positive_duration),
        retry: block.optional("retry", retry),
        breaker: block.optional("breaker", breaker),
        bulkhead: block.optional("bulkhead", bulkhead),
        rate_limit: block.optional("rate_limit", rate_limit(&["rate", "burst"])),
        hedge: block.optional("hedge", hedge),
        fallback: block.optional("fallback", fallback),
        waive: block.optional("waive", waivers).unwrap_or_default(),
        timeout: block.required("timeout", "500ms", positive_duration)?,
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

fn retry(field: &Field<'_>) -> Option<Retry> {
    use ErrorClass::{Connect, Rejected, Status, Timeout};
    let block = field.block(&[
        "max_attempts",
        "errors",
        "backoff",
        "budget",
        "min_time_left",
    ])?;
    let retried = |field: Field<'_>| match field.keyword(error_class)? {
        Rejected => field.refuse(
            "our own rejections are never retried: list \"rejected\" under fallback instead",
        ),
        class => Some(class),
    };
    Some(Retry {
        max_attempts: block
            .optional("max_attempts", integer(1..=MAX_ATTEMPTS))
            .unwrap_or(3),
        errors: block
            .optional("errors", |field| field.list(retried))
            .unwrap_or_else(|| {
                vec![
                    Connect,
                    Timeout,
                    Status(429),
                    Status(502),
                    Status(503),
                    Status(504),
                ]
            }),
        backoff: block.optional("backoff", backoff).unwrap_or_default(),
        budget: block
            .optional("budget", budget)
            .unwrap_or(Some(Budget::default())),
        min_time_left: block
            .optional("min_time_left", duration_or_zero)
            .unwrap_or_default(),
    })
}

fn backoff(field: &Field<'_>) -> Option<Backoff> {
    let block = field.block(&["base", "max", "multiplier", "jitter"])?;
    let default = Backoff::default();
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
        Value::Text(text) if text.trim().eq_ignore_ascii_case("none") => return Some(None),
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

fn breaker(field: &Field<'_>) -> Option<Breaker> {
    let block = field.block(&[
        "window",
        "min_calls",
        "failure_rate",
        "open_for",
        "probes",
        "slow_call",
        "slow_rate",
        "enforce",
    ])?;
    if let (Some(slow_rate), None) = (block.get("slow_rate"), block.get("slow_call")) {
        slow_rate.refuse_key(
            "no call counts as slow without slow_call: add \"slow_call: 200ms\", or remove this",
        );
    }
    Some(Breaker {
        window: block
            .optional("window", |field| field.scalar(window))
            .unwrap_or(Window::Calls(100)),
        min_calls: block
            .optional("min_calls", integer(1..=MAX_COUNT))
            .unwrap_or(20),
        failure_rate: block
            .optional("failure_rate", positive_ratio)
            .unwrap_or(Ratio(50.0)),
        open_for: block
            .optional("open_for", positive_duration)
            .unwrap_or(Duration::from_secs(10)),
        probes: block
            .optional("probes", integer(1..=MAX_COUNT))
            .unwrap_or(5),
        slow_call: block.optional("slow_call", positive_duration),
        slow_rate: block
            .optional("slow_rate", positive_ratio)
            .unwrap_or(Ratio(100.0)),
        enforce: block.optional("enforce", flag).unwrap_or(true),
    })
}

fn bulkhead(field: &Field<'_>) -> Option<Bulkhead> {
    let block = field.block_or_empty(&["max_concurrent", "max_queued", "max_wait"])?;
    let max_queued = block
        .optional("max_queued", integer(0..=MAX_COUNT))
        .unwrap_or(0);
    let max_wait = match max_queued {
        0 => block.optional("max_wait", duration_or_zero),
        _ => block.required("max_wait", "50ms", positive_duration),
    };
    let max_concurrent = block.required("max_concurrent", "20", integer(1..=MAX_COUNT))?;
    Some(Bulkhead {
        max_concurrent,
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

fn fallback(field: &Field<'_>) -> Option<Fallback> {
    use ErrorClass::{Connect, Rejected, ServerError, Status, Timeout, Transient};
    let block = field.block(&["errors", "max_staleness", "keeps"])?;
    Some(Fallback {
        errors: block
            .optional("errors", |field| {
                field.list(|field| field.keyword(error_class))
            })
            .unwrap_or_else(|| {
                vec![
                    Connect,
                    Timeout,
                    Status(429),
                    ServerError,
                    Transient,
                    Rejected,
                ]
            }),
        max_staleness: block.optional("max_staleness", positive_duration),
        keeps: block.optional("keeps", prose),
    })
}
