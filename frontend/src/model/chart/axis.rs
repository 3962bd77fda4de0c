//! All the charts of a page share one time axis. Positions along it are in percent from the left.

use fusebox_api::History;
use fusebox_shared::{Time, quantity};

pub const RANGES: [&str; 8] = ["5m", "15m", "1h", "6h", "1d", "3d", "7d", "30d"];

const MINUTE: i64 = 60_000;
const TICK_MINUTES: [i64; 15] = [
    1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10_080, 30_240,
];
const MAX_TICKS: i64 = 5;
/// The numbers of two markers would overlap if they were closer than this.
const MIN_LABEL_GAP: f64 = 4.0;

pub fn range_millis(range: &str) -> Option<i64> {
    quantity::duration(range)
        .ok()
        .map(|length| length.as_millis() as i64)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Axis {
    pub from: Time,
    pub until: Time,
    pub step_ms: i64,
    pub steps: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub position: f64,
    /// The marker's number in the list of changes. It is `None` if the next marker's number leaves
    /// no room.
    pub label: Option<usize>,
}

impl From<&History> for Axis {
    fn from(history: &History) -> Self {
        let History {
            from,
            until,
            step_ms,
            steps,
            ..
        } = *history;
        Self {
            from,
            until,
            step_ms: step_ms.cast_signed(),
            steps: steps as usize,
        }
    }
}

impl Axis {
    fn length(self) -> i64 {
        (self.until.0 - self.from.0).max(1)
    }

    pub fn position(self, time: Time) -> f64 {
        (100.0 * (time.0 - self.from.0) as f64 / self.length() as f64).clamp(0.0, 100.0)
    }

    pub fn start_of(self, step: usize) -> Time {
        Time(self.from.0 + step as i64 * self.step_ms)
    }

    /// Returns the positions at which a step begins and ends.
    pub fn edges(self, step: usize) -> (f64, f64) {
        (
            self.position(self.start_of(step)),
            self.position(self.start_of(step + 1)),
        )
    }

    pub fn step_at(self, position: f64) -> usize {
        let step = position / 100.0 * self.length() as f64 / self.step_ms as f64;
        (step as usize).min(self.steps.saturating_sub(1))
    }

    /// Returns round times in the user's time zone, and whether they are whole days.
    pub fn ticks(self, minutes_east: i32) -> (Vec<Time>, bool) {
        let gaps = TICK_MINUTES.map(|minutes| minutes * MINUTE);
        let gap = gaps
            .into_iter()
            .find(|gap| self.length() <= gap * MAX_TICKS)
            .unwrap_or(self.length());
        let first = self.from.0 + (-self.from.0 - i64::from(minutes_east) * MINUTE).rem_euclid(gap);
        let times = (0..=MAX_TICKS).map(|index| Time(first + index * gap));
        (
            times
                .filter(|time| (3.0..97.0).contains(&self.position(*time)))
                .collect(),
            gap >= 1440 * MINUTE,
        )
    }

    /// `changes` must be in order, oldest first.
    pub fn markers(
        self,
        changes: impl DoubleEndedIterator<Item = Time> + ExactSizeIterator,
    ) -> Vec<Marker> {
        let mut labelled = f64::INFINITY;
        let marker = |(index, time)| {
            let position = self.position(time);
            let has_room = labelled - position >= MIN_LABEL_GAP;
            if has_room {
                labelled = position;
            }
            Marker {
                position,
                label: has_room.then_some(index + 1),
            }
        };
        changes.enumerate().rev().map(marker).collect()
    }
}
