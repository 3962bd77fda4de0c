//! Refuses a report whose totals cannot be true, since one such report would flatten a month of
//! charts.

use fusebox_api::Figure;
use fusebox_shared::{counters::Counter, protocol::Status};
use fusebox_telemetry::{
    MAX_PER_MILLISECOND, MetricValues,
    sources::agent::{calls, requests},
};

use crate::error::{Error, Result};

const MAX_UPTIME_MS: u64 = 50 * 365 * 86_400_000;

/// Refuses totals that contradict each other, or that no process could reach in its uptime.
pub fn check(status: &Status) -> Result<()> {
    if status.uptime_ms > MAX_UPTIME_MS {
        return Err(Error::invalid("uptime_ms", "this is over 50 years"));
    }
    let max_total = (status.uptime_ms + 1000).saturating_mul(MAX_PER_MILLISECOND);
    let is_absurd = |values: &MetricValues| {
        values
            .columns()
            .any(|(column, total)| total > max_total && column != Figure::Capacity.into())
    };
    let absurd =
        |field: &str| Error::invalid(field, "a total is over a billion for each second of uptime");
    for (name, dependency) in status.calls() {
        let values = calls(dependency);
        let field = || format!("dependencies.{name}");
        if values.sum(Counter::FALLBACKS, Figure::OtherFallbacks) > values.get(Counter::Calls) {
            return Err(Error::invalid(
                &field(),
                "more calls fell back than were made",
            ));
        }
        if is_absurd(&values) {
            return Err(absurd(&field()));
        }
    }
    let Some(inbound) = &status.inbound else {
        return Ok(());
    };
    if let Some((name, _)) = inbound
        .slos
        .iter()
        .find(|(_, share)| share.part > share.all)
    {
        return Err(Error::invalid(
            &format!("inbound.slos.{name}"),
            "more requests were bad than came",
        ));
    }
    if is_absurd(&requests(inbound)) || inbound.slos.values().any(|share| share.all > max_total) {
        return Err(absurd("inbound"));
    }
    Ok(())
}
