//! Many instances often share one dependency, and its queue empties only if they all lower their
//! limits together. So probes begin at round times on the server's clock, which every agent knows.

use std::time::Duration;

use fusebox_shared::Time;

use crate::tick::Tick;

const INTERVAL_MS: u64 = 5000;
/// The longest interval between probes is this many times the shortest.
const MAX_STRIDE: u64 = 16;
/// A probe gives up some throughput, so the interval is at least as long as this many samples.
const SAMPLES_PER_PROBE: u64 = 10;

/// How far the server's clock is ahead of the host's, in milliseconds and less whole cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ProbePhase(u64);

impl ProbePhase {
    pub fn of(server_time: Time, now: Tick) -> Self {
        let ahead = server_time.0.wrapping_sub_unsigned(now.uptime_ms());
        Self(
            ahead
                .rem_euclid((INTERVAL_MS * MAX_STRIDE).cast_signed())
                .unsigned_abs(),
        )
    }
}

#[derive(Default)]
pub struct ProbeSchedule {
    phase: ProbePhase,
    next_at: Tick,
}

impl ProbeSchedule {
    /// A change of less than a second is only the delay of a message, and must not skip a probe.
    pub fn set_phase(&mut self, phase: ProbePhase, now: Tick) {
        let has_jumped = phase.0.abs_diff(self.phase.0) >= 1000;
        self.phase = phase;
        if has_jumped {
            self.advance(Duration::ZERO, now);
        }
    }

    #[inline]
    pub fn is_due(&self, now: Tick) -> bool {
        now >= self.next_at
    }

    /// Moves on to the next round time. Returns whether a limit whose samples have this `length`
    /// should probe at the one that has come. Slow limits skip some, and all skip the same ones.
    pub fn advance(&mut self, length: Duration, now: Tick) -> bool {
        // The nearest round time is taken, because the phase may have shifted a little.
        let number = (now.uptime_ms() + self.phase.0 + INTERVAL_MS / 2) / INTERVAL_MS;
        let next_ms = (number + 1) * INTERVAL_MS - self.phase.0;
        self.next_at = Tick::START + Duration::from_millis(next_ms);
        let intervals = (length.as_millis() as u64 * SAMPLES_PER_PROBE).div_ceil(INTERVAL_MS);
        number.is_multiple_of(intervals.next_power_of_two().min(MAX_STRIDE))
    }
}
