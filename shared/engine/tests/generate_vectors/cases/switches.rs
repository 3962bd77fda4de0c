//! Cases for the answers that switches give.

use super::*;

pub fn switches() -> Vec<Case> {
    let new = |name: &str| Case::new(name, json!({ "service": "shop" }));

    // XXH3 has a separate path for each of these ranges of length.
    let mut hashing =
        new("the hashing of keys").engage(0, json!([engaged("brownout", "recommendations", 50)]));
    for length in [0, 1, 3, 4, 8, 9, 16, 17, 128, 129, 240, 241, 1100] {
        let key: String = ('a'..='z').cycle().take(length).collect();
        hashing = hashing
            .check(1, "recommendations", &key)
            .check(1, "search", &key);
    }

    let mut shares = new("a smaller share degrades a subset of the keys");
    for (at, percent) in [(10, 100), (20, 33), (30, 32), (40, 8), (50, 7)] {
        shares = shares.engage(at, json!([engaged("brownout", "recommendations", percent)]));
        for key in ["user-1", "user-2", "user-3"] {
            shares = shares.check(at, "recommendations", key);
        }
    }

    let mut unkeyed = new("a check without a key is random")
        .engage(0, json!([engaged("brownout", "search", 25)]));
    for random in [0.0, 0.249, 0.25, 0.999] {
        unkeyed = unkeyed.at(
            1,
            Action::Check {
                switch: "search",
                key: None,
                random,
            },
        );
    }

    let strongest = new("the strongest override wins, and a damaged one releases nothing")
        .engage(
            10,
            json!([
                engaged("kill", "search", 100),
                engaged("brownout", "search", 1)
            ]),
        )
        .check(10, "search", "user-1")
        .engage(20, json!([engaged("kill", "search", 0)]))
        .check(20, "search", "user-1")
        .engage(30, json!([]))
        .check(30, "search", "user-1");

    vec![
        hashing.check(1, "recommendations", "zoë/東京/🙂"),
        shares,
        unkeyed,
        strongest,
    ]
}
