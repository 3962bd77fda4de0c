//! Reads and caches the part of a handoff report that comes from stored history.
//!
//! On a large fleet that takes seconds. So one task reads it for everyone who asks, and the result
//! is kept for ten times as long as the reading took.

use std::{collections::HashMap, ops::Range, sync::Arc, time::Duration};

use fusebox_api::{Figure, Item, Sparkline};
use fusebox_domain::handoff::{breakers, silent_regressions::Shift};
use fusebox_host::clock::now;
use fusebox_shared::{Time, text::listed, time::humanize};
use fusebox_store::{self as store, history};
use fusebox_telemetry::{
    DAY, HOUR, MINUTE, MetricValues, STEP, SeriesSet, Subject, floor, row::Row,
    window_totals::WindowTotals,
};
use parking_lot::Mutex;
use tokio::{task::spawn_blocking, time::timeout};

use super::Coverage;
use crate::{
    registry::{Registry, ServiceHandle},
    telemetry::{Telemetry, stored_window},
};

/// A sparkline uses the finest of these that gives it at most [`MAX_SPARKLINE_POINTS`].
const SPARKLINE_RESOLUTIONS: [i64; 6] = [MINUTE, 10 * MINUTE, HOUR, 6 * HOUR, DAY, 7 * DAY];
const MAX_SPARKLINE_POINTS: i64 = 72;
const SERVICE_READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The last reading of the history for each handoff.
pub struct ReportCache {
    registry: Arc<Registry>,
    telemetry: Arc<Telemetry>,
    entries: Mutex<HashMap<Coverage, Arc<CacheEntry>>>,
}

#[derive(Default)]
struct CacheEntry {
    /// Held while history is read, so that only one task reads it at a time.
    refresh_lock: tokio::sync::Mutex<()>,
    latest: Mutex<Option<Arc<ShiftHistory>>>,
}

/// What history says about one environment during one shift.
pub(super) struct ShiftHistory {
    shift_start: Time,
    fresh_until: i64,
    pub breaker_episodes: Vec<Item>,
    pub silent_regressions: Vec<Item>,
    /// Sentences that say what could not be read.
    pub gaps: Vec<String>,
}

struct ServiceHistory {
    breaker_episodes: Vec<Item>,
    silent_regressions: Vec<Item>,
    /// How much of the shift the service's reports cover.
    reported_ms: u64,
}

impl ReportCache {
    pub fn new(registry: Arc<Registry>, telemetry: Arc<Telemetry>) -> Self {
        Self {
            registry,
            telemetry,
            entries: Mutex::default(),
        }
    }

    /// Returns a fresh reading if there is one within `wait`, or else the last one of this shift.
    /// A refresh that takes longer goes on in the background.
    pub(super) async fn read(
        &self,
        coverage: &Coverage,
        shift_start: Time,
        wait: Duration,
    ) -> Option<Arc<ShiftHistory>> {
        let entry = self
            .entries
            .lock()
            .entry(coverage.clone())
            .or_default()
            .clone();
        let refresh = entry.clone().refresh(
            self.registry.clone(),
            self.telemetry.clone(),
            coverage.clone(),
            shift_start,
        );
        let _ = timeout(wait, tokio::spawn(refresh)).await;
        entry.latest_of(shift_start)
    }
}

impl CacheEntry {
    fn latest_of(&self, shift_start: Time) -> Option<Arc<ShiftHistory>> {
        self.latest
            .lock()
            .clone()
            .filter(|latest| latest.shift_start == shift_start)
    }

    async fn refresh(
        self: Arc<Self>,
        registry: Arc<Registry>,
        telemetry: Arc<Telemetry>,
        coverage: Coverage,
        shift_start: Time,
    ) {
        let _refresh_lock = self.refresh_lock.lock().await;
        if self
            .latest_of(shift_start)
            .is_some_and(|latest| now().0 <= latest.fresh_until)
        {
            return;
        }
        let history = read_services(&telemetry, &coverage.services(&registry), shift_start).await;
        *self.latest.lock() = Some(Arc::new(history));
    }
}

