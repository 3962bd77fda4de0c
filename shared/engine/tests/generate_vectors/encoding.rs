//! Converts between the engine's values and the forms that they have in the vectors.

use std::time::Duration;

use fusebox_engine::{Execution, FailureCause, Outcome, Step, Tick};
use serde_json::{Value, json};

pub fn tick(ms: u64) -> Tick {
    Tick::START + Duration::from_millis(ms)
}

pub fn exact_ms(time: Tick) -> u64 {
    assert_eq!(
        tick(time.uptime_ms()),
        time,
        "choose settings that give whole milliseconds"
    );
    time.uptime_ms()
}

pub fn rounded_ms(time: Duration) -> u64 {
    (time.as_secs_f64() * 1000.0).round() as u64
}

pub fn word(value: impl std::fmt::Debug) -> Value {
    format!("{value:?}").to_lowercase().into()
}

pub fn outcome_json(outcome: Outcome) -> Value {
    match outcome {
        Outcome::Status(status) => status.into(),
        other => word(other),
    }
}

/// Adds the fields of `more` to `object`, apart from those that are null.
pub fn extend(object: &mut Value, more: Value) {
    for (key, value) in more
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
    {
        object[key] = value.clone();
    }
}

pub fn step_json(step: Step, execution: &Execution) -> Value {
    match step {
        Step::Send {
            leg,
            attempt,
            timeout_at,
            wake_at,
        } => json!({
            "step": "send", "leg": word(leg), "attempt": attempt,
            "timeout_at": exact_ms(timeout_at), "wake_at": (wake_at != timeout_at).then(|| exact_ms(wake_at)),
        }),
        Step::Cancel { leg, timed_out } => {
            json!({ "step": "cancel", "leg": word(leg), "timed_out": timed_out })
        }
        Step::Wait { until } => json!({ "step": "wait", "until": exact_ms(until) }),
        Step::ReadBody { until } => json!({ "step": "read_body", "until": exact_ms(until) }),
        Step::Succeeded => json!({ "step": "succeeded" }),
        Step::Failed(cause @ FailureCause::Failed(outcome)) => json!({
            "step": "failed", "outcome": outcome_json(outcome), "fallback": execution.may_fall_back(cause),
        }),
        Step::Failed(cause @ FailureCause::Refused(refusal)) => json!({
            "step": "rejected", "by": refusal.by.as_str(), "retry_after": refusal.retry_after.map(rounded_ms),
            "fallback": execution.may_fall_back(cause),
        }),
    }
}
