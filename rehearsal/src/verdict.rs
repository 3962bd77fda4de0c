//! Turns a rehearsal's figures into a table and a verdict in words. The simulation is random, so a
//! difference that chance could have made is not reported as a difference.

use fusebox_shared::text::{figure, share, times};

use crate::{
    report::{Outcome, Rehearsal},
    scenario::Scenario,
};

/// With fewer requests than this in the trouble, chance alone moves a share by several points.
const MIN_REQUESTS: u64 = 300;
/// A service that serves a smaller share in normal times has more wrong with it than the trouble.
const MIN_HEALTHY_SHARE: f64 = 0.95;

/// One figure, for the draft and for the policies that it is compared with.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    pub label: String,
    pub draft: String,
    pub against: Option<String>,
    /// This is `None` unless the draft's figure is clearly better or clearly worse.
    pub is_better: Option<bool>,
}

fn percent(part: f64) -> String {
    share((part * 1e4).round() as u64, 10_000)
}

fn time(ms: f64) -> String {
    if ms < 999.5 {
        format!("{} ms", figure(ms))
    } else {
        format!("{} s", figure(ms / 1000.0))
    }
}

fn recovery(seconds: f64) -> String {
    match seconds {
        0.0 => "at once".into(),
        f64::INFINITY => "never".into(),
        _ => format!("in {seconds} s"),
    }
}

/// Says when two figures clearly differ, and which is better.
#[derive(Clone, Copy)]
struct Comparison {
    more_is_better: bool,
    /// The figures must be this far apart, plus `relative_gap` times the smaller one.
    gap: f64,
    relative_gap: f64,
}

const MORE_USEFUL: Comparison = Comparison {
    more_is_better: true,
    gap: 0.02,
    relative_gap: 0.0,
};

fn less_is_better(gap: f64, relative_gap: f64) -> Comparison {
    Comparison {
        more_is_better: false,
        gap,
        relative_gap,
    }
}

impl Row {
    /// Returns the draft's figure, and the other too if they clearly differ.
    fn phrase(&self) -> String {
        match &self.against {
            Some(other) if self.is_better.is_some() => format!("{} instead of {other}", self.draft),
            _ => self.draft.clone(),
        }
    }
}

impl Rehearsal {
    fn row(
        &self,
        label: &str,
        select: fn(&Outcome) -> Option<f64>,
        format: fn(f64) -> String,
        comparison: Comparison,
    ) -> Row {
        let draft = select(&self.draft);
        let against = self.against.as_ref().map(select);
        let mut is_better = None;
        if let (Some(ours), Some(Some(theirs))) = (draft, against)
            && (ours - theirs).abs() >= comparison.gap + comparison.relative_gap * ours.min(theirs)
            && format(ours) != format(theirs)
        {
            is_better = Some((ours > theirs) == comparison.more_is_better);
        }
        let as_text = |figure: Option<f64>| figure.map_or("–".into(), format);
        Row {
            label: label.into(),
            draft: as_text(draft),
            against: against.map(as_text),
            is_better,
        }
    }

    fn all_rows(&self) -> [Row; 8] {
        let target = &self.target;
        let normal = self.row(
            "Useful answers in normal times",
            |side| side.useful_before,
            percent,
            MORE_USEFUL,
        );
        let useful = self.row("Useful answers", |side| side.useful, percent, MORE_USEFUL);
        let mut degraded = self.row(
            "Degraded answers",
            |side| side.degraded,
            percent,
            less_is_better(0.02, 0.0),
        );
        // An answer that is degraded where it would have failed is no loss.
        if useful.is_better.is_some() {
            degraded.is_better = None;
        }
        let is_better_in_normal_times = normal.is_better;
        let mut rows = [
            normal,
            useful,
            degraded,
            self.row(
                "Latency, p99",
                |side| side.p99_ms,
                time,
                less_is_better(10.0, 0.5),
            ),
            self.row(
                &format!("Attempts for each call to {target}"),
                |side| side.attempts_per_call,
                |attempts| format!("{attempts:.2}"),
                less_is_better(0.03, 0.03),
            ),
            self.row(
                &format!("Load on {target}"),
                |side| Some(side.load),
                times,
                less_is_better(0.05, 0.05),
            ),
            self.row(
                &format!("Peak load on {target}"),
                |side| Some(side.peak_load),
                times,
                less_is_better(0.05, 0.1),
            ),
            self.row(
                "Recovers",
                |side| Some(side.recovers_in_s.map_or(f64::INFINITY, f64::from)),
                recovery,
                less_is_better(2.0, 0.15),
            ),
        ];
        // Serving fewer users in normal times is a cheap way to be quick, light and soon recovered.
        // So the side that does this gets no credit for its other figures.
        if is_better_in_normal_times.is_some() {
            for row in &mut rows {
                if row.is_better != is_better_in_normal_times {
                    row.is_better = None;
                }
            }
        }
        rows
    }

