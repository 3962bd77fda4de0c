//! A POST that meets a kept-alive connection just as the server closes it cannot be sent again. This
//! module decides when a reqwest client should leave no idle connection for one to meet.

use std::time::Duration;

use http::Method;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Calls this far apart may come near a server's idle limit, which is rarely under a second.
const OCCASIONAL: Duration = Duration::from_millis(500);

/// Keeps a POST, which cannot go again, away from idle connections in a pool that is not ours. A request cannot ask
/// reqwest for a new connection, but it can ask that its own is not kept.
#[derive(Default)]
pub struct Traffic(Mutex<RecentCalls>);

#[derive(Default)]
struct RecentCalls {
    latest: Option<Instant>,
    has_non_idempotent: bool,
}

impl Traffic {
    /// Notes a call, and says whether its connection should be closed after it.
    pub fn should_close_after(&self, method: &Method) -> bool {
        let now = Instant::now();
        let mut calls = self.0.lock();
        calls.has_non_idempotent |= !method.is_idempotent();
        let previous = calls.latest.replace(now);
        calls.has_non_idempotent && previous.is_none_or(|previous| now - previous > OCCASIONAL)
    }
}
