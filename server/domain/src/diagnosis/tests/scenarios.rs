//! Scenarios in the shop, each with the diagnosis that an operator should be given.

use fusebox_api::{LikelyCause, Remedy};
use fusebox_shared::control::OverrideKind::{Brownout, ForceOpen, Kill, Shed, StopRetries};

use super::shop::Shop;

const MODEL_TIMES_OUT: &str = "
    cart full=20 degraded=20 slow=12 ms=220
    cart>model calls=20 timeouts=12 rejected_by_breaker=8 fallbacks_for_timeout=20 ms=600
";
const MODEL_IS_SWITCHED_OFF: &str = "
    cart full=20 degraded=20 ms=30
    cart>model
    cart#extras evaluations=20 degraded=20
";
const DB_FAILS: &str = "
    web failed=40 ms=20
    web>cart calls=40 server_errors=40 ms=15
    cart failed=40 ms=12
    cart>price calls=40 server_errors=40 ms=6
    cart>bank
    price failed=40 ms=4
    price>db calls=40 server_errors=40 ms=2
";
const ORDERS_ARE_KILLED: &str = "
    web full=30 failed=10 ms=50
    web>cart calls=40 successes=30 server_errors=10 ms=45
    cart full=30 failed=10 ms=40
    cart>bank
    cart#orders evaluations=10 degraded=10
";
const BANK_IS_REJECTED: &str = "
    web full=30 failed=10 ms=50
    web>cart calls=40 successes=30 server_errors=10 ms=45
    cart full=30 failed=10 ms=40
    cart>bank calls=10 rejected_by_breaker=10
";
const BANK_FAILS: &str = "
    cart full=30 failed=10 ms=40
    cart>bank calls=10 server_errors=10 ms=5
";
const PRICE_TIMES_OUT: &str = "
    cart failed=40 ms=10
    cart>price calls=40 timeouts=40 ms=1
    price failed=40 ms=1
    price>db calls=40 cancelled=40
";
const STORM: &str = "
    cart full=4 failed=36 ms=900
    cart>price calls=40 successes=4 server_errors=36 ms=600
    price full=4 failed=36 ms=590
    price>db calls=40 retries=76 successes=4 timeouts=112 ms=200
";

const SLOW_FOR_THE_MODEL: &str =
    "failing_dependency | cart is slow because model is failing. | brownout extras in cart";
const RELIEVED: &str = "relieved | The switch is working: cart sends no calls to model, so whether it has recovered is unknown. | step down extras in cart";
const DB_IS_FAILING: &str =
    "failing_dependency | price, cart and web are failing because db is failing. | look at price";
const KILLED: &str = "override | cart and web are failing because ana engaged the kill switch orders in cart. | release orders in cart";

