//! The rules that set a dependency's settings against its recent traffic.

use fusebox_api::{Level, Observed};
use fusebox_shared::{
    policy::{Rule, Window},
    quantity::millis,
    text::{count, figure, share},
};

use super::{Call, Found};

/// Fewer attempts than this have no 99th percentile.
const ENOUGH_FOR_P99: u64 = 100;

pub fn check<'a>(call: Call<'a>, observed: Option<&Observed>, found: &mut Vec<Found<'a>>) {
    let settings = call.settings;
    let seen = observed.and_then(|it| it.dependencies.get(call.name.as_str())).filter(|it| it.timed() > 0);
    let mut judge = |rule, verdict: Option<Option<String>>| match verdict {
        None => found.push(
            call.found(rule, Level::NotChecked, "Too little of its traffic has been seen.").about("traffic"),
        ),
        Some(harm) => found.extend(harm.map(|it| call.found(rule, Level::Warning, it).about("traffic"))),
    };

    let timed =
        seen.filter(|seen| seen.timed() >= ENOUGH_FOR_P99).and_then(|it| Some((it, it.percentile(0.99)?)));
    let tight = timed.map(|(seen, p99)| {
        (settings.timeout.as_secs_f64() * 1000.0 < p99).then(|| {
            format!(
                "Its timeout of {} ms is below the observed p99 of {} ms: about {} of the last {} would have timed out.",
                millis(settings.timeout),
                figure(p99),
                share(seen.slower_than(settings.timeout), seen.timed()),
                count(seen.timed(), "attempt"),
            )
        })
    });
    judge(Rule::TightTimeout, tight);

    if let Some(bulkhead) = &settings.bulkhead {
        let small = seen.map(|seen| {
            (seen.in_flight() > f64::from(bulkhead.max_concurrent)).then(|| {
                let [rate, mean, in_flight] = [seen.per_instance, seen.mean_ms, seen.in_flight()].map(figure);
                format!(
                    "{rate} calls a second × {mean} ms = {in_flight} in flight on each instance, but the bulkhead \
                     holds {}. Raise max_concurrent.",
                    bulkhead.max_concurrent
                )
            })
        });
        judge(Rule::BulkheadTooSmall, small);
    }

    if let Some(breaker) = &settings.breaker
        && let Window::Time(window) = breaker.window
    {
        let idle = seen.map(|seen| {
            let calls = seen.per_instance * window.as_secs_f64();
            (calls < f64::from(breaker.min_calls)).then(|| {
                let [rate, window, calls] = [seen.per_instance, window.as_secs_f64(), calls].map(figure);
                format!(
                    "{rate} calls a second × {window} s = {calls} in an instance's window, but the breaker waits for \
                     {}. Lengthen the window, or lower min_calls.",
                    breaker.min_calls
                )
            })
        });
        judge(Rule::BreakerCannotTrip, idle);
    }
}
