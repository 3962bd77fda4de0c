//! A service's last 10 minutes, for lint and for a rollout's baseline.
//!
//! A policy must be able to change while history is down, so what cannot be read in time counts as no traffic.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fusebox_history::{ALWAYS, Cells, HOUR, MINUTE, Part, STEP, Sheet, Subject};
use fusebox_shared::{
    Name,
    api::{Figure, Flow, Observed, Reporter},
    call::Counter,
    histogram::BOUNDS,
};
use tokio::time::{Instant, timeout_at};

use super::{Figures, served};
use crate::{
    app::{App, now},
    services::Live,
    store::{self, history},
};

const REACH: i64 = 10 * MINUTE;
const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Recent {
    pub observed: Observed,
    /// What agents reported since the service's last revision, and so under the settings in force.
    pub baseline: Figures,
}

pub async fn read(app: &App, live: &Arc<Live>) -> Recent {
    read_all(app, vec![live.clone()]).await.into_values().next().unwrap_or_default()
}

pub async fn read_all(app: &App, services: Vec<Arc<Live>>) -> BTreeMap<Name, Recent> {
    let (deadline, mut all) = (Instant::now() + PATIENCE, BTreeMap::new());
    for live in services {
        let rows = match timeout_at(deadline, rows(app, &live)).await {
            Ok(rows) => {
                rows.inspect_err(|error| tracing::warn!(%error, "history cannot be read")).unwrap_or_default()
            }
            Err(_) => Vec::new(),
        };
        all.insert(live.id.name.clone(), digest(&live, &rows));
    }
    all
}

async fn rows(app: &App, live: &Live) -> store::Result<Vec<history::Row>> {
    let (db, range) = (&mut *app.history.snapshot().await?, now().0 - REACH..i64::MAX);
    let mut rows = history::rows(db, &live.id, Part::Own, range.clone()).await?;
    rows.extend(history::rows(db, &live.id, Part::Dependencies, range).await?);
    Ok(rows)
}

/// Each subject's total from `start` on, and the milliseconds of instances' time that they cover.
fn totals(rows: &[history::Row], start: i64, counts: impl Fn(Reporter) -> bool) -> (Figures, u64) {
    let mut sheet = Sheet::new(HOUR);
    rows.iter().for_each(|row| row.add_to(&mut sheet, |it| !matches!(it, Subject::Slo(_)), start..i64::MAX));
    sheet.series.retain(|(_, reporter), _| counts(*reporter));
    let total = |subject: &Subject| {
        let mut sum = Cells::default();
        sheet.read(|it| it == subject, ALWAYS).iter().for_each(|(.., cells)| sum.merge(cells));
        sum
    };
    let subjects = BTreeSet::from_iter(sheet.series.keys().map(|(subject, _)| subject));
    let calls = subjects.into_iter().filter_map(|it| Some((it.dependency()?.into(), total(it)))).collect();
    (
        Figures { requests: total(&Subject::Requests), calls },
        total(&Subject::Presence).or_zero(Figure::Reporting),
    )
}

fn digest(live: &Live, rows: &[history::Row]) -> Recent {
    let start = now().0 - REACH;
    let (figures, instance_ms) = totals(rows, start, |_| true);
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
    Recent { observed, baseline: totals(rows, settled, |reporter| reporter == Reporter::Agent).0 }
}
