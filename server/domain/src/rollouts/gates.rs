//! Gates: whether the canaries do worse than their reference, beyond chance and by enough to matter.
//!
//! The test is the exact conditional test of two rates. If the rates are equal, each bad event falls among the
//! canaries with the probability of their share of the traffic, so their count is binomial.

use std::collections::BTreeSet;

use fusebox_api::{Basis, Figure, Gate, Measure, RolloutState, Sample, Verdict};
use fusebox_shared::{counters::Counter, histogram, histogram::BOUNDS, policy::Policy, protocol::SILENCE};
use fusebox_telemetry::{
    Cells,
    figures::{Figures, served},
};
use statrs::function::beta::checked_beta_reg;

use super::blame::Blame;
use crate::model::{course::Open, current::Current};

/// Each look's part of the bake, in percent, and its chance of a false alarm over all gates together.
pub const LOOKS: [(u64, f64); 4] = [(10, 0.0005), (30, 0.0005), (60, 0.001), (100, 0.005)];
/// How far both groups must be above the time before for an outage.
const OUTAGE_POINTS: f64 = 0.05;
/// With this share failing in both groups, it is an outage whatever came before.
const OUTAGE_SHARE: f64 = 0.25;
const OUTAGE_CALLS: u64 = 20;
/// A reference with fewer calls than this, and than the canaries, cannot clear them.
const THIN: u64 = 100;

pub struct Groups<'a> {
    pub canary: &'a Figures,
    /// None if there is no control group.
    pub control: Option<&'a Figures>,
    pub before: Option<&'a Figures>,
    pub stable: Option<&'a Policy>,
    /// Set if `before` is the reference though it was under other overrides. Only what this counts can then be harm.
    pub blame: Option<Blame<'a>>,
}

fn sample(measure: Measure, cells: Option<&Cells>, is_inbound: bool, slow_bucket: usize) -> Sample {
    let Some(cells) = cells else { return Sample::default() };
    let sum =
        |counters: &[Counter]| counters.iter().fold(0, |sum: u64, it| sum.saturating_add(cells.or_zero(*it)));
    let total = |counts: &[u64]| counts.iter().fold(0, |sum: u64, count| sum.saturating_add(*count));
    let (calls, latency) = (cells.or_zero(Counter::Calls), cells.latency());
    let (bad, all) = match measure {
        Measure::Failures if is_inbound => (cells.or_zero(Figure::Failed), served(cells)),
        Measure::Sheds => (cells.or_zero(Figure::Shed), served(cells)),
        Measure::Failures => (sum(Counter::FAILURES), cells.or_zero(Counter::Attempts)),
        Measure::Rejections => (sum(Counter::REJECTIONS), calls),
        Measure::Fallbacks => (sum(Counter::FALLBACKS), calls),
        Measure::Amplification => (sum(&[Counter::Retries, Counter::Hedges]), calls),
        Measure::Latency => (total(latency.get(slow_bucket + 1..).unwrap_or_default()), total(latency)),
    };
    // A call is counted when it begins and its result when it ends, which may be in the next report.
    Sample { bad: if measure == Measure::Amplification { bad } else { bad.min(all) }, all }
}

/// The bucket above which a result is slow: twice the reference's p90, and 50 ms more.
fn slow_bucket(reference: Option<&Cells>) -> Option<usize> {
    let p90 = histogram::percentile(reference?.latency(), 0.9)?;
    Some(histogram::bucket((1000.0 * (2.0 * p90).max(p90 + 50.0)) as u64))
}

fn exceeds(sample: Sample, reference: Sample, points: f64) -> bool {
    sample.share() >= (2.0 * reference.share()).max(reference.share() + points)
}

/// The chance of at least this many bad events in `sample`, if both have one rate.
fn chance(sample: Sample, reference: Sample) -> f64 {
    let part = sample.all as f64 / (sample.all as f64 + reference.all as f64);
    checked_beta_reg(sample.bad as f64, reference.bad as f64 + 1.0, part).unwrap_or(1.0)
}

impl<'a> Groups<'a> {
    /// `watched_ms` is the time that the figures are for. A control that has had no traffic in it is no control.
    pub fn new(
        current: &'a Current,
        open: &'a Open,
        canary: &'a Figures,
        control: &'a Figures,
        watched_ms: u64,
    ) -> Self {
        let is_idle =
            control.volume() == 0 && canary.volume() > 0 && watched_ms >= SILENCE.as_millis() as u64;
        let course = &open.course;
        let mut groups = Self {
            canary,
            control: (course.stage.has_control && !is_idle).then_some(control),
            before: course.before.under(&current.overrides),
            stable: current.rules(),
            blame: None,
        };
        // Such a comparison can find harm but cannot clear a candidate, so a running stage does not use it.
        if course.state == RolloutState::Paused
            && groups.control.or(groups.before).is_none()
            && let Some(stable) = groups.stable
        {
            let candidate = &open.candidate.written.policy;
            groups.before = Some(&course.before.figures);
            groups.blame = Some(Blame { stable, candidate, overrides: &current.overrides });
        }
        groups
    }

    pub fn basis(&self) -> Basis {
        if self.control.is_some() { Basis::Control } else { Basis::Before }
    }

