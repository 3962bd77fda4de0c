//! All calls to one dependency share its breaker, rate limit, bulkhead, retry budget and counters,
//! unless their route has some of those of its own. [`DependencyState`] holds them all, and hands
//! out the permits that an [`Execution`](crate::Execution) needs for each request.
//!
//! # When settings change
//! A call keeps the route, timeouts, retries, hedge and fallback that it began with. New settings
//! for the shared mechanisms, and new overrides, apply to all calls at once.

mod permits;
mod quotas;
mod route;

use std::sync::Arc;

use fusebox_shared::{
    Name,
    counters::{Counter, Counts},
    policy::{Dependency, RouteMatch},
    protocol::{BreakerState, DependencyStatus, Transition},
};

pub(crate) use self::permits::{Acquired, AttemptKind, QueueTicket};
use self::route::{DEFAULT, RouteState};
pub use self::{permits::AttemptPermit, route::Assignment};
use crate::{
    adaptive::{AdaptiveLimit, ProbePhase},
    breaker::Breaker,
    measurements::Measurements,
    outcome::FailureCause,
    tick::Tick,
    token_bucket::TokenBucket,
};

/// The overrides on one dependency or one route.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Overrides {
    pub forced_open: bool,
    /// Until this moment the breaker still measures, but it rejects nothing.
    pub forced_closed_until: Tick,
    pub retries_stopped: bool,
}

struct RetryBudget {
    bucket: TokenBucket,
    deposit_per_answer: f64,
}

/// `W` is whatever the host needs in order to wake a call that waits for the bulkhead.
pub struct DependencyState<W> {
    /// A route that leaves the policy stays here, because calls may still hold its permits.
    routes: Vec<RouteState<W>>,
    /// The index in `routes` of each route in the policy, in the policy's order.
    declared_routes: Vec<usize>,
    /// This outlasts a policy version that has no budget, so that no change of policy refills it.
    budget: Option<RetryBudget>,
    /// Whose breaker last changed its state, unless the host has taken that transition.
    last_transition: Option<Assignment>,
}

impl<W> DependencyState<W> {
    pub fn new(settings: Arc<Dependency>, overrides: Overrides, now: Tick) -> Self {
        let mut state = Self {
            routes: vec![RouteState::new(None, settings.clone())],
            declared_routes: Vec::new(),
            budget: None,
            last_transition: None,
        };
        state.reconfigure(settings, overrides, now);
        state
    }

    /// Applies new settings. The `overrides` are those on the whole dependency.
    pub fn reconfigure(&mut self, settings: Arc<Dependency>, overrides: Overrides, now: Tick) {
        if let Some(budget) = settings.with_routes().find_map(Dependency::budget) {
            let rate = (&budget).into();
            let mut bucket = self
                .budget
                .as_ref()
                .map_or(TokenBucket::full(rate, now), |old| old.bucket);
            bucket.set_rate(rate, now);
            self.budget = Some(RetryBudget {
                bucket,
                deposit_per_answer: budget.ratio.percent() / 100.0,
            });
        }
        self.declared_routes.clear();
        for route in &settings.routes {
            let own_settings = Arc::new(route.settings.clone());
            let full_name = Some(route.full_name.clone());
            let known = self
                .routes
                .iter()
                .position(|state| state.full_name == full_name);
            let index = known.unwrap_or_else(|| {
                self.routes
                    .push(RouteState::new(full_name, own_settings.clone()));
                self.routes.len() - 1
            });
            self.reconfigure_route(own_settings, Assignment::of(route, index), now);
            self.declared_routes.push(index);
        }
        self.reconfigure_route(settings, Assignment::default(), now);
        for route in &mut self.routes {
            route.overrides = overrides;
        }
    }

    fn reconfigure_route(&mut self, settings: Arc<Dependency>, assignment: Assignment, now: Tick) {
        let route = &mut self.routes[assignment.route()];
        let generation = route.breaker.generation;
        route.reconfigure(settings, assignment, now);
        if route.breaker.generation != generation {
            let mut own_breaker = assignment;
            own_breaker.has_own_breaker = true;
            self.last_transition = Some(own_breaker);
        }
    }

    /// Adds the overrides that name a route to those that [`reconfigure`](Self::reconfigure) set.
    pub fn override_routes(&mut self, overrides_on: impl Fn(&Name) -> Overrides) {
        for route in &mut self.routes {
            let Some(own) = route.full_name.as_ref().map(&overrides_on) else {
                continue;
            };
            let all = &mut route.overrides;
            all.forced_open |= own.forced_open;
            all.forced_closed_until = all.forced_closed_until.max(own.forced_closed_until);
            all.retries_stopped |= own.retries_stopped;
        }
    }

    pub(crate) fn set_probe_phase(&mut self, phase: ProbePhase, now: Tick) {
        for route in &mut self.routes {
            if let Some(adaptive) = &mut route.bulkhead.adaptive {
                adaptive.set_probe_phase(phase, now);
            }
        }
    }

    /// Chooses the route and the partition for a call. An HTTP `request` has a method and a path,
    /// and any other call matches no route.
    pub fn assign(&mut self, request: Option<(&str, &str)>, partition: Option<&str>) -> Assignment {
        let mut assignment = Assignment::default();
        if let Some((method, path)) = request
            && !self.declared_routes.is_empty()
        {
            let patterns = self.settings().routes.iter().map(|route| &route.pattern);
            let found = RouteMatch::find(patterns, method, path);
            if let Some(position) = found.chosen() {
                assignment = self.routes[self.declared_routes[position]].assignment;
            }
            assignment.is_ambiguous = found.is_ambiguous();
        }
        assignment.partition =
            partition.and_then(|name| self.routes[assignment.breaker()].partition(name));
        assignment
    }

