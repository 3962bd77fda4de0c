//! A service that accepts more than it can do serves nobody. Admission refuses some inbound
//! requests early, by deadline, override, priority and rate, and counts how the others were served.
//!
//! A request of priority `pN` is admitted while N tenths of `max_concurrent` stay free, so `p3` is
//! shed first. So that no priority starves, each has a reserve of one twentieth. The others leave
//! that reserve free for 10 s after the priority last needed it.
//!
//! An adaptive limit works beside that. It counts only the requests that are at least as important
//! as the one that arrives. Under a small limit, a chance burst of `p0` could still fill it, just
//! after less important requests were let in. So each of those earns `p0` one pass over the limit.
//!
//! # When settings change
//! Requests in progress go on, and buckets keep their tokens.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use fusebox_shared::{
    Name,
    counters::Served,
    histogram::Histogram,
    policy::{Degraded, Inbound, Slo},
    priority::Priority,
    protocol::{InboundStatus, Share},
    quota::{QuotaShares, QuotaUse},
};

use parking_lot::{Mutex, MutexGuard};

use crate::{
    adaptive::{AdaptiveLimit, Ending, ProbePhase},
    inbound_rate::InboundRate,
    occupancy::Occupancy,
    rate_limiter::BucketLevel,
    tick::Tick,
};

/// A priority's reserve is kept free for this long after the priority needed it.
const STARVATION_RESERVE: Duration = Duration::from_secs(10);
/// A shed request is told to wait this long, because nothing says when there will be room.
const SHED_RETRY_AFTER: Duration = Duration::from_secs(1);
/// This many passes carry `p0` through a probe, during which the adaptive limit is halved.
const MAX_P0_PASSES: u32 = 100;
/// Even with passes, `p0` may have only this many times the adaptive limit in progress.
const MAX_P0_OVERSHOOT: u32 = 3;

/// Why an inbound request was not served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RejectReason {
    Deadline,
    /// An override sheds its priority.
    Shed,
    Overload,
    RateLimit,
    /// The switch of its route degrades it.
    Switch,
}

impl RejectReason {
    /// Returns the name that headers and messages use.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Deadline => "deadline",
            Self::Shed => "shed",
            Self::Overload => "overload",
            Self::RateLimit => "rate_limit",
            Self::Switch => "switch",
        }
    }

    /// Returns the HTTP status to answer with.
    pub fn status(self) -> u16 {
        match self {
            Self::Deadline => 504,
            Self::Shed | Self::Overload | Self::Switch => 503,
            Self::RateLimit => 429,
        }
    }
}

pub struct AdmissionRequest {
    pub priority: Priority,
    /// The number of tokens that it takes from the rate limit.
    pub cost: u32,
    /// A hash of the rate-limit key. Requests without one share a bucket.
    pub key: Option<u64>,
    /// The time that the caller allows it.
    pub allowed: Option<Duration>,
}

/// What a request in progress holds. It must be given to [`AdmissionController::finish`].
#[derive(Debug)]
#[must_use]
pub struct AdmissionPermit {
    pub deadline: Tick,
    pub level: Option<BucketLevel>,
    priority: Priority,
    started_at: Tick,
    /// When the policy's own deadline passes, whatever the caller allows.
    times_out_at: Tick,
    is_stream: bool,
}

#[derive(Debug, PartialEq)]
pub struct Rejected {
    pub why: RejectReason,
    pub retry_after: Option<Duration>,
    pub level: Option<BucketLevel>,
}

impl Rejected {
    /// Returns the value for a `Retry-After` header.
    pub fn retry_after_seconds(&self) -> Option<u64> {
        self.retry_after
            .map(|wait| (wait.as_secs_f64().ceil() as u64).max(1))
    }
}

#[derive(Clone, Copy, Default)]
struct PriorityState {
    in_flight: u32,
    /// The streams among those, which an adaptive limit leaves out.
    streams: u32,
    reserved_until: Tick,
    shed: Share,
}

/// Returns the requests in progress that an adaptive limit counts.
fn adaptive_load(priorities: &[PriorityState]) -> u32 {
    priorities
        .iter()
        .map(|state| state.in_flight - state.streams)
        .sum()
}

#[derive(Default)]
pub struct AdmissionController {
    settings: Arc<Inbound>,
    /// An override sheds this priority and the less important ones.
    shed_from: Option<Priority>,
    priorities: [PriorityState; Priority::ALL.len()],
    adaptive: Option<AdaptiveLimit>,
    /// The number of `p0` requests that may go over the adaptive limit.
    p0_passes: u32,
    probe_phase: ProbePhase,
    time_in_flight: Occupancy,
    rate: Option<InboundRate>,
    served: [u64; Served::ALL.len()],
    /// Each SLO, with its share of bad requests.
    slos: BTreeMap<Name, (Slo, Share)>,
    /// The totals of SLOs that have left the policy. They must not fall if one comes back.
    removed_slos: BTreeMap<Name, Share>,
    latency: Histogram,
}

