//! Counts the requests that a shop service handles.
//!
//! These figures do not come from the agents, so they show independently what an override did.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use fusebox_api::ShopTraffic;

const WINDOW: Duration = Duration::from_secs(2);

pub struct Meter {
    pub received: u64,
    began: Instant,
    recent: VecDeque<Sample>,
}

struct Sample {
    at: Instant,
    took: Duration,
    failed: bool,
}

impl Meter {
    pub fn new() -> Self {
        Self {
            received: 0,
            began: Instant::now(),
            recent: VecDeque::new(),
        }
    }

    pub fn record(&mut self, took: Duration, failed: bool) {
        self.drop_old_samples();
        self.recent.push_back(Sample {
            at: Instant::now(),
            took,
            failed,
        });
    }

    fn drop_old_samples(&mut self) {
        while self
            .recent
            .pop_front_if(|sample| sample.at.elapsed() > WINDOW)
            .is_some()
        {}
    }

    /// Returns the traffic of the last [`WINDOW`], or `None` until a whole window has passed.
    pub fn recent_traffic(&mut self) -> Option<ShopTraffic> {
        self.drop_old_samples();
        let answered = self.recent.len() as f64;
        let total_ms = self
            .recent
            .iter()
            .map(|sample| sample.took.as_secs_f64() * 1000.0)
            .sum::<f64>();
        (self.began.elapsed() >= WINDOW).then(|| ShopTraffic {
            per_second: answered / WINDOW.as_secs_f64(),
            answered: self.recent.len() as u64,
            failed: self.recent.iter().filter(|sample| sample.failed).count() as u64,
            mean_ms: (answered > 0.0).then(|| total_ms / answered),
        })
    }
}
