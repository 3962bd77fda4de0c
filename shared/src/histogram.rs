//! Records latency in fixed buckets. Percentiles from different instances cannot be averaged, but
//! histograms with the same buckets can be added, and a percentile can be read from the sum.

use std::time::Duration;

use crate::protocol::Latency;

pub const BUCKETS: usize = 64;

/// The inclusive upper bound of each bucket, in microseconds.
///
/// There are ten buckets for each power of ten from 0.1 ms to 100 s. Their bounds are the round
/// numbers that people choose as timeouts. The last bucket also takes anything longer than its
/// bound. History stores counts by their position in this list, so the list must not change.
pub const BOUNDS: [u64; BUCKETS] = {
    const DECADE: [u64; 10] = [100, 125, 150, 200, 250, 300, 400, 500, 600, 800];
    let mut bounds = [0; BUCKETS];
    let mut index = 0;
    while index < BUCKETS {
        bounds[index] = DECADE[index % 10] * 10u64.pow(index as u32 / 10);
        index += 1;
    }
    bounds[61] = 300_000_000;
    bounds[62] = 1_000_000_000;
    bounds[63] = 3_600_000_000;
    bounds
};

/// The bucket of each power of two. Every call looks its bucket up while it holds a lock, and this
/// is quicker than a binary search.
const BUCKET_OF_POWER: [u8; 64] = {
    let mut table = [0; 64];
    let (mut power, mut index) = (0, 0);
    while power < table.len() {
        while index < BUCKETS - 1 && BOUNDS[index] < 1 << power {
            index += 1;
        }
        table[power] = index as u8;
        power += 1;
    }
    table
};

/// Returns the index of the bucket that holds a latency of `micros` microseconds.
#[inline]
pub fn bucket(micros: u64) -> usize {
    let mut index = usize::from(BUCKET_OF_POWER[micros.max(1).ilog2() as usize]);
    while index < BUCKETS - 1 && BOUNDS[index] < micros {
        index += 1;
    }
    index
}

/// Returns the latency, in milliseconds, that `share` (from 0 to 1) of the results stayed within.
/// Results are assumed to be spread evenly within each bucket. Returns `None` if there are no
/// results.
pub fn percentile(counts: &[u64], share: f64) -> Option<f64> {
    let mut rank = share * counts.iter().map(|count| *count as f64).sum::<f64>();
    for (index, count) in counts.iter().map(|count| *count as f64).enumerate() {
        if count > 0.0 && rank <= count {
            let low = if index == 0 { 0 } else { BOUNDS[index - 1] };
            let high = BOUNDS[index];
            return Some((low as f64 + (high - low) as f64 * rank / count) / 1000.0);
        }
        rank -= count;
    }
    None
}

/// The latencies that one agent has recorded since it started.
#[derive(Clone)]
pub struct Histogram {
    counts: [u64; BUCKETS],
    total_micros: u64,
}

impl Default for Histogram {
    fn default() -> Self {
        Self {
            counts: [0; BUCKETS],
            total_micros: 0,
        }
    }
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, latency: Duration) {
        let micros = latency.as_micros() as u64;
        self.counts[bucket(micros)] += 1;
        self.total_micros = self.total_micros.saturating_add(micros);
    }

    /// Returns the histogram as a report carries it, without its empty buckets.
    pub fn reported(&self) -> Latency {
        let buckets = BOUNDS
            .into_iter()
            .zip(self.counts)
            .filter(|(_, count)| *count > 0)
            .collect();
        Latency {
            total_us: self.total_micros,
            buckets,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound() {
        let bounds =
            [0, 100, 101, 300_000, 300_001, 100_000_000, u64::MAX].map(|us| BOUNDS[bucket(us)]);
        assert_eq!(
            bounds,
            [100, 100, 125, 300_000, 400_000, 100_000_000, 3_600_000_000]
        );
        assert!(BOUNDS.is_sorted());
    }

    #[test]
    fn a_percentile_lies_in_the_bucket_of_its_rank() {
        let mut counts = [0; BUCKETS];
        assert_eq!(percentile(&counts, 0.5), None);
        (counts[bucket(10_000)], counts[bucket(500_000)]) = (80, 20);
        assert_eq!(
            [0.4, 0.9, 1.0].map(|share| percentile(&counts, share)),
            [9.0, 450.0, 500.0].map(Some)
        );
    }

    #[test]
    fn a_latency_is_in_the_first_bucket_whose_bound_it_does_not_pass() {
        let edges = BOUNDS.into_iter().chain((0..64).map(|power| 1 << power));
        for micros in edges.flat_map(|edge| [edge - 1, edge, edge.saturating_add(1)]) {
            let first = BOUNDS[..BUCKETS - 1].partition_point(|bound| *bound < micros);
            assert_eq!(bucket(micros), first, "{micros}");
        }
    }
}