impl AdmissionController {
    pub fn reconfigure(
        &mut self,
        settings: Inbound,
        slos: &BTreeMap<Name, Slo>,
        shed_from: Option<Priority>,
        now: Tick,
    ) {
        match (&mut self.rate, settings.rate_limit.clone()) {
            (Some(rate), Some(limit)) => rate.reconfigure(limit, now),
            (_, limit) => self.rate = limit.map(|limit| InboundRate::new(limit, now)),
        }
        for (name, (_, bad)) in std::mem::take(&mut self.slos) {
            self.removed_slos.insert(name, bad);
        }
        for (name, slo) in slos {
            let bad = self.removed_slos.remove(name).unwrap_or_default();
            self.slos.insert(name.clone(), (slo.clone(), bad));
        }
        AdaptiveLimit::reconfigure(
            &mut self.adaptive,
            settings.adaptive,
            settings.max_concurrent,
            now,
        );
        self.set_probe_phase(self.probe_phase, now);
        self.settings = Arc::new(settings);
        self.shed_from = shed_from;
    }

    pub(crate) fn set_probe_phase(&mut self, phase: ProbePhase, now: Tick) {
        self.probe_phase = phase;
        if let Some(adaptive) = &mut self.adaptive {
            adaptive.set_probe_phase(phase, now);
        }
    }

    pub fn settings(&self) -> &Arc<Inbound> {
        &self.settings
    }

    pub fn admit(
        &mut self,
        request: AdmissionRequest,
        now: Tick,
    ) -> Result<AdmissionPermit, Rejected> {
        self.admit_within(self.settings.deadline, false, request, now)
    }

    /// Like [`admit`](Self::admit), but with a route's deadline in place of the service's.
    pub fn admit_within(
        &mut self,
        deadline: Option<Duration>,
        is_stream: bool,
        request: AdmissionRequest,
        now: Tick,
    ) -> Result<AdmissionPermit, Rejected> {
        let result = self.decide(deadline, is_stream, &request, now);
        let priority = &mut self.priorities[request.priority as usize];
        priority.shed.count(result.is_err());
        match result {
            Ok(_) => {
                priority.in_flight += 1;
                priority.streams += u32::from(is_stream);
                self.time_in_flight.enter(now);
            }
            Err(_) => self.count(Served::Shed, None),
        }
        result
    }

    /// Counts a request that its route's switch answered, so that it needed no admission.
    pub fn count_switched_off(&mut self, priority: Priority, served: Served) {
        self.priorities[priority as usize].shed.count(false);
        self.count(served, None);
    }

    fn decide(
        &mut self,
        deadline: Option<Duration>,
        is_stream: bool,
        request: &AdmissionRequest,
        now: Tick,
    ) -> Result<AdmissionPermit, Rejected> {
        let reject = |why, retry_after| {
            Err(Rejected {
                why,
                retry_after,
                level: None,
            })
        };
        let priority = request.priority;
        let times_out_at = now.within(deadline);
        let deadline = times_out_at.min(now.within(request.allowed));
        if deadline <= now {
            return reject(RejectReason::Deadline, None);
        }
        if self
            .shed_from
            .is_some_and(|shed_from| priority >= shed_from)
        {
            return reject(RejectReason::Shed, Some(SHED_RETRY_AFTER));
        }
        if !self.is_within_adaptive_limit(priority) || !self.has_room(priority, now) {
            if let Some(adaptive) = &mut self.adaptive {
                adaptive.record_refusal();
            }
            return reject(RejectReason::Overload, Some(SHED_RETRY_AFTER));
        }
        let level = self.take_tokens(request, now)?;
        self.earn_or_spend_pass(priority);
        Ok(AdmissionPermit {
            deadline,
            level,
            priority,
            started_at: now,
            times_out_at,
            is_stream,
        })
    }

    fn is_within_adaptive_limit(&self, priority: Priority) -> bool {
        let Some(adaptive) = &self.adaptive else {
            return true;
        };
        let rank = priority as usize;
        let limit = adaptive.limit();
        let own = adaptive_load(&self.priorities[rank..=rank]);
        let has_pass = priority == Priority::P0 && self.p0_passes > 0;
        adaptive_load(&self.priorities[..=rank]) < limit
            || own < limit.div_ceil(20)
            || (has_pass && own / MAX_P0_OVERSHOOT < limit)
    }

    /// Counts a request that is about to be admitted.
    fn earn_or_spend_pass(&mut self, priority: Priority) {
        let Some(adaptive) = &self.adaptive else {
            return;
        };
        if priority != Priority::P0 {
            self.p0_passes = MAX_P0_PASSES.min(self.p0_passes + 1);
        } else if adaptive_load(&self.priorities[..1]) >= adaptive.limit() {
            self.p0_passes -= 1;
        }
    }

