//! People share rehearsals by their seed, so a seed's result must not change by accident. These
//! totals depend on the order of every event and of every random draw, in the simulator and in the
//! engine.
#![cfg(test)]

use std::collections::BTreeMap;

use fusebox_authoring::lint::Observations;
use fusebox_rehearsal::{Rehearsing, Scenario, SimulationInput};
use fusebox_shared::policy::{Policy, PolicyFile, parse_files};

/// These policies use every mechanism of a call.
const POLICIES: &str = "\
service: shop
inbound: { deadline: 900ms }
dependencies:
  api:
    idempotent: true
    timeout: 400ms
    hedge: { after: 40ms }
    retry: {}
    bulkhead: { max_concurrent: 8, max_queued: 10, max_wait: 100ms }
    fallback: {}
---
service: api
dependencies:
  db:
    idempotent: true
    timeout: 150ms
    hedge: { after: p95 }
    retry: { budget: none, backoff: { base: 0ms } }
    breaker: { open_for: 2s }
    rate_limit: { rate: 250/s }
    bulkhead: { max_concurrent: 4, max_queued: 4, max_wait: 50ms }
";

#[test]
fn a_seed_gives_the_same_totals_as_it_always_has() {
    let documents = parse_files(&[PolicyFile {
        name: String::new(),
        text: POLICIES.into(),
    }])
    .unwrap();
    let draft: Vec<&Policy> = documents.iter().map(|document| &document.policy).collect();
    for (scenario, expected) in [
        (Scenario::Steady, [36094, 36094, 202, 40318]),
        (Scenario::Latency, [36094, 36094, 12597, 26672]),
        (Scenario::Errors50, [36094, 36094, 12181, 27031]),
        (Scenario::Recovery, [36094, 36094, 12855, 26384]),
        (Scenario::Spike, [60186, 60186, 16593, 46538]),
    ] {
        let observed = &Observations::new();
        let input = SimulationInput {
            draft: &draft,
            against: None,
            entry: None,
            observed,
            scenario,
            given: &BTreeMap::new(),
        };
        let series = Rehearsing::new(input).finish().unwrap().draft.series;
        let totals = [series.requests, series.useful, series.degraded, series.load]
            .map(|each| each.iter().sum::<u64>());
        assert_eq!(totals, expected, "{scenario:?}");
    }
}
