//! Turns cumulative readings into deltas, so that each count is added exactly once.
//!
//! The last totals of each boot are remembered. A reading that is not newer is ignored, and a
//! reading that follows a lost one makes up for it. The delta is spread evenly over the time
//! between the two readings.
//!
//! If two readings are further apart than the instance's staleness limit, their counts go into
//! totals, but charts show a gap. After an hour of silence, or if the delta is more than any
//! process could reach, a reading serves only as a new baseline.

use std::collections::BTreeMap;

use fusebox_api::{Figure, Hosts};
use fusebox_shared::protocol::{BreakerState, Transition};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::{As, MapSkipError, Same, Seq, VecSkipError};

use crate::{
    Column, DecodeError, HOUR, Key, MetricValues, STEP, SeriesSet, floor, key::Totals, pack,
};

const MAX_SILENCE: i64 = HOUR;
/// An upper bound that is far above what one process can reach, either in calls or in calls in
/// flight.
pub const MAX_PER_MILLISECOND: u64 = 1_000_000;
/// Series that are missing from a reading are remembered, up to this many.
pub const MAX_SERIES: usize = 2000;

/// One run of an agent, or of the scraping of one target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub boot: String,
}

/// An instance's totals since its boot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CumulativeSample {
    pub instance: Instance,
    pub sequence: u64,
    /// When it arrived.
    pub at: i64,
    pub uptime: i64,
    /// The staleness limit: a longer time between two readings is shown as a gap.
    pub patience: i64,
    /// This is serialised as a list of pairs, because a JSON key must be a string.
    #[serde(
        serialize_with = "As::<Seq<(Same, Same)>>::serialize",
        deserialize_with = "known_series"
    )]
    pub series: BTreeMap<Key, MetricValues>,
    /// The breaker of each dependency.
    #[serde(with = "As::<MapSkipError<Same, Same>>")]
    pub breakers: BTreeMap<String, Breaker>,
    /// The hosts of each dependency. They are not kept in history.
    pub hosts: BTreeMap<String, Hosts>,
}

