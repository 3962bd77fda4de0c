//! Reads the system's two clocks for the domain, which reads none itself.

use std::{sync::LazyLock, time::Instant};

use fusebox_domain::fleet::clock::WallClock;
use fusebox_host::clock::now;
use parking_lot::Mutex;

/// Returns the relation between monotonic instants and times of day. The whole process shares one,
/// so that an instant is shown as the same time everywhere until the system clock is set.
pub fn wall_clock() -> WallClock {
    static CLOCK: LazyLock<Mutex<WallClock>> = LazyLock::new(|| Mutex::new(read()));

    let mut clock = CLOCK.lock();
    clock.adjust(read());
    *clock
}

fn read() -> WallClock {
    WallClock {
        instant: Instant::now(),
        time: now(),
    }
}
