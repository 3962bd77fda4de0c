//! Reads the machine's time of day.

use fusebox_shared::Time;

/// Returns the current time. Only the server's reading of it decides when an override expires, or
/// when an agent is stale.
pub fn now() -> Time {
    Time(jiff::Timestamp::now().as_millisecond())
}
