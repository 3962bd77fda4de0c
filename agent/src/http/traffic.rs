//! Keeps a POST away from the idle connections in reqwest's pool.
//!
//! If a POST is sent just as the server closes an idle connection, it is lost and cannot be sent
//! again. A request cannot ask reqwest for a new connection, but it can ask that its own connection
//! is not kept. So when a dependency gets POSTs and its calls are far apart, each call closes its
//! connection.

use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Calls that are further apart than this may come near a server's idle timeout, which is rarely
/// under a second.
const MAX_REUSE_INTERVAL: Duration = Duration::from_millis(500);

/// Records when a dependency was last called, and whether any call was not idempotent.
#[derive(Default)]
pub struct Traffic(Mutex<RecentCalls>);

#[derive(Default)]
struct RecentCalls {
    latest: Option<Instant>,
    has_non_idempotent: bool,
}

impl Traffic {
    /// Records a call, and returns true if its connection should be closed after it.
    pub fn should_close_after(&self, method: &Method) -> bool {
        let now = Instant::now();
        let mut calls = self.0.lock();
        calls.has_non_idempotent |= !method.is_idempotent();
        let previous = calls.latest.replace(now);
        calls.has_non_idempotent
            && previous.is_none_or(|previous| now - previous > MAX_REUSE_INTERVAL)
    }
}
