//! Checks the rules that need only one dependency's own settings, such as retrying a call that is
//! not idempotent.

use std::time::Duration;

use fusebox_api::Level::{Error, Warning};
use fusebox_engine::backoff;
use fusebox_shared::{
    policy::{ErrorClass, Idempotent, Jitter, Retry, Rule, Window},
    quantity::millis,
};

use super::{Call, Found};

const PERMANENT_STATUSES: &[u16] = &[400, 401, 403, 404, 422];
const AUTH_STATUSES: &[u16] = &[401, 403];

/// Returns the `errors` that are `wanted`, as a list for a message and as a count. Returns `None`
/// if there are none.
fn matching_errors(
    errors: &[ErrorClass],
    wanted: impl Fn(ErrorClass) -> bool,
) -> Option<(String, f64)> {
    let listed: Vec<_> = errors
        .iter()
        .filter(|error| wanted(**error))
        .map(ToString::to_string)
        .collect();
    (!listed.is_empty()).then(|| (listed.join(", "), listed.len() as f64))
}

fn is_status(statuses: &[u16]) -> impl Fn(ErrorClass) -> bool {
    |error| matches!(error, ErrorClass::Status(status) if statuses.contains(&status))
}

/// Checks a dependency and its routes. A finding that a route has only inherited is not repeated.
pub fn check_with_routes<'a>(call: Call<'a>, found: &mut Vec<Found<'a>>) {
    let mut own = Vec::new();
    check(call, &mut own);
    let mut of_routes = Vec::new();
    for route in call.routes() {
        check(route, &mut of_routes);
    }
    of_routes.retain(|route| {
        !own.iter()
            .any(|inherited| inherited.finding.message == route.finding.message)
    });
    found.extend(own.into_iter().chain(of_routes));
}

fn check<'a>(call: Call<'a>, found: &mut Vec<Found<'a>>) {
    let Call {
        policy,
        name,
        settings,
    } = call;
    if let Some(retry) = settings
        .retry
        .as_ref()
        .filter(|retry| retry.max_attempts > 1)
    {
        check_retry(call, retry, found);
    }
    if settings.hedge.is_some() && settings.idempotent == Idempotent::No {
        let message = "It is hedged but not idempotent, so one call could take effect twice. Remove the hedge, or \
                       set idempotent: true if that is so.";
        found.push(call.found(Rule::UnsafeRetry, Error, message).about("hedge"));
    }
    if let Some(breaker) = &settings.breaker {
        if let Window::Calls(window) = breaker.window
            && breaker.min_calls > window
        {
            let message = format!(
                "The breaker waits for {} calls, but its window holds {window}. Lower min_calls.",
                breaker.min_calls
            );
            found.push(
                call.found(Rule::BreakerCannotTrip, Error, message)
                    .about("window"),
            );
        }
        if let Some(slow) = breaker.slow_call.filter(|slow| *slow >= settings.timeout) {
            let (slow, timeout) = (millis(slow), millis(settings.timeout));
            let message = format!(
                "No call lives to be {slow} ms slow, as each times out at {timeout} ms. Lower slow_call."
            );
            found.push(
                call.found(Rule::BreakerCannotTrip, Error, message)
                    .about("slow_call"),
            );
        }
    }
    let lacking = match (&settings.breaker, &settings.bulkhead) {
        (None, None) => {
            "It has no breaker and no bulkhead, so its failure can tie up the whole service."
        }
        (None, _) => "It has no breaker, so calls go on while it is failing.",
        (_, None) => "It has no bulkhead, so slow calls can pile up without limit.",
        (_, Some(bulkhead)) if settings.stream && bulkhead.max_concurrent.is_none() => {
            "An adaptive limit does not count streams, so they can pile up. Add max_concurrent."
        }
        _ => "",
    };
    if !lacking.is_empty() {
        found.push(call.found(Rule::MissingIsolation, Warning, lacking));
    }
    let is_relieved = || {
        policy.switches.values().any(|switch| {
            switch
                .relieves
                .iter()
                .any(|relieved| **relieved == *policy.dependency_of(name))
        })
    };
    if !settings.required && settings.fallback.is_none() && !is_relieved() {
        let message =
            "It is optional, but has no fallback and no switch relieves it. Add one of them.";
        found.push(call.found(Rule::NoDegradedMode, Warning, message));
    }
    if let Some((listed, size)) = settings
        .fallback
        .as_ref()
        .and_then(|fallback| matching_errors(&fallback.errors, is_status(AUTH_STATUSES)))
    {
        let message = format!(
            "A fallback on {listed} would answer a caller who was refused. Take that off its list."
        );
        found.push(call.found(Rule::UnsafeFallback, Error, message).sized(size));
    }
}

fn check_retry<'a>(call: Call<'a>, retry: &Retry, found: &mut Vec<Found<'a>>) {
    let settings = call.settings;
    let repeated = matching_errors(&retry.errors, |error| error != ErrorClass::Connect);
    if let Some((listed, size)) = repeated.filter(|_| settings.idempotent == Idempotent::No) {
        let message = format!(
            "It is not idempotent, but is retried on {listed}, when it may already have taken effect. Retry only on \
             connect, or set idempotent to true or keyed if that is so."
        );
        found.push(
            call.found(Rule::UnsafeRetry, Error, message)
                .about("repeat")
                .sized(size),
        );
    }
    if let Some((listed, size)) = matching_errors(&retry.errors, is_status(PERMANENT_STATUSES)) {
        let message = format!(
            "It is retried on {listed}, which will be the answer again. Take that off the list."
        );
        found.push(
            call.found(Rule::UnsafeRetry, Error, message)
                .about("permanent")
                .sized(size),
        );
    }
    if retry.backoff.jitter == Jitter::None || retry.backoff.base.is_zero() {
        let message = "Its waits have no jitter, so instances that fail together retry together. Use jitter: full \
                       and a base above zero.";
        found.push(call.found(Rule::RetryWithoutJitter, Warning, message));
    }
    if retry.budget.is_none() {
        let message = format!(
            "With no budget, an outage brings it {}× its load for as long as it lasts. Remove \"budget: none\".",
            retry.max_attempts
        );
        found.push(call.found(Rule::RetryWithoutBudget, Warning, message));
    }
    if let Some(total) = settings
        .total_timeout
        .filter(|_| retry.errors.contains(&ErrorClass::Timeout))
    {
        let wait = backoff::wait(&retry.backoff, 1, Duration::ZERO, 0.0);
        let left = total.saturating_sub(settings.timeout + wait);
        if left.is_zero() || left < retry.min_time_left {
            let needed = match retry.min_time_left {
                Duration::ZERO => String::new(),
                minimum => format!(", and a retry needs {} ms", millis(minimum)),
            };
            let [total, timeout, wait, left] = [total, settings.timeout, wait, left].map(millis);
            let message = format!(
                "After one timeout ({timeout} ms) and the shortest wait ({wait} ms), {left} ms of the total {total} \
                 are left{needed}. Raise total_timeout, or lower timeout."
            );
            found.push(call.found(Rule::UnreachableRetry, Warning, message));
        }
    }
}
