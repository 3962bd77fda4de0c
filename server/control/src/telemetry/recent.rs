//! A service's last 10 minutes, for lint and for a rollout's baseline.
//!
//! A policy must be able to change while history is down, so what cannot be read in time counts as no traffic.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_api::{Figure, Flow, Observed, Reporter};
use fusebox_host::clock::now;
use fusebox_shared::{Name, counters::Counter, histogram::BOUNDS};
use fusebox_telemetry::{
    Cells, MINUTE, STEP,
    figures::{Figures, served},
    stretch::Stretch,
};
use tokio::time::{Instant, timeout_at};

use super::{Telemetry, stretch};
use crate::registry::Live;

const REACH: i64 = 10 * MINUTE;
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Recent {
    pub observed: Observed,
    /// What agents reported since the service's last revision, and so under the settings in force.
    pub baseline: Figures,
}

pub async fn read(telemetry: &Telemetry, live: &Arc<Live>) -> Recent {
    read_all(telemetry, vec![live.clone()]).await.into_values().next().unwrap_or_default()
}

pub async fn read_all(telemetry: &Telemetry, services: Vec<Arc<Live>>) -> BTreeMap<Name, Recent> {
    let (deadline, mut all) = (Instant::now() + PATIENCE, BTreeMap::new());
    for live in services {
        // Past the deadline, each further read would open a connection only to abandon it.
        if Instant::now() >= deadline {
            break;
        }
        let rows =
            match timeout_at(deadline, stretch::rows(telemetry, &live.id, now().0 - REACH..i64::MAX)).await {
                Ok(rows) => rows
                    .inspect_err(|error| tracing::warn!(%error, "history cannot be read"))
                    .unwrap_or_default(),
                Err(_) => Vec::new(),
            };
        all.insert(live.id.name.clone(), digest(&live, &rows));
    }
    all
}

fn digest(live: &Live, rows: &[fusebox_telemetry::row::Row]) -> Recent {
    let start = now().0 - REACH;
    let Stretch { figures, instance_ms, .. } = Stretch::of(rows, start..i64::MAX, |_| true);
    let flow = |cells: &Cells, count: u64| {
        let buckets = BOUNDS.into_iter().zip(cells.latency().iter().copied()).filter(|(_, count)| *count > 0);
        let per_instance = 1000.0 * count as f64 / instance_ms as f64;
        let mut flow = Flow { per_instance, mean_ms: 0.0, buckets: buckets.collect() };
        flow.mean_ms = cells.or_zero(Figure::Took) as f64 / flow.timed().max(1) as f64;
        (count > 0 && instance_ms > 0).then_some(flow)
    };
    let attempts = |(name, cells): (&String, &Cells)| {
        Some((name.clone(), flow(cells, cells.get(Counter::Attempts).or(cells.get(Counter::Calls))?)?))
    };
    let observed = Observed {
        instances: live.view(|view| view.live_members().count() as u32),
        requests: flow(&figures.requests, served(&figures.requests)),
        dependencies: figures.calls.iter().filter_map(attempts).collect(),
    };
    let settled = start.max(live.current().issued_at.0 + STEP);
    Recent {
        observed,
        baseline: Stretch::of(rows, settled..i64::MAX, |reporter| reporter == Reporter::Agent).figures,
    }
}
