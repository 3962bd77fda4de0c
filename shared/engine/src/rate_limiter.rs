//! A rate limit is a token bucket. If the limit is a quota for the whole fleet, the bucket has only
//! this instance's share of it, and counts its demand so that the server can choose the next share.
//!
//! # When settings change
//! The bucket keeps its tokens, and a quota keeps its share.

use std::time::Duration;

use fusebox_shared::{
    policy::RateLimit,
    quota::{FIRST_SHARE, QUOTA_INTERVAL, QuotaId, QuotaUse},
};

use crate::{
    tick::Tick,
    token_bucket::{BucketRate, TokenBucket},
};

/// A shorter time gives no useful rate.
const MIN_MEASUREMENT: Duration = Duration::from_millis(500);
/// The weight of the latest measurement in the demand.
const LATEST_WEIGHT: f64 = 0.7;
const IDLE_AFTER: Duration = Duration::from_secs(10);

/// The state of a request's token bucket, for the rate-limit headers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BucketLevel {
    pub limit: u32,
    pub remaining: u32,
    /// The time until the bucket is full.
    pub reset: Duration,
}

pub struct RateLimiter {
    bucket: TokenBucket,
    /// This is `None` unless the limit is a quota.
    share: Option<Share>,
}

#[derive(Default)]
struct Share {
    fraction: f64,
    /// The size of the fleet, once the server has said.
    instances: Option<u32>,
    /// Its bucket has been given its part of the burst, which happens once.
    is_filled: bool,
    /// The tokens that have been asked for, and taken, since `measured_at`.
    asked: u64,
    taken: u64,
    measured_at: Tick,
    active_until: Tick,
    demand: f64,
    used: f64,
}

impl Share {
    fn new(fraction: f64, is_filled: bool, now: Tick) -> Self {
        Self {
            fraction,
            is_filled,
            measured_at: now,
            ..Self::default()
        }
    }

    fn measure(&mut self, now: Tick) {
        let elapsed = now.since(self.measured_at);
        if elapsed < MIN_MEASUREMENT {
            return;
        }
        let weight = if now < self.active_until {
            LATEST_WEIGHT
        } else {
            1.0
        };
        for (rate, count) in [(&mut self.demand, self.asked), (&mut self.used, self.taken)] {
            *rate = (1.0 - weight) * *rate + weight * count as f64 / elapsed.as_secs_f64();
        }
        if self.asked > 0 {
            self.active_until = now + IDLE_AFTER;
        }
        (self.asked, self.taken, self.measured_at) = (0, 0, now);
    }
}

impl RateLimiter {
    pub fn new(limit: &RateLimit, now: Tick) -> Self {
        if !limit.is_quota() {
            return Self {
                bucket: TokenBucket::full(limit.into(), now),
                share: None,
            };
        }
        let mut bucket = TokenBucket::empty(BucketRate::from(limit).part(FIRST_SHARE, None), now);
        bucket.deposit(f64::from(limit.burst) * FIRST_SHARE);
        Self {
            bucket,
            share: Some(Share::new(FIRST_SHARE, false, now)),
        }
    }

    /// Returns the limiter of a key that has not been seen before. Its bucket is full, so that no
    /// user's first request is refused.
    pub fn for_key(limit: &RateLimit, fraction: f64, now: Tick) -> Self {
        if !limit.is_quota() {
            return Self::new(limit, now);
        }
        Self {
            bucket: TokenBucket::full(BucketRate::from(limit).part(fraction, None), now),
            share: Some(Share::new(fraction, true, now)),
        }
    }

    pub fn reconfigure(&mut self, limit: &RateLimit, now: Tick) {
        let mut rate = BucketRate::from(limit);
        if limit.is_quota() {
            let share = self
                .share
                .get_or_insert(Share::new(FIRST_SHARE, false, now));
            rate = rate.part(share.fraction, share.instances);
        } else {
            self.share = None;
        }
        self.bucket.set_rate(rate, now);
    }

    /// Has no effect unless the limit is a quota.
    pub fn set_share(
        &mut self,
        limit: &RateLimit,
        fraction: f64,
        instances: Option<u32>,
        now: Tick,
    ) {
        let Some(share) = &mut self.share else { return };
        share.instances = instances.filter(|count| *count > 0);
        self.bucket
            .set_rate(BucketRate::from(limit).part(fraction, share.instances), now);
        if !std::mem::replace(&mut share.is_filled, true) {
            self.bucket
                .deposit(f64::from(limit.burst) * (fraction - share.fraction).max(0.0));
        }
        share.fraction = fraction;
    }

    /// The error holds the time until there will be enough tokens.
    #[inline]
    pub fn try_take(&mut self, cost: u32, now: Tick) -> Result<(), Duration> {
        let is_allowed = self.bucket.try_take(cost, now);
        if let Some(share) = &mut self.share {
            share.asked += u64::from(cost);
            share.taken += if is_allowed { cost.into() } else { 0 };
        }
        if is_allowed {
            Ok(())
        } else {
            Err(self.time_until(self.bucket.needed_for(cost)))
        }
    }

    /// Returns the token of a call that was not sent after all. Only a quota takes it back, because
    /// other instances could use it, and because its use is shown.
    pub fn refund(&mut self) {
        if let Some(share) = &mut self.share
            && share.taken > 0
        {
            share.taken -= 1;
            share.asked -= 1;
            self.bucket.deposit(1.0);
        }
    }

    /// An instance that has no share can only say when it will ask for one.
    fn time_until(&self, tokens: u32) -> Duration {
        match &self.share {
            Some(share) if share.fraction == 0.0 => QUOTA_INTERVAL,
            _ => self.bucket.time_until(tokens),
        }
    }

    pub fn level(&mut self, now: Tick) -> BucketLevel {
        let limit = self.bucket.burst();
        BucketLevel {
            limit,
            remaining: self.bucket.refill(now),
            reset: self.time_until(limit),
        }
    }

    /// Brings a quota's demand up to date, and returns it.
    pub fn measure(&mut self, now: Tick) -> Option<f64> {
        let share = self.share.as_mut()?;
        share.measure(now);
        Some(share.demand)
    }

    /// Returns what to tell the server, if the limit is a quota.
    pub fn report(&mut self, quota: impl FnOnce() -> QuotaId, now: Tick) -> Option<QuotaUse> {
        let share = self.share.as_mut()?;
        share.measure(now);
        Some(QuotaUse {
            quota: quota(),
            share: share.fraction,
            demand: share.demand,
            used: share.used,
        })
    }
}
