//! Runs the limit before a simulated pool of workers, whose true capacity is known.

mod priorities;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, VecDeque},
};

use fastrand::Rng;

use super::*;

const SEEDS: std::ops::Range<u64> = 0..3;

/// The load and the pool during one stretch of time. Times are in seconds.
#[derive(Clone, Copy)]
struct Conditions {
    per_second: f64,
    workers: usize,
    work: f64,
    /// One call in ten takes this many times as long as the others.
    slow_factor: f64,
    timeout: f64,
    /// The share of calls that hang without using a worker, whatever the load.
    hanging: f64,
}

/// Sixteen workers can serve 800 calls a second.
const CALM: Conditions = Conditions {
    per_second: 400.0,
    workers: 16,
    work: 0.02,
    slow_factor: 1.0,
    timeout: 1.0,
    hanging: 0.0,
};
const OVERLOAD: Conditions = Conditions {
    per_second: 2400.0,
    ..CALM
};

impl Conditions {
    fn mean_work(self) -> f64 {
        self.work * (0.9 + 0.1 * self.slow_factor)
    }
}

#[derive(Debug)]
struct Figures {
    /// The answers that came in time, as a share of what the pool could have given.
    goodput: f64,
    refused: f64,
    /// The mean latency of those answers, as a multiple of the mean work.
    slowdown: f64,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrival,
    WorkDone(usize),
    Timeout(usize),
}

struct Caller {
    limit: AdaptiveLimit,
    in_flight: u32,
}

struct Pool {
    callers: Vec<Caller>,
    rng: Rng,
    now: Tick,
    events: BinaryHeap<Reverse<(Tick, Event)>>,
    /// Who made each call and when, until it ends.
    calls: Vec<Option<(usize, Tick)>>,
    /// The pool does not learn that a caller has given up, so it still does that work.
    backlog: VecDeque<usize>,
    busy: usize,
}

impl Pool {
    fn new(seed: u64, ceiling: Option<u32>) -> Self {
        Self::shared_by(1, seed, ceiling)
    }

    fn shared_by(callers: usize, seed: u64, ceiling: Option<u32>) -> Self {
        let caller = |_| Caller {
            limit: AdaptiveLimit::new(ceiling),
            in_flight: 0,
        };
        Self {
            callers: (0..callers).map(caller).collect(),
            rng: Rng::with_seed(seed),
            now: Tick::START,
            events: BinaryHeap::from([Reverse((Tick::START, Event::Arrival))]),
            calls: Vec::new(),
            backlog: VecDeque::new(),
            busy: 0,
        }
    }

    fn limit(&self) -> u32 {
        self.callers[0].limit.limit()
    }

    fn schedule(&mut self, seconds: f64, event: Event) {
        let at = self.now + Duration::from_secs_f64(seconds);
        self.events.push(Reverse((at, event)));
    }

    fn admit(&mut self, conditions: Conditions) -> bool {
        let index = self.rng.usize(..self.callers.len());
        let caller = &mut self.callers[index];
        if caller.in_flight >= caller.limit.limit() {
            caller.limit.record_refusal();
            return false;
        }
        let call = self.calls.len();
        self.calls.push(Some((index, self.now)));
        caller.in_flight += 1;
        self.schedule(conditions.timeout, Event::Timeout(call));
        if self.rng.f64() >= conditions.hanging {
            self.backlog.push_back(call);
        }
        true
    }

    fn end(&mut self, call: usize, ending: Ending) -> Option<f64> {
        let (index, began_at) = self.calls[call].take()?;
        let latency = self.now.since(began_at);
        let caller = &mut self.callers[index];
        caller
            .limit
            .record(latency, ending, caller.in_flight, self.now);
        caller.in_flight -= 1;
        Some(latency.as_secs_f64())
    }

    fn assign_workers(&mut self, conditions: Conditions) {
        while self.busy < conditions.workers
            && let Some(call) = self.backlog.pop_front()
        {
            let mut work = conditions.work * (0.5 + self.rng.f64());
            if self.rng.u8(..10) == 0 {
                work *= conditions.slow_factor;
            }
            self.busy += 1;
            self.schedule(work, Event::WorkDone(call));
        }
    }