#[test]
fn each_steady_trouble_gets_its_cause_and_its_step() {
    let table: &[(&str, &[&str])] = &[
        ("", &[]),
        (MODEL_TIMES_OUT, &[SLOW_FOR_THE_MODEL]),
        (DB_FAILS, &[DB_IS_FAILING]),
        (
            "cart full=20 degraded=20 ms=30
             cart>model calls=20 server_errors=20 fallbacks_for_error=20 ms=2",
            &[
                "failing_dependency | cart is degraded because model is failing. | brownout extras in cart",
            ],
        ),
        (
            BANK_FAILS,
            &[
                "failing_dependency | cart is failing because bank is failing. | kill orders in cart",
            ],
        ),
        // Retries hide these failures from users, so a kill switch would only do harm.
        (
            "cart>bank calls=10 retries=3 successes=10 server_errors=3 ms=40",
            &["failing_dependency | bank is failing. | look at cart"],
        ),
        // One call in forty is no trouble for the dependency, but it burns the SLO at 25 times.
        (
            "cart full=39 failed=1 ms=50
             cart>price calls=40 successes=39 server_errors=1 ms=10
             price full=39 failed=1 ms=8",
            &["failing_dependency | cart is failing because price is failing. | look at price"],
        ),
        (
            "cart failed=40 ms=2
             cart>price calls=40 connect_errors=40
             price
             price>db",
            &[
                "failing_dependency | cart is failing because price cannot be reached. | look at price",
            ],
        ),
        // An answer of 429 is no failure to price itself, so it sees no trouble.
        (
            "cart full=20 failed=20 ms=20
             cart>price calls=40 successes=20 throttled=20 ms=8",
            &[
                "overload | cart is failing because price is overloaded. | brownout discounts in price",
            ],
        ),
        // No call fails, and price has no SLO of its own.
        (
            "cart full=40 slow=40 ms=240
             cart>price calls=40 successes=40 ms=200
             price full=40 ms=195
             price>db calls=40 successes=40 ms=190",
            &["failing_dependency | cart is slow because db is slow. | look at price"],
        ),
        // The bank hangs for longer than cart's callers wait.
        (
            "cart full=30 failed=10 ms=500
             cart>bank calls=10 cancelled=10",
            &["failing_dependency | cart is failing because bank is slow. | kill orders in cart"],
        ),
        // Calls that the deadline rejects say nothing about price.
        (
            "cart full=20 failed=20 ms=400
             cart>model calls=20 timeouts=20 fallbacks_for_timeout=20 ms=600
             cart>price calls=40 successes=20 rejected_by_deadline=20 ms=10",
            &[
                "failing_dependency | cart is failing because model is failing. | brownout extras in cart",
            ],
        ),
        (
            STORM,
            &[
                "retry_storm | price and cart are failing because retries are swamping db. | stop_retries db in price",
            ],
        ),
        // Retries of errors that come at once are not what makes the dependency fail.
        (
            "price failed=40 ms=9
             price>db calls=40 retries=80 server_errors=120 ms=2",
            &["failing_dependency | price is failing because db is failing. | look at price"],
        ),
        (
            "cart full=70 shed=50 ms=50
             web full=70 failed=50 ms=40
             web>cart calls=120 successes=70 server_errors=50 ms=35",
            &["overload | web is failing because cart is overloaded. | brownout extras in cart"],
        ),
        (
            "cart full=60 degraded=60 slow=50 ms=300
             cart>model calls=60 successes=10 timeouts=50 fallbacks_for_timeout=50 ms=550",
            &["overload | cart is slow because model is overloaded. | brownout extras in cart"],
        ),
        (
            "cart full=35 failed=5 ms=50
             cart>bank calls=10 successes=5 rejected_by_rate_limit=5 ms=40",
            &[
                "overload | cart is failing because calls to bank are over their limit. | kill orders in cart",
            ],
        ),
        (
            "web full=20 failed=20 ms=30",
            &["not_known | web is failing, and the cause is not known. | look at web"],
        ),
        (
            "cart full=40 slow=30 ms=900",
            &["not_known | cart is slow, and the cause is not known. | look at cart"],
        ),
        // Two faults at once. Each accounts only for its own harm.
        (
            "web full=30 failed=10 ms=200
             web>cart calls=40 successes=30 server_errors=10 ms=195
             cart full=10 degraded=20 failed=10 slow=12 ms=190
             cart>model calls=20 timeouts=12 rejected_by_breaker=8 fallbacks_for_timeout=20 ms=600
             cart>bank calls=10 server_errors=10 ms=5",
            &[
                "failing_dependency | cart and web are failing because bank is failing. | kill orders in cart",
                SLOW_FOR_THE_MODEL,
            ],
        ),
        // A dependency that has a fallback does not explain the service's own errors.
        (
            "cart degraded=20 failed=20 ms=30
             cart>model calls=20 server_errors=20 fallbacks_for_error=20 ms=2",
            &[
                "not_known | cart is failing, and the cause is not known. | look at cart",
                "failing_dependency | cart is degraded because model is failing. | brownout extras in cart",
            ],
        ),
    ];
    let mut wrong = Vec::new();
    for (traffic, expected) in table {
        let mut shop = Shop::new();
        shop.run(20, traffic);
        if shop.diagnosis() != *expected {
            wrong.push(format!("{traffic}\ngave {:#?}", shop.diagnosis()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn an_incident_says_who_suffers_since_when_and_on_what_evidence() {
    let mut shop = Shop::new();
    shop.world.engage("cart", StopRetries, "bank", "100%");
    shop.run(60, "");
    let began = shop.world.now();
    shop.run(55, MODEL_TIMES_OUT);

    let incident = shop.world.incidents().remove(0);

    assert!(incident.since.unwrap().0.abs_diff(began.0) <= 5000);
    assert_eq!(
        incident.effects[0].text,
        "In the last 10 s, 30% of requests to cart took over 200 ms, and 50% got a fallback."
    );
    assert_eq!(
        incident.evidence,
        [
            "Of 200 attempts from cart to model in the last 10 s, 60% timed out and 40% were rejected by a breaker."
        ]
    );
    assert_eq!(incident.changes[0].text, "ana set bank retries to STOPPED.");
    assert_eq!(
        incident.next.text,
        "This engages a brownout in cart, so that it sends fewer calls to model. Users lose: Suggestions. This switch has never been used."
    );
}

#[test]
fn what_callers_feel_comes_before_the_roots_own_failures() {
    let mut shop = Shop::new();
    shop.run(
        20,
        "cart degraded=40 ms=50
         cart>price calls=40 server_errors=40 fallbacks_for_error=40 ms=2
         price failed=40 ms=1
         price>db",
    );

    let incident = shop.world.incidents().remove(0);

    let texts: Vec<_> = incident.effects.iter().map(|effect| &effect.text).collect();
    assert_eq!(
        texts,
        [
            "In the last 10 s, 100% of requests to cart got a fallback.",
            "In the last 10 s, 100% of requests to price failed."
        ]
    );
}

#[test]
fn one_incident_goes_from_trouble_through_relief_to_recovery() {
    let mut shop = Shop::new();
    shop.run(120, MODEL_TIMES_OUT);
    let id = shop.world.incidents().remove(0).id;

    shop.world.engage("cart", Brownout, "extras", "100%");
    assert_eq!(
        shop.diagnosis(),
        ["failing_dependency | cart is slow because model is failing. | wait for cart"]
    );
    shop.run(15, MODEL_IS_SWITCHED_OFF);
    for _ in 0..24 {
        assert_eq!(shop.diagnosis(), [RELIEVED]);
        shop.run(5, MODEL_IS_SWITCHED_OFF);
    }
    assert_eq!(shop.world.incidents().remove(0).id, id);

    shop.world.release_all("cart");
    shop.run(15, "");
    assert_eq!(
        shop.diagnosis(),
        ["recovered | cart has recovered. | wait for cart"]
    );
    shop.run(1900, "");
    assert_eq!(shop.diagnosis(), [""; 0]);
}

#[test]
fn a_relieved_dependency_is_not_blamed_for_a_later_fault() {
    let mut shop = Shop::new();
    shop.run(60, MODEL_TIMES_OUT);
    shop.world.engage("cart", Brownout, "extras", "100%");
    shop.run(20, MODEL_IS_SWITCHED_OFF);

    shop.run(15, &format!("{MODEL_IS_SWITCHED_OFF}{DB_FAILS}"));

    assert_eq!(shop.diagnosis(), [DB_IS_FAILING, RELIEVED]);
}

#[test]
fn a_relieved_service_is_not_failing_by_the_requests_that_it_used_to_get() {
    let policies = "
service: cart
dependencies: { model: { timeout: 1s, required: false } }
switches: { extras: { kind: brownout, relieves: [model] } }
---
service: model";
    let healthy = "cart full=20\ncart>model calls=20 successes=20\nmodel full=20";
    // The service reports at another moment than its caller, so it may count a last few requests.
    for last_requests in ["model", "model failed=1"] {
        let mut shop = Shop::of(policies, healthy, 20);
        shop.run(30, "cart>model calls=20 server_errors=20\nmodel failed=20");
        shop.world.engage("cart", Brownout, "extras", "100%");

        shop.run(15, &format!("cart>model\n{last_requests}"));

        assert_eq!(shop.diagnosis(), [RELIEVED]);
        let effects = shop.world.incidents().remove(0).effects;
        assert!(effects.iter().all(|effect| *effect.service == *"cart"));
    }
}

#[test]
fn a_partial_brownout_that_does_not_help_is_raised() {
    let mut shop = Shop::new();
    shop.run(30, MODEL_TIMES_OUT);
    shop.world.engage("cart", Brownout, "extras", "10%");
    shop.run(30, MODEL_TIMES_OUT);
    assert_eq!(shop.diagnosis(), [SLOW_FOR_THE_MODEL]);

    shop.run(20, "cart>model calls=18 successes=18 ms=30");
    assert_eq!(
        shop.diagnosis(),
        [
            "relieved | The switch is working: model copes with the calls that cart now sends it. | step down extras in cart"
        ]
    );
}

#[test]
fn a_brownout_in_a_healthy_service_is_no_incident() {
    let mut shop = Shop::new();
    shop.world.engage("cart", Brownout, "extras", "100%");
    shop.run(30, MODEL_IS_SWITCHED_OFF);
    assert_eq!(shop.diagnosis(), [""; 0]);
}

#[test]
fn an_override_that_does_harm_is_named_and_nothing_else_is_blamed_after_its_release() {
    let shed = "cart full=30 shed=10 ms=50";
    for (kind, target, traffic, expected) in [
        (Kill, "orders", ORDERS_ARE_KILLED, KILLED),
        (
            ForceOpen,
            "bank",
            BANK_IS_REJECTED,
            "override | cart and web are failing because ana forced cart's breaker for bank open. | release bank breaker in cart",
        ),
        (
            Shed,
            "p3",
            shed,
            "override | cart is failing because ana made cart refuse requests of priority p3. | release priority p3 in cart",
        ),
    ] {
        let mut shop = Shop::new();
        shop.world.engage("cart", kind, target, "100%");
        shop.run(20, traffic);
        assert_eq!(shop.diagnosis(), [expected]);

        shop.world.release_all("cart");
        for _ in 0..20 {
            for incident in shop.world.incidents() {
                let expected = [LikelyCause::Override, LikelyCause::Recovered];
                assert!(expected.contains(&incident.cause), "{incident:#?}");
                assert_eq!(incident.next.action, Remedy::Wait);
            }
            shop.run(5, "");
        }
    }
}

#[test]
fn a_kill_switch_that_was_engaged_for_a_failing_dependency_says_so() {
    let mut shop = Shop::new();
    shop.run(30, BANK_FAILS);
    shop.world.engage("cart", Kill, "orders", "100%");
    shop.run(20, ORDERS_ARE_KILLED);

    assert_eq!(shop.diagnosis(), [KILLED]);
    assert_eq!(
        shop.world.incidents()[0].evidence,
        [
            "It was engaged while bank was in trouble.",
            "No calls are sent to bank, so whether it has recovered is unknown."
        ]
    );
}

#[test]
fn a_kill_switch_that_has_long_done_no_harm_is_not_blamed() {
    let handled = "cart#orders evaluations=10 degraded=10\ncart>bank";
    let mut shop = Shop::new();
    shop.world.engage("cart", Kill, "orders", "100%");
    shop.run(300, handled);

    shop.run(20, &format!("{handled}\ncart full=30 failed=10 ms=40"));

    assert_eq!(
        shop.diagnosis(),
        ["not_known | cart is failing, and the cause is not known. | look at cart"]
    );
}

#[test]
fn a_policy_is_blamed_for_trouble_that_follows_it_in_what_it_changed() {
    let mut shop = Shop::new();
    shop.apply_to_cart(2, "timeout: 500ms", "timeout: 1ms");
    shop.run(20, PRICE_TIMES_OUT);

    let incident = shop.world.incidents().remove(0);
    assert_eq!(
        shop.diagnosis(),
        [
            "bad_rollout | cart and price are failing because cart's policy changed to version 2. | roll back from 2 to 1 in cart"
        ]
    );
    let changed = "It changed dependencies.price.timeout from 500ms to 1ms.";
    assert!(incident.evidence.contains(&changed.into()), "{incident:#?}");

    shop.apply_to_cart(1, "", "");
    for _ in 0..20 {
        for incident in shop.world.incidents() {
            let expected = [LikelyCause::BadRollout, LikelyCause::Recovered];
            assert!(expected.contains(&incident.cause), "{incident:#?}");
        }
        shop.run(5, "");
    }
}

#[test]
fn a_policy_that_sheds_requests_is_blamed_before_overload() {
    let mut shop = Shop::new();
    shop.apply_to_cart(2, "max_concurrent: 100", "max_concurrent: 1");
    shop.run(20, "cart full=20 shed=20 ms=50");
    assert_eq!(shop.world.incidents()[0].cause, LikelyCause::BadRollout);
}

#[test]
fn a_policy_is_not_blamed_for_other_calls_for_errors_or_for_much_later_trouble() {
    for (old, new, calm_seconds, traffic) in [
        ("timeout: 1s", "timeout: 900ms", 0, MODEL_TIMES_OUT),
        ("timeout: 1s", "timeout: 900ms", 0, BANK_FAILS),
        ("timeout: 600ms", "timeout: 550ms", 180, MODEL_TIMES_OUT),
    ] {
        let mut shop = Shop::new();
        shop.apply_to_cart(2, old, new);
        shop.run(calm_seconds, "");
        shop.run(20, traffic);

        let incident = shop.world.incidents().remove(0);
        assert_eq!(incident.cause, LikelyCause::FailingDependency);
        assert_eq!(
            incident.changes[0].text,
            "Policy version 2 reached its first instance."
        );
    }
}

#[test]
fn a_restart_changes_neither_the_cause_nor_the_start() {
    for (new, calm_seconds, cause) in [
        ("timeout: 1ms", 0, LikelyCause::BadRollout),
        ("timeout: 450ms", 300, LikelyCause::FailingDependency),
    ] {
        let mut shop = Shop::new();
        shop.apply_to_cart(2, "timeout: 500ms", new);
        shop.run(calm_seconds, "");
        shop.run(300, PRICE_TIMES_OUT);
        let before = shop.world.incidents().remove(0);

        shop.world.restart();
        shop.run(20, PRICE_TIMES_OUT);

        let after = shop.world.incidents().remove(0);
        assert_eq!((before.cause, after.cause), (cause, cause), "{after:#?}");
        let moved_by = after.since.unwrap().0 - before.since.unwrap().0;
        assert!(moved_by.abs() <= 30_000, "{moved_by} ms");
    }
}

#[test]
fn trouble_that_began_while_the_server_was_down_has_no_start_and_keeps_its_cause() {
    for (calm_seconds, cause) in [
        (0, LikelyCause::BadRollout),
        (300, LikelyCause::FailingDependency),
    ] {
        let mut shop = Shop::new();
        shop.apply_to_cart(2, "timeout: 500ms", "timeout: 450ms");
        shop.run(calm_seconds, "");
        shop.world.is_down = true;
        shop.run(240, PRICE_TIMES_OUT);
        shop.world.restart();

        // In the second round, the calm figures have left the sparkline.
        for seconds in [20, 16 * 60] {
            shop.run(seconds, PRICE_TIMES_OUT);
            let incident = shop.world.incidents().remove(0);
            assert_eq!(
                (incident.cause, incident.since),
                (cause, None),
                "{calm_seconds} s, then {seconds} s: {:?}",
                incident.evidence
            );
        }
    }
}

#[test]
fn a_policy_that_answered_old_trouble_is_not_blamed_for_it_after_a_restart() {
    let mut shop = Shop::new();
    shop.run(300, PRICE_TIMES_OUT);
    shop.apply_to_cart(2, "timeout: 500ms", "timeout: 900ms");
    shop.run(20 * 60, PRICE_TIMES_OUT);

    shop.world.restart();
    shop.run(20, PRICE_TIMES_OUT);

    let incident = shop.world.incidents().remove(0);
    assert_eq!(
        (incident.cause, incident.since),
        (LikelyCause::FailingDependency, None)
    );
}

#[test]
fn a_callers_open_breaker_does_not_move_the_blame_once_the_fault_is_healed() {
    let mut shop = Shop::new();
    shop.run(30, DB_FAILS);
    let still_open = "
        web failed=40 ms=1
        web>cart calls=40 rejected_by_breaker=40
        cart
        cart>price
        cart>model
        cart>bank
        price
        price>db
    ";
    for _ in 0..6 {
        shop.run(5, still_open);
        let incidents = shop.world.incidents();
        let roots: Vec<&str> = incidents.iter().map(|found| &*found.root).collect();
        assert_eq!(roots, ["db"], "{incidents:#?}");
    }
}

#[test]
fn a_slow_steady_burn_that_pages_is_never_called_recovered() {
    let mut shop = Shop::new();
    // One request in 125 fails, which burns the SLO at 8 times.
    let burning = "web full=124 failed=1 ms=60";
    shop.run(600, burning);
    for _ in 0..30 {
        shop.run(5, burning);
        assert_eq!(
            shop.diagnosis(),
            ["not_known | web is failing, and the cause is not known. | look at web"]
        );
    }
}

#[test]
fn silent_services_have_no_incidents() {
    let mut shop = Shop::new();
    shop.run(30, DB_FAILS);
    shop.world.seconds += 20;
    assert_eq!(shop.diagnosis(), [""; 0]);
}

#[test]
fn a_cycle_or_a_dependency_named_like_its_service_still_has_one_root() {
    let policies = "
service: a
dependencies: { b: { timeout: 1s } }
---
service: b
dependencies: { a: { timeout: 1s }, b: { timeout: 1s } }";
    let healthy = "a full=10\nb full=10\na>b\nb>a\nb>b";
    let failing = "a failed=10\nb failed=10\na>b calls=10 server_errors=10\n";
    for (last_call, root) in [("b>a", "a"), ("b>b", "b")] {
        let mut shop = Shop::of(policies, healthy, 20);
        shop.run(
            20,
            &format!("{failing}{last_call} calls=10 server_errors=10"),
        );

        let incidents = shop.world.incidents();
        assert_eq!(incidents.len(), 1, "{incidents:#?}");
        assert_eq!(
            (&*incidents[0].root, incidents[0].services.len()),
            (root, 2)
        );
    }
}

/// Whatever the figures are, a service whose requests are in trouble is part of some incident.
#[test]
fn no_troubled_service_is_ever_left_out() {
    let subjects = ["web", "cart", "price"];
    let calls = [
        "web>cart",
        "cart>price",
        "cart>model",
        "cart>bank",
        "price>db",
    ];
    let outcomes = [
        "successes",
        "server_errors",
        "timeouts",
        "connect_errors",
        "cancelled",
        "rejected_by_breaker",
        "rejected_by_bulkhead",
    ];
    let mut troubled = 0;
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut shop = Shop::new();
        for _ in 0..8 {
            let mut traffic = String::new();
            for subject in subjects.iter().filter(|_| random.u8(..3) == 0) {
                traffic += &format!("{subject} full=20 failed={} ms=300\n", seed % 30);
            }
            for call in calls {
                if random.u8(..3) == 0 {
                    let outcome = random.choice(outcomes).unwrap();
                    let number = random.u8(..40);
                    traffic += &format!("{call} calls={number} {outcome}={number} ms=200\n");
                }
            }
            match random.u8(..8) {
                0 => shop.world.engage("cart", Brownout, "extras", "100%"),
                1 => shop.world.engage("cart", Kill, "orders", "100%"),
                2 => shop.world.release_all("cart"),
                _ => {}
            }
            shop.run(5 * random.u64(1..5), &traffic);

            let incidents = shop.world.incidents();
            for service in shop.world.facts() {
                if service.troubled_requests().is_some() {
                    troubled += 1;
                    let is_in_one = incidents.iter().any(|one| one.involves(&service.name));
                    assert!(is_in_one, "seed {seed}: {}\n{traffic}", service.name);
                }
            }
        }
    }
    assert!(troubled > 200, "only {troubled} services were in trouble");
}
