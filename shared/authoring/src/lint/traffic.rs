//! Checks a dependency's settings against its recent traffic. A timeout or a bulkhead can look
//! reasonable and still be too small for the calls that the service really makes.

use std::time::Duration;

use fusebox_api::{Flow, Level, Observed};
use fusebox_shared::{
    policy::{Dependency, Route, Rule, Window},
    quantity::millis,
    text::{count, figure, share},
};

use super::{Call, Found};

/// Fewer attempts than this have no 99th percentile.
const MIN_ATTEMPTS_FOR_P99: u64 = 100;

enum Verdict {
    TooLittleTraffic,
    Pass,
    Warning(String),
}

pub fn check<'a>(call: Call<'a>, observed: Option<&Observed>, found: &mut Vec<Found<'a>>) {
    let flow_of = |name: &str| observed?.dependencies.get(name).cloned();
    for rule in [
        Rule::TightTimeout,
        Rule::BulkheadTooSmall,
        Rule::BreakerCannotTrip,
    ] {
        let has_its_own = |route: &Route| match rule {
            Rule::TightTimeout => route.settings.timeout != call.settings.timeout,
            Rule::BulkheadTooSmall => route.has_own_bulkhead,
            _ => route.has_own_breaker,
        };
        // The dependency's setting applies to the calls that no route takes away from it.
        let mut remaining = flow_of(call.name);
        for (route, route_call) in call.settings.routes.iter().zip(call.routes()) {
            if !has_its_own(route) {
                continue;
            }
            let flow = flow_of(&route.full_name);
            if let Some((whole, part)) = remaining.as_mut().zip(flow.as_ref()) {
                subtract(whole, part);
            }
            found.extend(judge(route_call, rule, flow.as_ref()));
        }
        found.extend(judge(call, rule, remaining.as_ref()));
    }
}

fn subtract(whole: &mut Flow, part: &Flow) {
    let total_ms = |flow: &Flow| flow.mean_ms * flow.sample_count() as f64;
    let remaining_ms = (total_ms(whole) - total_ms(part)).max(0.0);
    for (bound, count) in &mut whole.buckets {
        *count = count.saturating_sub(part.buckets.get(bound).copied().unwrap_or(0));
    }
    whole.per_instance = (whole.per_instance - part.per_instance).max(0.0);
    whole.mean_ms = remaining_ms / whole.sample_count().max(1) as f64;
}

fn judge<'a>(call: Call<'a>, rule: Rule, flow: Option<&Flow>) -> Option<Found<'a>> {
    let flow = flow.filter(|flow| flow.sample_count() > 0);
    let (level, message) = match verdict(rule, call.settings, flow)? {
        Verdict::Pass => return None,
        Verdict::TooLittleTraffic => (
            Level::NotChecked,
            "Too little of its traffic has been seen.".into(),
        ),
        Verdict::Warning(message) => (Level::Warning, message),
    };
    Some(call.found(rule, level, message).about("traffic"))
}

/// Returns `None` if the settings have nothing that the rule is about.
fn verdict(rule: Rule, settings: &Dependency, flow: Option<&Flow>) -> Option<Verdict> {
    match rule {
        Rule::TightTimeout => Some(check_timeout(flow, settings.timeout)),
        Rule::BulkheadTooSmall => Some(check_bulkhead(
            flow,
            settings.bulkhead.as_ref()?.max_concurrent?,
        )),
        _ => {
            let breaker = settings.breaker.as_ref()?;
            let Window::Time(window) = breaker.window else {
                return None;
            };
            Some(check_window(flow, window, breaker.min_calls))
        }
    }
}

fn check_timeout(flow: Option<&Flow>, timeout: Duration) -> Verdict {
    let Some(flow) = flow.filter(|flow| flow.sample_count() >= MIN_ATTEMPTS_FOR_P99) else {
        return Verdict::TooLittleTraffic;
    };
    match flow.percentile(0.99) {
        None => Verdict::TooLittleTraffic,
        Some(p99) if timeout.as_secs_f64() * 1000.0 < p99 => Verdict::Warning(format!(
            "Its timeout of {} ms is below the observed p99 of {} ms: about {} of the last {} would have timed out.",
            millis(timeout),
            figure(p99),
            share(flow.slower_than(timeout), flow.sample_count()),
            count(flow.sample_count(), "attempt"),
        )),
        Some(_) => Verdict::Pass,
    }
}

fn check_bulkhead(flow: Option<&Flow>, max_concurrent: u32) -> Verdict {
    let Some(flow) = flow else {
        return Verdict::TooLittleTraffic;
    };
    if flow.in_flight() <= f64::from(max_concurrent) {
        return Verdict::Pass;
    }
    let [rate, mean, in_flight] = [flow.per_instance, flow.mean_ms, flow.in_flight()].map(figure);
    Verdict::Warning(format!(
        "{rate} calls a second × {mean} ms = {in_flight} in flight on each instance, but the bulkhead \
         holds {max_concurrent}. Raise max_concurrent."
    ))
}

/// Checks that a breaker's time window sees enough calls for the breaker ever to open.
fn check_window(flow: Option<&Flow>, window: Duration, min_calls: u32) -> Verdict {
    let Some(flow) = flow else {
        return Verdict::TooLittleTraffic;
    };
    let calls = flow.per_instance * window.as_secs_f64();
    if calls >= f64::from(min_calls) {
        return Verdict::Pass;
    }
    let [rate, window, calls] = [flow.per_instance, window.as_secs_f64(), calls].map(figure);
    Verdict::Warning(format!(
        "{rate} calls a second × {window} s = {calls} in an instance's window, but the breaker waits for \
         {min_calls}. Lengthen the window, or lower min_calls."
    ))
}
