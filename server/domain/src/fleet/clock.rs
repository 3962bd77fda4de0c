//! Agents' ages are measured on the monotonic clock, so that setting the server's clock neither keeps a dead agent live
//! nor makes a live one stale. This turns such an instant into a time of day, for showing.

use std::{
    sync::{
        LazyLock,
        atomic::{AtomicI64, Ordering::Relaxed},
    },
    time::Instant,
};

use fusebox_shared::Time;

/// A smaller change between the two clocks is ignored, so that one instant is always shown as the same time.
const TOLERANCE_MS: i64 = 100;

/// When `instant` was, by the server's clock as it is set now.
pub fn wall_time(instant: Instant) -> Time {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    static ORIGIN_TIME: AtomicI64 = AtomicI64::new(0);

    let origin = *ORIGIN;
    let measured = jiff::Timestamp::now().as_millisecond() - origin.elapsed().as_millis() as i64;
    if (measured - ORIGIN_TIME.load(Relaxed)).abs() > TOLERANCE_MS {
        ORIGIN_TIME.store(measured, Relaxed);
    }
    // One of these two is zero.
    let after = instant.duration_since(origin).as_millis() as i64;
    let before = origin.duration_since(instant).as_millis() as i64;
    Time(ORIGIN_TIME.load(Relaxed) + after - before)
}
