//! A rehearsal in words. Differences that chance could make are not called differences.

use fusebox_shared::text::{figure, share, times};

use crate::{Outcome, Rehearsal, Scenario};

/// With fewer requests in the trouble, chance alone moves a share by several points.
const FEW: u64 = 300;
/// A service that serves less than this in normal times has more wrong with it than the trouble.
const WELL: f64 = 0.95;

/// One figure of both sides.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub label: String,
    pub draft: String,
    pub against: Option<String>,
    /// Whether the draft's is clearly better, or clearly worse.
    pub is_better: Option<bool>,
}

fn percent(part: f64) -> String {
    share((part * 1e4).round() as u64, 10_000)
}

fn time(ms: f64) -> String {
    if ms < 999.5 { format!("{} ms", figure(ms)) } else { format!("{} s", figure(ms / 1000.0)) }
}

fn recovery(seconds: f64) -> String {
    match seconds {
        0.0 => "at once".into(),
        f64::INFINITY => "never".into(),
        _ => format!("in {seconds} s"),
    }
}

impl Rehearsal {
    /// Two figures differ if they are `gap` and a share of `ratio` apart. Less is better, unless `gap` is negative.
    fn row(
        &self,
        label: &str,
        of: fn(&Outcome) -> Option<f64>,
        words: fn(f64) -> String,
        (gap, ratio): (f64, f64),
    ) -> Row {
        let (draft, against) = (of(&self.draft), self.against.as_ref().map(of));
        let differ =
            |(a, b): &(f64, f64)| (a - b).abs() >= gap.abs() + ratio * a.min(*b) && words(*a) != words(*b);
        let written = |figure: Option<f64>| figure.map_or("–".into(), words);
        Row {
            label: label.into(),
            draft: written(draft),
            against: against.map(written),
            is_better: draft.zip(against.flatten()).filter(differ).map(|(a, b)| (a < b) == (gap > 0.0)),
        }
    }

    fn figures(&self) -> [Row; 8] {
        let (target, recovers) =
            (&self.target, |it: &Outcome| Some(it.recovers_in_s.map_or(f64::INFINITY, f64::from)));
        let mut rows = [
            self.row("Useful answers in normal times", |it| it.useful_before, percent, (-0.02, 0.0)),
            self.row("Useful answers", |it| it.useful, percent, (-0.02, 0.0)),
            self.row("Degraded answers", |it| it.degraded, percent, (0.02, 0.0)),
            self.row("Latency, p99", |it| it.p99_ms, time, (10.0, 0.5)),
            self.row(
                &format!("Attempts for each call to {target}"),
                |it| it.attempts_per_call,
                |it| format!("{it:.2}"),
                (0.03, 0.03),
            ),
            self.row(&format!("Load on {target}"), |it| Some(it.load), times, (0.05, 0.05)),
            self.row(&format!("Peak load on {target}"), |it| Some(it.peak_load), times, (0.05, 0.1)),
            self.row("Recovers", recovers, recovery, (2.0, 0.15)),
        ];
        // An answer that is degraded in place of failed is no loss.
        if rows[1].is_better.is_some() {
            rows[2].is_better = None;
        }
        // To serve fewer in normal times is a cheap way to be quick, light and soon recovered.
        if let Some(is_better) = rows[0].is_better {
            rows.iter_mut().for_each(|row| row.is_better = row.is_better.filter(|it| *it == is_better));
        }
        rows
    }

    fn is_ill_anyway(&self) -> bool {
        self.draft.useful_before.is_some_and(|it| it < WELL)
    }

    /// Of the time of the trouble, unless one says otherwise.
    pub fn rows(&self) -> Vec<Row> {
        let [normal, rest @ .., recovers] = self.figures();
        let has_trouble = self.scenario != Scenario::Steady;
        let normal =
            Some(normal).filter(|it| has_trouble && (it.is_better.is_some() || self.is_ill_anyway()));
        normal.into_iter().chain(rest).chain(has_trouble.then_some(recovers)).collect()
    }

    pub(crate) fn in_words(&self) -> String {
        let [normal, useful, degraded, latency, _, load, peak, recovers] = self.figures();
        let said = |row: &Row| match row.against.as_ref().filter(|_| row.is_better.is_some()) {
            Some(other) => format!("{} instead of {other}", row.draft),
            None => row.draft.clone(),
        };
        let is_degraded = self.draft.degraded > Some(0.005) || degraded.is_better.is_some();
        let clauses = [
            Some(format!("useful answers {}", said(&useful))),
            is_degraded.then(|| format!("degraded {}", said(&degraded))),
            latency.is_better.map(|_| format!("p99 {}", said(&latency))),
            load.is_better.filter(|_| peak.is_better.is_none()).map(|_| format!("mean load {}", said(&load))),
            Some(format!("peak load on {} {}", self.target, said(&peak))),
            (self.scenario != Scenario::Steady).then(|| match recovers.draft.as_str() {
                "never" if recovers.is_better.is_none() => "never recovers".into(),
                _ => format!("recovers {}", said(&recovers)),
            }),
        ];
        let rows = self.rows();
        let has = |is_better| rows.iter().any(|row| row.is_better == Some(is_better));
        let lead = match (&self.against, has(true), has(false)) {
            (None, ..) if self.scenario == Scenario::Steady => "Under steady load",
            (None, ..) => "In the trouble",
            (_, true, false) => "Better",
            (_, false, true) => "Worse",
            (_, true, true) => "A trade",
            (_, false, false) => "No clear difference",
        };
        let clauses = Vec::from_iter(clauses.into_iter().flatten()).join("; ");
        let mut words = match normal.is_better.filter(|_| self.scenario != Scenario::Steady) {
            Some(_) => format!(
                "{lead}: useful answers in normal times {}. In the trouble: {clauses}.",
                said(&normal)
            ),
            None => format!("{lead}: {clauses}."),
        };
        if self.is_ill_anyway() && normal.is_better.is_none() {
            let remedy = "check its limits and timeouts against the assumed rate and latency";
            words += &format!(" Even in normal times it serves {}: {remedy}.", normal.draft);
        }
        let asked = &self.draft.series.requests[self.trouble_from_s as usize..self.trouble_until_s as usize];
        if asked.iter().sum::<u64>() < FEW {
            words += " With so few requests, much of this is chance: assume a longer trouble.";
        }
        let mut sides = [&self.draft].into_iter().chain(&self.against);
        if self.scenario != Scenario::Steady && sides.any(|it| it.recovers_in_s.is_none()) {
            let after = self.draft.series.requests.len() as u32 - self.trouble_until_s;
            words += &format!(" Never means not in the {after} s that followed.");
        }
        words
    }
}
