//! Cases in which an operator overrides how calls are made.

use super::*;

pub fn overrides() -> Vec<Case> {
    let mut force_closed = engaged("force_closed", "db", 100);
    let without_end = force_closed.clone();
    force_closed["until"] = json!(Time(500));
    let old_snapshot = Action::Snapshot {
        revision: 1,
        policy: policy(&[]),
        overrides: json!([]),
    };
    vec![
        Case::new("force_open wins over force_closed", policy(&[]))
            .engage(10, json!([force_closed, engaged("force_open", "db", 100)]))
            .call(20, &[OK])
            .engage(30, json!([]))
            .call(40, &[OK]),
        Case::new(
            "force_closed ends by the agent's own clock",
            policy(&[breaker()]),
        )
        .calls([0, 10, 20], &[BUSY])
        .engage(100, json!([force_closed]))
        .calls([499, 500], &[OK]),
        Case::new(
            "stop_retries stops hedges and retries that already wait",
            policy(&[retry(), hedge()]),
        )
        .call(0, &[BUSY])
        .engage(10, json!([engaged("stop_retries", "db", 100)]))
        .call(100, &[SLOW])
        .call(400, &[BUSY]),
        Case::new("a bad override is rejected alone", policy(&[]))
            .engage(
                10,
                json!([
                    engaged("quarantine", "db", 100),
                    without_end,
                    engaged("force_open", "db", 100)
                ]),
            )
            .call(20, &[OK]),
        Case::new("an older revision is rejected whole", policy(&[]))
            .engage(10, json!([engaged("force_open", "db", 100)]))
            .at(20, old_snapshot)
            .call(30, &[OK]),
    ]
}
