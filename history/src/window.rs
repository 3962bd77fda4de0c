//! Keeps one service's recent traffic in memory, so that its health can be assessed without reading
//! the store.
//!
//! It holds the last minute of every series, and the whole period of each SLO. Its size, and
//! therefore the time that an assessment takes, does not grow with the stored history.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use fusebox_api::{Figure, Reporter, slo::Seen};
use fusebox_shared::counters::Counter;

use crate::{
    CumulativeSample, DAY, DeltaTracker, HOUR, Instance, Key, MINUTE, MetricValues, STEP,
    SeriesSet, Step, Subject,
    effects::{EffectLog, Effects},
    floor,
    outliers::OutlierDetector,
    traffic_totals::answered_and_failed,
};

/// The step width and the retention of each ring of SLO counts. A window is read from the first
/// ring that is long enough.
const RINGS: [(i64, i64); 5] = [
    (STEP, 5 * MINUTE),
    (MINUTE, 2 * HOUR),
    (10 * MINUTE, DAY),
    (HOUR, 3 * DAY),
    (6 * HOUR, 90 * DAY),
];
pub const SPARK_STEP: i64 = 30_000;
pub const SPARK_REACH: i64 = 15 * MINUTE;

pub struct RollingWindows {
    pub cursors: DeltaTracker,
    /// The last reading of each instance that still reports.
    pub live: BTreeMap<Instance, Arc<CumulativeSample>>,
    /// Every live instance has reported up to this time, and all windows end at it.
    pub watermark: i64,
    pub outlier_detector: OutlierDetector,
    recent: SeriesSet,
    /// The series for sparklines, reduced to good and bad counts.
    spark: SeriesSet,
    slos: [SeriesSet; RINGS.len()],
    effects: EffectLog,
    /// Each series' totals since the server started, with the time of its last update.
    totals: BTreeMap<Key, (MetricValues, i64)>,
}

impl Default for RollingWindows {
    fn default() -> Self {
        Self {
            cursors: DeltaTracker::default(),
            live: BTreeMap::new(),
            watermark: 0,
            outlier_detector: OutlierDetector::default(),
            totals: BTreeMap::new(),
            recent: SeriesSet::new(STEP),
            spark: SeriesSet::new(SPARK_STEP),
            slos: RINGS.map(|(width, _)| SeriesSet::new(width)),
            effects: EffectLog::default(),
        }
    }
}

fn good_and_bad(subject: &Subject, values: &MetricValues) -> MetricValues {
    let (good, bad) = match subject {
        Subject::Requests => answered_and_failed(values),
        Subject::Dependency(_) | Subject::Slice(_) => {
            let failed = values
                .sum(Counter::FAILURES, Figure::OtherFailures)
                .unwrap_or(0);
            let rejected = values
                .sum(Counter::REJECTIONS, Figure::OtherRejections)
                .unwrap_or(0);
            let (calls, bad) = (
                values.or_zero(Counter::Calls),
                failed.saturating_add(rejected),
            );
            (calls.saturating_sub(bad), bad.min(calls))
        }
        Subject::Slo(_) | Subject::Presence => {
            (values.or_zero(Figure::Good), values.or_zero(Figure::Bad))
        }
    };
    MetricValues::default()
        .with(Figure::CoveredMs, values.or_zero(Figure::CoveredMs))
        .with(Figure::ReportedMs, values.or_zero(Figure::ReportedMs))
        .with(Figure::Good, good)
        .with(Figure::Bad, bad)
}

/// Returns the index of the first ring that covers a window of this many milliseconds.
fn ring_for(window: i64) -> usize {
    RINGS
        .iter()
        .position(|(_, reach)| window <= *reach)
        .unwrap_or(RINGS.len() - 1)
}

impl RollingWindows {
    /// Adds steps of any width, whether they are new or from the store.
    pub fn absorb(&mut self, series_set: &SeriesSet, now: i64) {
        for (key, steps) in &series_set.series {
            let within = |reach: i64| {
                steps
                    .range(now - reach - 3 * MINUTE..)
                    .map(|(time, values)| (*time, values))
            };
            if series_set.width == STEP {
                self.effects.record(key, steps);
                self.recent.add(
                    key,
                    within(MINUTE).map(|(time, values)| (time, values.without_latency())),
                );
                self.spark.add(
                    key,
                    within(SPARK_REACH).map(|(time, values)| (time, good_and_bad(&key.0, values))),
                );
            }
            if matches!(key.0, Subject::Slo(_)) {
                for (ring, (_, reach)) in self.slos.iter_mut().zip(RINGS) {
                    if ring.width >= series_set.width {
                        ring.add(key, within(reach));
                    }
                }
            }
        }
    }