    fn run(&mut self, seconds: u64, conditions: Conditions) -> Figures {
        let until = self.now + Duration::from_secs(seconds);
        let (mut arrived, mut refused) = (0.0, 0.0);
        let mut latencies = Vec::new();
        while self.now < until {
            let Reverse((now, event)) = self.events.pop().unwrap();
            self.now = now;
            match event {
                Event::Arrival => {
                    arrived += 1.0;
                    refused += f64::from(!self.admit(conditions));
                    let gap = -(1.0 - self.rng.f64()).ln() / conditions.per_second;
                    self.schedule(gap, Event::Arrival);
                }
                Event::WorkDone(call) => {
                    self.busy -= 1;
                    latencies.extend(self.end(call, Ending::Answered));
                }
                Event::Timeout(call) => _ = self.end(call, Ending::TimedOut),
            }
            self.assign_workers(conditions);
        }
        let capacity = conditions.workers as f64 / conditions.mean_work() * seconds as f64;
        let answered = latencies.len() as f64;
        Figures {
            goodput: answered / capacity.min(arrived * (1.0 - conditions.hanging)),
            refused: refused / arrived,
            slowdown: latencies.iter().sum::<f64>() / answered / conditions.mean_work(),
        }
    }

    /// Allows the limit 10 s to find the pool's capacity, and checks the time that follows.
    #[track_caller]
    fn keeps_up(&mut self, seconds: u64, conditions: Conditions) {
        self.run(10, conditions);
        let figures = self.run(seconds, conditions);
        assert!(
            figures.goodput > 0.9 && figures.slowdown < 2.0,
            "{figures:?}"
        );
    }
}

/// Returns pools that have had calm traffic for a while.
fn warm_pools(calm: Conditions) -> impl Iterator<Item = Pool> {
    SEEDS.map(move |seed| {
        let mut pool = Pool::new(seed, None);
        pool.run(10, calm);
        pool
    })
}

#[test]
fn a_healthy_service_is_refused_nothing() {
    let mixed = Conditions {
        work: 0.002,
        slow_factor: 100.0,
        ..CALM
    };
    let quiet = Conditions {
        per_second: 5.0,
        ..mixed
    };
    let busy = Conditions {
        per_second: 640.0,
        ..CALM
    };
    for conditions in [CALM, mixed, quiet, busy] {
        for seed in SEEDS {
            assert_eq!(Pool::new(seed, None).run(120, conditions).refused, 0.0);
        }
    }
}

#[test]
fn it_follows_a_capacity_that_halves_and_returns() {
    for mut pool in warm_pools(CALM) {
        for workers in [16, 8, 16] {
            pool.keeps_up(
                10,
                Conditions {
                    workers,
                    ..OVERLOAD
                },
            );
        }
        pool.run(10, CALM);
        assert_eq!(pool.limit(), FIRST_LIMIT);
    }
}

#[test]
fn it_does_not_drift_upwards_under_long_overload() {
    for mut pool in warm_pools(CALM) {
        for _ in 0..10 {
            pool.keeps_up(20, OVERLOAD);
        }
    }
}

#[test]
fn it_does_not_drift_upwards_when_many_callers_share_the_pool() {
    let calm = Conditions {
        workers: 80,
        work: 0.05,
        per_second: 800.0,
        ..CALM
    };
    for seed in SEEDS {
        let mut pool = Pool::shared_by(8, seed, None);
        pool.run(10, calm);
        let overload = Conditions {
            per_second: 4800.0,
            ..calm
        };
        pool.run(20, overload);
        for _ in 0..3 {
            let figures = pool.run(40, overload);
            assert!(
                figures.goodput > 0.9 && figures.slowdown < 2.5,
                "{figures:?}"
            );
        }
    }
}

#[test]
fn a_queue_that_grows_slowly_does_not_become_the_baseline() {
    let barely_too_much = Conditions {
        per_second: 816.0,
        ..CALM
    };
    for mut pool in warm_pools(CALM) {
        pool.run(120, barely_too_much);
        let figures = pool.run(60, barely_too_much);
        assert!(
            figures.goodput > 0.9 && figures.slowdown < 2.5,
            "{figures:?}"
        );
    }
}

#[test]
fn it_finds_the_baseline_if_it_starts_under_overload() {
    for seed in SEEDS {
        for ceiling in [None, Some(100), Some(1000)] {
            Pool::new(seed, ceiling).keeps_up(10, OVERLOAD);
        }
    }
}

#[test]
fn a_mix_of_fast_and_slow_calls_does_not_make_it_collapse() {
    let mixed = Conditions {
        work: 0.002,
        slow_factor: 100.0,
        ..CALM
    };
    for mut pool in warm_pools(mixed) {
        pool.keeps_up(
            120,
            Conditions {
                per_second: 2400.0,
                ..mixed
            },
        );
    }
}

