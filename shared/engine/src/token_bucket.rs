//! A token bucket allows a steady rate of some action, and short bursts above that rate.
//!
//! Tokens flow in at the rate until the bucket holds its burst, and each action takes some out.
//! Rate limits use this directly. The retry budget is also a bucket: retries and hedges take
//! tokens, and each real answer deposits a fraction of one. When a dependency fails, the deposits
//! stop, so that retries cannot multiply the load on it.
//!
//! # When settings change
//! The bucket keeps its tokens, up to the new burst. A larger burst is not filled at once.

use std::time::Duration;

use fusebox_shared::policy::{Budget, RateLimit};

use crate::tick::Tick;

/// Ten deposits of a tenth should make a token, but in floating point they fall just short.
const ROUNDING_SLACK: f64 = 1e-9;

#[derive(Clone, Copy)]
pub struct BucketRate {
    per_second: f64,
    burst: f64,
}

impl From<&RateLimit> for BucketRate {
    fn from(limit: &RateLimit) -> Self {
        Self {
            per_second: limit.rate.per_second(),
            burst: limit.burst.into(),
        }
    }
}

impl BucketRate {
    /// Returns a share of this rate. Any share above zero has room for a whole token.
    ///
    /// A quiet instance has larger bursts for its size. So if the burst has a token for each of the
    /// `instances`, half of it is divided evenly among them.
    pub fn part(self, share: f64, instances: Option<u32>) -> Self {
        let instances = instances
            .map(f64::from)
            .filter(|count| *count <= self.burst);
        let burst_share = instances.map_or(share, |count| share.midpoint(1.0 / count));
        let burst = if share > 0.0 {
            (self.burst * burst_share).max(1.0)
        } else {
            0.0
        };
        Self {
            per_second: self.per_second * share,
            burst,
        }
    }
}

impl From<&Budget> for BucketRate {
    fn from(budget: &Budget) -> Self {
        Self {
            per_second: budget.floor.per_second(),
            burst: budget.burst.into(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct TokenBucket {
    rate: BucketRate,
    tokens: f64,
    refilled_at: Tick,
}

impl TokenBucket {
    pub fn full(rate: BucketRate, now: Tick) -> Self {
        Self {
            rate,
            tokens: rate.burst,
            refilled_at: now,
        }
    }

    pub fn empty(rate: BucketRate, now: Tick) -> Self {
        Self {
            rate,
            tokens: 0.0,
            refilled_at: now,
        }
    }

    pub fn burst(&self) -> u32 {
        self.rate.burst as u32
    }

    /// Returns the tokens that must be there for an action of this cost.
    pub fn needed_for(&self, cost: u32) -> u32 {
        cost.min(self.burst().max(1))
    }

    /// Changes the rate. The time that has already passed counts at the old one.
    pub fn set_rate(&mut self, rate: BucketRate, now: Tick) {
        self.refill(now);
        self.rate = rate;
    }

    /// Adds the tokens that have flowed in by `now`, and returns how many whole ones it holds.
    pub fn refill(&mut self, now: Tick) -> u32 {
        self.deposit(now.since(self.refilled_at).as_secs_f64() * self.rate.per_second);
        self.refilled_at = self.refilled_at.max(now);
        (self.tokens + ROUNDING_SLACK) as u32
    }

    #[inline]
    pub fn deposit(&mut self, tokens: f64) {
        self.tokens = self.rate.burst.min(self.tokens + tokens);
    }

    /// Takes `cost` tokens if it holds that many, and returns whether it did. If the bucket is too
    /// small ever to hold them, it must be full, and it then owes the rest.
    pub fn try_take(&mut self, cost: u32, now: Tick) -> bool {
        let has_enough = self.refill(now) >= self.needed_for(cost);
        if has_enough {
            self.tokens -= f64::from(cost);
        }
        has_enough
    }

    /// Returns how long after its last refill the bucket will hold this many tokens.
    pub fn time_until(&self, tokens: u32) -> Duration {
        let missing = (f64::from(tokens) - self.tokens).max(0.0);
        Duration::try_from_secs_f64(missing / self.rate.per_second).unwrap_or(Duration::MAX)
    }
}
