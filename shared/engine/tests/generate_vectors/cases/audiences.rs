//! Cases for overrides that are limited to some labels or keys. The agent has `region=eu` and
//! `zone=a`.

use super::*;

fn scoped(kind: &str, target: &str, percent: u8, limits: Value) -> Value {
    let mut entry = engaged(kind, target, percent);
    entry["id"] = format!("{kind}-{percent}-{}", limits.to_string().len()).into();
    entry["kind"] = "scoped".into();
    entry["scoped_kind"] = kind.into();
    for (name, limit) in limits.as_object().unwrap() {
        entry[name] = limit.clone();
    }
    entry
}

pub fn audiences() -> Vec<Case> {
    let new = |name: &str| Case::new(name, json!({ "service": "shop" }));
    let keyless = Action::Check {
        switch: "search",
        key: None,
        random: 0.5,
    };

    let mut labels = new("an override applies only if the agent has all its labels");
    for (at, selector) in [
        (10, json!({ "region": "eu" })),
        (20, json!({ "region": "us" })),
        (30, json!({ "region": "eu", "zone": "a" })),
        (40, json!({ "region": "eu", "zone": "b" })),
        (50, json!({ "rack": "1" })),
    ] {
        let entry = scoped("kill", "search", 100, json!({ "where": selector }));
        labels = labels
            .engage(at, json!([entry]))
            .check(at, "search", "user-1");
    }

    let for_acme = scoped(
        "brownout",
        "recommendations",
        100,
        json!({ "keys": ["acme", "user-2"] }),
    );
    let mut keys = new("named keys are degraded besides a share of all keys").engage(
        10,
        json!([for_acme, engaged("brownout", "recommendations", 10)]),
    );
    for key in ["acme", "Acme", "user-1", "user-2", "user-3"] {
        keys = keys.check(10, "recommendations", key);
    }

    vec![
        labels,
        keys,
        new("a check without a key is not degraded by named keys")
            .engage(
                10,
                json!([scoped("kill", "search", 100, json!({ "keys": ["acme"] }))]),
            )
            .at(10, keyless)
            .check(10, "search", "acme"),
        new("keys for other labels degrade nobody")
            .engage(
                10,
                json!([scoped(
                    "kill",
                    "search",
                    100,
                    json!({ "keys": ["acme"], "where": { "region": "us" } })
                )]),
            )
            .check(10, "search", "acme"),
        new("a scoped override with no known limit is rejected")
            .engage(
                10,
                json!([scoped("kill", "search", 100, json!({ "paths": ["/"] }))]),
            )
            .check(10, "search", "acme"),
        Case::new(
            "a breaker is forced open by labels, and never by keys",
            policy(&[]),
        )
        .engage(
            10,
            json!([scoped(
                "force_open",
                "db",
                100,
                json!({ "where": { "region": "us" } })
            )]),
        )
        .call(20, &[OK])
        .engage(
            30,
            json!([scoped("force_open", "db", 100, json!({ "keys": ["acme"] }))]),
        )
        .call(40, &[OK])
        .engage(
            50,
            json!([scoped(
                "force_open",
                "db",
                100,
                json!({ "where": { "region": "eu" } })
            )]),
        )
        .call(60, &[OK]),
    ]
}