async fn read_services(
    telemetry: &Telemetry,
    services: &[Arc<ServiceHandle>],
    shift_start: Time,
) -> ShiftHistory {
    let began = now().0;
    let shift_ms = began - shift_start.0;
    let mut breaker_episodes = Vec::new();
    let mut silent_regressions = Vec::new();
    let mut gaps = Vec::new();
    let mut partly_reported = Vec::new();
    for service in services.iter().filter(|service| service.is_listed()) {
        let reading = read_service(telemetry, service.clone(), shift_start.0, began);
        let Ok(Ok(history)) = timeout(SERVICE_READ_TIMEOUT, reading).await else {
            gaps.push(
                "History cannot be read, so open breakers and quiet problems may be missing."
                    .into(),
            );
            break;
        };
        breaker_episodes.extend(history.breaker_episodes);
        silent_regressions.extend(history.silent_regressions);
        // History is always some seconds behind, so up to a minute without data is not a gap.
        let unreported_ms = shift_ms - history.reported_ms as i64;
        if unreported_ms > MINUTE.max(shift_ms / 10) {
            partly_reported.push(&service.id.name);
        }
    }
    silent_regressions.sort_by_key(|item: &Item| item.matter);
    if !partly_reported.is_empty() {
        gaps.push(format!(
            "There is no data from {} for more than a tenth of this shift.",
            listed(partly_reported)
        ));
    }
    if shift_ms > history::BREAKER_INTERVAL_RETENTION {
        let retention = Duration::from_millis(history::BREAKER_INTERVAL_RETENTION as u64);
        gaps.push(format!(
            "Open breakers are listed only for the last {}.",
            humanize(retention)
        ));
    }
    let ended = now().0;
    let fresh_until = ended + STEP.max(10 * (ended - began));
    ShiftHistory {
        shift_start,
        fresh_until,
        breaker_episodes,
        silent_regressions,
        gaps,
    }
}

/// Reads one service's shift, and compares it with the day before.
async fn read_service(
    telemetry: &Telemetry,
    service: Arc<ServiceHandle>,
    from: i64,
    until: i64,
) -> store::Result<ServiceHistory> {
    let rows = stored_window::rows(telemetry, &service.id, from - DAY..until).await?;
    let breaker_intervals = {
        let db = &mut *telemetry.history.snapshot().await?;
        let mut intervals = history::spans(
            db,
            &service.id,
            "",
            from..until,
            history::MAX_BREAKER_INTERVALS,
        )
        .await?;
        let last_seen = history::cursors(db, &service.id).await?;
        intervals.extend(
            last_seen
                .open_intervals()
                .filter(|interval| interval.until > from)
                .cloned(),
        );
        intervals
    };
    let summarize = move || {
        // The day before starts on the hour, because a whole hour is read from its totals alone.
        let before = WindowTotals::of(&rows, floor(from - DAY + HOUR, HOUR)..from, |_| true);
        let during = WindowTotals::of(&rows, from..until, |_| true);
        let draw = |subject, split| sparkline(&rows, from..until, subject, split);
        let current = service.current();
        let assessment = service.telemetry.assessment();
        let shift = Shift {
            id: &service.id,
            during: &during,
            before: &before,
            policy: current.stable_policy(),
            statuses: &assessment.slos,
            draw: &draw,
        };
        ServiceHistory {
            breaker_episodes: breakers::items(&service.id, breaker_intervals),
            silent_regressions: shift.findings(),
            reported_ms: during.heard_ms,
        }
    };
    spawn_blocking(summarize)
        .await
        .map_err(|error| std::io::Error::other(error).into())
}

/// Charts a subject's rates per second. `split` gives the counts of all events and of bad ones.
fn sparkline(
    rows: &[Row],
    range: Range<i64>,
    subject: Subject,
    split: fn(&MetricValues) -> (u64, u64),
) -> Sparkline {
    let resolution = SPARKLINE_RESOLUTIONS
        .into_iter()
        .find(|resolution| range.end - range.start <= resolution * MAX_SPARKLINE_POINTS)
        .unwrap_or(30 * DAY);
    let mut series = SeriesSet::new(resolution);
    for row in rows {
        row.add_to(&mut series, |other| *other == subject, range.clone());
    }
    let first = floor(range.start, resolution);
    let points = ((range.end - first) / resolution + 1) as usize;
    let mut line = Sparkline {
        all: vec![None; points],
        bad: vec![None; points],
    };
    for (start, _, values) in series.read(|_| true, first..range.end) {
        if values.or_zero(Figure::ReportedMs) == 0 {
            continue;
        }
        let covered_ms = values.or_zero(Figure::CoveredMs) as f32;
        let per_second = |count: u64| (count as f32 * 1e5 / covered_ms).round() / 100.0;
        let (all, bad) = split(&values);
        let point = ((start - first) / resolution) as usize;
        line.all[point] = Some(per_second(all));
        line.bad[point] = Some(per_second(bad));
    }
    line
}
