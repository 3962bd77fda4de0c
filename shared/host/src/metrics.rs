//! Holds the samples of one scrape, and encodes them in Prometheus's text format.

use std::{collections::BTreeMap, fmt};

use fusebox_shared::histogram::BOUNDS;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

/// The upper bounds of the exported buckets, in microseconds. Each is also one of [`BOUNDS`].
const EXPORTED_BOUNDS: [u64; 11] = [
    1000, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 10_000_000,
];

/// A metric's name, without the prefix `fusebox_`, and its help.
pub type Metric = (&'static str, &'static str);
pub type Labels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub enum Value {
    Counter(u64),
    Gauge(f64),
    /// The number of results in each of the [`BOUNDS`], and their total time.
    Histogram {
        counts: Vec<u64>,
        seconds: f64,
    },
}

#[derive(Debug, Default)]
pub struct Samples(BTreeMap<Metric, Vec<(Labels, Value)>>);

impl Samples {
    pub fn add(&mut self, metric: Metric, labels: Labels, value: Value) {
        self.0.entry(metric).or_default().push((labels, value));
    }

    pub fn gauge(&mut self, metric: Metric, labels: Labels, value: impl Into<f64>) {
        self.add(metric, labels, Value::Gauge(value.into()));
    }

    pub fn counter(&mut self, metric: Metric, labels: Labels, count: u64) {
        self.add(metric, labels, Value::Counter(count));
    }

    pub fn into_text(self) -> Result<String, fmt::Error> {
        let mut registry = Registry::with_prefix("fusebox");
        registry.register_collector(Box::new(self));
        let mut text = String::new();
        prometheus_text::encode(&mut text, &registry)?;
        Ok(text)
    }
}

impl Collector for Samples {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for ((name, help), samples) in &self.0 {
            let kind = match samples.first() {
                Some((_, Value::Counter(_))) => MetricType::Counter,
                Some((_, Value::Histogram { .. })) => MetricType::Histogram,
                _ => MetricType::Gauge,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                match value {
                    Value::Counter(count) => {
                        sample.encode_counter::<NoLabelSet, _, u64>(count, None)
                    }
                    Value::Gauge(level) => sample.encode_gauge(level),
                    Value::Histogram { counts, seconds } => {
                        encode_histogram(&mut sample, counts, *seconds)
                    }
                }?;
            }
        }
        Ok(())
    }
}

fn encode_histogram(encoder: &mut MetricEncoder<'_>, counts: &[u64], seconds: f64) -> fmt::Result {
    let mut buckets = EXPORTED_BOUNDS.map(|bound| (bound as f64 / 1e6, 0u64));
    let mut total = 0u64;
    for (bound, count) in BOUNDS.iter().zip(counts) {
        // No bucket can overflow as long as the total does not.
        let count = (*count).min(u64::MAX - total);
        total += count;
        let index = EXPORTED_BOUNDS.partition_point(|exported| exported < bound);
        if let Some((_, in_bucket)) = buckets.get_mut(index) {
            *in_bucket += count;
        }
    }
    encoder.encode_histogram::<NoLabelSet>(seconds, total, &buckets, None)
}
