//! Admission of inbound requests: deadline, overrides, priority and rate, and how the requests were served.
//!
//! Priority `pN` is admitted while N tenths of `max_concurrent` stay free, so `p3` is shed first. So that none
//! starves, each priority has a floor of one twentieth, which others leave free for 10 s after it needed it.
//!
//! # When settings change
//! Requests in progress go on, and buckets keep their tokens.

use std::{collections::BTreeMap, num::NonZero, time::Duration};

use fusebox_shared::{
    Name,
    counters::Served,
    histogram::Histogram,
    limits::RATE_KEYS,
    policy::{Degraded, Inbound, Slo},
    priority::Priority,
    protocol::{InboundStatus, Share},
};
use lru::LruCache;

use crate::{Tick, token_bucket::Bucket};

const HUNGER: Duration = Duration::from_secs(10);
/// What a shed request is told, since nothing says when there will be room.
const COME_BACK_IN: Duration = Duration::from_secs(1);

/// Why a request was not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unwelcome {
    Deadline,
    /// By an override.
    Shed,
    Overload,
    RateLimit,
}

impl Unwelcome {
    /// Its name in headers and messages.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deadline => "deadline",
            Self::Shed => "shed",
            Self::Overload => "overload",
            Self::RateLimit => "rate_limit",
        }
    }
}

impl Unwelcome {
    /// Of the answer.
    pub fn status(self) -> u16 {
        match self {
            Self::Deadline => 504,
            Self::Shed | Self::Overload => 503,
            Self::RateLimit => 429,
        }
    }
}

impl TurnedAway {
    /// As `Retry-After` has it.
    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.retry_after.map(|wait| (wait.as_secs_f64().ceil() as u64).max(1))
    }
}

pub struct Arrival {
    pub priority: Priority,
    pub cost: u32,
    /// A hash of the rate-limit key. Requests without one share a bucket.
    pub key: Option<u64>,
    /// The time that the caller gives it.
    pub allowed: Option<Duration>,
}

/// Where a request's bucket stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quota {
    pub limit: u32,
    pub remaining: u32,
    /// Until the bucket is full.
    pub reset: Duration,
}

/// A request in progress. It must be given to [`Door::leave`].
#[derive(Debug)]
#[must_use]
pub struct Entry {
    pub deadline: Tick,
    pub quota: Option<Quota>,
    priority: Priority,
    began: Tick,
}

#[derive(Debug, PartialEq)]
pub struct TurnedAway {
    pub why: Unwelcome,
    pub retry_after: Option<Duration>,
    pub quota: Option<Quota>,
}

#[derive(Clone, Copy, Default)]
struct Class {
    in_flight: u32,
    hungry_until: Tick,
    shed: Share,
}

pub struct Door {
    settings: Inbound,
    /// An override sheds this priority and the less important ones.
    shed_from: Option<Priority>,
    classes: [Class; Priority::ALL.len()],
    buckets: LruCache<Option<u64>, Bucket>,
    served: [u64; Served::ALL.len()],
    slos: BTreeMap<Name, (Slo, Share)>,
    /// Of SLOs that have left the policy. Totals never fall, even if one comes back.
    former: BTreeMap<Name, Share>,
    took: Histogram,
}

impl Default for Door {
    fn default() -> Self {
        let (settings, shed_from, classes, served, slos, former, took) = Default::default();
        // Bounded afterwards, so that a service with no keys sets no memory aside for them.
        let mut buckets = LruCache::unbounded();
        NonZero::new(RATE_KEYS).into_iter().for_each(|most| buckets.resize(most));
        Self { settings, shed_from, classes, buckets, served, slos, former, took }
    }
}

impl Door {
    pub fn adopt(
        &mut self,
        settings: Inbound,
        slos: &BTreeMap<Name, Slo>,
        shed_from: Option<Priority>,
        now: Tick,
    ) {
        match &self.settings.rate_limit {
            _ if self.settings.rate_limit == settings.rate_limit => {}
            Some(old) => self.buckets.iter_mut().for_each(|(_, bucket)| _ = bucket.fill(old.into(), now)),
            None => self.buckets.clear(),
        }
        self.former.extend(self.slos.iter().map(|(name, (_, bad))| (name.clone(), *bad)));
        let mut counted = |name| self.former.remove(name).unwrap_or_default();
        self.slos = slos.iter().map(|(name, slo)| (name.clone(), (slo.clone(), counted(name)))).collect();
        (self.settings, self.shed_from) = (settings, shed_from);
    }

