//! A dependency's calls are divided among its routes. This module holds the state of one route, and
//! says which route's breaker, bulkhead and rate limit a call uses.
//!
//! The calls that match no route are handled as one more route, which has the index [`DEFAULT`]. It
//! owns the mechanisms that the others share, and its measurements include all of theirs.

use std::sync::Arc;

use fusebox_shared::{
    Name,
    limits::PARTITIONS,
    policy::{
        Breaker as BreakerSettings, Bulkhead as BulkheadSettings, Dependency, HedgeAfter, Route,
    },
    slice,
};

use crate::{
    adaptive::AdaptiveLimit, breaker::Breaker, bulkhead::Bulkhead, dependency::Overrides,
    latency::RecentLatency, measurements::Measurements, rate_limiter::RateLimiter, tick::Tick,
};

pub const DEFAULT: usize = 0;

/// The route that one call takes, and the routes whose mechanisms it uses. It is fixed when the call
/// begins, so that the call returns its permits to where it got them, whatever the policy becomes.
/// Every step of a call copies it, so it is kept small.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Assignment {
    route: u32,
    pub(super) has_own_breaker: bool,
    has_own_bulkhead: bool,
    has_own_rate_limit: bool,
    /// One of the partitions of the breaker.
    pub(crate) partition: Option<u8>,
    /// Whether a server might read the call's path as that of another route, or of none.
    pub is_ambiguous: bool,
}

pub struct Partition {
    pub name: Box<str>,
    pub breaker: Breaker,
    pub measurements: Measurements,
}

pub struct RouteState<W> {
    /// This is `None` for the default route.
    pub full_name: Option<Name>,
    pub settings: Arc<Dependency>,
    /// The overrides on this route together with those on its dependency.
    pub overrides: Overrides,
    /// What a call that takes this route is assigned, before its partition is known.
    pub assignment: Assignment,
    pub breaker: Breaker,
    pub partitions: Vec<Partition>,
    pub bulkhead: Bulkhead<W>,
    pub rate_limit: Option<RateLimiter>,
    pub recent_latency: Option<RecentLatency>,
    pub measurements: Measurements,
}

impl Assignment {
    pub(crate) fn of(route: &Route, index: usize) -> Self {
        Self {
            route: index as u32,
            has_own_breaker: route.has_own_breaker,
            has_own_bulkhead: route.has_own_bulkhead,
            has_own_rate_limit: route.has_own_rate_limit,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn route(self) -> usize {
        self.route as usize
    }

    /// Returns the route whose breaker the call uses.
    #[inline]
    pub(crate) fn breaker(self) -> usize {
        self.owner(self.has_own_breaker)
    }

    #[inline]
    pub(crate) fn bulkhead(self) -> usize {
        self.owner(self.has_own_bulkhead)
    }

    #[inline]
    pub(crate) fn rate_limit(self) -> usize {
        self.owner(self.has_own_rate_limit)
    }

    #[inline]
    fn owner(self, has_own: bool) -> usize {
        if has_own { self.route() } else { DEFAULT }
    }
}

impl<W> RouteState<W> {
    pub fn new(full_name: Option<Name>, settings: Arc<Dependency>) -> Self {
        Self {
            full_name,
            settings,
            overrides: Overrides::default(),
            assignment: Assignment::default(),
            breaker: Breaker::default(),
            partitions: Vec::new(),
            bulkhead: Bulkhead::new(),
            rate_limit: None,
            recent_latency: None,
            measurements: Measurements::default(),
        }
    }

    pub fn reconfigure(&mut self, settings: Arc<Dependency>, assignment: Assignment, now: Tick) {
        match (&mut self.rate_limit, &settings.rate_limit) {
            (Some(limiter), Some(limit)) => limiter.reconfigure(limit, now),
            (None, Some(limit)) => self.rate_limit = Some(RateLimiter::new(limit, now)),
            (_, None) => self.rate_limit = None,
        }
        if matches!(settings.hedge, Some(HedgeAfter::P95 | HedgeAfter::P99)) {
            self.recent_latency.get_or_insert_with(RecentLatency::new);
        } else {
            self.recent_latency = None;
        }
        self.settings = settings.clone();
        self.assignment = assignment;

        let (is_adaptive, ceiling) = self
            .own_bulkhead()
            .map_or((false, None), |own| (own.adaptive, own.max_concurrent));
        AdaptiveLimit::reconfigure(&mut self.bulkhead.adaptive, is_adaptive, ceiling, now);

        let breaker = settings.breaker.as_ref().filter(|_| self.has_breaker());
        self.breaker.reconfigure(breaker, now);
        for partition in &mut self.partitions {
            partition
                .breaker
                .reconfigure(breaker.filter(|breaker| breaker.per_partition), now);
        }
    }

    /// Whether this route has a breaker of its own, and not one that it shares.
    #[inline]
    pub fn has_breaker(&self) -> bool {
        self.assignment.breaker() == self.assignment.route() && self.settings.breaker.is_some()
    }

    pub fn has_partitions(&self) -> bool {
        let breaker = self.settings.breaker.as_ref();
        self.has_breaker() && breaker.is_some_and(|breaker| breaker.per_partition)
    }

    pub fn own_bulkhead(&self) -> Option<&BulkheadSettings> {
        let is_own = self.assignment.bulkhead() == self.assignment.route();
        self.settings.bulkhead.as_ref().filter(|_| is_own)
    }

    /// Returns the current size of the route's own bulkhead.
    pub fn concurrency_limit(&self) -> Option<u32> {
        self.bulkhead.limit(self.own_bulkhead()?)
    }

    /// Returns the breaker of a partition, or else the route's own, with its settings.
    #[inline]
    pub fn breaker_mut(
        &mut self,
        partition: Option<u8>,
    ) -> Option<(&mut Breaker, &BreakerSettings)> {
        let settings = self
            .settings
            .breaker
            .as_ref()
            .filter(|_| self.has_breaker())?;
        let breaker = match partition {
            Some(index) => &mut self.partitions[usize::from(index)].breaker,
            None => &mut self.breaker,
        };
        Some((breaker, settings))
    }

    /// Finds or adds a partition. Returns `None` if its calls must use the route's own breaker.
    pub fn partition(&mut self, name: &str) -> Option<u8> {
        if !self.has_partitions() {
            return None;
        }
        if let Some(index) = self
            .partitions
            .iter()
            .position(|known| &*known.name == name)
        {
            return Some(index as u8);
        }
        if self.partitions.len() == PARTITIONS || !slice::is_partition(name) {
            return None;
        }
        self.partitions.push(Partition {
            name: name.into(),
            breaker: Breaker::default(),
            measurements: Measurements::default(),
        });
        Some(self.partitions.len() as u8 - 1)
    }

    /// Names this route, or one of its partitions, in reports and in the log.
    pub fn slice_name(&self, dependency: &str, partition: Option<u8>) -> String {
        let owner = self.full_name.as_deref().unwrap_or(dependency);
        match partition {
            Some(index) => slice::of_partition(owner, &self.partitions[usize::from(index)].name),
            None => owner.into(),
        }
    }
}
