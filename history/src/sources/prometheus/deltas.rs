//! Turns one target's counters into deltas since its last scrape.
//!
//! Each series' delta is worked out before any series are added up, so that a sum cannot hide a
//! reset.
//! - The first scrape that has anything from an exporter is that exporter's baseline, so all its
//!   deltas are 0.
//! - A counter that fell was reset, and its value is its delta.
//! - A series that is new counts from 0. Most exporters create one on its first event, such as the
//!   first 5xx.
//! - A series that is missing from a scrape is remembered, because its whole total would otherwise
//!   count as a delta when it came back. It is forgotten when its exporter restarts.
//! - Counters of two processes, such as those behind a load balancer, cannot be compared at all.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
};

use super::{Exporter, Exposition, Kind, kind, sum::count};

/// When the target's process started, in seconds. Most client libraries export it.
pub(super) const START_TIME: &str = "process_start_time_seconds";
/// Some libraries work out the start time at each scrape, and get slightly different results.
const START_TIME_JITTER: f64 = 1.5;
/// If a series has been missing for more than this many scrapes, its delta is too old to show as
/// happening now.
const MAX_GAP: u64 = 40;
/// The limit on remembered series is this number plus twice the size of the largest scrape.
const SPARE_SERIES: usize = 10_000;

/// Remembers the last value of each of one target's counters, in order to work out their deltas.
#[derive(Default)]
pub struct CounterDeltas {
    /// The key is a 64-bit hash of the series, because Istio's labels take most of a kilobyte for
    /// each one.
    counters: HashMap<u64, Last>,
    hasher: RandomState,
    /// The exporters that have a baseline.
    exporters: Vec<Exporter>,
    scrapes: u64,
    max_in_one_scrape: usize,
    start_time: Option<f64>,
    /// Whether the start time has ever gone back, which no restart explains.
    has_several_processes: bool,
}

struct Last {
    /// The last value. It is `None` until the series has had a value that is a valid count.
    count: Option<u64>,
    /// The number of the last scrape that included the series.
    scrape: u64,
    exporter: Exporter,
}

impl CounterDeltas {
    /// Returns whether `now` is from another process that runs beside the last one. If so, the
    /// counters are forgotten, and `now` will only set a new baseline.
    pub fn notice_other_process(&mut self, now: &Exposition) -> bool {
        let start_times = now
            .samples
            .iter()
            .filter(|(series, _)| series.name() == START_TIME);
        let Some(start_time) = start_times.map(|(_, time)| *time).reduce(f64::min) else {
            return false;
        };
        let Some(before) = self.start_time.replace(start_time) else {
            return false;
        };
        self.has_several_processes |= start_time < before - START_TIME_JITTER;
        let is_other =
            self.has_several_processes && (start_time - before).abs() > START_TIME_JITTER;
        if is_other {
            self.counters.clear();
            self.exporters.clear();
        }
        is_other
    }

    /// Returns `now` with each counter replaced by its delta. Gauges are left as they are.
    pub fn advance(&mut self, mut now: Exposition) -> Exposition {
        self.scrapes += 1;
        let mut present = 0;
        // This holds, for each exporter, the number of counters that fell minus the number that did
        // not. A positive number means that the exporter has restarted.
        let mut falls = HashMap::<Exporter, i64>::new();

        for (series, value) in &mut now.samples {
            if kind(series.name()) != Some(Kind::Counter) {
                continue;
            }
            let Some(exporter) = Exporter::of(series.name()) else {
                continue;
            };
            present += 1;
            let last = self
                .counters
                .entry(self.hasher.hash_one(series))
                .or_insert(Last {
                    count: self.exporters.contains(&exporter).then_some(0),
                    scrape: self.scrapes,
                    exporter,
                });
            let gap = self.scrapes - last.scrape;
            last.scrape = self.scrapes;

            let Some(current) = count(*value) else {
                continue;
            };
            let before = last.count.replace(current);
            if let Some(before) = before.filter(|before| *before > 0) {
                *falls.entry(exporter).or_default() += if current < before { 1 } else { -1 };
            }
            let delta = match before {
                Some(before) if current < before => current,
                Some(before) if gap <= MAX_GAP => current - before,
                _ => 0,
            };
            *value = delta as f64;
        }

        for (exporter, falls) in falls {
            let has_restarted = falls > 0;
            if has_restarted {
                self.counters
                    .retain(|_, last| last.exporter != exporter || last.scrape == self.scrapes);
            }
        }
        for exporter in &now.exporters {
            if !self.exporters.contains(exporter) {
                self.exporters.push(*exporter);
            }
        }
        self.max_in_one_scrape = self.max_in_one_scrape.max(present);
        self.forget_oldest();
        now
    }

    /// Keeps memory bounded for a target whose series keep changing.
    fn forget_oldest(&mut self) {
        let excess = self
            .counters
            .len()
            .saturating_sub(2 * self.max_in_one_scrape + SPARE_SERIES);
        if excess == 0 {
            return;
        }
        let mut scrapes: Vec<u64> = self.counters.values().map(|last| last.scrape).collect();
        let oldest_kept = *scrapes.select_nth_unstable(excess).1;
        self.counters.retain(|_, last| last.scrape >= oldest_kept);
    }

    #[cfg(test)]
    pub(super) fn remembered(&self) -> usize {
        self.counters.len()
    }
}
