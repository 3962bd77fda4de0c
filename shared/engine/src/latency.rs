//! A policy may ask for a hedge after the p95 or the p99 of a dependency's latency. This module
//! keeps that percentile up to date from the most recent requests, without allocating.

use std::{collections::VecDeque, time::Duration};

const MAX_SAMPLES: usize = 500;
const SAMPLES_PER_REFRESH: u8 = 20;

pub struct RecentLatency {
    /// The newest sample is first.
    micros: VecDeque<u32>,
    samples_since_refresh: u8,
    /// This is `None` until there are enough samples for one to lie above the percentile.
    pub percentile: Option<Duration>,
}

impl RecentLatency {
    pub fn new() -> Self {
        Self {
            micros: VecDeque::with_capacity(MAX_SAMPLES),
            samples_since_refresh: 0,
            percentile: None,
        }
    }

    pub fn record(&mut self, latency: Duration, percent: usize) {
        self.micros.truncate(MAX_SAMPLES - 1);
        self.micros
            .push_front(latency.as_micros().try_into().unwrap_or(u32::MAX));
        self.samples_since_refresh = (self.samples_since_refresh + 1) % SAMPLES_PER_REFRESH;
        if self.samples_since_refresh == 0 {
            self.refresh(percent);
        }
    }

    #[cold]
    fn refresh(&mut self, percent: usize) {
        let mut buffer = [0; MAX_SAMPLES];
        let samples = &mut buffer[..self.micros.len()];
        samples.copy_from_slice(self.micros.make_contiguous());
        let rank = (samples.len() * percent).div_ceil(100);
        self.percentile = None;
        if rank < samples.len() {
            let (_, micros, _) = samples.select_nth_unstable(rank - 1);
            self.percentile = Some(Duration::from_micros((*micros).into()));
        }
    }
}