#[test]
fn it_does_not_stay_low_when_the_work_has_become_slower_for_good() {
    let roomy = Conditions {
        workers: 1000,
        ..CALM
    };
    for mut pool in warm_pools(roomy) {
        let slower = Conditions { work: 0.1, ..roomy };
        let figures = pool.run(10, slower);
        assert!(figures.refused < 0.05, "{figures:?}");
        assert_eq!(pool.run(20, slower).refused, 0.0);
    }
    for mut pool in warm_pools(CALM) {
        pool.keeps_up(10, OVERLOAD);
        pool.keeps_up(
            20,
            Conditions {
                work: 0.06,
                ..OVERLOAD
            },
        );
        pool.keeps_up(20, OVERLOAD);
    }
}

#[test]
fn it_keeps_latency_below_a_tight_timeout() {
    let tight = Conditions {
        timeout: 0.035,
        ..CALM
    };
    for mut pool in warm_pools(tight) {
        let overload = Conditions {
            per_second: 2400.0,
            ..tight
        };
        pool.run(10, overload);
        let figures = pool.run(30, overload);
        assert!(figures.goodput > 0.85, "{figures:?}");
    }
}

#[test]
fn it_falls_while_everything_hangs_and_rises_afterwards() {
    for mut pool in warm_pools(CALM) {
        pool.run(
            30,
            Conditions {
                hanging: 1.0,
                ..CALM
            },
        );
        assert_eq!(pool.limit(), MIN_LIMIT);
        pool.keeps_up(10, CALM);
    }
}

#[test]
fn it_does_not_stay_low_if_the_work_is_a_little_slower_after_an_outage() {
    let roomy = Conditions {
        workers: 1000,
        per_second: 270.0,
        ..CALM
    };
    for work in [0.026, 0.03, 0.036] {
        for mut pool in warm_pools(roomy) {
            pool.run(
                30,
                Conditions {
                    hanging: 1.0,
                    ..roomy
                },
            );
            pool.run(40, Conditions { work, ..roomy });
            let figures = pool.run(20, Conditions { work, ..roomy });
            assert!(figures.refused < 0.005, "{work} {figures:?}");
        }
    }
}

#[test]
fn timeouts_that_load_does_not_cause_do_not_keep_it_low() {
    let one_bad_host = Conditions {
        hanging: 0.1,
        ..CALM
    };
    for mut pool in warm_pools(CALM) {
        pool.run(30, one_bad_host);
        assert!(pool.run(30, one_bad_host).refused < 0.01);
    }
}

#[test]
fn it_grows_past_its_first_limit_but_never_past_a_ceiling() {
    let wide = Conditions {
        workers: 1000,
        work: 0.2,
        ..OVERLOAD
    };
    let mut free = Pool::new(0, None);
    free.run(10, wide);
    assert_eq!(free.run(10, wide).refused, 0.0);

    let mut capped = Pool::new(0, Some(50));
    for _ in 0..30 {
        capped.run(1, wide);
        assert!(capped.limit() <= 50);
    }
    let mut slot = Some(free.callers.remove(0).limit);
    AdaptiveLimit::reconfigure(&mut slot, true, Some(2), free.now);
    let moved = slot.unwrap().status().last_move.unwrap();
    assert_eq!(
        (moved.to, &*moved.why),
        (2, "the policy changed max_concurrent")
    );
}

#[test]
fn whatever_calls_do_it_stays_between_its_floor_and_its_ceiling() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..200 {
        let ceiling = rng.u32(1..100);
        let mut limit = AdaptiveLimit::new(Some(ceiling));
        let mut now = Tick::START;
        for _ in 0..20 {
            let slowest = 10u64.pow(rng.u32(0..8));
            let ending = [Ending::Answered, Ending::TimedOut, Ending::Failed][rng.usize(..3)];
            let is_full = rng.bool();
            limit.set_probe_phase(ProbePhase::of(fusebox_shared::Time(rng.i64(..)), now), now);
            for _ in 0..rng.u32(..100) {
                now = now + Duration::from_micros(rng.u64(..slowest));
                if is_full {
                    limit.record_refusal();
                }
                limit.record(
                    Duration::from_micros(rng.u64(..slowest)),
                    ending,
                    rng.u32(1..200),
                    now,
                );
                assert!((MIN_LIMIT.min(ceiling)..=ceiling).contains(&limit.limit()));
            }
        }
    }
}
