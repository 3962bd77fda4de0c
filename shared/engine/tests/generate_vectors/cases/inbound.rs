//! Cases for the admission of inbound requests.

use super::*;

pub fn inbound() -> Vec<Case> {
    let with = |inbound: Value| json!({ "service": "shop", "inbound": inbound });
    let request = |cost, key, allowed, served| Action::Request {
        priority: Priority::P0,
        cost,
        key,
        allowed,
        takes: 5,
        served,
    };

    let mut priorities = Case::new(
        "each priority leaves room for those above it",
        with(json!({ "max_concurrent": 10 })),
    );
    for (priority, count) in [
        (Priority::P3, 8),
        (Priority::P2, 2),
        (Priority::P1, 2),
        (Priority::P0, 2),
    ] {
        for _ in 0..count {
            priorities = priorities.request(0, priority, 100);
        }
    }

    let mut reserve = Case::new(
        "a starved priority gets a reserve for 10 s",
        with(json!({ "max_concurrent": 3 })),
    );
    for at in [0, 200, 10_300] {
        for priority in [Priority::P0, Priority::P0, Priority::P0, Priority::P3] {
            reserve = reserve.request(at, priority, 100);
        }
    }

    let mut shed =
        Case::new("shed", with(json!({}))).engage(0, json!([engaged("shed", "p2", 100)]));
    for priority in Priority::ALL {
        shed = shed.request(10, *priority, 5);
    }

    let limit = |rate: &str, per_key| {
        with(json!({ "rate_limit": { "rate": rate, "burst": 2, "per_key": per_key } }))
    };
    let mut cases = vec![priorities, reserve, shed];
    for per_key in [false, true] {
        let mut case = Case::new(
            format!("a rate limit with per_key: {per_key}"),
            limit("2/s", per_key),
        );
        for (at, cost, key) in [
            (0, 1, Some(1)),
            (0, 2, Some(1)),
            (0, 9, Some(2)),
            (0, 1, None),
            (500, 2, Some(1)),
        ] {
            case = case.at(at, request(cost, key, None, Served::Full));
        }
        cases.push(
            case.snapshot(750, limit("10/s", per_key), json!([]))
                .at(800, request(1, Some(1), None, Served::Full)),
        );
    }
    cases.push(
        Case::new(
            "the sooner deadline holds",
            with(json!({ "deadline": "500ms" })),
        )
        .at(0, request(1, None, None, Served::Full))
        .at(10, request(1, None, Some(100), Served::Degraded))
        .at(20, request(1, None, Some(900), Served::Failed))
        .at(30, request(1, None, Some(0), Served::Full)),
    );
    cases
}
