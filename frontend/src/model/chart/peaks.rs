//! A wide step shows an average, which hides a short spike. This module draws the worst 5 s of each
//! step beside it, and words a chart's highest value so that an average is never called a peak.

use fusebox_api::{Chart, History, Peak};
use fusebox_shared::time::humanize;

use super::{Axis, Series, SeriesColor, Shape, Unit};

/// A step of this length is its own peak.
const FINEST_STEP_MS: i64 = 5000;

pub fn peaks_of(chart: &Chart, peak: Peak) -> &[Option<f64>] {
    chart.peaks.get(peak.as_str()).map_or(&[], Vec::as_slice)
}

/// Returns the line of a figure's peaks, unless it would add nothing to the chart.
pub fn peak_line(
    axis: Axis,
    name: &str,
    color: SeriesColor,
    peaks: &[Option<f64>],
) -> Option<Series> {
    Some(Series::new(name, color, Shape::Peak, peaks.to_vec()))
        .filter(|line| axis.step_ms > FINEST_STEP_MS && line.has_any())
}

/// Writes a figure's highest value in the range. If some step has only an average, the value is
/// given as "at least" so much. Each item of `steps` is an average with its peak.
pub fn highest(
    unit: Unit,
    steps: impl Iterator<Item = (Option<f64>, Option<f64>)>,
) -> Option<String> {
    let mut highest: Option<f64> = None;
    let mut is_exact = true;
    for (average, peak) in steps {
        if let Some(value) = peak.or(average) {
            highest = Some(highest.map_or(value, |highest| highest.max(value)));
            is_exact &= peak.is_some();
        }
    }
    let written = unit.write(highest?);
    Some(if is_exact {
        written
    } else {
        format!("at least {written}")
    })
}

/// Pairs each step's average with its peak. `peaks` is empty if none was kept.
pub fn paired(
    averages: &[Option<f64>],
    peaks: &[Option<f64>],
) -> impl Iterator<Item = (Option<f64>, Option<f64>)> {
    let pair =
        |(step, average): (usize, &Option<f64>)| (*average, peaks.get(step).copied().flatten());
    averages.iter().enumerate().map(pair)
}

/// Says what one step of the charts stands for, and whether its peaks are known.
pub fn resolution(history: &History) -> String {
    let axis = Axis::from(history);
    let length = humanize(axis.start_of(1).since(axis.from));
    if axis.step_ms <= FINEST_STEP_MS {
        return format!("Each step is {length}.");
    }
    let lacks_peaks = |chart: &Chart| {
        let has = |series: &Vec<Option<f64>>, step| series.get(step).is_some_and(Option::is_some);
        !chart.counts.is_empty()
            && (0..axis.steps).any(|step| {
                has(&chart.seconds, step) && !chart.peaks.values().any(|peaks| has(peaks, step))
            })
    };
    let mut words =
        format!("Each step is the average of {length}, and a faint line shows its peak over 5 s.");
    if history
        .requests
        .iter()
        .chain(&history.calls)
        .any(lacks_peaks)
    {
        words += " Where that line is missing, the peak was not kept.";
    }
    words
}
