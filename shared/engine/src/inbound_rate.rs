//! An inbound rate limit may have a bucket for each key. If it is a quota, the server divides only
//! the busiest keys by demand. Each instance takes an equal share of the others.

use std::{num::NonZero, time::Duration};

use fusebox_shared::{
    limits::{QUOTA_KEYS, RATE_KEYS},
    policy::RateLimit,
    quota::{FIRST_SHARE, QuotaId, QuotaShares, QuotaUse},
};
use lru::LruCache;

use crate::{
    rate_limiter::{BucketLevel, RateLimiter},
    tick::Tick,
};

pub struct InboundRate {
    limit: RateLimit,
    /// The limiter of the requests that have no key, which is all of them without `per_key`.
    shared: RateLimiter,
    keys: LruCache<u64, RateLimiter>,
    /// The share of a key that the server does not divide.
    equal_share: f64,
    /// The keys in the last report, and those that have been given a share of their own.
    reported_keys: Vec<u64>,
    divided_keys: Vec<u64>,
}

impl InboundRate {
    pub fn new(limit: RateLimit, now: Tick) -> Self {
        // The bound is set afterwards, so that a service with no keys reserves no memory for them.
        let mut keys = LruCache::unbounded();
        if let Some(max_keys) = NonZero::new(RATE_KEYS) {
            keys.resize(max_keys);
        }
        Self {
            shared: RateLimiter::new(&limit, now),
            limit,
            keys,
            equal_share: FIRST_SHARE,
            reported_keys: Vec::new(),
            divided_keys: Vec::new(),
        }
    }

    pub fn reconfigure(&mut self, limit: RateLimit, now: Tick) {
        if limit == self.limit {
            return;
        }
        self.shared.reconfigure(&limit, now);
        if !limit.per_key {
            self.keys.clear();
        }
        let is_new_quota = limit.is_quota() && !self.limit.is_quota();
        for (_, limiter) in &mut self.keys {
            limiter.reconfigure(&limit, now);
            if is_new_quota {
                limiter.set_share(&limit, self.equal_share, None, now);
            }
        }
        self.limit = limit;
    }

    /// The error holds the time until there will be enough tokens.
    pub fn try_take(
        &mut self,
        key: Option<u64>,
        cost: u32,
        now: Tick,
    ) -> (Result<(), Duration>, BucketLevel) {
        let limiter = match key.filter(|_| self.limit.per_key) {
            Some(key) => self.keys.get_or_insert_mut(key, || {
                RateLimiter::for_key(&self.limit, self.equal_share, now)
            }),
            None => &mut self.shared,
        };
        // A request that costs more than the burst takes a full bucket, or it could never be served.
        let result = limiter.try_take(cost.min(self.limit.burst), now);
        (result, limiter.level(now))
    }

    /// Returns the use of the quota, and of its busiest keys. It is empty for any other limit.
    pub fn report(&mut self, now: Tick) -> Vec<QuotaUse> {
        let Some(shared) = self.shared.report(QuotaId::default, now) else {
            return Vec::new();
        };
        let mut busiest = Vec::new();
        for (key, limiter) in &mut self.keys {
            if let Some(demand) = limiter.measure(now).filter(|demand| *demand > 0.0) {
                busiest.push((demand, *key));
            }
        }
        if busiest.len() > QUOTA_KEYS {
            busiest.select_nth_unstable_by(QUOTA_KEYS, |a, b| b.0.total_cmp(&a.0));
            busiest.truncate(QUOTA_KEYS);
        }
        self.reported_keys = busiest.into_iter().map(|(_, key)| key).collect();

        let mut uses = vec![shared];
        for key in &self.reported_keys {
            if let Some(limiter) = self.keys.peek_mut(key) {
                uses.extend(limiter.report(|| QuotaId::of_key(Some(*key)), now));
            }
        }
        uses
    }

    pub fn set_shares(&mut self, shares: &QuotaShares, now: Tick) {
        if let Some(share) = shares.get(&QuotaId::default()) {
            self.shared
                .set_share(&self.limit, share, Some(shares.instances), now);
        }
        let equal_share = 1.0 / f64::from(shares.instances.max(1));
        let mut undivided = std::mem::take(&mut self.divided_keys);
        if equal_share != self.equal_share {
            self.equal_share = equal_share;
            undivided = self.keys.iter().map(|(key, _)| *key).collect();
        }
        for key in &self.reported_keys {
            let share = shares.get(&QuotaId::of_key(Some(*key)));
            if let Some((share, limiter)) = share.zip(self.keys.peek_mut(key)) {
                limiter.set_share(&self.limit, share, Some(shares.instances), now);
                self.divided_keys.push(*key);
            }
        }
        for key in undivided {
            if !self.divided_keys.contains(&key)
                && let Some(limiter) = self.keys.peek_mut(&key)
            {
                limiter.set_share(&self.limit, equal_share, None, now);
            }
        }
    }
}
