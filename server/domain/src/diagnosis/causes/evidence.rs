//! Words the figures that point to a cause.

use fusebox_shared::text::{count, figure, listed, share};

use crate::diagnosis::facts::{Call, ServiceFacts};

/// The evidence names the calls of at most this many callers.
const MAX_CALLS: usize = 3;

/// Describes the calls with the most bad attempts.
pub fn of_calls(calls: &[Call<'_>]) -> Vec<String> {
    let mut calls = calls.to_vec();
    calls.sort_by(|a, b| {
        let badness = |call: &Call<'_>| call.rate(call.attempts().bad());
        badness(b).total_cmp(&badness(a))
    });
    calls.into_iter().take(MAX_CALLS).map(of_call).collect()
}

fn of_call(call: Call<'_>) -> String {
    let attempts = call.attempts();
    let (caller, dependency) = (&call.caller.name, &call.edge.dependency);
    let span = call.symptoms.span.words();
    let outcomes = [
        (attempts.errors, "failed with an error"),
        (attempts.unreachable, "could not connect"),
        (attempts.timeouts, "timed out"),
        (attempts.throttled, "were answered with 429"),
        (attempts.rejected_by_breaker, "were rejected by a breaker"),
        (
            attempts.rejected_by_limit,
            "were rejected by a bulkhead or a rate limit",
        ),
    ];
    let parts: Vec<String> = outcomes
        .iter()
        .filter(|(number, _)| *number > 0)
        .map(|(number, outcome)| format!("{} {outcome}", share(*number, attempts.ended)))
        .collect();

    let mut sentences = Vec::new();
    if !parts.is_empty() {
        sentences.push(format!(
            "Of {} from {caller} to {dependency} in {span}, {}.",
            count(attempts.ended, "attempt"),
            listed(&parts)
        ));
    }
    if attempts.is_blocked() {
        sentences.push("Almost none is sent, so whether it has recovered is unknown.".into());
    } else if attempts.abandoned > attempts.bad() {
        sentences.push(format!(
            "{} from {caller} to {dependency} in {span} had no answer by the time that their requests ended.",
            count(attempts.abandoned, "attempt")
        ));
    } else if let Some(mean) = attempts.mean_ms().filter(|_| call.trouble().is_none()) {
        sentences.push(format!(
            "Calls from {caller} to {dependency} took {} ms on average in {span}.",
            figure(mean)
        ));
    }
    sentences.join(" ")
}

/// Says what was ruled out as the cause of a service's own trouble, and what could not be.
pub fn ruled_out(service: &ServiceFacts) -> Vec<String> {
    let Some(assessment) = &service.assessment else {
        return Vec::new();
    };
    let name = &service.name;
    let edges = &assessment.edges;
    let unseen: Vec<&String> = edges
        .iter()
        .filter(|edge| edge.doubt().is_some())
        .map(|edge| &edge.dependency)
        .collect();
    let mut sentences = vec![if !unseen.is_empty() {
        let unseen = listed(unseen);
        format!(
            "The outcome of calls from {name} to {unseen} is unclear, so they may be the cause."
        )
    } else if edges.is_empty() {
        format!("{name} reports no calls of its own.")
    } else {
        format!("None of the calls that {name} reports explains it.")
    }];
    for outlier in assessment.outliers.iter().take(MAX_CALLS) {
        sentences.push(format!("{}.", outlier.sentence()));
    }
    sentences
}
