//! Tests which alerts hold overrides. An agent's reports go through the real telemetry, on a clock
//! that the test moves.

use std::sync::Arc;

use fusebox_api::{AtExpiry, Override};
use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::{OverrideKind, OverrideKind::*},
    policy,
    policy::PolicyFile,
    switch::Percent,
};
use fusebox_telemetry::{DAY, STEP, service_telemetry::ServiceTelemetry, sources::agent};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::json;

use super::{is_too_early_to_judge, judge};
use crate::{
    audit::system_source,
    ids::{AgentId, ServiceId},
    model::service_revision::{PolicyVersion, ServiceRevision},
};

/// The number of reports in a minute.
const MINUTE: u64 = 12;
const REQUESTS: u64 = 100;

/// What became of the 100 requests of one report. `bad` is as the SLO judges them.
#[derive(Clone, Copy, Default)]
struct Report {
    bad: u64,
    refusals: u64,
    degraded: u64,
    shed: u64,
    rejected: u64,
    skipped: u64,
    /// Calls to another dependency that failed.
    failed: u64,
    /// Attempts at that dependency that failed, and were retried with success.
    retried: u64,
}

struct Service {
    telemetry: ServiceTelemetry,
    current: ServiceRevision,
    reports: u64,
    totals: Report,
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

fn bad(count: u64) -> Report {
    Report {
        bad: count,
        ..Report::default()
    }
}

/// This many requests fail because a dependency does.
fn outage(count: u64) -> Report {
    Report {
        failed: count,
        ..bad(count)
    }
}

/// An override of this kind spoils `count` requests.
fn spoiled(kind: OverrideKind, count: u64) -> Report {
    match kind {
        Brownout | Kill => Report {
            refusals: count,
            ..bad(count)
        },
        Shed => Report {
            shed: count,
            ..bad(count)
        },
        ForceOpen => Report {
            rejected: count,
            ..bad(count)
        },
        StopRetries => Report {
            skipped: count,
            ..bad(count)
        },
        ForceClosed => bad(0),
    }
}

impl Service {
    fn new(slo: &str, db: &str) -> Self {
        let text = format!(
            "service: a\ndependencies: {{ db: {{ timeout: 1s{db} }} }}\nslos: {{ up: {{ target: 99.9%{slo} }} }}"
        );
        let written = policy::parse_files(&[PolicyFile {
            name: String::new(),
            text,
        }])
        .unwrap()
        .remove(0);
        let mut current = ServiceRevision::empty(ServiceId {
            environment: Name::production(),
            name: name("a"),
        });
        current.policy = Some(Arc::new(PolicyVersion {
            version: 1,
            written,
        }));
        let mut service = Self {
            telemetry: ServiceTelemetry::default(),
            current,
            reports: 0,
            totals: Report::default(),
        };
        service.serve(2 * MINUTE + 5, bad(0));
        service
    }

    fn now(&self) -> Time {
        Time(20_000 * DAY + self.reports.cast_signed() * STEP + 1700)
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
            audience: Audience::default(),
            source: system_source(),
            reason: "A test".into(),
            engaged_at: now,
            until: now,
            at_expiry: AtExpiry::Release,
            overdue: false,
            release_at: None,
            revision: 1,
        });
    }

    fn serve(&mut self, reports: u64, each: Report) {
        for _ in 0..reports {
            self.reports += 1;
            self.totals = Report {
                bad: self.totals.bad + each.bad,
                refusals: self.totals.refusals + each.refusals,
                degraded: self.totals.degraded + each.degraded,
                shed: self.totals.shed + each.shed,
                rejected: self.totals.rejected + each.rejected,
                skipped: self.totals.skipped + each.skipped,
                failed: self.totals.failed + each.failed,
                retried: self.totals.retried + each.retried,
            };
            let Report {
                bad,
                refusals,
                degraded,
                shed,
                rejected,
                skipped,
                failed,
                retried,
            } = self.totals;
            let all = REQUESTS * self.reports;
            let counts = json!({
                "calls": all, "rejected_by_breaker": rejected,
                "server_errors": skipped, "retries_skipped_for_override": skipped,
            });
            let other =
                json!({ "calls": all, "server_errors": failed + retried, "retries": retried });
            let status = json!({
                "boot": "b", "sequence": self.reports, "uptime_ms": self.reports * 5000, "agent_version": "1",
                "origin": "server",
                "switches": { "db": { "percent": 100, "evaluations": all, "degraded": refusals } },
                "dependencies": { "db": { "counts": counts }, "stock": { "counts": other } },
            "slices": { "db.charge": { "counts": counts } },
                "inbound": {
                    "keyed": false, "served": { "degraded": degraded, "shed": shed }, "shed": {},
                    "slos": { "up": { "all": all, "part": bad } },
                },
            });
            let agent = AgentId {
                name: name("one"),
                boot: name("b"),
            };
            self.telemetry.ingest(agent::reading(
                (&agent).into(),
                &serde_json::from_value(status).unwrap(),
                self.now(),
            ));
            self.telemetry.aggregate(self.current.info(), self.now());
        }
    }

    /// The service must be paging, or the answer would say nothing.
    #[track_caller]
    fn is_held(&self) -> bool {
        assert!(self.telemetry.assessment().slos[0].is_paging());
        judge(&self.telemetry, &self.current)
    }
}

const PROTECTIVE: [OverrideKind; 5] = [Brownout, Kill, Shed, ForceOpen, StopRetries];

#[test]
fn other_trouble_holds_every_kind_until_it_would_no_longer_page() {
    for kind in PROTECTIVE {
        let mut service = Service::new("", "");
        service.serve(3 * MINUTE, outage(10));
        service.engage(kind);
        service.serve(
            40 * MINUTE,
            Report {
                bad: 30,
                failed: 10,
                ..spoiled(kind, 20)
            },
        );
        assert!(service.is_held(), "{kind}");

        service.serve(30 * MINUTE, spoiled(kind, 20));
        assert!(!service.is_held(), "{kind}");
    }
}

