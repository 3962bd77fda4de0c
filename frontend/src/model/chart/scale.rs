//! This module chooses a chart's vertical scale. Heights are in percent from the top.

use fusebox_shared::text::{figure, times};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    PerSecond,
    /// Times use a logarithmic scale, so that a median of 5 ms and a timeout of 30 s can both be
    /// read.
    Millis,
    Times,
    Percent,
    Count,
}

impl Unit {
    pub fn write(self, value: f64) -> String {
        let short = |value: f64| match value.abs() {
            1e6.. => format!("{}M", figure(value / 1e6)),
            1e4.. => format!("{}k", figure(value / 1e3)),
            _ => figure(value),
        };
        match self {
            Self::PerSecond => format!("{}/s", short(value)),
            Self::Millis if value >= 1000.0 => format!("{} s", figure(value / 1000.0)),
            Self::Millis => format!("{} ms", figure(value)),
            Self::Times => times(value),
            Self::Percent => format!("{}%", short(value)),
            Self::Count => short(value),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scale {
    unit: Unit,
    /// The ticks, lowest first. The first and the last are the ends of the scale.
    pub ticks: Vec<f64>,
}

impl Scale {
    /// Returns the smallest scale that has round ticks and holds all of `values`.
    pub fn holding(unit: Unit, values: impl Iterator<Item = f64>) -> Self {
        let values =
            values.filter(|value| value.is_finite() && (unit != Unit::Millis || *value > 0.0));
        let ends = values
            .map(|value| (value, value))
            .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
        let (low, high) = ends.unwrap_or((1.0, 1.0));
        if unit == Unit::Millis {
            let (low, high) = (low.log10().floor() as i32, high.log10().ceil() as i32);
            let stride = if high - low > 4 { 2 } else { 1 };
            let powers =
                (0..=((high - low).max(1) + stride - 1) / stride).map(|index| low + index * stride);
            return Self {
                unit,
                ticks: powers.map(|power| 10f64.powi(power)).collect(),
            };
        }
        let (low, high) = (
            low.min(0.0),
            if high > 0.0 || low < 0.0 {
                high.max(0.0)
            } else {
                1.0
            },
        );
        let rough = ((high - low) / 4.0).max(0.01);
        let decade = 10f64.powi(rough.log10().floor() as i32);
        let gap = [1.0, 2.0, 5.0]
            .map(|multiple| multiple * decade)
            .into_iter()
            .find(|gap| *gap >= rough);
        let gap = gap.unwrap_or(10.0 * decade);
        let ticks =
            ((low / gap).floor() as i32..=(high / gap).ceil() as i32).map(|n| f64::from(n) * gap);
        Self {
            unit,
            ticks: ticks.collect(),
        }
    }

    pub fn height(&self, value: f64) -> f64 {
        let along = |value: f64| {
            if self.unit == Unit::Millis {
                value.max(1e-6).log10()
            } else {
                value
            }
        };
        let end = |tick: Option<&f64>| along(tick.copied().unwrap_or_default());
        let (low, high) = (end(self.ticks.first()), end(self.ticks.last()));
        (100.0 * (high - along(value)) / (high - low)).clamp(0.0, 100.0)
    }
}
