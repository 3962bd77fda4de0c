//! This module builds the charts of what is in flight against its limit, for calls and for requests.

use fusebox_api::{AdaptiveLimit, Chart, Figure, Peak};
use fusebox_shared::{Time, counters::Counter};

use super::{
    Axis, Plot, Series, SeriesColor, Shape, Unit,
    peaks::{highest, paired, peak_line, peaks_of},
    requests::{total, unreported},
};

const BULKHEAD_QUESTION: &str = "How full is the bulkhead?";
const ADMISSION_QUESTION: &str = "How many requests are in progress?";

/// Builds the series of a figure that history holds as a value multiplied by milliseconds.
fn level(
    chart: &Chart,
    name: &str,
    color: SeriesColor,
    shape: Shape,
    figure: Figure,
) -> Option<Series> {
    let mut series = Series::rate(chart, name, color, shape, &[figure.as_str()])?;
    for millis in series.values.iter_mut().flatten() {
        *millis /= 1000.0;
    }
    Some(series)
}

/// Says how near the number in flight came to its limit.
fn fullness(chart: &Chart, busy: &Series, limit: &Series) -> Option<String> {
    let share = |(busy, limit): (&Option<f64>, &Option<f64>)| {
        Some((*busy)? / limit.filter(|limit| *limit > 0.0)?)
    };
    let averages: Vec<_> = busy.values.iter().zip(&limit.values).map(share).collect();
    let percent = |share: Option<f64>| Some(100.0 * share?.min(1.0));
    let steps = paired(&averages, peaks_of(chart, Peak::Fullness))
        .map(|(average, peak)| (percent(average), percent(peak)));
    highest(Unit::Percent, steps).map(|percent| format!("It reached {percent} of its limit"))
}

/// `is_one` is false if the chart sums several dependencies. No limit is drawn then, because they
/// do not share one.
pub fn bulkhead(chart: &Chart, axis: Axis, is_one: bool) -> Plot {
    let Some(busy) = level(
        chart,
        "in flight",
        SeriesColor::Calm,
        Shape::Area,
        Figure::Busy,
    ) else {
        return unreported(BULKHEAD_QUESTION, chart, "calls in flight");
    };
    let limit = level(
        chart,
        "limit",
        SeriesColor::Red,
        Shape::Dashes,
        Figure::Capacity,
    )
    .filter(|_| is_one);
    let mut answer = match limit
        .as_ref()
        .and_then(|limit| fullness(chart, &busy, limit))
    {
        Some(fullness) => fullness,
        None if is_one => "No limit is reported".into(),
        None => "Choose one dependency to see its limit".into(),
    };
    let waits = total(chart, &[Counter::Queued.as_str()]);
    let waited = total(chart, &[Figure::Waited.as_str()]);
    if waits > 0 {
        let mean = Unit::Millis.write(waited as f64 / waits as f64);
        answer += &format!(". Queued calls waited {mean} on average");
    }
    let queued = level(
        chart,
        "queued",
        SeriesColor::Amber,
        Shape::Area,
        Figure::Waited,
    )
    .filter(Series::has_any);
    let peaks = peaks_of(chart, Peak::Concurrency);
    let peaks = peak_line(axis, "peak of all", SeriesColor::Slate, peaks);
    Plot {
        question: BULKHEAD_QUESTION,
        answer,
        note: "A bulkhead limits how many calls are in flight at once. These figures add up all \
               instances.",
        unit: Unit::Count,
        series: [Some(busy), queued, peaks, limit]
            .into_iter()
            .flatten()
            .collect(),
    }
}

/// Returns `None` if the service had no limit on its requests in the range.
pub fn admission(chart: &Chart) -> Option<Plot> {
    let busy = level(
        chart,
        "in progress",
        SeriesColor::Calm,
        Shape::Area,
        Figure::Busy,
    )?;
    let limit = level(
        chart,
        "limit",
        SeriesColor::Red,
        Shape::Dashes,
        Figure::Capacity,
    )?;
    Some(Plot {
        question: ADMISSION_QUESTION,
        answer: fullness(chart, &busy, &limit)?,
        note: "Requests beyond the limit are shed, the lowest priority first. These figures add up \
               all instances.",
        unit: Unit::Count,
        series: vec![busy, limit],
    })
}

/// Adds the state of an adaptive limit to its chart. `dependency` is `None` for inbound requests.
pub fn explain_limit(
    plots: &mut [Plot],
    limits: &[AdaptiveLimit],
    dependency: Option<&str>,
    now: Time,
) {
    let limit = limits
        .iter()
        .find(|limit| limit.dependency.as_deref() == dependency);
    let is_of_limit = |plot: &&mut Plot| {
        [BULKHEAD_QUESTION, ADMISSION_QUESTION].contains(&plot.question) && !plot.series.is_empty()
    };
    if let Some((limit, plot)) = limit.zip(plots.iter_mut().find(is_of_limit)) {
        plot.answer += &format!(". {}", limit.sentence(now));
    }
}
