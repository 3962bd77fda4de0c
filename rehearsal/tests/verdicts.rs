//! These tests check that a comparison's verdict can be trusted: it does not depend on the seed, it
//! covers every change, it puts users' answers first, and it quotes what decided it.
#![cfg(test)]

mod common;

use common::{calling_db, compare, start};
use fusebox_authoring::lint::Observations;
use fusebox_rehearsal::{Change, Judgement, Measure, Rehearsal, Scenario};

/// The demo's checkout service.
const LIVE: &str = "\
service: checkout
inbound: { deadline: 2400ms, max_concurrent: 200 }
dependencies:
  pricing:
    idempotent: true
    timeout: 500ms
    retry: { max_attempts: 2 }
    breaker: { window: 10s, open_for: 5s }
    bulkhead: { max_concurrent: 40 }
  recommendations:
    required: false
    idempotent: true
    timeout: 600ms
    total_timeout: 1300ms
    retry: { max_attempts: 2 }
    breaker: { window: 10s, open_for: 3s }
    bulkhead: { max_concurrent: 20 }
    fallback: { max_staleness: 10m }
  payments:
    idempotent: keyed
    timeout: 1s
    breaker: { window: 10s, min_calls: 10, open_for: 5s }
    bulkhead: { max_concurrent: 30 }
";

/// What an import from Resilience4j makes of it. The import knows of no fallback, so
/// recommendations has become required.
const IMPORTED: &str = "\
service: checkout
dependencies:
  payments:
    timeout: 1s
    breaker: { window: 10 calls, min_calls: 5, failure_rate: 50%, open_for: 5s, probes: 10 }
  pricing:
    timeout: 500ms
    idempotent: true
    retry:
      max_attempts: 3
      backoff: { base: 100ms, max: 100ms, multiplier: 1, jitter: none }
      budget: none
  recommendations:
    timeout: 600ms
";

/// The traffic is light, so chance has a large part in each figure.
const TRAFFIC: &str = "rate=13/s checkout/payments/calls=0.19 checkout/recommendations/calls=0.78";

fn imported(assume: &str) -> Rehearsal {
    let assume = format!("{TRAFFIC} {assume}");
    compare(IMPORTED, Some(LIVE), Scenario::Recovery, &assume).unwrap()
}

fn targets(rehearsal: &Rehearsal) -> Vec<(&str, Judgement)> {
    let results = rehearsal.targets.iter();
    results
        .map(|result| (result.target.as_str(), result.judgement.unwrap()))
        .collect()
}

fn change(rehearsal: &Rehearsal, name: Measure) -> Option<Change> {
    let mut figures = rehearsal.targets[0].figures.iter();
    figures.find(|figure| figure.name == name).unwrap().change
}

#[track_caller]
fn says(rehearsal: &Rehearsal, words: &str) {
    assert!(rehearsal.verdict.contains(words), "{}", rehearsal.verdict);
}

#[test]
fn a_fall_in_useful_answers_is_worse_without_choosing_a_target_and_whatever_else_improves() {
    let rehearsal = imported("");

    assert_eq!(rehearsal.judgement, Some(Judgement::Worse));
    says(
        &rehearsal,
        "Worse: when recommendations hangs, useful answers are 22% instead of 100%.",
    );
    says(&rehearsal, "In return, the p99 latency is ");
    assert_eq!(
        targets(&rehearsal),
        [
            ("recommendations", Judgement::Worse),
            ("pricing", Judgement::Worse),
            ("payments", Judgement::NoClearDifference),
        ]
    );
    assert_eq!(rehearsal.target.as_str(), "recommendations");
}

#[test]
fn an_imported_policy_that_serves_the_same_users_is_not_better_under_any_of_six_seeds() {
    for seed in 1..=6 {
        let rehearsal = imported(&format!("target=payments seed={seed}"));

        says(
            &rehearsal,
            "No clear difference: when payments hangs, useful answers are 8",
        );
        says(&rehearsal, "% with the draft and 8");
    }
}

#[test]
fn six_seeds_give_one_verdict_for_every_target_and_share_no_run() {
    let rehearsals = Vec::from_iter((1..=6).map(|seed| imported(&format!("seed={seed}"))));

    let mut seeds = Vec::new();
    for rehearsal in &rehearsals {
        assert_eq!(rehearsal.judgement, Some(Judgement::Worse));
        assert_eq!(targets(rehearsal), targets(&rehearsals[0]));
        seeds.extend(rehearsal.seeds.iter().copied());
    }
    seeds.sort();
    seeds.dedup();
    assert_eq!(seeds.len(), 30);
}

#[test]
fn single_seeds_disagree_where_five_together_do_not() {
    let judgements = |seeds: u32| {
        let mut judgements = Vec::new();
        for seed in 1..=6 {
            let assume = format!("{TRAFFIC} target=payments seed={seed} seeds={seeds}");
            let rehearsal = compare(IMPORTED, Some(LIVE), Scenario::Errors50, &assume).unwrap();
            judgements.push(rehearsal.judgement.unwrap());
        }
        judgements.dedup();
        judgements
    };

    assert!(judgements(1).len() > 1);
    assert_eq!(judgements(5), [Judgement::NoClearDifference]);
}

#[test]
fn every_figure_that_is_called_better_or_worse_is_quoted_for_both_sides() {
    for scenario in Scenario::ALL {
        let rehearsal = compare(IMPORTED, Some(LIVE), scenario, TRAFFIC).unwrap();
        let figures = rehearsal.targets[0].figures.iter();

        // These two are left out when the figure before them says much the same.
        let mut previous = None;
        for (figure, row) in figures.zip(rehearsal.rows()) {
            let repeats = matches!(figure.name, Measure::UsefulOverall | Measure::Load)
                && previous == row.change;
            previous = row.change;
            if row.change.is_some() && !repeats {
                for cell in [row.draft, row.against.unwrap()] {
                    let median = &*cell.median;
                    says(&rehearsal, if median == "0 s" { "at once" } else { median });
                }
            }
        }
    }
}

