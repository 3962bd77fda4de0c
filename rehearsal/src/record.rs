//! The recorder counts what happens in each simulated second, and works out the figures of the
//! report from those counts. A request is counted in the second in which it was made.

use std::{collections::BTreeMap, ops::Range};

use fusebox_engine::Tick;
use fusebox_shared::{
    counters::Served,
    histogram::{BUCKETS, bucket, percentile},
};

use crate::{
    report::{Outcome, Series},
    scenario::Scenario,
    workload::Workload,
};

// The peak load is measured over a period of at least this many seconds, which in normal times has
// at least this many requests. A shorter period would mostly measure chance.
const MIN_PEAK_SECONDS: usize = 5;
const MIN_PEAK_REQUESTS: f64 = 100.0;

// A service has recovered when it gives this share of its usual useful answers for this many
// seconds.
const RECOVERED_SHARE: f64 = 0.95;
const RECOVERED_SECONDS: usize = 5;

#[derive(Clone)]
struct Totals {
    requests: u64,
    full: u64,
    degraded: u64,
    /// The number of requests to the target.
    load: u64,
    /// A histogram of the answers that came in time, including failures.
    latency: [u64; BUCKETS],
}

/// The calls and the attempts that have been made to the target so far.
#[derive(Clone, Copy, Default)]
pub struct CallTotals {
    pub calls: u64,
    pub attempts: u64,
}

pub struct Recorder {
    seconds: Vec<Totals>,
    trouble: Range<u32>,
    /// The requests made during the trouble. Those of its last quarter are left out if they were
    /// answered after it had ended.
    during_trouble: Totals,
    /// The name of each edge on which a breaker has opened, and the share that was open each
    /// second.
    breakers: BTreeMap<usize, (String, Vec<f64>)>,
    pub totals_at_trouble_start: CallTotals,
    pub totals_at_trouble_end: CallTotals,
}

impl Totals {
    const ZERO: Self = Self {
        requests: 0,
        full: 0,
        degraded: 0,
        load: 0,
        latency: [0; BUCKETS],
    };

    fn useful(&self) -> u64 {
        self.full + self.degraded
    }

    fn count_answer(&mut self, served: Served, micros: u64) {
        self.full += u64::from(served == Served::Full);
        self.degraded += u64::from(served == Served::Degraded);
        self.latency[bucket(micros)] += 1;
    }

    /// A user who got no answer is taken to have waited for the whole of `patience`.
    fn percentile(&self, share: f64, workload: &Workload) -> Option<f64> {
        let answered = self.latency.iter().sum::<u64>() as f64;
        let patience = workload.patience.as_secs_f64() * 1000.0;
        let among_answers = share * self.requests as f64 / answered;
        let ms = percentile(&self.latency, among_answers).filter(|_| among_answers <= 1.0);
        (self.requests > 0).then(|| round_for_json(ms.map_or(patience, |ms| ms.min(patience))))
    }
}

/// Rounds to four decimals, which any reader of JSON gets back exactly.
fn round_for_json(number: f64) -> f64 {
    (number * 1e4).round() / 1e4
}

fn share(part: u64, all: u64) -> Option<f64> {
    (all > 0).then(|| round_for_json(part as f64 / all as f64))
}

fn useful_share(seconds: &[Totals]) -> Option<f64> {
    share(
        seconds.iter().map(Totals::useful).sum(),
        seconds.iter().map(|totals| totals.requests).sum(),
    )
}

impl Recorder {
    pub fn new(workload: &Workload) -> Self {
        Self {
            seconds: vec![Totals::ZERO; workload.end as usize],
            trouble: workload.trouble.clone(),
            during_trouble: Totals::ZERO,
            breakers: BTreeMap::new(),
            totals_at_trouble_start: CallTotals::default(),
            totals_at_trouble_end: CallTotals::default(),
        }
    }

    pub fn count_request(&mut self, second: u32) {
        if let Some(totals) = self.seconds.get_mut(second as usize) {
            totals.requests += 1;
        }
        self.during_trouble.requests += u64::from(self.trouble.contains(&second));
    }

    pub fn count_load(&mut self, second: u32) {
        if let Some(totals) = self.seconds.get_mut(second as usize) {
            totals.load += 1;
        }
    }

