//! Summarises a service's last 10 minutes of traffic, for lint and for a rollout's baseline.
//!
//! A policy must be able to change while history is down, so what cannot be read in time counts as
//! no traffic.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_api::{Figure, Flow, Observed, Reporter};
use fusebox_host::clock::now;
use fusebox_shared::{Name, counters::Counter, histogram::BOUNDS};
use fusebox_telemetry::{
    MINUTE, MetricValues, STEP,
    row::Row,
    traffic_totals::{TrafficTotals, served},
    window_totals::WindowTotals,
};
use tokio::time::{Instant, timeout_at};

use super::{Telemetry, stored_window};
use crate::registry::ServiceHandle;

const WINDOW: i64 = 10 * MINUTE;
/// This limits one call, however many services it reads.
const READ_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Recent {
    pub observed: Observed,
    /// What agents reported since the service's last revision, and so under the settings in force.
    pub baseline: TrafficTotals,
}

pub async fn read(telemetry: &Telemetry, service: &Arc<ServiceHandle>) -> Recent {
    read_all(telemetry, vec![service.clone()])
        .await
        .into_values()
        .next()
        .unwrap_or_default()
}

pub async fn read_all(
    telemetry: &Telemetry,
    services: Vec<Arc<ServiceHandle>>,
) -> BTreeMap<Name, Recent> {
    let deadline = Instant::now() + READ_TIMEOUT;
    let mut summaries = BTreeMap::new();
    for service in services {
        // Past the deadline, each further read would open a connection only to abandon it.
        if Instant::now() >= deadline {
            break;
        }
        let reading = stored_window::rows(telemetry, &service.id, now().0 - WINDOW..i64::MAX);
        let rows = match timeout_at(deadline, reading).await {
            Ok(Ok(rows)) => rows,
            Ok(Err(error)) => {
                tracing::warn!(%error, "history cannot be read");
                Vec::new()
            }
            Err(_) => Vec::new(),
        };
        summaries.insert(service.id.name.clone(), summarise(&service, &rows));
    }
    summaries
}

fn summarise(service: &ServiceHandle, rows: &[Row]) -> Recent {
    let start = now().0 - WINDOW;
    let WindowTotals {
        figures,
        instance_ms,
        ..
    } = WindowTotals::of(rows, start..i64::MAX, |_| true);
    let mut dependencies = BTreeMap::new();
    let slices = figures.slices.iter();
    let routes = slices.filter(|(name, _)| fusebox_shared::slice::without_partition(name) == *name);
    for (name, values) in figures.calls.iter().chain(routes) {
        let attempts = values
            .get(Counter::Attempts)
            .or(values.get(Counter::Calls))
            .unwrap_or(0);
        if let Some(flow) = flow(values, attempts, instance_ms as f64) {
            dependencies.insert(name.clone(), flow);
        }
    }
    let observed = Observed {
        instances: service.view(|view| view.live_agents().count() as u32),
        requests: flow(
            &figures.requests,
            served(&figures.requests),
            instance_ms as f64,
        ),
        dependencies,
    };
    let baseline_start = start.max(service.current().issued_at.0 + STEP);
    let baseline = WindowTotals::of(rows, baseline_start..i64::MAX, |reporter| {
        reporter == Reporter::Agent
    });
    Recent {
        observed,
        baseline: baseline.figures,
    }
}

/// The rate and latency of `count` requests, or `None` if there were none. `instance_ms` is the
/// time that all instances together reported on.
fn flow(values: &MetricValues, count: u64, instance_ms: f64) -> Option<Flow> {
    if count == 0 || instance_ms <= 0.0 {
        return None;
    }
    let buckets = BOUNDS
        .into_iter()
        .zip(values.latency().iter().copied())
        .filter(|(_, count)| *count > 0);
    let per_instance = 1000.0 * count as f64 / instance_ms;
    let mut flow = Flow {
        per_instance,
        mean_ms: 0.0,
        buckets: buckets.collect(),
    };
    flow.mean_ms = values.or_zero(Figure::LatencySumMs) as f64 / flow.sample_count().max(1) as f64;
    Some(flow)
}
