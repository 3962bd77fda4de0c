//! This module turns a chart's series into SVG paths in a box of 100 by 100. Each step is drawn
//! flat, and a step with no data is left as a gap.

use fusebox_api::{Chart, Sparkline};

use super::{Axis, Scale, Unit};

/// `style/charts.css` defines these colours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SeriesColor {
    Calm,
    Slate,
    Blue,
    Teal,
    Amber,
    Orange,
    Brown,
    Red,
    Rose,
    Wine,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    /// An area is stacked on the areas before it.
    Area,
    Line,
    /// A dashed line marks a threshold.
    Dashes,
    /// A faint line shows the worst 5 s of each step.
    Peak,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Series {
    pub name: String,
    pub color: SeriesColor,
    pub shape: Shape,
    pub values: Vec<Option<f64>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plot {
    pub question: &'static str,
    /// A summary of the range. If there are no series, it says why there is nothing to draw.
    pub answer: String,
    /// Explains the terms that the chart uses. It may be empty.
    pub note: &'static str,
    pub unit: Unit,
    pub series: Vec<Series>,
}

pub struct Drawing {
    pub scale: Scale,
    /// One path for each series.
    pub paths: Vec<String>,
    /// The positions at which each period with no data begins and ends.
    pub gaps: Vec<(f64, f64)>,
}

impl Series {
    pub fn class(&self) -> String {
        const COLORS: [&str; 10] = [
            "calm", "slate", "blue", "teal", "amber", "orange", "brown", "red", "rose", "wine",
        ];
        format!(
            "{} ink-{}",
            ["area", "line", "dashes", "peak"][self.shape as usize],
            COLORS[self.color as usize]
        )
    }

    pub fn new(name: &str, color: SeriesColor, shape: Shape, values: Vec<Option<f64>>) -> Self {
        Self {
            name: name.into(),
            color,
            shape,
            values,
        }
    }

    pub fn threshold(name: &str, value: f64, axis: Axis) -> Self {
        Self::new(
            name,
            SeriesColor::Red,
            Shape::Dashes,
            vec![Some(value); axis.steps],
        )
    }

    /// Builds a series of the sum of `counters` per second. Returns `None` if the source reports
    /// none of them.
    pub fn rate(
        chart: &Chart,
        name: &str,
        color: SeriesColor,
        shape: Shape,
        counters: &[&str],
    ) -> Option<Self> {
        let columns: Vec<_> = counters
            .iter()
            .filter_map(|counter| chart.counts.get(*counter))
            .collect();
        let rate = |(step, seconds): (usize, &Option<f64>)| {
            let counts = columns.iter().filter_map(|column| *column.get(step)?);
            Some(counts.map(|count| count as f64).reduce(|a, b| a + b)? / (*seconds)?)
        };
        (!columns.is_empty()).then(|| {
            Self::new(
                name,
                color,
                shape,
                chart.seconds.iter().enumerate().map(rate).collect(),
            )
        })
    }

    pub fn has_any(&self) -> bool {
        self.values.iter().flatten().any(|value| *value != 0.0)
    }
}

/// Returns each run of consecutive steps for which `holds` is true.
fn runs(steps: usize, holds: impl Fn(usize) -> bool) -> Vec<std::ops::Range<usize>> {
    let mut runs = Vec::<std::ops::Range<usize>>::new();
    for step in (0..steps).filter(|step| holds(*step)) {
        match runs.last_mut().filter(|run| run.end == step) {
            Some(run) => run.end += 1,
            None => runs.push(step..step + 1),
        }
    }
    runs
}

/// Builds a path through the heights in `tops`. If there is a `floor`, the path returns along it to
/// enclose an area.
fn path(
    tops: &[Option<f64>],
    floor: Option<&[f64]>,
    edges: impl Fn(usize) -> (f64, f64),
) -> String {
    let mut path = String::new();
    // Numbers are written as whole hundredths, because formatting fractions took most of the time
    // spent on drawing.
    let mut put = |command: char, number: f64| {
        path.push(command);
        path += &((number * 100.0).round() as i32).to_string();
        path += "e-2";
    };
    for run in runs(tops.len(), |step| tops[step].is_some()) {
        let top = |step: usize| tops[step].unwrap_or_default();
        put('M', edges(run.start).0);
        put(' ', floor.map_or(top(run.start), |floor| floor[run.start]));
        for step in run.clone() {
            put('V', top(step));
            put('H', edges(step).1);
        }
        for (step, floor) in run.rev().filter_map(|step| Some((step, floor?[step]))) {
            put('V', floor);
            put('H', edges(step).0);
        }
    }
    path
}

impl Plot {
    pub fn draw(&self, axis: Axis) -> Drawing {
        let mut pile = vec![0.0; axis.steps];
        let stacked = |series: &Series| {
            let floor = (series.shape == Shape::Area).then(|| pile.clone());
            let top = |(value, pile): (&Option<f64>, &mut f64)| match series.shape {
                Shape::Area => value.inspect(|value| *pile += value).map(|_| *pile),
                Shape::Line | Shape::Dashes | Shape::Peak => *value,
            };
            (
                floor,
                series
                    .values
                    .iter()
                    .zip(&mut pile)
                    .map(top)
                    .collect::<Vec<_>>(),
            )
        };
        let layers: Vec<_> = self.series.iter().map(stacked).collect();
        let scale = Scale::holding(
            self.unit,
            layers
                .iter()
                .flat_map(|(_, tops)| tops.iter().flatten().copied()),
        );
        let traced = |(floor, tops): &(Option<Vec<f64>>, Vec<Option<f64>>)| {
            let tops: Vec<_> = tops
                .iter()
                .map(|top| top.map(|top| scale.height(top)))
                .collect();
            let floor = floor
                .as_ref()
                .map(|floor| Vec::from_iter(floor.iter().map(|value| scale.height(*value))));
            path(&tops, floor.as_deref(), |step| axis.edges(step))
        };
        let measured = self
            .series
            .iter()
            .filter(|series| series.shape != Shape::Dashes);
        let is_gap = |step| {
            measured
                .clone()
                .all(|series| series.values.get(step).is_none_or(Option::is_none))
        };
        let gaps = runs(axis.steps, is_gap)
            .into_iter()
            .map(|run| (axis.edges(run.start).0, axis.edges(run.end - 1).1));
        Drawing {
            paths: layers.iter().map(traced).collect(),
            gaps: gaps.collect(),
            scale,
        }
    }
}

/// Returns two paths: the area of all the traffic, and the area of its bad part.
pub fn sparkline(Sparkline { all, bad }: &Sparkline) -> [String; 2] {
    let most = all
        .iter()
        .flatten()
        .copied()
        .fold(f32::MIN_POSITIVE, f32::max);
    let width = 100.0 / all.len() as f64;
    let floor = vec![100.0; all.len()];
    // A step with data always has some height, so that it cannot be mistaken for a gap.
    let height = |value: f32| 94.0 - 94.0 * f64::from(value / most);
    let all: Vec<_> = all.iter().map(|value| value.map(height)).collect();
    let bad: Vec<_> = bad
        .iter()
        .take(all.len())
        .map(|value| value.filter(|value| *value > 0.0).map(height))
        .collect();
    [all, bad].map(|tops| {
        path(&tops, Some(&floor), |step| {
            (step as f64 * width, (step + 1) as f64 * width)
        })
    })
}
