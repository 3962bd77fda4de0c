//! Cases for adaptive concurrency limits. They are long, because a limit moves only after it has
//! seen some dozens of calls.

use super::*;

fn every(interval: usize, times: std::ops::Range<u64>) -> impl Iterator<Item = u64> {
    times.step_by(interval)
}

pub fn adaptive() -> Vec<Case> {
    let with = |bulkhead: Value| policy(&[json!({ "timeout": "1s", "bulkhead": bulkhead })]);
    let taking = |millis| [reply(millis, Outcome::Success)];

    let timeouts = Case::new(
        "timeouts halve the limit, and answers raise it again",
        with(json!({ "adaptive": true })),
    )
    .calls(every(40, 0..2500), &taking(200))
    .calls(every(40, 2500..9000), &[HANG])
    .calls(every(40, 9000..14_000), &taking(200));

    let slower = Case::new(
        "a cut that does not help is undone, and the next probe finds a new baseline",
        with(json!({ "adaptive": true, "max_concurrent": 12 })),
    )
    .calls(every(20, 0..2000), &taking(50))
    .calls(every(20, 2000..8000), &taking(300));

    let inbound = json!({ "service": "shop", "inbound": { "adaptive": true } });
    let mut priorities = Case::new("an inbound limit sheds the lowest priority first", inbound);
    for at in every(25, 0..9000) {
        let priority = if at % 100 == 0 {
            Priority::P0
        } else {
            Priority::P3
        };
        let queueing = at.saturating_sub(4500).min(2000);
        priorities = priorities.request(at, priority, 50 + queueing);
    }
    vec![timeouts, slower, priorities]
}
