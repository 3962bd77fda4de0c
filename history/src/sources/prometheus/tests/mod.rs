mod deltas;
mod envoy;
mod figures;
mod inbound;
mod mesh;
mod microprofile;
mod resilience4j;
mod text;

use fusebox_api::BlindSpot;

use super::*;

fn exposition(body: &str) -> Exposition {
    let exposition = read(body.as_bytes()).unwrap();
    assert_eq!(exposition.unreadable, []);
    exposition
}

fn observe(body: &str) -> Observed {
    exposition(body).observed(Context::default())
}

/// A policy with these dependencies.
fn policy(dependencies: serde_json::Value) -> Policy {
    let document = serde_json::json!({ "service": "checkout", "dependencies": dependencies });
    Policy::from_document(&document).unwrap().0
}

/// A policy that allows this many attempts at the dependency "stock".
fn policy_with_attempts(max_attempts: u32) -> Policy {
    let mut policy =
        policy(serde_json::json!({ "stock": { "timeout": "1s", "retry": { "max_attempts": 2 } } }));
    policy
        .dependencies
        .get_mut("stock")
        .unwrap()
        .retry
        .as_mut()
        .unwrap()
        .max_attempts = max_attempts;
    policy
}

/// Original calls, and the attempts that succeeded and that failed.
fn outcomes(dependency: &ObservedDependency) -> (Option<u64>, Option<u64>, Option<u64>) {
    (
        dependency.originals,
        dependency.succeeded,
        dependency.failures(),
    )
}

fn only(mut observed: Observed) -> ObservedDependency {
    assert_eq!(observed.dependencies.len(), 1, "{observed:?}");
    observed.dependencies.remove(0)
}

/// A line of Spring's request counter.
fn requests(uri: &str, status: u16, count: impl std::fmt::Display) -> String {
    format!("http_server_requests_seconds_count{{status=\"{status}\",uri=\"{uri}\"}} {count}\n")
}

fn stock(source: Source) -> ObservedDependency {
    ObservedDependency::unreported(source, "stock".to_owned())
}

/// Lines for the dependency "stock" from `(metric, other labels, value)`.
fn lines(prefix: &str, label: &str, samples: &[(&str, &str, u64)]) -> String {
    let line = |(name, labels, value): &(_, _, _)| {
        format!("{prefix}{name}{{{label}=\"stock\",{labels}}} {value}\n")
    };
    samples.iter().map(line).collect()
}

fn names(observed: &Observed) -> Vec<&str> {
    observed
        .dependencies
        .iter()
        .map(|dependency| dependency.name.as_str())
        .collect()
}
