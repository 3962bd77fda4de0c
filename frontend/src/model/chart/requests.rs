//! This module builds the charts of a service's inbound requests.

use fusebox_api::{Chart, Figure, History, Peak, SloStatus};
use fusebox_shared::text::{count, share};

use super::{
    Axis, Plot, Series, SeriesColor, Shape, Unit,
    concurrency::admission,
    peaks::{highest, paired, peak_line, peaks_of},
    slos,
};

pub fn total(chart: &Chart, counters: &[&str]) -> u64 {
    counters
        .iter()
        .filter_map(|counter| chart.totals.get(*counter))
        .copied()
        .fold(0, u64::saturating_add)
}

/// Builds an empty chart that says which sources do not report `what`.
pub fn unreported(question: &'static str, chart: &Chart, what: &str) -> Plot {
    let sources: Vec<_> = chart
        .reported_by
        .iter()
        .map(|reporter| reporter.title())
        .collect();
    let answer = format!(
        "Not known: {what} are not reported by {}.",
        sources.join(" or ")
    );
    Plot {
        question,
        answer,
        note: "",
        unit: Unit::Count,
        series: Vec::new(),
    }
}

/// Builds a chart of latency percentiles, with `limits` to compare them to.
pub fn latency(
    question: &'static str,
    note: &'static str,
    chart: &Chart,
    axis: Axis,
    limits: Vec<Series>,
) -> Plot {
    let Some(p99) = chart.latency.get("p99") else {
        return unreported(question, chart, "percentiles");
    };
    let line = |(name, color)| {
        Some(Series::new(
            name,
            color,
            Shape::Line,
            chart.latency.get(name)?.clone(),
        ))
    };
    let lines = [
        ("p50", SeriesColor::Teal),
        ("p95", SeriesColor::Blue),
        ("p99", SeriesColor::Orange),
    ]
    .map(line);
    let peaks = peaks_of(chart, Peak::P99);
    Plot {
        question,
        answer: match highest(Unit::Millis, paired(p99, peaks)) {
            Some(time) => format!("p99 reached {time}"),
            None => "Nothing was timed".into(),
        },
        note,
        unit: Unit::Millis,
        series: lines
            .into_iter()
            .flatten()
            .chain(peak_line(axis, "p99 peak", SeriesColor::Orange, peaks))
            .chain(limits)
            .collect(),
    }
}

fn served(chart: &Chart, axis: Axis) -> Plot {
    let parts = [
        ("in full", SeriesColor::Calm, Figure::Full),
        ("degraded", SeriesColor::Amber, Figure::Degraded),
        ("failed", SeriesColor::Red, Figure::Failed),
        ("shed", SeriesColor::Wine, Figure::Shed),
    ];
    let all = total(chart, &parts.map(|(.., figure)| figure.as_str()));
    let bad = total(chart, &[Figure::Failed.as_str(), Figure::Shed.as_str()]);
    let areas = parts.map(|(name, color, figure)| {
        Series::rate(chart, name, color, Shape::Area, &[figure.as_str()])
    });
    let peaks = [
        ("peak of all", SeriesColor::Slate, Peak::Traffic),
        ("peak of failed or shed", SeriesColor::Red, Peak::Bad),
    ]
    .map(|(name, color, peak)| peak_line(axis, name, color, peaks_of(chart, peak)));
    Plot {
        question: "How were requests served?",
        answer: match all {
            0 => "There were no requests".into(),
            _ => format!(
                "Of {}, {} failed or were shed",
                count(all, "request"),
                share(bad, all)
            ),
        },
        note: "A degraded request got a reduced answer, from a fallback or a brownout. A shed \
               request was refused at once.",
        unit: Unit::PerSecond,
        series: areas.into_iter().chain(peaks).flatten().collect(),
    }
}

pub fn request_plots(history: &History, statuses: &[SloStatus]) -> Vec<Plot> {
    let Some(chart) = &history.requests else {
        return Vec::new();
    };
    let axis = Axis::from(history);
    let limit = |slo: &SloStatus| {
        let name = format!("threshold of SLO {}", slo.name);
        Some(Series::threshold(&name, slo.under_ms?, axis))
    };
    let took = latency(
        "How long did requests take?",
        "Half of the requests were faster than p50, 95% faster than p95, and 99% faster than p99. \
         Shed requests are not counted.",
        chart,
        axis,
        statuses.iter().filter_map(limit).collect(),
    );
    let mut plots = vec![served(chart, axis), took];
    plots.extend(admission(chart));
    if !history.slos.is_empty() {
        plots.insert(0, slos::burn(history, statuses));
        plots.push(slos::budget(history, statuses));
    }
    plots
}
