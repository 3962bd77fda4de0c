//! A token bucket: the retry budget, and the rate limits.
//!
//! # When settings change
//! The tokens stay, up to the new burst. A larger burst is not filled at once.

use std::time::Duration;

use fusebox_shared::policy::{Budget, RateLimit};

use crate::Tick;

/// Ten tenths of a token make a token, though in floating point they fall just short.
const SLACK: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct Flow {
    per_second: f64,
    burst: f64,
}

impl From<&RateLimit> for Flow {
    fn from(limit: &RateLimit) -> Self {
        Self { per_second: limit.rate.per_second(), burst: limit.burst.into() }
    }
}

impl From<&Budget> for Flow {
    fn from(budget: &Budget) -> Self {
        Self { per_second: budget.floor.per_second(), burst: budget.burst.into() }
    }
}

#[derive(Clone, Copy)]
pub struct Bucket {
    tokens: f64,
    filled_at: Tick,
}

impl Bucket {
    pub fn full(flow: Flow, now: Tick) -> Self {
        Self { tokens: flow.burst, filled_at: now }
    }

    /// Adds what has flowed in by `now`, and gives the whole tokens held.
    pub fn fill(&mut self, flow: Flow, now: Tick) -> u32 {
        self.add(flow, now.since(self.filled_at).as_secs_f64() * flow.per_second);
        self.filled_at = self.filled_at.max(now);
        (self.tokens + SLACK) as u32
    }

    #[inline]
    pub fn add(&mut self, flow: Flow, tokens: f64) {
        self.tokens = flow.burst.min(self.tokens + tokens);
    }

    pub fn take(&mut self, flow: Flow, cost: u32, now: Tick) -> bool {
        let enough = self.fill(flow, now) >= cost;
        if enough {
            self.tokens -= f64::from(cost);
        }
        enough
    }

    /// How long after its last filling it holds `tokens`.
    pub fn time_until(&self, flow: Flow, tokens: u32) -> Duration {
        let missing = (f64::from(tokens) - self.tokens).max(0.0);
        Duration::try_from_secs_f64(missing / flow.per_second).unwrap_or(Duration::MAX)
    }
}