    /// Worst first. `look` counts from 0.
    pub fn gates(&self, look: usize) -> Vec<Gate> {
        let reference = self.control.or(self.before);
        let called = [Some(self.canary), reference].into_iter().flatten().flat_map(|it| it.calls.keys());
        let subjects = BTreeSet::from_iter(called.map(|name| Some(name.as_str())).chain([None]));
        let mut gates: Vec<_> = subjects.into_iter().flat_map(|subject| self.unjudged(subject)).collect();
        gates.retain(|gate| gate.canary.all > 0 || gate.reference.all > 0);

        let alpha = LOOKS[look.min(LOOKS.len() - 1)].1 / gates.len().max(1) as f64;
        let outages = BTreeSet::from_iter(
            gates.iter().filter(|gate| self.is_outage(gate, alpha)).map(|gate| gate.dependency.clone()),
        );
        for gate in &mut gates {
            // In an outage, whose breaker opens first is luck, and so is all that follows from it.
            let follows = match gate.dependency {
                Some(_) => outages.contains(&gate.dependency),
                None => !outages.is_empty() && gate.measure != Measure::Sheds,
            };
            gate.verdict = match verdict(gate, alpha) {
                _ if self.is_outage(gate, alpha) => Verdict::Outage,
                Verdict::Harm if follows || !self.is_to_blame(gate, alpha) => Verdict::Worse,
                verdict => verdict,
            };
        }
        let gap = |gate: &Gate| gate.canary.share() - gate.reference.share();
        gates.sort_by(|a, b| {
            let harm = if a.verdict < Verdict::NoData {
                a.measure.cmp(&b.measure).then(gap(b).total_cmp(&gap(a)))
            } else {
                std::cmp::Ordering::Equal
            };
            a.verdict.cmp(&b.verdict).then(harm)
        });
        gates
    }

    fn unjudged(&self, subject: Option<&str>) -> Vec<Gate> {
        use Measure::*;
        let measures: &[_] = match subject {
            None => &[Failures, Sheds, Latency],
            Some(_) => &[Failures, Rejections, Fallbacks, Amplification, Latency],
        };
        let reference = self.control.or(self.before).and_then(|figures| figures.get(subject));
        let slow = slow_bucket(reference);
        let stable = self.stable.zip(subject).and_then(|(policy, name)| policy.dependencies.get(name));
        let is_comparable = |measure: &&Measure| match measure {
            // A new fallback answers calls that failed before, which is no harm.
            Fallbacks => stable.is_some_and(|it| it.fallback.is_some()),
            Latency => slow.is_some(),
            _ => true,
        };
        let gate = |measure: &Measure| {
            let of = |cells| sample(*measure, cells, subject.is_none(), slow.unwrap_or(0));
            Gate {
                dependency: subject.map(Into::into),
                measure: *measure,
                slow_ms: slow.filter(|_| *measure == Latency).map(|bucket| BOUNDS[bucket] as f64 / 1000.0),
                canary: of(self.canary.get(subject)),
                reference: of(reference),
                verdict: Verdict::NoData,
            }
        };
        measures.iter().filter(is_comparable).map(gate).collect()
    }

    /// Whether the gate would find harm in what can be put down to the candidate alone.
    fn is_to_blame(&self, gate: &Gate, alpha: f64) -> bool {
        let Some(blame) = &self.blame else { return true };
        let Some(bad) = blame.count(gate, self.canary) else { return false };
        let canary = Sample { bad: bad.min(gate.canary.bad), ..gate.canary };
        verdict(&Gate { canary, ..gate.clone() }, alpha) == Verdict::Harm
    }

    fn is_outage(&self, gate: &Gate, alpha: f64) -> bool {
        if self.control.is_none() || gate.measure > Measure::Rejections {
            return false;
        }
        let subject = gate.dependency.as_deref();
        let before = sample(gate.measure, self.before.and_then(|it| it.get(subject)), subject.is_none(), 0);
        let both = [gate.canary, gate.reference];
        let is_failing = |it: &Sample| it.all >= OUTAGE_CALLS && it.share() >= OUTAGE_SHARE;
        let has_worsened = both.iter().all(|it| exceeds(*it, before, OUTAGE_POINTS))
            && chance(gate.reference, before) < alpha;
        has_worsened || (gate.measure == Measure::Failures && both.iter().all(is_failing))
    }
}

fn verdict(&Gate { measure, canary, reference, .. }: &Gate, alpha: f64) -> Verdict {
    let points = if measure >= Measure::Amplification { 0.1 } else { 0.01 };
    match () {
        () if canary.all == 0 => Verdict::NoData,
        () if !exceeds(canary, reference, points) => Verdict::Clear,
        () if chance(canary, reference) < alpha => Verdict::Harm,
        () if reference.all < THIN.min(canary.all / 2).max(1) => Verdict::Unknown,
        () => Verdict::Worse,
    }
}

/// "pricing: attempts that failed, 98% of 120 on the canaries against 0% of 240 on the control".
pub fn sentence(gate: &Gate, basis: Basis) -> String {
    let other = match basis {
        Basis::Control => "on the control",
        Basis::Before => "in the time before",
    };
    format!(
        "{}, {} on the canaries against {} {other}",
        gate.title(),
        gate.canary.words(),
        gate.reference.words()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chance_is_the_binomial_tail() {
        let of = |bad, all| Sample { bad, all };
        // 8 or more of 10 at one half: (45 + 10 + 1) / 1024.
        assert!((chance(of(8, 500), of(2, 500)) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((chance(of(3, 100), of(0, 900)) - 0.001).abs() < 1e-12);
        assert!(chance(of(3_000_000, 100_000_000), of(9_000_000, 900_000_000)) < 1e-100);
        assert_eq!([chance(of(0, 10), of(0, 10)), chance(of(5, 10), of(0, 0))], [1.0, 1.0]);
    }
}
