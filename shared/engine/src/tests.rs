//! Lanes and doors under random outcomes, cancellations and policy changes.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fusebox_shared::{
    counters::{Counter, Served},
    policy::{Dependency, Inbound, Policy},
    priority::Priority,
    protocol::BreakerState,
};
use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;

use crate::*;

/// The most that any version below allows, for the budget and for the rate limit.
const BURST: f64 = 4.0;
const FLOOR: f64 = 2.0;
const RATIO: f64 = 0.2;
const RATE_BURST: f64 = 30.0;
const RATE: f64 = 40.0;

fn version() -> impl Strategy<Value = Arc<Dependency>> {
    let windows = select(vec!["4 calls", "9 calls", "1s"]);
    (1..5u32, 0..3u32, 1..4u32, 1..=4u32, windows, any::<[bool; 3]>()).prop_map(|(places, queue, probes, burst, window, has)| {
        let mut fields = json!({
            "timeout": "300ms", "idempotent": true, "hedge": { "after": "50ms" },
            "retry": { "budget": { "ratio": format!("{}%", 5 * burst), "floor": format!("{}/s", burst / 2), "burst": burst } },
            "rate_limit": { "rate": format!("{}/s", 10 * burst), "burst": 10 * probes },
        });
        if has[0] || has[1] {
            fields["bulkhead"] = json!({ "max_concurrent": places, "max_queued": queue, "max_wait": "100ms" });
        }
        if has[0] || has[2] {
            fields["breaker"] = json!({ "window": window, "min_calls": 3, "open_for": "100ms", "probes": probes, "slow_call": "200ms" });
        }
        let (mut policy, _) = Policy::from_document(&json!({ "service": "s", "dependencies": { "d": fields } })).unwrap();
        Arc::new(policy.dependencies.remove("d").unwrap())
    })
}

#[derive(Clone, Debug)]
enum Event {
    Begin,
    Pass(u64),
    /// Moves one call on: ends its attempt in this way, or its wait.
    Step(usize, Outcome),
    Hedge(usize),
    Adopt(Arc<Dependency>),
}

fn event() -> impl Strategy<Value = Event> {
    use Outcome::*;
    let outcomes = select(vec![Success, Success, Business, Status(503), Timeout, Connect, Cancelled]);
    prop_oneof![
        6 => Just(Event::Begin),
        3 => (0..150u64).prop_map(Event::Pass),
        10 => (any::<usize>(), outcomes).prop_map(|(which, outcome)| Event::Step(which, outcome)),
        2 => any::<usize>().prop_map(Event::Hedge),
        1 => version().prop_map(Event::Adopt),
    ]
}

enum Stage {
    Flying(Attempt, Option<Attempt>),
    Queued(Ticket, usize),
    Resting,
}

/// A driver that keeps its own count of what it holds.
struct Driver {
    lane: Lane<usize>,
    now: Tick,
    calls: Vec<(Call, Stage)>,
    /// Those that have been given a place and have not claimed it.
    woken: BTreeSet<usize>,
    waiters: usize,
}

impl Driver {
    fn admit(&mut self, mut call: Call) {
        self.waiters += 1;
        match self.lane.admit(&mut call, self.now, || self.waiters) {
            Admission::Go(attempt) => self.calls.push((call, Stage::Flying(attempt, None))),
            Admission::Wait(ticket) => self.calls.push((call, Stage::Queued(ticket, self.waiters))),
            Admission::Refused(_) => {}
        }
    }

    fn step(&mut self, which: usize, outcome: Outcome) {
        let ((mut call, stage), now) = (self.calls.remove(which % self.calls.len()), self.now);
        match stage {
            Stage::Flying(attempt, hedge) => {
                self.lane.finish(attempt, outcome, now, || 0.5);
                hedge.into_iter().for_each(|hedge| self.lane.finish(hedge, Outcome::Cancelled, now, || 0.5));
                assert!(call.attempts <= 3);
                if self.lane.retry(&mut call, outcome, Duration::ZERO, now, 0.0).is_some() {
                    self.calls.push((call, Stage::Resting));
                }
            }
            Stage::Queued(ticket, waiter) => {
                let woken = self.woken.remove(&waiter);
                if outcome == Outcome::Cancelled {
                    self.lane.abandon(ticket, self.now);
                } else if let Ok(attempt) = self.lane.claim(&mut call, ticket, now) {
                    assert!(woken, "it went without a place");
                    self.calls.push((call, Stage::Flying(attempt, None)));
                }
            }
            Stage::Resting if outcome == Outcome::Cancelled => {}
            Stage::Resting => self.admit(call),
        }
    }

