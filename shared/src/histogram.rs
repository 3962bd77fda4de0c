//! Latency in fixed buckets, so that any two histograms can be merged.

use std::time::Duration;

use crate::protocol::Latency;

pub const BUCKETS: usize = 64;

/// Each bucket's upper bound in microseconds, which it includes: ten to a decade from 0.1 ms to 100 s, at the round
/// numbers that timeouts have. The last also takes anything longer. History is stored by position in this list.
pub const BOUNDS: [u64; BUCKETS] = {
    const DECADE: [u64; 10] = [100, 125, 150, 200, 250, 300, 400, 500, 600, 800];
    let (mut bounds, mut index) = ([0; BUCKETS], 0);
    while index < BUCKETS {
        bounds[index] = DECADE[index % 10] * 10u64.pow(index as u32 / 10);
        index += 1;
    }
    (bounds[61], bounds[62], bounds[63]) = (300_000_000, 1_000_000_000, 3_600_000_000);
    bounds
};

#[inline]
pub fn bucket(micros: u64) -> usize {
    BOUNDS[..BUCKETS - 1].partition_point(|bound| *bound < micros)
}

/// The latency in milliseconds that `share` of the results stayed within, taking them as spread evenly in their
/// bucket. None if there are no results.
pub fn percentile(counts: &[u64], share: f64) -> Option<f64> {
    let mut rank = share * counts.iter().map(|count| *count as f64).sum::<f64>();
    for (index, count) in counts.iter().map(|count| *count as f64).enumerate() {
        if count > 0.0 && rank <= count {
            let (low, high) = (index.checked_sub(1).map_or(0, |below| BOUNDS[below]), BOUNDS[index]);
            return Some((low as f64 + (high - low) as f64 * rank / count) / 1000.0);
        }
        rank -= count;
    }
    None
}

#[derive(Clone)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    total_micros: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { counts: [0; BUCKETS], total_micros: 0 }
    }
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, took: Duration) {
        let micros = took.as_micros() as u64;
        self.counts[bucket(micros)] += 1;
        self.total_micros = self.total_micros.saturating_add(micros);
    }

    pub fn reported(&self) -> Latency {
        let buckets = BOUNDS.into_iter().zip(self.counts).filter(|(_, count)| *count > 0).collect();
        Latency { total_us: self.total_micros, buckets }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound() {
        let bounds = [0, 100, 101, 300_000, 300_001, 100_000_000, u64::MAX].map(|us| BOUNDS[bucket(us)]);
        assert_eq!(bounds, [100, 100, 125, 300_000, 400_000, 100_000_000, 3_600_000_000]);
        assert!(BOUNDS.is_sorted());
    }

    #[test]
    fn a_percentile_lies_in_the_bucket_of_its_rank() {
        let mut counts = [0; BUCKETS];
        assert_eq!(percentile(&counts, 0.5), None);
        (counts[bucket(10_000)], counts[bucket(500_000)]) = (80, 20);
        assert_eq!([0.4, 0.9, 1.0].map(|share| percentile(&counts, share)), [9.0, 450.0, 500.0].map(Some));
    }
}
