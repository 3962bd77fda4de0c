//! Converts instants on the monotonic clock to times of day.
//!
//! The ages of agents are measured on the monotonic clock, so that setting the server's clock
//! neither keeps a dead agent live nor makes a live one stale. People and rollouts still need to
//! know when an agent last reported, as a time of day.

use std::time::Instant;

use fusebox_shared::Time;

/// The two clocks cannot be read at exactly the same moment, so a difference up to this is noise.
const TOLERANCE_MS: i64 = 100;

/// One moment, as both the monotonic clock and the system clock show it.
#[derive(Clone, Copy)]
pub struct WallClock {
    pub instant: Instant,
    pub time: Time,
}

impl WallClock {
    /// Returns the time of day at `instant`.
    pub fn time_of(self, instant: Instant) -> Time {
        // One of these two is zero.
        let after = instant.duration_since(self.instant).as_millis() as i64;
        let before = self.instant.duration_since(instant).as_millis() as i64;
        Time(self.time.0 + after - before)
    }

    /// Follows a new reading of the clocks if it shows that the system clock has been set. A small
    /// difference is ignored, so that one instant is always shown as the same time.
    pub fn adjust(&mut self, reading: Self) {
        let measured = reading.time_of(self.instant);
        if (measured.0 - self.time.0).abs() > TOLERANCE_MS {
            self.time = measured;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn an_instant_keeps_its_time_until_the_system_clock_is_set() {
        let start = Instant::now();
        let later = start + Duration::from_secs(10);
        let mut clock = WallClock {
            instant: start,
            time: Time(1000),
        };

        clock.adjust(WallClock {
            instant: later,
            time: Time(11_100),
        });
        assert_eq!(clock.time_of(later), Time(11_000));

        clock.adjust(WallClock {
            instant: later,
            time: Time(50_000),
        });
        assert_eq!(clock.time_of(later), Time(50_000));
        assert_eq!(clock.time_of(start), Time(40_000));
    }
}
