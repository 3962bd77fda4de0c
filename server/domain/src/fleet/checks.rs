//! Refuses a report whose totals cannot be true.

use fusebox_api::Figure;
use fusebox_shared::{counters::Counter, protocol::Status};
use fusebox_telemetry::{
    Cells, MOST_PER_MILLISECOND,
    sources::agent::{calls, requests},
};

use crate::error::{Error, Result};

const LONGEST_UPTIME_MS: u64 = 50 * 365 * 86_400_000;

/// Refuses totals that no process could reach in its uptime. One of them would flatten a month of charts.
pub fn check(status: &Status) -> Result<()> {
    if status.uptime_ms > LONGEST_UPTIME_MS {
        return Err(Error::invalid("uptime_ms", "this is over 50 years"));
    }
    let most = (status.uptime_ms + 1000).saturating_mul(MOST_PER_MILLISECOND);
    let is_absurd = |cells: &Cells| {
        cells.columns().any(|(column, total)| total > most && column != Figure::Capacity.into())
    };
    let absurd = |field: &str| Error::invalid(field, "a total is over a billion for each second of uptime");
    for (name, dependency) in &status.dependencies {
        let (cells, field) = (calls(dependency), || format!("dependencies.{name}"));
        if cells.sum(Counter::FALLBACKS, Figure::OtherFallbacks) > cells.get(Counter::Calls) {
            return Err(Error::invalid(&field(), "more calls fell back than were made"));
        } else if is_absurd(&cells) {
            return Err(absurd(&field()));
        }
    }
    let Some(inbound) = &status.inbound else { return Ok(()) };
    if let Some((name, _)) = inbound.slos.iter().find(|(_, share)| share.part > share.all) {
        return Err(Error::invalid(&format!("inbound.slos.{name}"), "more requests were bad than came"));
    }
    match is_absurd(&requests(inbound)) || inbound.slos.values().any(|share| share.all > most) {
        true => Err(absurd("inbound")),
        false => Ok(()),
    }
}