    pub fn admit(&mut self, arrival: Arrival, now: Tick) -> Result<Entry, TurnedAway> {
        let Arrival { priority, cost, key, allowed } = arrival;
        let deadline = now.within(self.settings.deadline).min(now.within(allowed));
        let refused = |why, retry_after| Err(TurnedAway { why, retry_after, quota: None });
        let admitted = match () {
            () if deadline <= now => refused(Unwelcome::Deadline, None),
            () if self.shed_from.is_some_and(|from| priority >= from) => {
                refused(Unwelcome::Shed, Some(COME_BACK_IN))
            }
            () if !self.has_room(priority, now) => refused(Unwelcome::Overload, Some(COME_BACK_IN)),
            () => {
                self.take_tokens(key, cost, now).map(|quota| Entry { deadline, quota, priority, began: now })
            }
        };
        let class = &mut self.classes[priority as usize];
        class.shed.count(admitted.is_err());
        match admitted {
            Ok(_) => class.in_flight += 1,
            Err(_) => self.count(Served::Shed, Duration::ZERO),
        }
        admitted
    }

    fn has_room(&mut self, priority: Priority, now: Tick) -> bool {
        let Some(most) = self.settings.max_concurrent else { return true };
        let (rank, floor) = (priority as usize, most.div_ceil(20));
        let owed = |classes: &[Class]| -> u32 {
            let hungry = classes.iter().filter(|class| now < class.hungry_until);
            hungry.map(|class| floor.saturating_sub(class.in_flight)).sum()
        };
        let taken =
            self.classes.iter().map(|class| class.in_flight).sum::<u32>() + owed(&self.classes[..rank]);
        if taken + owed(&self.classes[rank + 1..]) < most - (most * rank as u32).div_ceil(10) {
            return true;
        }
        let class = &mut self.classes[rank];
        if class.in_flight < floor {
            class.hungry_until = now + HUNGER;
        }
        class.in_flight < floor && taken < most
    }

    fn take_tokens(&mut self, key: Option<u64>, cost: u32, now: Tick) -> Result<Option<Quota>, TurnedAway> {
        let Some(limit) = &self.settings.rate_limit else { return Ok(None) };
        // A request that costs more than the bucket holds takes a full one, or it could never be served.
        let (flow, cost) = (limit.into(), cost.min(limit.burst));
        let bucket =
            self.buckets.get_or_insert_mut(key.filter(|_| limit.per_key), || Bucket::full(flow, now));
        let taken = bucket.take(flow, cost, now);
        let (remaining, reset) = (bucket.fill(flow, now), bucket.time_until(flow, limit.burst));
        let quota = Some(Quota { limit: limit.burst, remaining, reset });
        match taken {
            true => Ok(quota),
            false => Err(TurnedAway {
                why: Unwelcome::RateLimit,
                retry_after: Some(bucket.time_until(flow, cost)),
                quota,
            }),
        }
    }

    pub fn leave(&mut self, entry: Entry, served: Served, now: Tick) {
        self.classes[entry.priority as usize].in_flight -= 1;
        self.took.record(now.since(entry.began));
        self.count(served, now.since(entry.began));
    }

    fn count(&mut self, served: Served, took: Duration) {
        self.served[served as usize] += 1;
        for (slo, bad) in self.slos.values_mut() {
            let good =
                served == Served::Full || (served == Served::Degraded && slo.degraded == Degraded::Good);
            bad.count(!good || slo.under.is_some_and(|limit| took > limit));
        }
    }

    /// `keyed` is whether the service gives its requests rate-limit keys.
    pub fn status(&self, keyed: bool) -> InboundStatus {
        let shed = Priority::ALL.iter().zip(&self.classes).map(|(priority, class)| (*priority, class.shed));
        InboundStatus {
            keyed,
            served: Served::ALL.iter().map(Served::to_string).zip(self.served).collect(),
            shed: shed.collect(),
            latency: self.took.reported(),
            slos: self.slos.iter().map(|(name, (_, bad))| (name.clone(), *bad)).collect(),
        }
    }
}
