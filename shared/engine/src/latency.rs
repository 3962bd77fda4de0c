//! A percentile of recent latency, for hedging.

use std::{collections::VecDeque, time::Duration};

const KEPT: usize = 500;
/// The percentile is worked out again after this many results.
const REFRESH: u8 = 20;

pub struct Latency {
    micros: VecDeque<u32>,
    since_refresh: u8,
    /// None until enough calls have been seen for one to lie above it.
    pub percentile: Option<Duration>,
}

impl Latency {
    pub fn new() -> Self {
        Self { micros: VecDeque::with_capacity(KEPT), since_refresh: 0, percentile: None }
    }

    pub fn record(&mut self, took: Duration, percent: usize) {
        self.micros.truncate(KEPT - 1);
        self.micros.push_front(took.as_micros().try_into().unwrap_or(u32::MAX));
        self.since_refresh = (self.since_refresh + 1) % REFRESH;
        if self.since_refresh == 0 {
            self.refresh(percent);
        }
    }

    #[cold]
    fn refresh(&mut self, percent: usize) {
        let (mut copy, seen) = ([0; KEPT], self.micros.len());
        copy.iter_mut().zip(&self.micros).for_each(|(to, from)| *to = *from);
        let rank = (seen * percent).div_ceil(100);
        self.percentile = (rank < seen)
            .then(|| Duration::from_micros((*copy[..seen].select_nth_unstable(rank - 1).1).into()));
    }
}
