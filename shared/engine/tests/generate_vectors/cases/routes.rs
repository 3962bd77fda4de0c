//! Cases with routes, partitions, streams and a dependency's switch.

use super::*;

fn request(line: &str, replies: &[Reply]) -> Action {
    Action::Call(CallPlan {
        options: json!({ "request": line }),
        ..plan(replies)
    })
}

fn in_partition(name: &str, replies: &[Reply]) -> Action {
    Action::Call(CallPlan {
        options: json!({ "partition": name }),
        ..plan(replies)
    })
}

fn route(settings: Value) -> Value {
    let mut route = json!({ "name": "charge", "match": "POST /charge/*" });
    merge(&mut route, &settings);
    json!({ "routes": [route] })
}

fn stream(takes: u64, outcome: Outcome) -> Action {
    Action::Call(CallPlan {
        stream: Some((takes, outcome)),
        is_event_stream: true,
        ..plan(&[OK])
    })
}

fn sending_for(time: u64) -> Action {
    Action::Call(CallPlan {
        sends_for: Some(time),
        ..plan(&[HANG])
    })
}

/// Makes three charges that fail, and then a charge and a read that would succeed.
fn failing_charges(name: &str, policy: Value) -> Case {
    let mut case = Case::new(name, policy);
    for at in [0, 10, 20] {
        case = case.at(at, request("POST /charge/1", &[BUSY]));
    }
    case.at(30, request("POST /charge/1", &[OK]))
        .at(31, request("GET /charge/1", &[OK]))
}

pub fn routes() -> Vec<Case> {
    let one_at_a_time = json!({ "bulkhead": { "max_concurrent": 1 } });
    let two_routes = json!({ "routes": [
        { "name": "refund", "match": "/charge/*/refund", "timeout": "50ms" },
        { "name": "charge", "match": "POST /charge/*", "timeout": "100ms" },
    ] });
    let mut with_switch = policy(&[route(json!({ "switch": "cards" }))]);
    with_switch["switches"] = json!({ "cards": { "kind": "kill" } });
    let mut with_two_switches = policy(&[
        route(json!({ "switch": "cards" })),
        json!({ "switch": "pay" }),
    ]);
    with_two_switches["switches"] =
        json!({ "cards": { "kind": "kill" }, "pay": { "kind": "kill" } });
    let mut many_partitions = Case::new(
        "partitions past the 64th share the dependency's own breaker",
        policy(&[breaker(), json!({ "breaker": { "per_partition": true } })]),
    );
    for number in 0..68 {
        let reply = if number < 64 { OK } else { BUSY };
        many_partitions = many_partitions.at(
            number * 10,
            in_partition(&format!("shard-{number}"), &[reply]),
        );
    }
    vec![
        Case::new(
            "the first route that matches the normalised path wins",
            policy(&[two_routes]),
        )
        .at(0, request("POST /charge/1/refund", &[SLOW]))
        .at(1, request("POST //x/../CHARGE/%31", &[SLOW]))
        .at(2, request("GET /charge/1", &[SLOW]))
        .call(3, &[SLOW]),
        Case::new(
            "a path whose normalised form matches no route is read in the other ways",
            policy(&[route(json!({ "timeout": "20ms" }))]),
        )
        .at(0, request("POST /charge/..%2Fother", &[SLOW]))
        .at(1, request("POST /a%2Fb/../charge", &[SLOW]))
        .at(2, request("POST /other/..%2Fother", &[SLOW])),
        failing_charges(
            "a route shares its dependency's breaker",
            policy(&[breaker(), route(json!({}))]),
        ),
        failing_charges(
            "a route's own breaker stops only that route",
            policy(&[breaker(), route(json!({ "breaker": {} }))]),
        ),
        Case::new(
            "a route's own bulkhead takes no room from its dependency's",
            policy(&[one_at_a_time.clone(), route(one_at_a_time.clone())]),
        )
        .at(0, request("POST /charge", &[SLOW]))
        .at(1, request("POST /charge", &[OK]))
        .calls([2, 3], &[OK]),
        Case::new(
            "a call returns its permit to a route that has left the policy",
            policy(&[route(one_at_a_time.clone())]),
        )
        .at(0, request("POST /charge", &[SLOW]))
        .change(10, &[])
        .at(20, request("POST /charge", &[OK]))
        .change(40, &[route(one_at_a_time.clone())])
        .at(50, request("POST /charge", &[OK]))
        .at(160, request("POST /charge", &[OK])),
        Case::new(
            "an override on a route spares the others, and one on the dependency spares none",
            policy(&[route(json!({}))]),
        )
        .engage(10, json!([engaged("force_open", "db.charge", 100)]))
        .at(20, request("POST /charge", &[OK]))
        .call(21, &[OK])
        .engage(40, json!([engaged("force_open", "db", 100)]))
        .at(50, request("POST /charge", &[OK])),
        Case::new(
            "a call that its switch degrades falls back, and is not counted",
            with_switch,
        )
        .at(0, request("POST /charge", &[OK]))
        .engage(20, json!([engaged("kill", "cards", 100)]))
        .at(30, request("POST /charge", &[OK]))
        .call(31, &[OK]),
        Case::new(
            "a dependency's switch also stops a route that has its own",
            with_two_switches,
        )
        .engage(0, json!([engaged("kill", "pay", 100)]))
        .at(10, request("POST /charge", &[OK])),
        Case::new(
            "each partition has its own breaker",
            policy(&[breaker(), json!({ "breaker": { "per_partition": true } })]),
        )
        .at(0, in_partition("eu", &[BUSY]))
        .at(10, in_partition("eu", &[BUSY]))
        .at(20, in_partition("eu", &[BUSY]))
        .at(30, in_partition("eu", &[OK]))
        .at(31, in_partition("us", &[OK]))
        .call(32, &[OK]),
        many_partitions.at(680, in_partition("shard-0", &[OK])),
        Case::new(
            "a stream holds its bulkhead permit until it ends",
            policy(&[one_at_a_time]),
        )
        .at(0, stream(5000, Outcome::Success))
        .calls([4000, 5020], &[OK]),
        Case::new(
            "a stream that is a probe has succeeded at its head",
            policy(&[
                breaker(),
                json!({ "breaker": { "probes": 1, "open_for": "1s" } }),
            ]),
        )
        .calls([0, 10, 20], &[BUSY])
        .at(2000, stream(5000, Outcome::Success))
        .call(2020, &[OK]),
        Case::new(
            "a stream's head is due one timeout after its caller has finished",
            policy(&[json!({ "stream": true, "idle_timeout": "1s" })]),
        )
        .at(0, sending_for(500))
        .at(2000, sending_for(5000)),
    ]
}
