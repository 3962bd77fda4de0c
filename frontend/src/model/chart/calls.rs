//! This module builds the charts of a service's calls to its dependencies.

use fusebox_api::{Chart, Figure, History};
use fusebox_shared::{
    counters::Counter,
    text::{count, figure, grouped, share},
};

use super::{
    Plot, Series, SeriesColor, Shape, Unit,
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

fn traffic(chart: &Chart) -> Plot {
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
    let originals = sum(chart, &parts[..1]);
    let times = |sent: u64| format!("{:.2}", sent as f64 / originals as f64);
    let least = times(sum(chart, &parts[..3]));
    let most = times(sum(chart, &parts));
    let amplification = if originals == 0 {
        "No calls".into()
    } else if !chart.totals.contains_key(Retries.as_str()) {
        "Retries are not reported".into()
    } else if total(chart, &[Figure::Unbounded.as_str()]) > 0 {
        format!("Amplified {least}× or more")
    } else if least != most {
        format!("Amplified {least}× to {most}×")
    } else {
        format!("Amplified {least}×")
    };
    let skips = skipped
        .as_ref()
        .map(|_| format!(", {} skipped", grouped(total(chart, &skips))));
    Plot {
        question,
        answer: amplification + &skips.unwrap_or_default(),
        unit: Unit::PerSecond,
        series: stack(chart, &parts, 2)
            .into_iter()
            .chain(skipped.filter(Series::has_any))
            .collect(),
    }
}

fn outcomes(chart: &Chart) -> Plot {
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
    // A cancelled attempt has no outcome, so it is in neither share nor their base.
    let all = sum(chart, &parts) - total(chart, &[Cancelled.as_str()]);
    let failed = sum(chart, &failures);
    let rejected = sum(chart, &rejections);
    let reports_rejections = rejections
        .iter()
        .any(|(.., counter)| chart.totals.contains_key(*counter));
    let answer = if !chart.totals.contains_key(Successes.as_str()) {
        format!(
            "{} rejected. Other outcomes are not reported",
            grouped(rejected)
        )
    } else if all == 0 {
        "No attempts".into()
    } else if reports_rejections {
        format!(
            "{} failed, {} rejected",
            share(failed, all),
            share(rejected, all)
        )
    } else {
        format!("{} failed", share(failed, all))
    };
    match stack(chart, &parts, 1) {
        series if series.is_empty() => unreported(question, chart, "outcomes"),
        series => Plot {
            question,
            answer,
            unit: Unit::PerSecond,
            series,
        },
    }
}

fn fallbacks(chart: &Chart) -> Plot {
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
    let used = sum(chart, &parts);
    let calls = total(chart, &[Calls.as_str()]);
    let answer = format!(
        "{}, for {} of calls",
        count(used, "fallback"),
        share(used, calls)
    );
    match stack(chart, &parts, 1) {
        series if series.is_empty() => unreported(question, chart, "fallbacks"),
        series => Plot {
            question,
            answer,
            unit: Unit::PerSecond,
            series,
        },
    }
}

/// `is_one` is false if the chart sums several dependencies. No limit is drawn then, because they
/// do not share one.
fn bulkhead(chart: &Chart, is_one: bool) -> Plot {
    let question = "How full is the bulkhead?";
    let level = |name, color, shape, figure: Figure| {
        let mut series = Series::rate(chart, name, color, shape, &[figure.as_str()])?;
        for millis in series.values.iter_mut().flatten() {
            *millis /= 1000.0;
        }
        Some(series)
    };
    let Some(busy) = level("in flight", SeriesColor::Calm, Shape::Area, Figure::Busy) else {
        return unreported(question, chart, "calls in flight");
    };
    let limit =
        level("limit", SeriesColor::Red, Shape::Dashes, Figure::Capacity).filter(|_| is_one);
    let fullness = |limit: &Series| {
        let steps = busy.values.iter().zip(&limit.values);
        steps
            .filter_map(|(busy, limit)| Some((*busy)? / limit.filter(|value| *value > 0.0)?))
            .reduce(f64::max)
    };
    let peak = limit
        .as_ref()
        .and_then(fullness)
        .map(|full| format!("At most {}% full", figure(full * 100.0)));
    let waits = total(chart, &[Counter::Queued.as_str()]);
    let waited = total(chart, &[Figure::Waited.as_str()]);
    let wait = (waits > 0).then(|| {
        format!(
            ", mean wait {}",
            Unit::Millis.write(waited as f64 / waits as f64)
        )
    });
    let queued =
        level("queued", SeriesColor::Amber, Shape::Area, Figure::Waited).filter(Series::has_any);
    Plot {
        question,
        answer: peak.unwrap_or("Over all instances".into()) + &wait.unwrap_or_default(),
        unit: Unit::Count,
        series: [Some(busy), queued, limit].into_iter().flatten().collect(),
    }
}

pub fn call_plots(history: &History, is_one: bool) -> Vec<Plot> {
    let Some(chart) = &history.calls else {
        return Vec::new();
    };
    let limit = history
        .timeout_ms
        .map(|timeout| Series::threshold("timeout now", timeout, history.into()));
    let timeouts = count(total(chart, &[Counter::Timeouts.as_str()]), "timeout");
    let took = latency(
        "How close is latency to the timeout?",
        chart,
        timeouts,
        limit.into_iter().collect(),
    );
    vec![
        traffic(chart),
        outcomes(chart),
        took,
        fallbacks(chart),
        bulkhead(chart, is_one),
    ]
}