#[test]
fn an_alert_that_has_just_begun_is_judged_once_its_requests_can_be_counted() {
    let mut service = Service::new("", "");
    let is_too_early =
        |service: &Service| is_too_early_to_judge(&service.telemetry, &service.current);
    service.engage(Shed);
    assert!(!is_too_early(&service));

    service.serve(1, outage(22));
    assert!(is_too_early(&service) && !service.is_held());

    service.serve(1, outage(22));
    assert!(!is_too_early(&service) && service.is_held());
}

#[test]
fn an_outage_holds_an_override_that_was_engaged_hours_ago() {
    let mut service = Service::new("", "");
    service.serve(15 * MINUTE, outage(10));
    service.engage(Brownout);
    service.serve(150 * MINUTE, outage(10));
    assert!(service.is_held());
}

#[test]
fn one_refusal_that_spoils_many_requests_holds_nothing() {
    for kind in [Brownout, Kill, ForceOpen, StopRetries] {
        let reused = Report {
            bad: 50,
            ..spoiled(kind, 1)
        };

        // Calls to another dependency have always failed, and have harmed no request.
        let mut healthy = Service::new("", "");
        healthy.serve(
            5 * MINUTE,
            Report {
                failed: 10,
                ..bad(0)
            },
        );
        healthy.engage(kind);
        healthy.serve(
            MINUTE,
            Report {
                failed: 10,
                ..reused
            },
        );
        assert!(!healthy.is_held(), "{kind}");

        let mut recovered = Service::new("", "");
        recovered.serve(3 * MINUTE, outage(10));
        recovered.engage(kind);
        recovered.serve(
            31 * MINUTE,
            Report {
                retried: 10,
                ..reused
            },
        );
        assert!(!recovered.is_held(), "{kind}");

        let mut again = Service::new("", "");
        again.serve(2 * MINUTE, reused);
        again.engage(kind);
        again.serve(MINUTE, reused);
        assert!(!again.is_held(), "{kind}");
    }
}

#[test]
fn degraded_requests_do_not_excuse_a_brownout_that_fails_others() {
    let mut service = Service::new("", "");
    service.serve(3 * MINUTE, outage(10));
    service.engage(Brownout);
    service.serve(
        31 * MINUTE,
        Report {
            degraded: 50,
            ..spoiled(Brownout, 20)
        },
    );
    assert!(!service.is_held());
}

#[test]
fn a_degraded_answer_is_excused_only_where_the_slo_calls_it_bad() {
    let mut strict = Service::new(", degraded: bad", "");
    strict.engage(Brownout);
    strict.serve(
        MINUTE,
        Report {
            degraded: 50,
            ..spoiled(Brownout, 50)
        },
    );
    assert!(!strict.is_held());

    // Half the requests are degraded, and a tenth of each half fail for another cause.
    let mut usual = Service::new("", "");
    usual.serve(3 * MINUTE, outage(10));
    usual.engage(Brownout);
    usual.serve(
        40 * MINUTE,
        Report {
            refusals: 50,
            degraded: 45,
            ..outage(10)
        },
    );
    assert!(usual.is_held());
}

#[test]
fn harmless_refusals_do_not_cancel_the_failures_before_them() {
    let mut service = Service::new("", "");
    service.serve(MINUTE, bad(20));
    service.engage(Kill);
    service.serve(
        MINUTE,
        Report {
            refusals: 100,
            ..bad(0)
        },
    );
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

    let mut hedged = Service::new("", ", idempotent: true, hedge: { after: 50ms }");
    hedged.serve(3 * MINUTE, outage(10));
    hedged.engage(StopRetries);
    hedged.serve(31 * MINUTE, outage(20));
    assert!(!hedged.is_held());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 24, ..Default::default() })]

    #[test]
    fn overrides_never_hold_themselves_or_each_other(
        turns in prop::collection::vec((0..PROTECTIVE.len(), 5..=100u64, MINUTE..15 * MINUTE), 1..5),
    ) {
        let mut service = Service::new("", "");
        for (kind, count, reports) in turns {
            service.engage(PROTECTIVE[kind]);
            service.serve(reports, spoiled(PROTECTIVE[kind], count));
            prop_assert!(!service.is_held());
        }
    }
}

#[test]
fn an_override_on_a_route_accounts_once_for_what_the_route_refuses() {
    let engaged = |kind: OverrideKind, targets: &[&str]| {
        let routes = ", routes: [{ name: charge, match: /charge, idempotent: true, hedge: { after: 50ms } }]";
        let mut service = Service::new("", routes);
        service.serve(3 * MINUTE, outage(10));
        for target in targets {
            service.engage(kind);
            service.current.overrides.last_mut().unwrap().target = name(target);
        }
        service
    };

    let mut alone = engaged(ForceOpen, &["db.charge"]);
    alone.serve(31 * MINUTE, spoiled(ForceOpen, 20));
    assert!(!alone.is_held());

    // If the rejections were counted twice, they would hide the other failures.
    let mut both = engaged(ForceOpen, &["db", "db.charge"]);
    both.serve(
        40 * MINUTE,
        Report {
            bad: 30,
            failed: 10,
            ..spoiled(ForceOpen, 20)
        },
    );
    assert!(both.is_held());

    for target in ["db", "db.charge"] {
        let mut hedged = engaged(StopRetries, &[target]);
        hedged.serve(31 * MINUTE, outage(20));
        assert!(!hedged.is_held(), "{target}");
    }
}