    /// Adds what is new in these readings, and returns it.
    fn add_readings<'a>(
        &mut self,
        readings: impl Iterator<Item = &'a Arc<CumulativeSample>>,
        now: i64,
    ) -> SeriesSet {
        let mut delta = self
            .cursors
            .advance(readings.map(|reading| &**reading))
            .series_set;
        // Instances report a step at different times, and a wider step must count its seconds only
        // once.
        for (key, steps) in &mut delta.series {
            let known = self.slos[0].series.get(key).or(self.recent.series.get(key));
            for (start, values) in steps {
                if let Some(before) = known.and_then(|known| known.get(start)) {
                    values.cover_the_rest(before, STEP.unsigned_abs());
                }
            }
        }
        self.absorb(&delta, now);
        delta
    }

    /// Adds the readings, forgets instances that have gone, advances the watermark, and drops the
    /// steps that have left their windows.
    pub fn enter<'a>(
        &mut self,
        readings: impl Iterator<Item = &'a Arc<CumulativeSample>> + Clone,
        signed_off: &[Instance],
        now: i64,
    ) {
        let delta = self.add_readings(readings.clone(), now);
        for (key, steps) in delta.series {
            let (total, updated_at) = self.totals.entry(key).or_default();
            for values in steps.values() {
                total.merge(values);
            }
            *updated_at = now;
        }
        for reading in readings {
            if self
                .live
                .get(&reading.instance)
                .is_none_or(|last| last.sequence < reading.sequence)
            {
                self.live.insert(reading.instance.clone(), reading.clone());
            }
        }
        for instance in signed_off {
            self.live.remove(instance);
        }
        // A reading from the future was taken before the clock was set back, so its age is unknown.
        self.live
            .retain(|_, last| (now - last.at).abs() < last.patience);
        self.outlier_detector.follow(&self.live);

        // Scrapes arrive less often than agents' reports, so they set the watermark only if the
        // service has no agent.
        let reported_at = self
            .live
            .values()
            .map(|last| (!is_from_agent(last), last.at));
        self.watermark = floor(reported_at.min().map_or(now, |(_, at)| at), STEP);
        let watermark = self.watermark;
        self.recent.forget_before(watermark - MINUTE - 3 * STEP);
        self.spark.forget_before(watermark - SPARK_REACH - MINUTE);
        self.effects.compact(watermark);
        for (ring, (_, reach)) in self.slos.iter_mut().zip(RINGS) {
            ring.forget_before(watermark - reach - MINUTE);
        }
        self.totals
            .retain(|_, (_, updated_at)| now - *updated_at < HOUR);
    }

    /// Replaces the past steps with those of `stored`, and then adds the readings that the store
    /// does not have yet.
    pub fn rebase<'a>(
        &mut self,
        stored: Self,
        unsaved: impl Iterator<Item = &'a Arc<CumulativeSample>>,
    ) {
        let Self {
            cursors,
            recent,
            spark,
            slos,
            effects,
            ..
        } = stored;
        self.effects = effects;
        // Only the SLOs are loaded for earlier times, so effects are missing there.
        self.effects
            .mark_incomplete_before(self.watermark - SPARK_REACH);
        self.cursors = cursors;
        self.recent = recent;
        self.spark = spark;
        self.slos = slos;
        self.add_readings(unsaved, self.watermark);
    }

    /// Sums the last minute of the wanted subjects, using only the reporter of the latest step.
    /// Gaps are left out.
    pub fn last_minute(
        &self,
        wanted: impl Fn(&Subject) -> bool,
    ) -> Option<(Reporter, MetricValues)> {
        let mut steps = self
            .recent
            .read(wanted, self.watermark - MINUTE..self.watermark);
        steps.retain(|(.., values)| values.or_zero(Figure::ReportedMs) > 0);
        let (_, reporter, mut sum) = steps.pop()?;
        for (_, reported_by, values) in &steps {
            if *reported_by == reporter {
                sum.merge(values);
            }
        }
        Some((reporter, sum))
    }

    /// Sums the last minute of one subject as one reporter saw it, even if another reporter is
    /// preferred.
    pub fn last_minute_from(&self, key: &Key) -> Option<MetricValues> {
        self.sum_recent(key, self.watermark - MINUTE..self.watermark)
    }

    /// Sums the steps of one series that start within `range`, which must lie in the last minute.
    /// Gaps are left out.
    pub fn sum_recent(&self, key: &Key, range: Range<i64>) -> Option<MetricValues> {
        let mut sum: Option<MetricValues> = None;
        for (_, values) in self.recent.series.get(key)?.range(range) {
            if values.or_zero(Figure::ReportedMs) > 0 {
                sum.get_or_insert_default().merge(values);
            }
        }
        sum
    }

    pub fn dependencies(&self) -> impl Iterator<Item = &str> {
        self.recent
            .series
            .keys()
            .filter_map(|(subject, _)| subject.dependency())
    }

    /// Lists the routes and partitions that have recent figures.
    pub fn slices(&self) -> impl Iterator<Item = &Subject> {
        let subjects = self.recent.series.keys().map(|(subject, _)| subject);
        subjects.filter(|subject| matches!(subject, Subject::Slice(_)))
    }

    /// Returns the sparkline's start time and its steps. The last step may be incomplete.
    pub fn spark(&self, wanted: impl Fn(&Subject) -> bool) -> (i64, Vec<Step>) {
        let from = floor(self.watermark - 1, SPARK_STEP) + SPARK_STEP - SPARK_REACH;
        (from, self.spark.read(wanted, from..self.watermark))
    }

    /// Returns the good and the bad count in the sparkline's step that begins at `start`, if it has
    /// any traffic and is not mostly a gap.
    pub fn spark_step(&self, key: &Key, start: i64) -> Option<(u64, u64)> {
        let values = self.spark.series.get(key)?.get(&start)?;
        let counts = (values.or_zero(Figure::Good), values.or_zero(Figure::Bad));
        let is_gap = values.or_zero(Figure::ReportedMs) * 2 < values.or_zero(Figure::CoveredMs);
        (counts != (0, 0) && !is_gap).then_some(counts)
    }

    /// Counts an SLO's requests in the steps that start within the window.
    pub fn slo(&self, name: &str, window: Duration) -> Seen {
        let window = window.as_millis() as i64;
        let ring = ring_for(window);
        let is_wanted = |subject: &Subject| matches!(subject, Subject::Slo(slo) if slo == name);
        let mut sum = MetricValues::default();
        let steps = self.slos[ring].read(is_wanted, self.watermark - window..self.watermark);
        for (.., values) in &steps {
            sum.merge(values);
        }
        let covered = Duration::from_millis(sum.or_zero(Figure::CoveredMs));
        Seen {
            good: sum.or_zero(Figure::Good),
            bad: sum.or_zero(Figure::Bad),
            covered,
        }
    }

    /// Like [`Self::slo`], but without the requests after the watermark that the last wide step may
    /// hold. Windows of any length then end at the same moment, so one can be subtracted from
    /// another.
    pub fn slo_until_watermark(&self, name: &str, window: Duration) -> Seen {
        let (width, _) = RINGS[ring_for(window.as_millis() as i64)];
        let is_wanted = |subject: &Subject| matches!(subject, Subject::Slo(slo) if slo == name);
        let mut seen = self.slo(name, window);
        for (.., values) in self.slos[0].read(
            is_wanted,
            self.watermark..floor(self.watermark + width - 1, width),
        ) {
            seen.good = seen.good.saturating_sub(values.or_zero(Figure::Good));
            seen.bad = seen.bad.saturating_sub(values.or_zero(Figure::Bad));
        }
        seen
    }

    /// Sums the possible effects of overrides over exactly the steps that
    /// [`Self::slo_until_watermark`] counts for this window.
    pub fn effects(&self, window: Duration) -> Effects {
        let window = window.as_millis() as i64;
        let (width, _) = RINGS[ring_for(window)];
        self.effects
            .sum(floor(self.watermark - window + width - 1, width)..self.watermark)
    }

    /// Returns the longest window in which no effect is missing.
    pub fn effects_reach(&self) -> Duration {
        Duration::from_millis(
            (self.watermark - self.effects.complete_since())
                .max(0)
                .unsigned_abs(),
        )
    }

    /// Returns the shortest window that holds everything since `time`.
    pub fn window_since(&self, time: i64) -> Duration {
        let mut window = 0;
        for (width, reach) in RINGS {
            window = (self.watermark - floor(time, width)).max(0);
            if window <= reach {
                break;
            }
        }
        Duration::from_millis(window.unsigned_abs())
    }

    pub fn totals(&self) -> Vec<(Key, MetricValues)> {
        let mut totals: Vec<_> = self
            .totals
            .iter()
            .map(|(key, (sum, _))| (key.clone(), sum.clone()))
            .collect();
        totals.dedup_by(|later, first| later.0.0 == first.0.0);
        totals
    }
}

fn is_from_agent(reading: &CumulativeSample) -> bool {
    reading
        .series
        .contains_key(&(Subject::Presence, Reporter::Agent))
}
