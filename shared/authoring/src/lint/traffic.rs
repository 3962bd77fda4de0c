//! Checks a dependency's settings against its recent traffic. A timeout or a bulkhead can look
//! reasonable and still be too small for the calls that the service really makes.

use std::time::Duration;

use fusebox_api::{Flow, Level, Observed};
use fusebox_shared::{
    policy::{Rule, Window},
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
    let settings = call.settings;
    let flow = observed
        .and_then(|observed| observed.dependencies.get(call.name.as_str()))
        .filter(|flow| flow.sample_count() > 0);
    let mut report = |rule, verdict| {
        let (level, message) = match verdict {
            Verdict::Pass => return,
            Verdict::TooLittleTraffic => (
                Level::NotChecked,
                "Too little of its traffic has been seen.".into(),
            ),
            Verdict::Warning(message) => (Level::Warning, message),
        };
        found.push(call.found(rule, level, message).about("traffic"));
    };

    report(Rule::TightTimeout, check_timeout(flow, settings.timeout));
    if let Some(bulkhead) = &settings.bulkhead {
        report(
            Rule::BulkheadTooSmall,
            check_bulkhead(flow, bulkhead.max_concurrent),
        );
    }
    if let Some(breaker) = &settings.breaker
        && let Window::Time(window) = breaker.window
    {
        report(
            Rule::BreakerCannotTrip,
            check_window(flow, window, breaker.min_calls),
        );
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
