//! This module builds the charts of a service's calls to its dependencies.

use fusebox_api::{Calls, Chart, Figure, History, Peak};
use fusebox_shared::{
    counters::Counter,
    text::{count, grouped},
};

use super::{
    Axis, Plot, Series, SeriesColor, Shape, Unit,
    concurrency::bulkhead,
    peaks::{peak_line, peaks_of},
    requests::{latency, total, unreported},
};

type Part<'a> = (&'a str, SeriesColor, &'a str);

/// Builds an area for each part that the source reports. After the first `kept`, parts that are
/// always zero are left out.
fn stack(chart: &Chart, parts: &[Part<'_>], kept: usize) -> Vec<Series> {
    let areas = parts.iter().filter_map(|(name, color, counter)| {
        Series::rate(chart, name, *color, Shape::Area, &[counter])
    });
    areas
        .enumerate()
        .filter(|(index, series)| *index < kept || series.has_any())
        .map(|(_, series)| series)
        .collect()
}

fn sum(chart: &Chart, parts: &[Part<'_>]) -> u64 {
    total(
        chart,
        &Vec::from_iter(parts.iter().map(|(.., counter)| *counter)),
    )
}

fn traffic(chart: &Chart, axis: Axis) -> Plot {
    use Counter::*;
    let question = "How much of the traffic is retries?";
    if !chart.totals.contains_key(Calls.as_str()) {
        return unreported(question, chart, "calls");
    }
    let parts = [
        ("originals", SeriesColor::Calm, Calls.as_str()),
        ("retries", SeriesColor::Orange, Retries.as_str()),
        ("hedges", SeriesColor::Teal, Hedges.as_str()),
        (
            "possible retries",
            SeriesColor::Amber,
            Figure::PossibleRetries.as_str(),
        ),
    ];
    let skips = [
        RetriesSkippedForBudget,
        RetriesSkippedForTime,
        RetriesSkippedForOverride,
    ]
    .map(Counter::as_str);
    let skipped = Series::rate(
        chart,
        "retries skipped",
        SeriesColor::Blue,
        Shape::Line,
        &skips,
    );
    let saved = [CacheHits, Coalesced].map(Counter::as_str);
    let unsent = Series::rate(
        chart,
        "answered without a call",
        SeriesColor::Brown,
        Shape::Line,
        &saved,
    );
    let mut answer = match chart.summary.and_then(|calls| calls.amplification()) {
        Some(times) => format!("The load was {times} the original calls"),
        None if sum(chart, &parts[..1]) == 0 => "There were no calls".into(),
        None => "Retries are not reported".into(),
    };
    match total(chart, &skips) {
        0 => {}
        1 => answer += ", and 1 retry was skipped",
        skips => answer += &format!(", and {} retries were skipped", grouped(skips)),
    }
    match total(chart, &saved) {
        0 => {}
        reads => {
            answer += &format!(
                ". The cache or a shared call answered {}",
                count(reads, "more read")
            )
        }
    }
    let peaks = peaks_of(chart, Peak::Traffic);
    Plot {
        question,
        answer,
        note: "A hedge is a second attempt, sent while the first is slow. A retry is skipped if \
               the retry budget or the time has run out, or if retries are stopped.",
        unit: Unit::PerSecond,
        series: stack(chart, &parts, 2)
            .into_iter()
            .chain(
                [skipped, unsent]
                    .into_iter()
                    .flatten()
                    .filter(Series::has_any),
            )
            .chain(peak_line(axis, "peak of all", SeriesColor::Slate, peaks))
            .collect(),
    }
}

/// Gives the shares of the attempts that failed and were rejected, as the table of calls does.
fn outcome_shares(calls: Calls) -> String {
    let failed = calls.failed_share();
    match (calls.trouble(), calls.rejected) {
        (Some((_, 0)), _) if calls.unknown_outcomes().is_none() => "There were no attempts".into(),
        (Some((_, all)), rejected) if failed.ends_with('%') => {
            let rejected = rejected.map(|_| format!(", {} rejected", calls.rejected_share()));
            let all = count(all, "attempt");
            format!("Of {all}: {failed} failed{}", rejected.unwrap_or_default())
        }
        (_, Some(rejected)) => format!(
            "{} rejected. It is not known how many failed",
            count(rejected, "attempt")
        ),
        (_, None) => "It is not known how many attempts failed".into(),
    }
}

fn outcomes(chart: &Chart, axis: Axis) -> Plot {
    use Counter::*;
    let question = "How did attempts end?";
    let harmless = [
        ("success", SeriesColor::Calm, Successes.as_str()),
        ("business error", SeriesColor::Teal, BusinessErrors.as_str()),
        ("cancelled", SeriesColor::Slate, Cancelled.as_str()),
    ];
    let failures = [
        ("timeout", SeriesColor::Red, Timeouts.as_str()),
        ("5xx", SeriesColor::Wine, ServerErrors.as_str()),
        ("429", SeriesColor::Rose, Throttled.as_str()),
        ("connect", SeriesColor::Brown, ConnectErrors.as_str()),
        ("other error", SeriesColor::Rose, OtherErrors.as_str()),
        ("failed", SeriesColor::Red, Figure::OtherFailures.as_str()),
    ];
    let rejections = [
        (
            "rejected by breaker",
            SeriesColor::Amber,
            RejectedByBreaker.as_str(),
        ),
        (
            "rejected by bulkhead",
            SeriesColor::Orange,
            RejectedByBulkhead.as_str(),
        ),
        (
            "rejected by rate limit",
            SeriesColor::Blue,
            RejectedByRateLimit.as_str(),
        ),
        (
            "rejected by deadline",
            SeriesColor::Slate,
            RejectedByDeadline.as_str(),
        ),
        (
            "rejected",
            SeriesColor::Amber,
            Figure::OtherRejections.as_str(),
        ),
    ];
    let parts = [&harmless[..], &failures, &rejections].concat();
    let mut series = stack(chart, &parts, 1);
    if series.is_empty() {
        return unreported(question, chart, "outcomes");
    }
    let name = "peak of failed or rejected";
    series.extend(peak_line(
        axis,
        name,
        SeriesColor::Red,
        peaks_of(chart, Peak::Bad),
    ));
    Plot {
        question,
        answer: chart.summary.map(outcome_shares).unwrap_or_default(),
        note: "A rejected attempt was refused by the caller itself, and never sent. A cancelled \
               attempt has no outcome, so the shares leave it out.",
        unit: Unit::PerSecond,
        series,
    }
}

fn fallbacks(chart: &Chart, axis: Axis) -> Plot {
    use Counter::*;
    let question = "Why were fallbacks used?";
    let parts = [
        ("timeout", SeriesColor::Red, FallbacksForTimeout.as_str()),
        ("connect", SeriesColor::Brown, FallbacksForConnect.as_str()),
        ("error", SeriesColor::Wine, FallbacksForError.as_str()),
        (
            "rejection",
            SeriesColor::Amber,
            FallbacksForRejection.as_str(),
        ),
        (
            "cause not reported",
            SeriesColor::Amber,
            Figure::OtherFallbacks.as_str(),
        ),
    ];
    let mut series = stack(chart, &parts, 1);
    if series.is_empty() {
        return unreported(question, chart, "fallbacks");
    }
    let peaks = peaks_of(chart, Peak::Fallbacks);
    series.extend(peak_line(axis, "peak of all", SeriesColor::Slate, peaks));
    let used = count(sum(chart, &parts), "fallback");
    Plot {
        question,
        answer: match chart.summary.filter(|calls| calls.originals > Some(0)) {
            Some(calls) => format!("{used}, for {} of calls", calls.fallback_share()),
            None => used,
        },
        note: "A fallback answers in place of a call that failed or was rejected.",
        unit: Unit::PerSecond,
        series,
    }
}

pub fn call_plots(history: &History, is_one: bool) -> Vec<Plot> {
    let Some(chart) = &history.calls else {
        return Vec::new();
    };
    let axis = Axis::from(history);
    let limit = history
        .timeout_ms
        .map(|timeout| Series::threshold("current timeout", timeout, axis));
    let mut took = latency(
        "How close is latency to the timeout?",
        "Half of the attempts were faster than p50, 95% faster than p95, and 99% faster than p99.",
        chart,
        axis,
        limit.into_iter().collect(),
    );
    let timeouts = total(chart, &[Counter::Timeouts.as_str()]);
    if timeouts > 0 && !took.series.is_empty() {
        took.answer += &format!(", and {} timed out", count(timeouts, "attempt"));
    }
    vec![
        traffic(chart, axis),
        outcomes(chart, axis),
        took,
        fallbacks(chart, axis),
        bulkhead(chart, axis, is_one),
    ]
}
