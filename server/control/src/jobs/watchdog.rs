//! Notices a job that gets nothing done although the store is up.
//!
//! A round that waits too long for the store does not mean that the store is down, since it may
//! only be busy. But a job that never gets through is as bad as one that panics.

use std::{sync::Arc, time::Duration};

use fusebox_domain::Result;
use tokio::time::{Instant, timeout};

use crate::readiness::Readiness;

/// A round that has waited this long for a busy store is cancelled.
const ROUND_TIMEOUT: Duration = Duration::from_secs(10);
/// A job counts as failing when no round has succeeded for this long while the store was up.
const STUCK_AFTER: Duration = Duration::from_secs(30);

pub struct Watchdog {
    job: &'static str,
    readiness: Arc<Readiness>,
    stuck_at: Instant,
}

impl Watchdog {
    pub fn new(job: &'static str, readiness: Arc<Readiness>) -> Self {
        Self {
            job,
            readiness,
            stuck_at: Instant::now() + STUCK_AFTER,
        }
    }

    /// Runs `round` unless the store is down, and returns whether it succeeded.
    pub async fn run(&mut self, round: impl Future<Output = Result<()>>) -> bool {
        if !self.readiness.is_store_available() {
            self.stuck_at = Instant::now() + STUCK_AFTER;
            return false;
        }
        match timeout(ROUND_TIMEOUT, round).await {
            Ok(Ok(())) => {
                self.stuck_at = Instant::now() + STUCK_AFTER;
                return true;
            }
            Ok(Err(error)) if error.code != "store_busy" => self.readiness.doubt_store(),
            Ok(Err(_)) | Err(_) => tracing::warn!("the store is busy, so this job is held up"),
        }
        if Instant::now() > self.stuck_at {
            self.readiness.jobs.report_failure(self.job);
        }
        false
    }
}