/// A newer replica may relay series that this release does not know. They are left out, and that
/// replica stores them.
fn known_series<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<BTreeMap<Key, MetricValues>, D::Error> {
    let pairs: Vec<(Key, MetricValues)> = As::<VecSkipError<Same>>::deserialize(deserializer)?;
    Ok(pairs.into_iter().collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breaker {
    pub state: BreakerState,
    /// The most recent transitions, oldest first.
    pub transitions: Vec<Transition>,
}

/// An interval during which one breaker stayed in one state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BreakerInterval {
    pub dependency: String,
    pub instance: String,
    pub from: i64,
    pub until: i64,
    pub state: BreakerState,
    pub why: Option<String>,
}

/// What a batch of readings adds to the history.
pub struct Delta {
    pub series_set: SeriesSet,
    /// The breaker intervals that have ended.
    pub spans: Vec<BreakerInterval>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LastSeenTotals {
    pub sequence: u64,
    pub at: i64,
    /// The highest value seen for each total, so that a total that dips or is left out is not
    /// counted again.
    series: Totals,
    /// Each breaker's current interval, with the number of the transition that began it.
    breakers: BTreeMap<String, (u64, BreakerInterval)>,
}

/// The last totals seen from each instance of one service.
#[derive(Default, Serialize, Deserialize)]
pub struct DeltaTracker(pub(crate) BTreeMap<Instance, LastSeenTotals>);

impl DeltaTracker {
    pub fn pack(&self) -> Vec<u8> {
        pack::encode(self)
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self, DecodeError> {
        pack::decode(bytes)
    }

    /// Returns when the newest reading arrived.
    pub fn last_heard(&self) -> Option<i64> {
        self.0.values().map(|last_seen| last_seen.at).max()
    }

    /// Lists the breaker intervals that have not ended. Each extends to its instance's last
    /// reading.
    pub fn open_intervals(&self) -> impl Iterator<Item = &BreakerInterval> {
        self.0
            .values()
            .flat_map(|last_seen| last_seen.breakers.values().map(|(_, span)| span))
    }

    pub fn open_interval(&self, instance: &Instance, dependency: &str) -> Option<&BreakerInterval> {
        self.0
            .get(instance)?
            .breakers
            .get(dependency)
            .map(|(_, span)| span)
    }

    /// Records the readings, and returns what is new in them.
    pub fn advance<'a>(
        &mut self,
        readings: impl IntoIterator<Item = &'a CumulativeSample>,
    ) -> Delta {
        let mut delta = Delta {
            series_set: SeriesSet::new(STEP),
            spans: Vec::new(),
        };
        for reading in readings {
            match self.0.get_mut(&reading.instance) {
                Some(last) if last.sequence >= reading.sequence => {}
                Some(last) => *last = std::mem::take(last).advance(reading, &mut delta),
                None => {
                    let boot = LastSeenTotals {
                        at: reading.at.saturating_sub(reading.uptime),
                        ..LastSeenTotals::default()
                    };
                    self.0
                        .insert(reading.instance.clone(), boot.advance(reading, &mut delta));
                }
            }
        }
        // Boots are remembered for twice the longest silence, so an unknown boot with less than an
        // hour's uptime is certainly new.
        let horizon = self.last_heard().unwrap_or(0) - 2 * MAX_SILENCE;
        let gone = self.0.extract_if(.., |_, last_seen| last_seen.at < horizon);
        delta.spans.extend(
            gone.flat_map(|(_, last_seen)| last_seen.breakers.into_values().map(|(_, span)| span)),
        );
        delta.spans.retain(|span| span.from < span.until);
        delta
    }
}

impl LastSeenTotals {
    fn advance(mut self, reading: &CumulativeSample, delta: &mut Delta) -> Self {
        // The server's clock may have been set back.
        let mut from = self.at.min(reading.at - 1);
        if reading.uptime == 0 || reading.at.saturating_sub(from) > MAX_SILENCE {
            from = reading.at;
        }
        for (key, totals) in reading.series.iter().filter(|_| from < reading.at) {
            let increase = delta_since(
                self.series.known.get(key),
                totals,
                reading.at - from,
                reading.patience,
            );
            let max_delta = (reading.at - from + STEP).unsigned_abs() * MAX_PER_MILLISECOND;
            if increase
                .columns()
                .all(|(column, number)| number <= max_delta || column.is_level())
            {
                delta
                    .series_set
                    .add(key, spread(&increase, from, reading.at));
            }
        }
        let follow = |(dependency, breaker): (&String, &Breaker)| {
            let open = self.breakers.remove(dependency);
            (
                dependency.clone(),
                breaker.follow(dependency, open, reading, from, &mut delta.spans),
            )
        };
        let breakers = reading.breakers.iter().map(follow).collect();
        delta
            .spans
            .extend(self.breakers.into_values().map(|(_, span)| span));
        if self.series.known.len() > MAX_SERIES {
            self.series
                .known
                .retain(|key, _| reading.series.contains_key(key));
        }
        for (key, totals) in &reading.series {
            match self.series.known.get_mut(key) {
                Some(highest) => highest.combine(totals, u64::max),
                None => {
                    self.series.known.insert(key.clone(), totals.clone());
                }
            }
        }
        Self {
            sequence: reading.sequence,
            at: reading.at,
            series: self.series,
            breakers,
        }
    }
}

/// Subtracts the previous totals. A new series counts from 0, and a total that has fallen adds
/// nothing.
fn delta_since(
    before: Option<&MetricValues>,
    totals: &MetricValues,
    elapsed: i64,
    patience: i64,
) -> MetricValues {
    let millis = elapsed.unsigned_abs();
    let heard = if elapsed <= patience { millis } else { 0 };
    let increase = totals.map(|column, total| {
        // Totals that the last release stored lack refusals and the time of inbound requests, so
        // the first count is only a baseline.
        let is_baseline = [Figure::SwitchRefusals, Figure::Busy]
            .map(Column::from)
            .contains(&column)
            && before.is_some_and(|before| before.get(column).is_none());
        if column.is_level() {
            total.saturating_mul(millis)
        } else if is_baseline {
            0
        } else {
            total.saturating_sub(before.map_or(0, |before| before.or_zero(column)))
        }
    });
    increase
        .with(Figure::CoveredMs, millis)
        .with(Figure::ReportedMs, heard)
}

/// Divides a delta among the steps that it covers, rounding so that the shares add up to the whole.
fn spread(
    whole: &MetricValues,
    from: i64,
    until: i64,
) -> impl Iterator<Item = (i64, MetricValues)> {
    let share_until = move |number: u64, time: i64| {
        let elapsed = (time.clamp(from, until) - from).unsigned_abs();
        let all = (until - from).unsigned_abs();
        match elapsed {
            0 => 0,
            _ if elapsed == all => number,
            _ => number / all * elapsed + number % all * elapsed / all,
        }
    };
    let starts = (floor(from, STEP)..until).step_by(STEP as usize);
    starts.map(move |start| {
        (
            start,
            whole.map(|_, all| share_until(all, start + STEP) - share_until(all, start)),
        )
    })
}

impl Breaker {
    /// Applies new transitions, and returns the interval that is open now. Intervals that have
    /// ended are added to `ended`.
    fn follow(
        &self,
        dependency: &str,
        mut open: Option<(u64, BreakerInterval)>,
        reading: &CumulativeSample,
        since: i64,
        ended: &mut Vec<BreakerInterval>,
    ) -> (u64, BreakerInterval) {
        let span = |from, state, why| BreakerInterval {
            dependency: dependency.into(),
            instance: reading.instance.name.clone(),
            from,
            until: from,
            state,
            why,
        };
        let seen = open.as_ref().map_or(0, |(number, _)| *number);
        let mut earliest = since;
        for Transition {
            number,
            uptime_ms,
            to,
            why,
        } in self
            .transitions
            .iter()
            .filter(|transition| transition.number > seen)
        {
            let ago = reading.uptime.saturating_sub_unsigned(*uptime_ms);
            earliest = reading.at.saturating_sub(ago).clamp(earliest, reading.at);
            let began = (*number, span(earliest, *to, Some(why.clone())));
            // If transitions were missed, what came after the last reading is unknown.
            if let Some((before, mut span)) = open.replace(began) {
                if number.checked_sub(before) == Some(1) {
                    span.until = earliest;
                }
                ended.push(span);
            }
        }
        let (number, mut open) = open.unwrap_or_else(|| (0, span(since, self.state, None)));
        open.until = reading.at;
        // A source may report a new state without any transition.
        if open.state != self.state {
            ended.push(std::mem::replace(
                &mut open,
                span(reading.at, self.state, None),
            ));
        }
        (number, open)
    }
}