    fn has_room(&mut self, priority: Priority, now: Tick) -> bool {
        let Some(max_concurrent) = self.settings.max_concurrent else {
            return true;
        };
        let rank = priority as usize;
        let reserve = max_concurrent.div_ceil(20);
        let unused_reserves = |priorities: &[PriorityState]| -> u32 {
            let reserving = priorities.iter().filter(|other| now < other.reserved_until);
            reserving
                .map(|other| reserve.saturating_sub(other.in_flight))
                .sum()
        };
        let in_flight: u32 = self.priorities.iter().map(|other| other.in_flight).sum();
        let taken = in_flight + unused_reserves(&self.priorities[..rank]);
        let limit = max_concurrent - (max_concurrent * rank as u32).div_ceil(10);
        if taken + unused_reserves(&self.priorities[rank + 1..]) < limit {
            return true;
        }
        let own = &mut self.priorities[rank];
        if own.in_flight >= reserve {
            return false;
        }
        own.reserved_until = now + STARVATION_RESERVE;
        taken < max_concurrent
    }

    fn take_tokens(
        &mut self,
        request: &AdmissionRequest,
        now: Tick,
    ) -> Result<Option<BucketLevel>, Rejected> {
        let Some(rate) = &mut self.rate else {
            return Ok(None);
        };
        match rate.try_take(request.key, request.cost, now) {
            (Ok(()), level) => Ok(Some(level)),
            (Err(wait), level) => Err(Rejected {
                why: RejectReason::RateLimit,
                retry_after: Some(wait),
                level: Some(level),
            }),
        }
    }

    pub(crate) fn quota_uses(&mut self, now: Tick) -> Vec<QuotaUse> {
        self.rate
            .as_mut()
            .map(|rate| rate.report(now))
            .unwrap_or_default()
    }

    pub fn set_quota_shares(&mut self, shares: &QuotaShares, now: Tick) {
        if let Some(rate) = &mut self.rate {
            rate.set_shares(shares, now);
        }
    }

    pub fn finish(&mut self, permit: AdmissionPermit, served: Served, now: Tick) {
        let latency = self.release(permit, served != Served::Failed, now);
        self.count(served, Some(latency));
    }

    /// Does the first half of [`finish`](Self::finish), for a response whose head does not say how
    /// it will end. Returns the latency, for [`count`](Self::count).
    pub fn release(&mut self, permit: AdmissionPermit, is_answered: bool, now: Tick) -> Duration {
        let latency = now.since(permit.started_at);
        if let Some(adaptive) = &mut self.adaptive
            && !permit.is_stream
        {
            let ending = if is_answered {
                Ending::Answered
            } else if now >= permit.times_out_at {
                Ending::TimedOut
            } else {
                Ending::Failed
            };
            adaptive.record(latency, ending, adaptive_load(&self.priorities), now);
        }
        let priority = &mut self.priorities[permit.priority as usize];
        priority.in_flight -= 1;
        priority.streams -= u32::from(permit.is_stream);
        self.time_in_flight.leave(now);
        latency
    }

    /// Counts how a request was served. A stream has no latency, and nor has a refused request.
    pub fn count(&mut self, served: Served, latency: Option<Duration>) {
        if let Some(latency) = latency {
            self.latency.record(latency);
        }
        self.served[served as usize] += 1;
        for (slo, bad) in self.slos.values_mut() {
            let is_good = served == Served::Full
                || (served == Served::Degraded && slo.degraded == Degraded::Good);
            bad.count(!is_good || slo.under.is_some_and(|limit| latency > Some(limit)));
        }
    }

    /// Returns the totals for a report. `keyed` says whether requests are given rate-limit keys.
    pub fn status(&self, keyed: bool, now: Tick) -> InboundStatus {
        let adaptive = self.adaptive.as_ref();
        InboundStatus {
            keyed,
            busy_ms: Some(self.time_in_flight.total_ms(now)),
            max_concurrent: adaptive
                .map(AdaptiveLimit::limit)
                .or(self.settings.max_concurrent),
            adaptive: adaptive.map(AdaptiveLimit::status),
            served: Served::ALL
                .iter()
                .map(Served::to_string)
                .zip(self.served)
                .collect(),
            shed: Priority::ALL
                .iter()
                .copied()
                .zip(self.priorities.map(|priority| priority.shed))
                .collect(),
            latency: self.latency.reported(),
            slos: self
                .slos
                .iter()
                .map(|(name, (_, bad))| (name.clone(), *bad))
                .collect(),
        }
    }
}

/// The one controller that all of an agent's threads and inbound layers share.
#[derive(Default)]
pub struct SharedAdmission {
    controller: Mutex<AdmissionController>,
    is_in_use: AtomicBool,
    is_keyed: AtomicBool,
}

impl SharedAdmission {
    /// Records that the service puts its requests through admission, so that reports include them.
    /// `keyed` says whether it gives them rate-limit keys.
    pub fn mark_in_use(&self, keyed: bool) {
        self.is_in_use.store(true, Relaxed);
        self.is_keyed.fetch_or(keyed, Relaxed);
    }

    pub fn lock(&self) -> MutexGuard<'_, AdmissionController> {
        self.controller.lock()
    }

    pub(crate) fn status(&self, clock: impl Fn() -> Tick) -> Option<InboundStatus> {
        self.is_in_use
            .load(Relaxed)
            .then(|| self.lock().status(self.is_keyed.load(Relaxed), clock()))
    }
}
