//! What a shop service counts itself, so that the effect of a flip can be seen apart from the agents' word.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use fusebox_api::ShopTraffic;

const WINDOW: Duration = Duration::from_secs(2);

pub struct Meter {
    pub received: u64,
    began: Instant,
    recent: VecDeque<Answer>,
}

struct Answer {
    at: Instant,
    took: Duration,
    failed: bool,
}

impl Meter {
    pub fn new() -> Self {
        Self { received: 0, began: Instant::now(), recent: VecDeque::new() }
    }

    pub fn answered(&mut self, took: Duration, failed: bool) {
        self.forget_the_old();
        self.recent.push_back(Answer { at: Instant::now(), took, failed });
    }

    fn forget_the_old(&mut self) {
        while self.recent.pop_front_if(|answer| answer.at.elapsed() > WINDOW).is_some() {}
    }

    pub fn recent(&mut self) -> Option<ShopTraffic> {
        self.forget_the_old();
        let answered = self.recent.len() as f64;
        let total_ms = self.recent.iter().map(|answer| answer.took.as_secs_f64() * 1000.0).sum::<f64>();
        (self.began.elapsed() >= WINDOW).then(|| ShopTraffic {
            per_second: answered / WINDOW.as_secs_f64(),
            answered: self.recent.len() as u64,
            failed: self.recent.iter().filter(|answer| answer.failed).count() as u64,
            mean_ms: (answered > 0.0).then(|| total_ms / answered),
        })
    }
}