    fn take(&mut self, event: Event) {
        let (before, was) = (self.lane.load().0, self.lane.breaker());
        match event {
            Event::Begin => {
                let call = self.lane.begin(
                    Terms {
                        deadline: self.now + Duration::from_millis(700),
                        repeatable: true,
                        idempotent: true,
                        keyed: false,
                    },
                    self.now,
                );
                self.admit(call);
            }
            Event::Pass(millis) => self.now = self.now + Duration::from_millis(millis),
            Event::Adopt(version) => {
                let kept_open = was == Some(BreakerState::Open) && version.breaker.is_some();
                self.lane.adopt(version, Orders::default(), self.now);
                assert!(!kept_open || self.lane.breaker() == was);
            }
            _ if self.calls.is_empty() => {}
            Event::Step(which, outcome) => self.step(which, outcome),
            Event::Hedge(which) => {
                let which = which % self.calls.len();
                if let (call, Stage::Flying(attempt, hedge @ None)) = &mut self.calls[which] {
                    *hedge = self.lane.hedge(call, attempt.until, self.now);
                }
            }
        }
        self.woken.extend(std::iter::from_fn(|| self.lane.promote()));

        let held = self.calls.iter().map(|(_, stage)| match stage {
            Stage::Flying(_, hedge) => (1 + u32::from(hedge.is_some()), 0),
            Stage::Queued(_, waiter) if self.woken.contains(waiter) => (1, 0),
            Stage::Queued(..) => (0, 1),
            Stage::Resting => (0, 0),
        });
        let (in_flight, queued) = held.fold((0, 0), |sum, one| (sum.0 + one.0, sum.1 + one.1));
        assert_eq!(self.lane.load(), (in_flight, queued), "a permit leaked");
        let most = self.lane.settings().bulkhead.as_ref().map_or(u32::MAX, |it| it.max_concurrent);
        assert!(in_flight <= most.max(before) && queued <= 2, "the bulkhead overflowed");
        assert!(queued == 0 || in_flight >= most, "a call waits beside a free place");

        let (counts, seconds) = (self.lane.counts(), self.now.since(Tick::START).as_secs_f64());
        let earned = RATIO * counts.sum(&[Counter::Successes, Counter::BusinessErrors]) as f64;
        assert!(
            counts.sum(&[Counter::Retries, Counter::Hedges]) as f64
                <= BURST + FLOOR * seconds + earned + 1e-6
        );
        assert!(counts[Counter::Attempts] as f64 <= RATE_BURST + RATE * seconds + 1e-6);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_permit_leaks_no_limit_is_exceeded_and_retries_stay_within_the_budget(
        first in version(),
        events in prop::collection::vec(event(), 0..300),
    ) {
        let lane = Lane::new(first, Orders::default(), Tick::START);
        let mut driver = Driver { lane, now: Tick::START, calls: Vec::new(), woken: BTreeSet::new(), waiters: 0 };
        events.into_iter().for_each(|event| driver.take(event));
        while !driver.calls.is_empty() {
            driver.take(Event::Step(0, Outcome::Cancelled));
        }
        let counts = driver.lane.counts();
        let ended = counts.sum(Counter::FAILURES) + counts.sum(&[Counter::Successes, Counter::BusinessErrors, Counter::Cancelled]);
        prop_assert_eq!(counts[Counter::Attempts], ended);

        // A breaker that had lost a probe's permit would let too few through, or never close.
        let settings = Dependency { bulkhead: None, ..driver.lane.settings().clone() };
        let probes = settings.breaker.as_ref().map_or(0, |breaker| breaker.probes as usize);
        let was = driver.lane.breaker();
        driver.take(Event::Adopt(Arc::new(settings)));
        driver.take(Event::Pass(10_000));
        (0..5).for_each(|_| driver.take(Event::Begin));
        match was {
            Some(BreakerState::Open) => prop_assert_eq!(driver.calls.len(), probes),
            Some(BreakerState::HalfOpen) => {
                prop_assert!((1..=probes).contains(&driver.calls.len()));
                (0..probes).for_each(|_| driver.take(Event::Step(0, Outcome::Success)));
                prop_assert_ne!(driver.lane.breaker(), Some(BreakerState::HalfOpen));
            }
            _ => prop_assert_eq!(driver.calls.len(), 5),
        }
    }

    #[test]
    fn a_door_keeps_its_limit_and_under_any_flood_serves_every_priority(
        most in 4..60u32,
        mut flood in prop::collection::vec(select(Priority::ALL), 100..200),
    ) {
        let mut door = Door::default();
        door.adopt(Inbound { max_concurrent: Some(most), ..Inbound::default() }, &[].into(), None, Tick::START);
        flood.sort();
        let mut served = BTreeSet::new();
        for _ in 0..4 {
            let admit = |&priority: &Priority| {
                let entry = door.admit(Arrival { priority, cost: 1, key: None, allowed: None }, Tick::START).ok()?;
                served.insert(priority);
                Some(entry)
            };
            let entries: Vec<_> = flood.iter().filter_map(admit).collect();
            prop_assert!(entries.len() <= most as usize);
            entries.into_iter().for_each(|entry| door.leave(entry, Served::Full, Tick::START));
        }
        prop_assert_eq!(served, flood.into_iter().collect());
    }
}
