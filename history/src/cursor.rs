//! Turns cumulative readings into growth, so that each count lands once.
//!
//! A cursor is the last reading of one boot. A reading that is not newer is passed over, and one that follows a lost
//! one makes up for it. Growth is spread evenly over the time between the two. If that is longer than the instance's
//! patience, the steps are spanned but not heard: they count in totals, and charts show a gap. After an hour's
//! silence, or with growth that no process could reach, a reading is only a new baseline.

use std::collections::BTreeMap;

use fusebox_api::{Figure, Hosts};
use fusebox_shared::protocol::{BreakerState, Transition};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::{As, MapSkipError, Same, Seq, VecSkipError};

use crate::{Cells, Damaged, HOUR, Key, STEP, Sheet, floor, key::Totals, pack};

const LONGEST_SILENCE: i64 = HOUR;
/// Far more than one process can do, as calls or as places in flight.
pub const MOST_PER_MILLISECOND: u64 = 1_000_000;
/// Series that a reading leaves out are remembered up to this many.
pub const MOST_SERIES: usize = 2000;

/// One run of an agent, or of the scraping of one target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instance {
    pub name: String,
    pub boot: String,
}

/// An instance's totals since its boot.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub instance: Instance,
    pub sequence: u64,
    /// When it arrived.
    pub at: i64,
    pub uptime: i64,
    /// The longest time between two readings that is no gap.
    pub patience: i64,
    /// As pairs, since a JSON key cannot be one.
    #[serde(serialize_with = "As::<Seq<(Same, Same)>>::serialize", deserialize_with = "known_series")]
    pub series: BTreeMap<Key, Cells>,
    /// By dependency.
    #[serde(with = "As::<MapSkipError<Same, Same>>")]
    pub breakers: BTreeMap<String, Breaker>,
    /// By dependency. They are not kept in history.
    pub hosts: BTreeMap<String, Hosts>,
}

