//! These tests drive calls and admission with random outcomes, cancellations and policy changes,
//! and check that no permit leaks and no limit is exceeded.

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

// These are the most that any version below allows, for the budget and for the rate limit.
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
        // A route that shares every mechanism must keep all of the dependency's limits too.
        if has[1] {
            fields["routes"] = json!([{ "name": "r", "match": "/r", "timeout": "250ms" }]);
        }
        let (mut policy, _) = Policy::from_document(&json!({ "service": "s", "dependencies": { "d": fields } })).unwrap();
        Arc::new(policy.dependencies.remove("d").unwrap())
    })
}

#[derive(Clone, Debug)]
enum Action {
    Begin {
        needs_upload: bool,
    },
    Pass(u64),
    /// Moves one call on. A request in flight ends with this outcome, and any other call is polled.
    /// `Cancelled` closes the call.
    Advance(usize, Outcome),
    /// Polls one call, which may start its hedge or time it out.
    Poll(usize),
    Reconfigure(Arc<Dependency>),
}

fn action() -> impl Strategy<Value = Action> {
    use Outcome::*;
    let outcomes = select(vec![
        Success,
        Success,
        Business,
        Status(503),
        Timeout,
        Connect,
        Cancelled,
    ]);
    prop_oneof![
        6 => prop::bool::weighted(0.1).prop_map(|needs_upload| Action::Begin { needs_upload }),
        3 => (0..150u64).prop_map(Action::Pass),
        10 => (any::<usize>(), outcomes).prop_map(|(which, outcome)| Action::Advance(which, outcome)),
        4 => any::<usize>().prop_map(Action::Poll),
        1 => version().prop_map(Action::Reconfigure),
    ]
}

/// A call's id, which is also its waker.
#[derive(Clone, Copy)]
struct CallId(usize);

impl Host for CallId {
    type Waker = usize;

    fn waker(&mut self) -> usize {
        self.0
    }

    fn random(&mut self) -> f64 {
        0.5
    }
}

struct Call {
    id: CallId,
    execution: Execution,
    in_flight: Vec<Leg>,
    is_uploading: bool,
}

/// A host that keeps its own count of the permits that it holds.
struct Driver {
    state: DependencyState<usize>,
    now: Tick,
    calls: Vec<Call>,
    /// The calls that the bulkhead has promoted, and that have not been polled since.
    woken: BTreeSet<usize>,
    last_id: usize,
}

impl Driver {
    fn poll(&mut self, mut call: Call) {
        let was_queued = call.execution.is_queued();
        let was_woken = self.woken.remove(&call.id.0);
        let step = call.execution.poll(&mut self.state, self.now, &mut call.id);
        let goes_on = matches!(step, Step::Send { .. } | Step::ReadBody { .. });
        assert!(
            !(was_queued && goes_on) || was_woken,
            "it left the queue without a permit"
        );
        self.follow(call, step);
    }

    fn follow(&mut self, mut call: Call, step: Step) {
        call.is_uploading = matches!(step, Step::ReadBody { .. });
        match step {
            Step::Send { leg, attempt, .. } => {
                assert!(attempt <= 3);
                call.in_flight.push(leg);
            }
            Step::Cancel { leg, .. } => {
                call.in_flight.retain(|other| *other != leg);
                return self.poll(call);
            }
            Step::Wait { .. } | Step::ReadBody { .. } => {}
            Step::Succeeded | Step::Failed(_) => return self.close(call),
        }
        self.calls.push(call);
    }

    fn close(&mut self, mut call: Call) {
        self.woken.remove(&call.id.0);
        call.execution
            .close(&mut self.state, self.now, &mut call.id);
        assert!(!call.execution.holds_permits());
    }

    fn advance(&mut self, mut call: Call, outcome: Outcome) {
        let Self { state, now, .. } = self;
        if outcome == Outcome::Cancelled {
            self.close(call);
        } else if call.is_uploading {
            let step = call.execution.finish_upload(true, state, *now);
            self.follow(call, step);
        } else if let Some(leg) = call.in_flight.pop() {
            let step =
                call.execution
                    .complete(leg, outcome, Duration::ZERO, state, *now, &mut call.id);
            self.follow(call, step);
        } else {
            self.poll(call);
        }
    }

    fn perform(&mut self, action: Action) {
        let (before, _) = self.state.load();
        match action {
            Action::Begin { needs_upload } => {
                let deadline = self.now + Duration::from_millis(700);
                let path = ["/r", "/other"][self.last_id % 2];
                let options = CallOptions {
                    assignment: self.state.assign(Some(("GET", path)), None),
                    deadline,
                    needs_upload,
                    ..CallOptions::default()
                };
                let execution = Execution::begin(&mut self.state, options, self.now);
                self.last_id += 1;
                self.poll(Call {
                    id: CallId(self.last_id),
                    execution,
                    in_flight: Vec::new(),
                    is_uploading: false,
                });
            }
            Action::Pass(millis) => self.now = self.now + Duration::from_millis(millis),
            Action::Reconfigure(version) => {
                let stays_open = self.state.breaker_state(Assignment::default())
                    == Some(BreakerState::Open)
                    && version.breaker.is_some();
                self.state
                    .reconfigure(version, Overrides::default(), self.now);
                assert!(
                    !stays_open
                        || self.state.breaker_state(Assignment::default())
                            == Some(BreakerState::Open)
                );
            }
            _ if self.calls.is_empty() => {}
            Action::Advance(which, outcome) => {
                let call = self.calls.remove(which % self.calls.len());
                self.advance(call, outcome);
            }
            Action::Poll(which) => {
                let call = self.calls.remove(which % self.calls.len());
                self.poll(call);
            }
        }
        while let Some(id) = self.state.next_to_wake() {
            self.woken.insert(id);
        }
        self.check_limits(before);
    }

