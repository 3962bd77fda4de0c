//! This module builds the charts of a service's inbound requests and its SLOs.

use fusebox_api::{Chart, Figure, History, SloChart, SloStatus};
use fusebox_shared::text::{count, share};

use super::{Axis, Plot, Series, SeriesColor, Shape, Unit};

const SLO_COLORS: [SeriesColor; 5] = [
    SeriesColor::Blue,
    SeriesColor::Orange,
    SeriesColor::Teal,
    SeriesColor::Brown,
    SeriesColor::Slate,
];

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
        unit: Unit::Count,
        series: Vec::new(),
    }
}

pub fn latency(question: &'static str, chart: &Chart, answer: String, limits: Vec<Series>) -> Plot {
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
    if chart.latency.is_empty() {
        return unreported(question, chart, "percentiles");
    }
    Plot {
        question,
        answer,
        unit: Unit::Millis,
        series: lines.into_iter().flatten().chain(limits).collect(),
    }
}

fn served(chart: &Chart) -> Plot {
    let parts = [
        ("in full", SeriesColor::Calm, Figure::Full),
        ("degraded", SeriesColor::Amber, Figure::Degraded),
        ("failed", SeriesColor::Red, Figure::Failed),
        ("shed", SeriesColor::Wine, Figure::Shed),
    ];
    let all = total(chart, &parts.map(|(.., figure)| figure.as_str()));
    let bad = total(chart, &[Figure::Failed.as_str(), Figure::Shed.as_str()]);
    let series = parts.map(|(name, color, figure)| {
        Series::rate(chart, name, color, Shape::Area, &[figure.as_str()])
    });
    Plot {
        question: "How were requests served?",
        answer: format!(
            "{}, {} failed or shed",
            count(all, "request"),
            share(bad, all)
        ),
        unit: Unit::PerSecond,
        series: series.into_iter().flatten().collect(),
    }
}

/// Builds one threshold for each burn rate at which an SLO's fastest alert pages.
fn paging_lines(slos: &[SloStatus], axis: Axis) -> Vec<Series> {
    let mut lines = Vec::new();
    for (position, slo) in slos.iter().enumerate() {
        let factor = slo.paging_factor();
        if slos[..position]
            .iter()
            .all(|earlier| earlier.paging_factor() != factor)
        {
            let is_shared = slos.iter().all(|other| other.paging_factor() == factor);
            let whose = if is_shared {
                String::new()
            } else {
                format!("{} ", slo.name)
            };
            lines.push(Series::threshold(
                &format!("{whose}pages above {factor}×"),
                factor,
                axis,
            ));
        }
    }
    lines
}

fn slo_plots(history: &History, slos: &[SloStatus]) -> [Plot; 2] {
    let lines = |values: fn(&SloChart) -> Vec<Option<f64>>| {
        let slos = history.slos.iter().zip(SLO_COLORS.into_iter().cycle());
        slos.map(move |(slo, color)| Series::new(&slo.name, color, Shape::Line, values(slo)))
    };
    let axis = Axis::from(history);
    let percent = |slo: &SloChart| {
        slo.budget_left
            .iter()
            .map(|left| left.map(|left| left * 100.0))
            .collect()
    };
    [
        Plot {
            question: "How fast do the SLOs burn?",
            answer: "At 1× a budget lasts its period".into(),
            unit: Unit::Times,
            series: lines(|slo| slo.burn.clone())
                .chain(paging_lines(slos, axis))
                .collect(),
        },
        Plot {
            question: "How was the error budget spent?",
            answer: "What was left of today's budget".into(),
            unit: Unit::Percent,
            series: lines(percent)
                .chain([Series::threshold("spent", 0.0, axis)])
                .collect(),
        },
    ]
}

pub fn request_plots(history: &History, slos: &[SloStatus]) -> Vec<Plot> {
    let Some(chart) = &history.requests else {
        return Vec::new();
    };
    let limit = |slo: &SloStatus| {
        Some(Series::threshold(
            &format!("SLO {}", slo.name),
            slo.under_ms?,
            history.into(),
        ))
    };
    let limits = slos.iter().filter_map(limit).collect();
    let took = latency(
        "How long did requests take?",
        chart,
        "Of those that were admitted".into(),
        limits,
    );
    let [burn, budget] =
        slo_plots(history, slos).map(|plot| (!history.slos.is_empty()).then_some(plot));
    [burn, Some(served(chart)), Some(took), budget]
        .into_iter()
        .flatten()
        .collect()
}