/// A newer replica may relay series that this release does not know. They are left out, and that replica stores them.
fn known_series<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<Key, Cells>, D::Error> {
    let pairs: Vec<(Key, Cells)> = As::<VecSkipError<Same>>::deserialize(deserializer)?;
    Ok(pairs.into_iter().collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Breaker {
    pub state: BreakerState,
    /// The latest, oldest first.
    pub transitions: Vec<Transition>,
}

/// A time for which one breaker stayed in one state.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub dependency: String,
    pub instance: String,
    pub from: i64,
    pub until: i64,
    pub state: BreakerState,
    pub why: Option<String>,
}

pub struct Growth {
    pub sheet: Sheet,
    /// Those that have ended.
    pub spans: Vec<Span>,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Cursor {
    pub sequence: u64,
    pub at: i64,
    /// The highest of each total, so that one which dips or is left out is not counted again.
    series: Totals,
    /// Each breaker's span so far, with the number of the transition that began it.
    breakers: BTreeMap<String, (u64, Span)>,
}

/// Those of one service.
#[derive(Default, Serialize, Deserialize)]
pub struct Cursors(pub(crate) BTreeMap<Instance, Cursor>);

impl Cursors {
    pub fn pack(&self) -> Vec<u8> {
        pack::encode(self)
    }

    pub fn unpack(bytes: &[u8]) -> Result<Self, Damaged> {
        pack::decode(bytes)
    }

    /// When the newest reading arrived.
    pub fn last_heard(&self) -> Option<i64> {
        self.0.values().map(|cursor| cursor.at).max()
    }

    /// The spans that have not ended, each up to its instance's last reading.
    pub fn open_spans(&self) -> impl Iterator<Item = &Span> {
        self.0.values().flat_map(|cursor| cursor.breakers.values().map(|(_, span)| span))
    }

    pub fn open_span(&self, instance: &Instance, dependency: &str) -> Option<&Span> {
        self.0.get(instance)?.breakers.get(dependency).map(|(_, span)| span)
    }

    pub fn advance<'a>(&mut self, readings: impl IntoIterator<Item = &'a Reading>) -> Growth {
        let mut growth = Growth { sheet: Sheet::new(STEP), spans: Vec::new() };
        for reading in readings {
            match self.0.get_mut(&reading.instance) {
                Some(last) if last.sequence >= reading.sequence => {}
                Some(last) => *last = std::mem::take(last).advance(reading, &mut growth),
                None => {
                    let boot = Cursor { at: reading.at.saturating_sub(reading.uptime), ..Cursor::default() };
                    self.0.insert(reading.instance.clone(), boot.advance(reading, &mut growth));
                }
            }
        }
        // With room to spare, so that a boot with no cursor and less than an hour's uptime is surely new.
        let horizon = self.last_heard().unwrap_or(0) - 2 * LONGEST_SILENCE;
        let gone = self.0.extract_if(.., |_, cursor| cursor.at < horizon);
        growth.spans.extend(gone.flat_map(|(_, cursor)| cursor.breakers.into_values().map(|(_, span)| span)));
        growth.spans.retain(|span| span.from < span.until);
        growth
    }
}

impl Cursor {
    fn advance(mut self, reading: &Reading, growth: &mut Growth) -> Self {
        // The server's clock may have been set back.
        let mut from = self.at.min(reading.at - 1);
        if reading.uptime == 0 || reading.at.saturating_sub(from) > LONGEST_SILENCE {
            from = reading.at;
        }
        for (key, totals) in reading.series.iter().filter(|_| from < reading.at) {
            let grown = grown(self.series.known.get(key), totals, reading.at - from, reading.patience);
            let most = (reading.at - from + STEP).unsigned_abs() * MOST_PER_MILLISECOND;
            if grown.columns().all(|(column, number)| number <= most || column.is_level()) {
                growth.sheet.add(key, spread(&grown, from, reading.at));
            }
        }
        let follow = |(dependency, breaker): (&String, &Breaker)| {
            let open = self.breakers.remove(dependency);
            (dependency.clone(), breaker.follow(dependency, open, reading, from, &mut growth.spans))
        };
        let breakers = reading.breakers.iter().map(follow).collect();
        growth.spans.extend(self.breakers.into_values().map(|(_, span)| span));
        if self.series.known.len() > MOST_SERIES {
            self.series.known.retain(|key, _| reading.series.contains_key(key));
        }
        for (key, totals) in &reading.series {
            match self.series.known.get_mut(key) {
                Some(highest) => highest.combine(totals, u64::max),
                None => drop(self.series.known.insert(key.clone(), totals.clone())),
            }
        }
        Self { sequence: reading.sequence, at: reading.at, series: self.series, breakers }
    }
}

/// A series that is new counts from 0, and a total that has fallen adds nothing.
fn grown(before: Option<&Cells>, totals: &Cells, elapsed: i64, patience: i64) -> Cells {
    let millis = elapsed.unsigned_abs();
    let heard = if elapsed <= patience { millis } else { 0 };
    let grown = totals.map(|column, total| {
        // A cursor that was stored before refusals were counted has none, so the first total is only a baseline.
        let is_baseline = column == Figure::SwitchRefusals.into()
            && before.is_some_and(|before| before.get(column).is_none());
        if column.is_level() {
            total.saturating_mul(millis)
        } else if is_baseline {
            0
        } else {
            total.saturating_sub(before.map_or(0, |before| before.or_zero(column)))
        }
    });
    grown.with(Figure::Spanned, millis).with(Figure::Heard, heard)
}

/// Each step's share, rounded so that the shares add up to the whole.
fn spread(whole: &Cells, from: i64, until: i64) -> impl Iterator<Item = (i64, Cells)> {
    let by = move |number: u64, time: i64| {
        let (gone, all) = ((time.clamp(from, until) - from).unsigned_abs(), (until - from).unsigned_abs());
        match gone {
            0 => 0,
            _ if gone == all => number,
            _ => number / all * gone + number % all * gone / all,
        }
    };
    let starts = (floor(from, STEP)..until).step_by(STEP as usize);
    starts.map(move |start| (start, whole.map(|_, all| by(all, start + STEP) - by(all, start))))
}

impl Breaker {
    /// The span that is open now. Those that have ended go to `ended`.
    fn follow(
        &self,
        dependency: &str,
        mut open: Option<(u64, Span)>,
        reading: &Reading,
        since: i64,
        ended: &mut Vec<Span>,
    ) -> (u64, Span) {
        let span = |from, state, why| Span {
            dependency: dependency.into(),
            instance: reading.instance.name.clone(),
            from,
            until: from,
            state,
            why,
        };
        let seen = open.as_ref().map_or(0, |(number, _)| *number);
        let mut earliest = since;
        for Transition { number, uptime_ms, to, why } in self.transitions.iter().filter(|it| it.number > seen)
        {
            let ago = reading.uptime.saturating_sub_unsigned(*uptime_ms);
            earliest = reading.at.saturating_sub(ago).clamp(earliest, reading.at);
            let began = (*number, span(earliest, *to, Some(why.clone())));
            // If transitions were missed, what came after the last reading is unknown.
            ended.extend(open.replace(began).map(|(before, span)| match number.checked_sub(before) {
                Some(1) => Span { until: earliest, ..span },
                _ => span,
            }));
        }
        let (number, mut open) = open.unwrap_or_else(|| (0, span(since, self.state, None)));
        open.until = reading.at;
        // Transitions are optional.
        if open.state != self.state {
            ended.push(std::mem::replace(&mut open, span(reading.at, self.state, None)));
        }
        (number, open)
    }
}