    fn check_limits(&self, in_flight_before: u32) {
        let mut in_flight = 0;
        let mut queued = 0;
        for call in &self.calls {
            let is_woken = self.woken.contains(&call.id.0);
            in_flight += call.in_flight.len() as u32 + u32::from(call.is_uploading || is_woken);
            queued += usize::from(call.execution.is_queued() && !is_woken);
        }
        assert_eq!(self.state.load(), (in_flight, queued), "a permit leaked");
        let limit = self
            .state
            .settings()
            .bulkhead
            .as_ref()
            .and_then(|limits| limits.max_concurrent)
            .unwrap_or(u32::MAX);
        assert!(
            in_flight <= limit.max(in_flight_before) && queued <= 2,
            "the bulkhead overflowed"
        );
        assert!(
            queued == 0 || in_flight >= limit,
            "a call waits although there is a free permit"
        );

        let counts = self.state.counts();
        let seconds = self.now.since(Tick::START).as_secs_f64();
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
    fn no_permit_leaks_and_no_limit_or_budget_is_exceeded(
        first in version(),
        actions in prop::collection::vec(action(), 0..300),
    ) {
        let state = DependencyState::new(first, Overrides::default(), Tick::START);
        let mut driver = Driver { state, now: Tick::START, calls: Vec::new(), woken: BTreeSet::new(), last_id: 0 };
        for action in actions {
            driver.perform(action);
        }
        while !driver.calls.is_empty() {
            driver.perform(Action::Advance(0, Outcome::Cancelled));
        }
        let counts = driver.state.counts();
        let ended = counts.sum(Counter::FAILURES) + counts.sum(&[Counter::Successes, Counter::BusinessErrors, Counter::Cancelled]);
        prop_assert_eq!(counts[Counter::Attempts], ended);

        // A breaker that had lost a probe's permit would let too few through, or never close.
        let settings = Dependency { bulkhead: None, ..Dependency::clone(driver.state.settings()) };
        let probes = settings.breaker.as_ref().map_or(0, |breaker| breaker.probes as usize);
        let was = driver.state.breaker_state(Assignment::default());
        driver.perform(Action::Reconfigure(Arc::new(settings)));
        driver.perform(Action::Pass(10_000));
        for _ in 0..5 {
            driver.perform(Action::Begin { needs_upload: false });
        }
        match was {
            Some(BreakerState::Open) => prop_assert_eq!(driver.calls.len(), probes),
            Some(BreakerState::HalfOpen) => {
                prop_assert!((1..=probes).contains(&driver.calls.len()));
                for _ in 0..probes {
                    driver.perform(Action::Advance(0, Outcome::Success));
                }
                prop_assert_ne!(driver.state.breaker_state(Assignment::default()), Some(BreakerState::HalfOpen));
            }
            _ => prop_assert_eq!(driver.calls.len(), 5),
        }
    }

    #[test]
    fn admission_keeps_its_limit_and_serves_every_priority_in_any_flood(
        most in 4..60u32,
        mut flood in prop::collection::vec(select(Priority::ALL), 100..200),
    ) {
        let mut admission = AdmissionController::default();
        admission.reconfigure(Inbound { max_concurrent: Some(most), ..Inbound::default() }, &[].into(), None, Tick::START);
        flood.sort();
        let mut served = BTreeSet::new();
        for _ in 0..4 {
            let admit = |&priority: &Priority| {
                let permit = admission.admit(AdmissionRequest { priority, cost: 1, key: None, allowed: None }, Tick::START).ok()?;
                served.insert(priority);
                Some(permit)
            };
            let permits: Vec<_> = flood.iter().filter_map(admit).collect();
            prop_assert!(permits.len() <= most as usize);
            for permit in permits {
                admission.finish(permit, Served::Full, Tick::START);
            }
        }
        prop_assert_eq!(served, flood.into_iter().collect());
    }
}

pub(crate) fn request(priority: Priority) -> AdmissionRequest {
    AdmissionRequest {
        priority,
        cost: 1,
        key: None,
        allowed: None,
    }
}

#[test]
fn an_adaptive_limit_refuses_a_priority_only_for_those_that_are_at_least_as_important() {
    let mut admission = AdmissionController::default();
    let settings = Inbound {
        adaptive: true,
        ..Inbound::default()
    };
    admission.reconfigure(settings, &[].into(), None, Tick::START);
    let mut admitted = |priority, is_stream| {
        let admit = |_: &u32| {
            admission
                .admit_within(None, is_stream, request(priority), Tick::START)
                .is_ok()
        };
        (0..400).filter(admit).count()
    };

    assert_eq!(admitted(Priority::P1, true), 400, "streams do not fill it");
    assert_eq!(admitted(Priority::P2, false), 200);
    assert_eq!(admitted(Priority::P3, false), 10, "it keeps its reserve");
    assert_eq!(admitted(Priority::P0, false), 300, "it has 100 passes");
    assert_eq!(admitted(Priority::P1, false), 10);
}