    pub fn count_answer(&mut self, sent_at: Tick, now: Tick, served: Served) {
        let [sent, answered] = [sent_at, now].map(|time| time.since(Tick::START).as_secs() as u32);
        let micros = now.since(sent_at).as_micros() as u64;
        if let Some(totals) = self.seconds.get_mut(sent as usize) {
            totals.count_answer(served, micros);
        }
        let Range { start, end } = self.trouble;
        let last_quarter = end - (end - start) / 4..end;
        if last_quarter.contains(&sent) && answered >= end {
            self.during_trouble.requests -= 1;
        } else if self.trouble.contains(&sent) {
            self.during_trouble.count_answer(served, micros);
        }
    }

    pub fn record_breakers(&mut self, second: u32, edge: usize, name: &str, share_open: f64) {
        let length = self.seconds.len();
        if share_open > 0.0 && (second as usize) < length {
            let (_, shares) = self
                .breakers
                .entry(edge)
                .or_insert_with(|| (name.into(), vec![0.0; length]));
            shares[second as usize] = round_for_json(share_open);
        }
    }

    /// Returns the time from the end of the trouble to the last second in which clearly more
    /// requests failed than before it. `usual` is the share of useful answers before the trouble.
    fn seconds_to_recover(&self, usual: f64) -> Option<u32> {
        let after = &self.seconds[self.trouble.end as usize..];
        let is_unhealthy = |totals: &Totals| {
            let requests = totals.requests as f64;
            let failed = (totals.requests - totals.useful()) as f64;
            let deviation = libm::sqrt(requests * usual * (1.0 - usual));
            failed > requests * (1.0 - RECOVERED_SHARE * usual) + 4.0 * deviation
        };
        let unhealthy = after
            .iter()
            .rposition(is_unhealthy)
            .map_or(0, |last| last + 1);
        (unhealthy + RECOVERED_SECONDS <= after.len()).then_some(unhealthy as u32)
    }

    pub fn outcome(&self, workload: &Workload) -> Outcome {
        let during = &self.during_trouble;
        let from = self.trouble.start as usize;
        let until = self.trouble.end as usize;
        let relative_load = |seconds: &[Totals]| {
            let load: u64 = seconds.iter().map(|totals| totals.load).sum();
            round_for_json(load as f64 / seconds.len() as f64 / workload.normal_load)
        };
        // The last requests before the trouble are caught by it, so the last quarter is left out.
        let useful_before = useful_share(&self.seconds[..from - from / 4]);
        let seconds_for_enough_requests =
            (MIN_PEAK_REQUESTS / workload.normal_load).min((until - from) as f64);
        let peak_seconds = (seconds_for_enough_requests as usize).max(MIN_PEAK_SECONDS);
        let attempts = self.totals_at_trouble_end.attempts - self.totals_at_trouble_start.attempts;
        let calls = self.totals_at_trouble_end.calls - self.totals_at_trouble_start.calls;
        Outcome {
            useful_before,
            useful: share(during.useful(), during.requests),
            useful_overall: useful_share(&self.seconds[from..]),
            degraded: share(during.degraded, during.requests),
            p99_ms: during.percentile(0.99, workload),
            attempts_per_call: share(attempts, calls),
            load: relative_load(&self.seconds[from..until]),
            peak_load: self.seconds[from..]
                .windows(peak_seconds)
                .map(relative_load)
                .fold(0.0, f64::max),
            recovers_in_s: match workload.scenario {
                Scenario::Steady => None,
                _ => self.seconds_to_recover(useful_before.unwrap_or(1.0)),
            },
            series: Series {
                requests: self.series(|totals| totals.requests),
                useful: self.series(Totals::useful),
                degraded: self.series(|totals| totals.degraded),
                load: self.series(|totals| totals.load),
                p50_ms: self.series(|totals| totals.percentile(0.5, workload)),
                p99_ms: self.series(|totals| totals.percentile(0.99, workload)),
                breakers_open: self.breakers.values().cloned().collect(),
            },
        }
    }

    fn series<T>(&self, figure: impl Fn(&Totals) -> T) -> Vec<T> {
        self.seconds.iter().map(figure).collect()
    }
}
