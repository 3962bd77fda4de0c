//! All the charts of a page share one time axis. Positions along it are in percent from the left.

use fusebox_api::History;
use fusebox_shared::Time;

use super::Zoom;

const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const TICK_SECONDS: [i64; 2] = [15, 30];
const TICK_MINUTES: [i64; 15] = [
    1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880, 10_080, 30_240,
];
const MAX_TICKS: i64 = 5;
/// On a phone, the labels of two markers could overlap if they were closer than this.
const MIN_LABEL_GAP: f64 = 12.0;
/// The API gives no shorter range than this.
const MIN_ZOOM: i64 = MINUTE;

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
    /// The numbers that this marker and those close after it have in the list of changes, such as
    /// "2–4". Those later markers have no label.
    pub label: Option<String>,
}

/// The smallest unit that the labels of the ticks need.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TickUnit {
    Second,
    Minute,
    Day,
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

    /// Returns the range from the step that contains `anchor` to `step`, in either direction. If
    /// that is under a minute, it is widened on both sides.
    pub fn zoom(self, anchor: Time, step: usize) -> Zoom {
        let anchor = ((anchor.0 - self.from.0).max(0) / self.step_ms) as usize;
        let (first, last) = (anchor.min(step), anchor.max(step));
        let missing = (MIN_ZOOM / self.step_ms) as usize;
        let missing = missing.saturating_sub(last + 1 - first);
        let from = self.start_of(first.saturating_sub(missing / 2)).0;
        let until = self.start_of(last + 1).0.max(from + MIN_ZOOM);
        let until = until.min(self.until.0);
        Zoom {
            from: Time(from.min(until - MIN_ZOOM)),
            until: Time(until),
        }
    }

    /// Returns round times in the user's time zone.
    pub fn ticks(self, minutes_east: i32) -> (Vec<Time>, TickUnit) {
        let gap = TICK_SECONDS
            .map(|seconds| seconds * SECOND)
            .into_iter()
            .chain(TICK_MINUTES.map(|minutes| minutes * MINUTE))
            .find(|gap| self.length() <= gap * MAX_TICKS)
            .unwrap_or(self.length());
        let first = self.from.0 + (-self.from.0 - i64::from(minutes_east) * MINUTE).rem_euclid(gap);
        let times = (0..=MAX_TICKS).map(|index| Time(first + index * gap));
        let unit = match gap / MINUTE {
            0 => TickUnit::Second,
            1..1440 => TickUnit::Minute,
            _ => TickUnit::Day,
        };
        (
            times
                .filter(|time| (3.0..97.0).contains(&self.position(*time)))
                .collect(),
            unit,
        )
    }

    /// Returns a marker for each change. `changes` must be in order, oldest first.
    pub fn markers(self, changes: impl Iterator<Item = Time>) -> Vec<Marker> {
        let mut markers = Vec::<Marker>::new();
        let mut group_start = 0;
        for (index, time) in changes.enumerate() {
            let position = self.position(time);
            markers.push(Marker {
                position,
                label: None,
            });
            if position - markers[group_start].position >= MIN_LABEL_GAP {
                group_start = index;
            }
            markers[group_start].label = Some(if group_start == index {
                (index + 1).to_string()
            } else {
                format!("{}–{}", group_start + 1, index + 1)
            });
        }
        markers
    }
}
