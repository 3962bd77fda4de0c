//! An agent's reports go through the real intake and ledger, on a clock that the test moves.

use std::sync::Arc;

use fusebox_history::{DAY, STEP};
use fusebox_shared::{
    Name, Time,
    api::{AtExpiry, Override, PolicyFile},
    lever::OverrideKind::{self, *},
    policy,
    switch::Percent,
};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::judge;
use crate::{
    change::fusebox,
    delivery::AgentId,
    services::{Current, Edition, ServiceId},
    telemetry::{Watch, intake},
};

const MINUTE: u64 = 12;
const REQUESTS: u64 = 100;

/// What became of the 100 requests of one report. `bad` is as the SLO judges them.
#[derive(Clone, Copy, Default)]
struct Beat {
    bad: u64,
    refusals: u64,
    degraded: u64,
    shed: u64,
    rejected: u64,
    skipped: u64,
}

struct Service {
    watch: Watch,
    current: Current,
    beats: u64,
    totals: Beat,
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn bad(count: u64) -> Beat {
    Beat { bad: count, ..Beat::default() }
}

/// An override of this kind spoils `count` requests.
fn spoiled(kind: OverrideKind, count: u64) -> Beat {
    match kind {
        Brownout | Kill => Beat { refusals: count, ..bad(count) },
        Shed => Beat { shed: count, ..bad(count) },
        ForceOpen => Beat { rejected: count, ..bad(count) },
        StopRetries => Beat { skipped: count, ..bad(count) },
        ForceClosed => bad(0),
    }
}

impl Service {
    fn new(slo: &str, db: &str) -> Self {
        let text = format!(
            "service: a\ndependencies: {{ db: {{ timeout: 1s{db} }} }}\nslos: {{ up: {{ target: 99.9%{slo} }} }}"
        );
        let written = policy::parse_files(&[PolicyFile { name: String::new(), text }]).unwrap().remove(0);
        let mut current =
            Current::before_the_first(ServiceId { environment: Name::production(), name: name("a") });
        current.policy = Some(Arc::new(Edition { version: 1, written }));
        let mut service = Self { watch: Watch::default(), current, beats: 0, totals: Beat::default() };
        service.serve(2 * MINUTE + 5, bad(0));
        service
    }

    fn now(&self) -> Time {
        Time(20_000 * DAY + self.beats.cast_signed() * STEP + 1700)
    }

    fn engage(&mut self, kind: OverrideKind) {
        let now = self.now();
        self.current.overrides.push(Override {
            id: kind.to_string(),
            version: 1,
            environment: Name::production(),
            service: name("a"),
            kind,
            target: name("db"),
            percent: Percent::ALL,
            source: fusebox(),
            reason: "A test".into(),
            engaged_at: now,
            until: now,
            at_expiry: AtExpiry::Release,
            overdue: false,
            release_at: None,
            revision: 1,
        });
    }

    fn serve(&mut self, beats: u64, each: Beat) {
        for _ in 0..beats {
            self.beats += 1;
            self.totals = Beat {
                bad: self.totals.bad + each.bad,
                refusals: self.totals.refusals + each.refusals,
                degraded: self.totals.degraded + each.degraded,
                shed: self.totals.shed + each.shed,
                rejected: self.totals.rejected + each.rejected,
                skipped: self.totals.skipped + each.skipped,
            };
            let Beat { bad, refusals, degraded, shed, rejected, skipped } = self.totals;
            let all = REQUESTS * self.beats;
            let counts = json!({ "calls": all, "rejected_by_breaker": rejected, "retries_skipped_for_override": skipped });
            let status = json!({
                "boot": "b", "sequence": self.beats, "uptime_ms": self.beats * 5000, "agent_version": "1",
                "origin": "server",
                "switches": { "db": { "percent": 100, "evaluations": all, "degraded": refusals } },
                "dependencies": { "db": { "counts": counts } },
                "inbound": {
                    "keyed": false, "served": { "degraded": degraded, "shed": shed }, "shed": {},
                    "slos": { "up": { "all": all, "part": bad } },
                },
            });
            let agent = AgentId { name: name("one"), boot: name("b") };
            self.watch.hear(intake::reading(&agent, &serde_json::from_value(status).unwrap(), self.now()));
            self.watch.settle(&self.current, self.now());
        }
    }

    /// The service must be paging, or the answer would say nothing.
    #[track_caller]
    fn is_held(&self) -> bool {
        assert!(self.watch.assessment().slos[0].is_paging());
        judge(&self.watch, &self.current, |_| true)
    }
}

const PROTECTIVE: [OverrideKind; 5] = [Brownout, Kill, Shed, ForceOpen, StopRetries];

#[test]
fn other_trouble_holds_every_kind_until_it_would_no_longer_page() {
    for kind in PROTECTIVE {
        let mut service = Service::new("", "");
        service.engage(kind);
        service.serve(MINUTE, Beat { bad: 30, ..spoiled(kind, 20) });
        assert!(service.is_held(), "{kind}");

        service.serve(30 * MINUTE, spoiled(kind, 20));
        assert!(!service.is_held(), "{kind}");
    }
}

#[test]
fn a_degraded_answer_is_excused_only_where_the_slo_calls_it_bad() {
    let mut strict = Service::new(", degraded: bad", "");
    strict.engage(Brownout);
    strict.serve(MINUTE, Beat { degraded: 50, ..spoiled(Brownout, 50) });
    assert!(!strict.is_held());

    // Half the requests are degraded, and a tenth of each half fail for another cause.
    let mut usual = Service::new("", "");
    usual.engage(Brownout);
    usual.serve(MINUTE, Beat { refusals: 50, degraded: 45, ..bad(10) });
    assert!(usual.is_held());
}

#[test]
fn harmless_refusals_do_not_cancel_the_failures_before_them() {
    let mut service = Service::new("", "");
    service.serve(MINUTE, bad(20));
    service.engage(Kill);
    service.serve(MINUTE, Beat { refusals: 100, ..bad(0) });
    assert!(service.is_held());
}

#[test]
fn an_earlier_use_does_not_hold_the_next() {
    for kind in PROTECTIVE {
        let mut service = Service::new("", "");
        service.serve(MINUTE, spoiled(kind, 20));
        service.serve(MINUTE, bad(0));
        service.engage(kind);
        service.serve(MINUTE, spoiled(kind, 20));
        assert!(!service.is_held(), "{kind}");
    }
}

#[test]
fn what_cannot_be_told_apart_holds_nothing() {
    let mut unseen = Service::new("", "");
    unseen.engage(Kill);
    unseen.serve(MINUTE, bad(100));
    assert!(!unseen.is_held());

    let mut unchecked = Service::new("", "");
    unchecked.engage(Kill);
    unchecked.serve(MINUTE, Beat { refusals: 1, ..bad(20) });
    assert!(unchecked.is_held() && !judge(&unchecked.watch, &unchecked.current, |_| false));

    let mut hedged = Service::new("", ", idempotent: true, hedge: { after: 50ms }");
    hedged.engage(StopRetries);
    hedged.serve(MINUTE, bad(20));
    assert!(!hedged.is_held());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 24, ..Default::default() })]

    #[test]
    fn overrides_never_hold_themselves_or_each_other(
        turns in prop::collection::vec((0..PROTECTIVE.len(), 5..=100u64, MINUTE..15 * MINUTE), 1..5),
    ) {
        let mut service = Service::new("", "");
        for (kind, count, beats) in turns {
            service.engage(PROTECTIVE[kind]);
            service.serve(beats, spoiled(PROTECTIVE[kind], count));
            prop_assert!(!service.is_held());
        }
    }
}
