//! Serves the figures of this one instance to Prometheus. They are those of the agent's report, so
//! they can be had while the server is down.
//!
//! The names begin with `fusebox_agent_`, so that no query adds them to the server's figures for the
//! whole fleet.

use axum::{
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use fusebox_agent::Agent;
use fusebox_host::metrics::{Labels, Metric, Samples, Value};
use fusebox_shared::{
    counters::Counter,
    histogram::{self, BUCKETS},
    protocol::{BreakerState, DependencyStatus, InboundStatus, Latency, Status},
};

const READY: Metric = ("agent_ready", "1 if the sidecar has a snapshot");
const POLICY: Metric = (
    "agent_policy_version",
    "The version of the policy that it runs",
);
const REQUESTS: Metric = (
    "agent_requests",
    "Inbound requests, by how they were served",
);
const REQUEST_TIME: Metric = (
    "agent_request_duration_seconds",
    "The time until an inbound request's response began",
);
const REQUEST_LIMIT: Metric = (
    "agent_request_concurrency_limit",
    "The current limit on inbound requests in progress",
);
const SLO_REQUESTS: Metric = (
    "agent_slo_requests",
    "Inbound requests, as each SLO judges them",
);
const SWITCH_CHECKS: Metric = ("agent_switch_checks", "Checks of a switch, by their result");
const SWITCH_SHARE: Metric = (
    "agent_switch_degraded_ratio",
    "The share of traffic that a switch degrades",
);

/// The metrics of a dependency, or of its routes and partitions.
struct CallMetrics {
    label: &'static str,
    events: Metric,
    time: Metric,
    breaker: Metric,
    limit: Metric,
}

const DEPENDENCY: CallMetrics = CallMetrics {
    label: "dependency",
    events: (
        "agent_dependency_events",
        "Calls to a dependency, their attempts, and what became of them",
    ),
    time: (
        "agent_attempt_duration_seconds",
        "The time that attempts took, without streams",
    ),
    breaker: (
        "agent_breaker_state",
        "1 for the state that a breaker has measured",
    ),
    limit: (
        "agent_bulkhead_limit",
        "The current size of a dependency's bulkheads",
    ),
};
const SLICE: CallMetrics = CallMetrics {
    label: "slice",
    events: (
        "agent_slice_events",
        "The events of one route or partition, which its dependency's include",
    ),
    time: (
        "agent_slice_attempt_duration_seconds",
        "The time that the attempts of one route or partition took",
    ),
    breaker: (
        "agent_slice_breaker_state",
        "1 for the state of a route's or a partition's own breaker",
    ),
    limit: (
        "agent_slice_bulkhead_limit",
        "The current size of a route's own bulkhead",
    ),
};

fn labels(pairs: &[(&'static str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(name, value)| (*name, (*value).into()))
        .collect()
}

fn histogram(latency: &Latency) -> Value {
    let mut counts = vec![0; BUCKETS];
    for (bound, count) in &latency.buckets {
        counts[histogram::bucket(*bound)] += count;
    }
    let seconds = latency.total_us as f64 / 1e6;
    Value::Histogram { counts, seconds }
}

fn add_calls(samples: &mut Samples, metrics: &CallMetrics, name: &str, status: &DependencyStatus) {
    let own = (metrics.label, name);
    for counter in Counter::ALL {
        let count = status.counts.get(counter.as_str()).copied().unwrap_or(0);
        samples.counter(
            metrics.events,
            labels(&[own, ("event", counter.as_str())]),
            count,
        );
    }
    samples.add(metrics.time, labels(&[own]), histogram(&status.latency));
    if let Some(limit) = status.max_concurrent {
        samples.gauge(metrics.limit, labels(&[own]), limit);
    }
    if let Some(measured) = status.breaker {
        for state in BreakerState::ALL {
            samples.gauge(
                metrics.breaker,
                labels(&[own, ("state", state.as_str())]),
                *state == measured,
            );
        }
    }
}

fn add_inbound(samples: &mut Samples, inbound: &InboundStatus) {
    for (served, count) in &inbound.served {
        samples.counter(REQUESTS, labels(&[("served", served)]), *count);
    }
    samples.add(REQUEST_TIME, Labels::new(), histogram(&inbound.latency));
    if let Some(limit) = inbound.max_concurrent {
        samples.gauge(REQUEST_LIMIT, Labels::new(), limit);
    }
    for (name, bad) in &inbound.slos {
        for (result, count) in [("good", bad.all - bad.part), ("bad", bad.part)] {
            samples.counter(
                SLO_REQUESTS,
                labels(&[("slo", name), ("result", result)]),
                count,
            );
        }
    }
}

fn samples_of(status: &Status) -> Samples {
    let mut samples = Samples::default();
    if let Some(version) = status.policy_version {
        samples.gauge(POLICY, Labels::new(), version as f64);
    }
    for (name, dependency) in &status.dependencies {
        add_calls(&mut samples, &DEPENDENCY, name, dependency);
    }
    for (name, slice) in &status.slices {
        add_calls(&mut samples, &SLICE, name, slice);
    }
    if let Some(inbound) = &status.inbound {
        add_inbound(&mut samples, inbound);
    }
    for (name, checks) in &status.switches {
        let own = ("switch", name.as_str());
        let allowed = checks.evaluations - checks.degraded;
        for (result, count) in [("allowed", allowed), ("degraded", checks.degraded)] {
            samples.counter(SWITCH_CHECKS, labels(&[own, ("result", result)]), count);
        }
        samples.gauge(
            SWITCH_SHARE,
            labels(&[own]),
            f64::from(checks.percent) / 100.0,
        );
    }
    samples
}

pub async fn scrape(State(agent): State<Agent>) -> Response {
    let mut samples = samples_of(&agent.status());
    samples.gauge(READY, Labels::new(), agent.is_ready());
    match samples.into_text() {
        Ok(text) => (
            [(
                header::CONTENT_TYPE,
                "text/plain; version=0.0.4; charset=utf-8",
            )],
            text,
        )
            .into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
