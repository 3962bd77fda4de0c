//! What happened in each second, and what that comes to. A request counts in the second in which it was made.

use std::{collections::BTreeMap, ops::Range};

use fusebox_engine::Tick;
use fusebox_shared::{
    counters::Served,
    histogram::{BUCKETS, bucket, percentile},
};

use crate::{Outcome, Scenario, Series, workload::World};

/// A peak is the busiest stretch of this many seconds, and of that many requests in normal times. Less is mostly chance.
const PEAK: (usize, f64) = (5, 100.0);
/// A service has recovered when it stays this well for that long.
const RECOVERED: (f64, usize) = (0.95, 5);

#[derive(Clone)]
struct Second {
    asked: u64,
    full: u64,
    degraded: u64,
    load: u64,
    /// Of the answers that came in time, failures included.
    latency: [u64; BUCKETS],
}

pub struct Record {
    seconds: Vec<Second>,
    trouble: Range<u32>,
    /// The requests of the trouble, less those of its last quarter that were answered after it.
    during: Second,
    /// By edge, once one of its breakers has opened.
    breakers: BTreeMap<usize, (String, Vec<f64>)>,
    /// The calls and the attempts to the target, up to the start and up to the end of the trouble.
    pub sent: [[u64; 2]; 2],
}

impl Second {
    const NONE: Self = Self { asked: 0, full: 0, degraded: 0, load: 0, latency: [0; BUCKETS] };

    fn useful(&self) -> u64 {
        self.full + self.degraded
    }

    /// A user who had no answer waited for as long as users do.
    fn percentile(&self, share: f64, world: &World) -> Option<f64> {
        let (answered, patience) =
            (self.latency.iter().sum::<u64>() as f64, world.patience.as_secs_f64() * 1000.0);
        let among_answers = share * self.asked as f64 / answered;
        let ms = percentile(&self.latency, among_answers).filter(|_| among_answers <= 1.0);
        (self.asked > 0).then(|| exactly(ms.map_or(patience, |ms| ms.min(patience))))
    }
}

/// To four decimals, which any reader of JSON gets back exactly.
fn exactly(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}

fn share(part: u64, all: u64) -> Option<f64> {
    (all > 0).then(|| exactly(part as f64 / all as f64))
}

impl Record {
    pub fn new(world: &World) -> Self {
        Self {
            seconds: vec![Second::NONE; world.end as usize],
            trouble: world.trouble.clone(),
            during: Second::NONE,
            breakers: BTreeMap::new(),
            sent: [[0; 2]; 2],
        }
    }

    fn count(&mut self, second: u32, count: impl FnOnce(&mut Second)) {
        self.seconds.get_mut(second as usize).map(count);
    }

    pub fn asked(&mut self, second: u32) {
        self.count(second, |it| it.asked += 1);
        self.during.asked += u64::from(self.trouble.contains(&second));
    }

    pub fn loaded(&mut self, second: u32) {
        self.count(second, |it| it.load += 1);
    }

    pub fn answered(&mut self, began: Tick, now: Tick, served: Served) {
        let [first, last] = [began, now].map(|time| time.since(Tick::START).as_secs() as u32);
        let count = |it: &mut Second| {
            it.full += u64::from(served == Served::Full);
            it.degraded += u64::from(served == Served::Degraded);
            it.latency[bucket(now.since(began).as_micros() as u64)] += 1;
        };
        self.count(first, count);
        let Range { start, end } = self.trouble;
        if (end - (end - start) / 4..end).contains(&first) && last >= end {
            self.during.asked -= 1;
        } else if self.trouble.contains(&first) {
            count(&mut self.during);
        }
    }

    pub fn breakers(&mut self, second: u32, edge: usize, name: &str, open: f64) {
        let length = self.seconds.len();
        if open > 0.0 && (second as usize) < length {
            self.breakers.entry(edge).or_insert_with(|| (name.into(), vec![0.0; length])).1
                [second as usize] = exactly(open);
        }
    }

    /// Seconds from the end of the trouble until the last one in which clearly more requests failed than before it.
    fn recovery(&self, world: &World, usual: f64) -> Option<u32> {
        let after = &self.seconds[world.trouble.end as usize..];
        let is_ill = |it: &Second| {
            let (asked, failed) = (it.asked as f64, (it.asked - it.useful()) as f64);
            failed > asked * (1.0 - RECOVERED.0 * usual) + 4.0 * libm::sqrt(asked * usual * (1.0 - usual))
        };
        let ill = after.iter().rposition(is_ill).map_or(0, |last| last + 1);
        (ill + RECOVERED.1 <= after.len()).then_some(ill as u32)
    }

    pub fn outcome(&self, world: &World) -> Outcome {
        let during = &self.during;
        let [[calls_before, attempts_before], [calls, attempts]] = self.sent;
        let load = |seconds: &[Second]| {
            exactly(
                seconds.iter().map(|it| it.load).sum::<u64>() as f64
                    / seconds.len() as f64
                    / world.normal_load,
            )
        };
        let (from, until) = (world.trouble.start as usize, world.trouble.end as usize);
        // The trouble catches the last requests before it.
        let before = |figure: fn(&Second) -> u64| self.seconds[..from - from / 4].iter().map(figure).sum();
        let useful_before = share(before(Second::useful), before(|it| it.asked));
        let stretch = ((PEAK.1 / world.normal_load).min((until - from) as f64) as usize).max(PEAK.0);
        let each = |figure: &dyn Fn(&Second) -> u64| self.seconds.iter().map(figure).collect();
        Outcome {
            useful_before,
            useful: share(during.useful(), during.asked),
            degraded: share(during.degraded, during.asked),
            p99_ms: during.percentile(0.99, world),
            attempts_per_call: share(attempts - attempts_before, calls - calls_before),
            load: load(&self.seconds[from..until]),
            peak_load: self.seconds[from..].windows(stretch).map(load).fold(0.0, f64::max),
            recovers_in_s: self
                .recovery(world, useful_before.unwrap_or(1.0))
                .filter(|_| world.scenario != Scenario::Steady),
            series: Series {
                requests: each(&|it| it.asked),
                useful: each(&Second::useful),
                degraded: each(&|it| it.degraded),
                load: each(&|it| it.load),
                p50_ms: self.seconds.iter().map(|it| it.percentile(0.5, world)).collect(),
                p99_ms: self.seconds.iter().map(|it| it.percentile(0.99, world)).collect(),
                breakers_open: self.breakers.values().cloned().collect(),
            },
        }
    }
}