    /// Gives a free permit to the first call in a bulkhead's queue, and returns its waker.
    ///
    /// After anything that changes this state, the host must call this until it returns `None`, and
    /// poll each call that it names.
    #[inline]
    pub fn next_to_wake(&mut self) -> Option<W> {
        let mut routes = self.routes.iter_mut();
        routes.find_map(|route| route.bulkhead.promote(route.settings.bulkhead.as_ref()))
    }

    /// Returns the latest transition of any breaker, if it has not been taken before. It comes with
    /// the name of the `dependency`, or of the slice that the breaker belongs to.
    #[inline]
    pub fn take_transition(&mut self, dependency: &str) -> Option<(String, Transition)> {
        let assignment = self.last_transition.take()?;
        let name = self.routes[assignment.breaker()].slice_name(dependency, assignment.partition);
        Some((name, self.breaker(assignment).transitions.back()?.clone()))
    }

    fn breaker(&self, assignment: Assignment) -> &Breaker {
        let route = &self.routes[assignment.breaker()];
        match assignment.partition {
            Some(index) => &route.partitions[usize::from(index)].breaker,
            None => &route.breaker,
        }
    }

    /// Updates the measurements of the dependency, and those of the call's route and partition.
    #[inline]
    fn measure(&mut self, assignment: Assignment, update: impl Fn(&mut Measurements)) {
        update(&mut self.routes[DEFAULT].measurements);
        if assignment.route() != DEFAULT || assignment.partition.is_some() {
            self.measure_slices(assignment, update);
        }
    }

    /// This is a function of its own, so that `measure` is small enough to be inlined.
    #[inline(never)]
    fn measure_slices(&mut self, assignment: Assignment, update: impl Fn(&mut Measurements)) {
        if assignment.route() != DEFAULT {
            update(&mut self.routes[assignment.route()].measurements);
        }
        if let Some(index) = assignment.partition {
            let partitions = &mut self.routes[assignment.breaker()].partitions;
            update(&mut partitions[usize::from(index)].measurements);
        }
    }

    #[inline]
    pub fn count(&mut self, assignment: Assignment, counter: Counter) {
        self.measure(assignment, |measured| measured.counts[counter] += 1);
    }

    /// Counts an answer that a fallback gave.
    pub fn record_fallback(&mut self, assignment: Assignment, cause: FailureCause) {
        if let Some(counter) = cause.fallback_counter() {
            self.count(assignment, counter);
        }
    }

    #[inline]
    pub fn settings(&self) -> &Arc<Dependency> {
        &self.routes[DEFAULT].settings
    }

    /// Returns the settings of a call's route.
    #[inline]
    pub fn settings_for(&self, assignment: Assignment) -> &Arc<Dependency> {
        &self.routes[assignment.route()].settings
    }

    /// Returns the full name of a call's route, if it has one.
    pub fn route_name(&self, assignment: Assignment) -> Option<&Name> {
        self.routes[assignment.route()].full_name.as_ref()
    }

    pub fn counts(&self) -> &Counts {
        &self.routes[DEFAULT].measurements.counts
    }

    /// Returns the state that a call's breaker has measured, whatever the overrides say, or `None`
    /// if the policy gives it no breaker.
    pub fn breaker_state(&self, assignment: Assignment) -> Option<BreakerState> {
        let has_breaker = self.routes[assignment.breaker()].has_breaker();
        has_breaker.then(|| self.breaker(assignment).state())
    }

    fn route_status(&self, index: usize, now: Tick) -> DependencyStatus {
        let route = &self.routes[index];
        DependencyStatus {
            max_concurrent: route.concurrency_limit(),
            adaptive: route.bulkhead.adaptive.as_ref().map(AdaptiveLimit::status),
            ..route
                .measurements
                .status(&route.breaker, route.has_breaker(), now)
        }
    }

    pub fn status(&self, abilities: Vec<String>, now: Tick) -> DependencyStatus {
        let status = self.route_status(DEFAULT, now);
        // The time in flight includes every route's calls, so the limit includes their bulkheads.
        let routes = self.declared_routes.iter();
        let in_routes: u32 = routes
            .filter_map(|index| self.routes[*index].concurrency_limit())
            .sum();
        DependencyStatus {
            abilities,
            max_concurrent: status.max_concurrent.map(|own| own + in_routes),
            ..status
        }
    }

    /// Returns the name and the status of each route in the policy.
    pub fn route_statuses(&self, dependency: &str, now: Tick) -> Vec<(String, DependencyStatus)> {
        let named = |index: &usize| {
            let name = self.routes[*index].slice_name(dependency, None);
            (name, self.route_status(*index, now))
        };
        self.declared_routes.iter().map(named).collect()
    }

    /// Returns the name and the status of each partition that has had a call.
    pub fn partition_statuses(
        &self,
        dependency: &str,
        now: Tick,
    ) -> Vec<(String, DependencyStatus)> {
        let mut statuses = Vec::new();
        for index in [DEFAULT].iter().chain(&self.declared_routes) {
            let route = &self.routes[*index];
            for (partition, number) in route.partitions.iter().zip(0..) {
                if route.has_partitions() {
                    let status = partition.measurements.status(&partition.breaker, true, now);
                    statuses.push((route.slice_name(dependency, Some(number)), status));
                }
            }
        }
        statuses
    }

    /// Returns the number of the bulkheads' permits that are out, and the length of their queues.
    #[cfg(test)]
    pub(crate) fn load(&self) -> (u32, usize) {
        let each = self.routes.iter().map(|route| route.bulkhead.load());
        each.fold((0, 0), |sum, load| (sum.0 + load.0, sum.1 + load.1))
    }
}
