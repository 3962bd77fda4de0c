//! Cases for quotas, of which an agent enforces the share that the server gives it.

use super::*;

fn answer(quota: Value, share: f64) -> Action {
    Action::Shares(
        json!({ "shares": [{ "quota": quota, "share": share }], "instances": 4, "next_ms": 1000 }),
    )
}

fn request(cost: u32, key: Option<u64>) -> Action {
    Action::Request {
        priority: Priority::P0,
        cost,
        key,
        allowed: None,
        takes: 5,
        served: Served::Full,
    }
}

pub fn quotas() -> Vec<Case> {
    let db = || json!({ "dependency": "db" });
    let of_rate = |rate: &str| json!({ "rate_limit": { "rate": rate, "scope": "fleet" } });
    let shares = Case::new(
        "a quota starts at 1%, and then follows its share",
        policy(&[of_rate("20/s")]),
    )
    .call(0, &[OK])
    .at(100, answer(db(), 0.25))
    .calls([110, 120, 130, 330], &[OK])
    .at(1000, answer(db(), 0.0))
    .call(1010, &[OK])
    .at(2000, answer(db(), 0.5))
    .calls([2010, 2110], &[OK])
    .at(3000, Action::Shares(Value::Null))
    .change(3000, &[of_rate("10/s")])
    .calls([3010, 3020, 3030], &[OK])
    .at(4000, answer(db(), 1.5))
    .at(15_000, Action::Shares(Value::Null));

    let inbound = |per_key| {
        let limit = json!({ "rate": "8/s", "burst": 8, "scope": "fleet", "per_key": per_key });
        json!({ "service": "shop", "inbound": { "rate_limit": limit } })
    };
    let debt = Case::new(
        "a request that costs more than a share can hold leaves a debt",
        inbound(false),
    )
    .at(0, answer(json!({}), 0.25))
    .at(1000, request(6, None))
    .at(2000, request(1, None))
    .at(3500, request(1, None));

    let mut keys = Case::new(
        "a key has an equal share unless the server divides it",
        inbound(true),
    )
    .at(0, answer(json!({}), 0.25));
    for at in [10, 2500, 4500] {
        for key in [1, 1, 1, 1, 2, 2, 2] {
            keys = keys.at(at, request(1, Some(key)));
        }
    }
    let keys = keys
        .at(1000, answer(json!({ "key": "0000000000000001" }), 0.75))
        .at(3000, answer(json!({}), 0.25));
    let refund = Case::new(
        "a call that the bulkhead refuses spends none of a quota",
        policy(&[
            of_rate("5/s"),
            json!({ "bulkhead": { "max_concurrent": 1 } }),
        ]),
    )
    .at(0, answer(db(), 1.0))
    .calls([10, 11, 12, 30], &[OK])
    .at(1000, Action::Shares(Value::Null));
    vec![shares, debt, keys, refund]
}