#[test]
fn one_target_or_one_seed_alone_gives_the_figures_that_it_has_among_the_others() {
    let chain = |retry: &str| {
        let calls =
            |to| format!("dependencies: {{ {to}: {{ idempotent: true, timeout: 1s, {retry} }} }}");
        format!(
            "service: a\n{}\n---\nservice: b\n{}",
            calls("b"),
            calls("c")
        )
    };
    let rehearse = |assume: &str| {
        let (draft, against) = (chain("retry: { budget: none }"), chain(""));
        let assume = format!("rate=400/s before=4s trouble=4s after=5s patience=2s {assume}");
        compare(&draft, Some(&against), Scenario::Recovery, &assume).unwrap()
    };
    let all = rehearse("seeds=2");

    assert_eq!(all.targets.len(), 2);
    for result in &all.targets {
        let alone = rehearse(&format!("seeds=2 target={}", result.target));
        assert_eq!(&alone.targets[0], result);
    }
    let first = rehearse(&format!("seeds=1 target={}", all.target));
    assert_eq!((first.draft, first.against), (all.draft, all.against));
}

#[test]
fn added_removed_and_changed_dependencies_are_targets_and_others_are_not() {
    let policy = |dependencies: &str| {
        format!("service: shop\ndependencies: {{ same: {{ timeout: 1s }}, {dependencies} }}")
    };
    let live = policy("changed: { timeout: 1s }, removed: { timeout: 1s }");
    let draft = policy("changed: { timeout: 2s }, added: { timeout: 1s }");
    let names = |draft: &str, assume: &str| {
        let assume = format!("rate=5/s seeds=1 {assume}");
        let rehearsal = compare(draft, Some(&live), Scenario::Errors50, &assume).unwrap();
        let results = rehearsal.targets.iter();
        let mut names = Vec::from_iter(results.map(|result| result.target.to_string()));
        names.sort();
        names
    };

    assert_eq!(names(&draft, ""), ["added", "changed", "removed"]);
    assert_eq!(names(&draft, "shop/added/calls=0"), ["changed", "removed"]);
    assert_eq!(names(&draft, "target=same"), ["same"]);
    // A deadline acts on every call.
    let with_deadline = format!("{live}\ninbound: {{ deadline: 500ms }}");
    assert_eq!(names(&with_deadline, ""), ["changed", "removed", "same"]);
}

#[test]
fn a_verdict_names_the_changes_that_were_too_many_to_rehearse() {
    let policy = |timeout: &str| {
        let calls = (10..32).map(|number| format!("  d{number}: {{ timeout: {timeout} }}\n"));
        format!("service: shop\ndependencies:\n{}", String::from_iter(calls))
    };
    let (draft, live) = (policy("2s"), policy("1s"));
    let assume = "rate=1/s before=1s trouble=1s after=5s";
    let nothing = Observations::new();
    let mut rehearsing = start(&draft, Some(&live), Scenario::Steady, assume, &nothing);

    assert_eq!(rehearsing.simulations(), 20 * 5 * 2);
    says(
        &rehearsing.finish().unwrap(),
        "also changes the calls to d30 and d31, which this verdict does not cover",
    );
}

#[test]
fn more_useful_answers_are_better_and_their_cost_is_quoted() {
    let [retrying, plain] = ["timeout: 1s, retry: { budget: none }", "timeout: 1s"].map(calling_db);

    let rehearsal = compare(&retrying, Some(&plain), Scenario::Errors50, "rate=30/s").unwrap();

    says(
        &rehearsal,
        "Better: when db fails 50% of requests, useful answers are 8",
    );
    says(&rehearsal, "The cost is that ");
    says(&rehearsal, "the peak load on db is 1.");
}

#[test]
fn with_the_same_answers_gains_and_losses_are_mixed() {
    let policy = |[a, b]: [&str; 2]| {
        format!(
            "service: shop\ndependencies: {{ a: {{ idempotent: true, timeout: 1s, {a} }}, b: {{ idempotent: true, timeout: 1s, {b} }} }}"
        )
    };
    let retry = "retry: { budget: none }";
    let (draft, live) = (policy([retry, ""]), policy(["", retry]));

    let rehearsal = compare(&draft, Some(&live), Scenario::Errors100, "rate=20/s").unwrap();

    assert_eq!(
        targets(&rehearsal),
        [("a", Judgement::Worse), ("b", Judgement::Better)]
    );
    says(&rehearsal, "Mixed: when a fails 100% of requests, ");
    says(&rehearsal, "On the other hand, when b fails");

    // Once the same change costs users their answers, a gain elsewhere does not make up for it.
    let rehearsal = compare(&draft, Some(&live), Scenario::Errors50, "rate=20/s").unwrap();
    says(
        &rehearsal,
        "Worse: when b fails 50% of requests, useful answers",
    );
}

#[test]
fn a_policy_that_stays_down_after_the_outage_loses_answers() {
    let [slow, quick] = ["10m", "2s"]
        .map(|open_for| calling_db(&format!("timeout: 1s, breaker: {{ open_for: {open_for} }}")));

    let rehearsal = compare(&slow, Some(&quick), Scenario::Errors100, "rate=20/s").unwrap();

    assert_eq!(change(&rehearsal, Measure::Useful), None);
    says(
        &rehearsal,
        "Worse: when db fails 100% of requests, useful answers during and after the outage are 0% instead of 5",
    );
    says(&rehearsal, "shop never recovers instead of recovering ");
}
