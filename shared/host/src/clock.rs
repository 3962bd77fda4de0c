//! Reads the machine's time of day.

use fusebox_shared::Time;

/// The server's clock, which alone decides expiry and staleness.
pub fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}
