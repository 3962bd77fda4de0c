//! The stored state of a stepped release, which lowers a brownout's share a little at a time.

use fusebox_api::{Override, Stepping};

/// A stepped release that is in progress.
#[derive(Clone, PartialEq)]
pub struct RampDown {
    pub stepping: Stepping,
    /// The override as it was at the last good step. The release returns to it if trouble comes
    /// back.
    pub last_good: Override,
}