    fn is_unhealthy_in_normal_times(&self) -> bool {
        self.draft
            .useful_before
            .is_some_and(|useful| useful < MIN_HEALTHY_SHARE)
    }

    fn has_trouble(&self) -> bool {
        self.scenario != Scenario::Steady
    }

    /// Returns the rows that are worth showing. They cover the time of the trouble, unless their
    /// label says otherwise.
    pub fn rows(&self) -> Vec<Row> {
        let [normal, during_trouble @ .., recovers] = self.all_rows();
        let mut rows = Vec::new();
        if self.has_trouble() && (normal.is_better.is_some() || self.is_unhealthy_in_normal_times())
        {
            rows.push(normal);
        }
        rows.extend(during_trouble);
        if self.has_trouble() {
            rows.push(recovers);
        }
        rows
    }

    fn headline(&self) -> &'static str {
        let rows = self.rows();
        let has = |is_better| rows.iter().any(|row| row.is_better == Some(is_better));
        match (&self.against, has(true), has(false)) {
            (None, ..) if self.has_trouble() => "In the trouble",
            (None, ..) => "Under steady load",
            (_, true, false) => "Better",
            (_, false, true) => "Worse",
            (_, true, true) => "A trade",
            (_, false, false) => "No clear difference",
        }
    }

    /// Returns the verdict.
    pub(crate) fn describe(&self) -> String {
        let [normal, useful, degraded, latency, _, load, peak, recovers] = self.all_rows();
        let mut clauses = vec![format!("useful answers {}", useful.phrase())];
        if self.draft.degraded > Some(0.005) || degraded.is_better.is_some() {
            clauses.push(format!("degraded {}", degraded.phrase()));
        }
        if latency.is_better.is_some() {
            clauses.push(format!("p99 {}", latency.phrase()));
        }
        if load.is_better.is_some() && peak.is_better.is_none() {
            clauses.push(format!("mean load {}", load.phrase()));
        }
        clauses.push(format!("peak load on {} {}", self.target, peak.phrase()));
        if self.has_trouble() {
            clauses.push(match recovers.draft.as_str() {
                "never" if recovers.is_better.is_none() => "never recovers".into(),
                _ => format!("recovers {}", recovers.phrase()),
            });
        }
        let clauses = clauses.join("; ");
        let headline = self.headline();
        let mut verdict = if self.has_trouble() && normal.is_better.is_some() {
            format!(
                "{headline}: useful answers in normal times {}. In the trouble: {clauses}.",
                normal.phrase()
            )
        } else {
            format!("{headline}: {clauses}.")
        };

        if self.is_unhealthy_in_normal_times() && normal.is_better.is_none() {
            let remedy = "check its limits and timeouts against the assumed rate and latency";
            verdict += &format!(
                " Even in normal times it serves {}: {remedy}.",
                normal.draft
            );
        }
        let requests = &self.draft.series.requests;
        let during_trouble = &requests[self.trouble_from_s as usize..self.trouble_until_s as usize];
        if during_trouble.iter().sum::<u64>() < MIN_REQUESTS {
            verdict += " With so few requests, much of this is chance: assume a longer trouble.";
        }
        let mut sides = [&self.draft].into_iter().chain(&self.against);
        if self.has_trouble() && sides.any(|side| side.recovers_in_s.is_none()) {
            let after = requests.len() as u32 - self.trouble_until_s;
            verdict += &format!(" Never means not in the {after} s that followed.");
        }
        verdict
    }
}
