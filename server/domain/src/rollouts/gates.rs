//! Judges whether the canaries do worse than their reference, beyond chance and by enough to
//! matter.
//!
//! The test is the exact conditional test of two rates. If the rates are equal, each bad event
//! falls among the canaries with the probability of their share of the traffic, so their count is
//! binomial.

use std::collections::BTreeSet;

use fusebox_api::{Basis, Figure, Gate, Measure, RolloutState, Sample, Verdict};
use fusebox_shared::{
    counters::Counter, histogram, histogram::BOUNDS, policy::Policy, protocol::STALE_AFTER, slice,
    text::figure,
};
use fusebox_telemetry::{
    MetricValues,
    traffic_totals::{TrafficTotals, served},
};
use statrs::function::beta::checked_beta_reg;

use super::blame::Blame;
use crate::model::{rollout_record::ActiveRollout, service_revision::ServiceRevision};

/// The gates are evaluated four times in a stage. Each pair is the percentage of the bake at which
/// a look is taken, and its chance of a false alarm over all gates together.
pub const LOOKS: [(u64, f64); 4] = [(10, 0.0005), (30, 0.0005), (60, 0.001), (100, 0.005)];
/// Both groups must be at least this far above the earlier traffic to count as an outage.
const OUTAGE_POINTS: f64 = 0.05;
/// With this share failing in both groups, it is an outage whatever came before.
const OUTAGE_SHARE: f64 = 0.25;
const MIN_OUTAGE_CALLS: u64 = 20;
/// A reference cannot clear the canaries if it has fewer calls than this, and fewer than half of
/// theirs.
const MIN_REFERENCE_CALLS: u64 = 100;

/// The traffic of the canaries, and the traffic that it can be compared with.
pub struct Groups<'a> {
    pub canary: &'a TrafficTotals,
    /// This is `None` if there is no control group.
    pub control: Option<&'a TrafficTotals>,
    /// The stable version's earlier traffic.
    pub before: Option<&'a TrafficTotals>,
    pub stable: Option<&'a Policy>,
    /// This is set if `before` is the reference although it ran under other overrides. Only what a
    /// changed setting did can then count as harm.
    pub blame: Option<Blame<'a>>,
}

/// Returns the bad and the total count of one measure.
fn sample(
    measure: Measure,
    values: Option<&MetricValues>,
    is_inbound: bool,
    slow_bucket: usize,
) -> Sample {
    let Some(values) = values else {
        return Sample::default();
    };
    let sum = |counters: &[Counter]| {
        counters.iter().fold(0, |sum: u64, counter| {
            sum.saturating_add(values.or_zero(*counter))
        })
    };
    let total = |counts: &[u64]| {
        counts
            .iter()
            .fold(0, |sum: u64, count| sum.saturating_add(*count))
    };
    let calls = values.or_zero(Counter::Calls);
    let latency = values.latency();
    let (bad, all) = match measure {
        Measure::Failures if is_inbound => (values.or_zero(Figure::Failed), served(values)),
        Measure::Sheds => (values.or_zero(Figure::Shed), served(values)),
        Measure::Failures => (sum(Counter::FAILURES), values.or_zero(Counter::Attempts)),
        Measure::Rejections => (sum(Counter::REJECTIONS), calls),
        Measure::Fallbacks => (sum(Counter::FALLBACKS), calls),
        Measure::Amplification => (sum(&[Counter::Retries, Counter::Hedges]), calls),
        Measure::Latency => (
            total(latency.get(slow_bucket + 1..).unwrap_or_default()),
            total(latency),
        ),
    };
    // A call is counted when it begins and its result when it ends, which may be in the next
    // report.
    Sample {
        bad: if measure == Measure::Amplification {
            bad
        } else {
            bad.min(all)
        },
        all,
    }
}

/// Returns the bucket above which a result is slow. That is twice the reference's p90, and at least
/// 50 ms above it.
fn slow_bucket(reference: Option<&MetricValues>) -> Option<usize> {
    let p90 = histogram::percentile(reference?.latency(), 0.9)?;
    Some(histogram::bucket(
        (1000.0 * (2.0 * p90).max(p90 + 50.0)) as u64,
    ))
}

/// Whether the sample's share is at least twice the reference's, and at least `points` above it.
fn exceeds(sample: Sample, reference: Sample, points: f64) -> bool {
    sample.share() >= (2.0 * reference.share()).max(reference.share() + points)
}

/// Returns the chance of at least this many bad events in `sample`, if both have the same rate.
fn p_value(sample: Sample, reference: Sample) -> f64 {
    let part = sample.all as f64 / (sample.all as f64 + reference.all as f64);
    checked_beta_reg(sample.bad as f64, reference.bad as f64 + 1.0, part).unwrap_or(1.0)
}

impl<'a> Groups<'a> {
    /// `watched_ms` is the time that the traffic covers. A control group that had no traffic in it
    /// is not used.
    pub fn new(
        current: &'a ServiceRevision,
        open: &'a ActiveRollout,
        canary: &'a TrafficTotals,
        control: &'a TrafficTotals,
        watched_ms: u64,
    ) -> Self {
        let is_idle = control.volume() == 0
            && canary.volume() > 0
            && watched_ms >= STALE_AFTER.as_millis() as u64;
        let record = &open.record;
        let mut groups = Self {
            canary,
            control: (record.stage.has_control && !is_idle).then_some(control),
            before: record.before.under(&current.overrides),
            stable: current.stable_policy(),
            blame: None,
        };
        // Such a comparison can find harm but cannot clear a candidate, so a running stage does not
        // use it.
        if record.state == RolloutState::Paused
            && groups.control.or(groups.before).is_none()
            && let Some(stable) = groups.stable
        {
            let candidate = &open.candidate.written.policy;
            groups.before = Some(&record.before.figures);
            groups.blame = Some(Blame {
                stable,
                candidate,
                overrides: &current.overrides,
            });
        }
        groups
    }

    pub fn basis(&self) -> Basis {
        if self.control.is_some() {
            Basis::Control
        } else {
            Basis::Before
        }
    }

    /// Judges every gate, and returns them worst first. `look` counts from 0.
    pub fn gates(&self, look: usize) -> Vec<Gate> {
        let reference = self.control.or(self.before);
        let called = [Some(self.canary), reference]
            .into_iter()
            .flatten()
            .flat_map(|totals| totals.calls.keys());
        // A new route has nothing to be compared with, so only its dependency's gates judge it.
        let slices = reference
            .into_iter()
            .flat_map(|totals| totals.slices.keys());
        let subjects: BTreeSet<_> = called
            .chain(slices)
            .map(|name| Some(name.as_str()))
            .chain([None])
            .collect();
        let mut gates: Vec<_> = subjects
            .into_iter()
            .flat_map(|subject| self.unjudged(subject))
            .collect();
        gates.retain(|gate| gate.canary.all > 0 || gate.reference.all > 0);

        let alpha = LOOKS[look.min(LOOKS.len() - 1)].1 / gates.len().max(1) as f64;
        let outages: BTreeSet<_> = gates
            .iter()
            .filter(|gate| self.is_outage(gate, alpha))
            .map(|gate| gate.dependency.clone())
            .collect();
        for gate in &mut gates {
            // In an outage it is luck whose breaker opens first, and so is everything that follows
            // from that.
            let follows = match &gate.dependency {
                Some(name) => outages
                    .iter()
                    .flatten()
                    .any(|other| self.follows_from(other, name, gate.measure)),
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

    /// Whether an outage of one dependency or slice can explain a measure of another. Routes and
    /// partitions fail separately, but they may share a breaker or a bulkhead.
    fn follows_from(&self, outage: &str, name: &str, measure: Measure) -> bool {
        let contains = |whole: &str, part: &str| {
            [
                part,
                slice::without_partition(part),
                self.dependency_of(part),
            ]
            .contains(&whole)
        };
        let may_be_shared = matches!(measure, Measure::Rejections | Measure::Fallbacks);
        contains(outage, name)
            || contains(name, outage)
            || (may_be_shared && self.dependency_of(outage) == self.dependency_of(name))
    }

    fn dependency_of<'n>(&self, name: &'n str) -> &'n str {
        slice::dependency_of(name, |name| self.canary.calls.contains_key(name))
    }

    /// Returns the gates of one dependency or slice, or of inbound requests for `None`, without their
    /// verdicts.
    fn unjudged(&self, subject: Option<&str>) -> Vec<Gate> {
        use Measure::*;
        let measures: &[_] = match subject {
            None => &[Failures, Sheds, Latency],
            Some(_) => &[Failures, Rejections, Fallbacks, Amplification, Latency],
        };
        let reference = self
            .control
            .or(self.before)
            .and_then(|figures| figures.get(subject));
        let slow = slow_bucket(reference);
        let stable = self
            .stable
            .zip(subject)
            .and_then(|(policy, name)| policy.call_settings(name));
        let is_comparable = |measure: &&Measure| match measure {
            // A new fallback answers calls that failed before, which is no harm.
            Fallbacks => stable.is_some_and(|dependency| dependency.fallback.is_some()),
            Latency => slow.is_some(),
            _ => true,
        };
        let gate = |measure: &Measure| {
            let of = |values| sample(*measure, values, subject.is_none(), slow.unwrap_or(0));
            Gate {
                dependency: subject.map(Into::into),
                measure: *measure,
                slow_ms: slow
                    .filter(|_| *measure == Latency)
                    .map(|bucket| BOUNDS[bucket] as f64 / 1000.0),
                canary: of(self.canary.get(subject)),
                reference: of(reference),
                verdict: Verdict::NoData,
            }
        };
        measures.iter().filter(is_comparable).map(gate).collect()
    }

    /// Whether the gate would find harm in only what the candidate's changed settings did.
    fn is_to_blame(&self, gate: &Gate, alpha: f64) -> bool {
        let Some(blame) = &self.blame else {
            return true;
        };
        let Some(bad) = blame.count(gate, self.canary) else {
            return false;
        };
        let canary = Sample {
            bad: bad.min(gate.canary.bad),
            ..gate.canary
        };
        verdict(
            &Gate {
                canary,
                ..gate.clone()
            },
            alpha,
        ) == Verdict::Harm
    }

    /// Whether the canaries and the control group are both in trouble.
    fn is_outage(&self, gate: &Gate, alpha: f64) -> bool {
        if self.control.is_none() || gate.measure > Measure::Rejections {
            return false;
        }
        let subject = gate.dependency.as_deref();
        let before = sample(
            gate.measure,
            self.before.and_then(|totals| totals.get(subject)),
            subject.is_none(),
            0,
        );
        let both = [gate.canary, gate.reference];
        let is_failing =
            |group: &Sample| group.all >= MIN_OUTAGE_CALLS && group.share() >= OUTAGE_SHARE;
        let has_worsened = both
            .iter()
            .all(|group| exceeds(*group, before, OUTAGE_POINTS))
            && p_value(gate.reference, before) < alpha;
        has_worsened || (gate.measure == Measure::Failures && both.iter().all(is_failing))
    }
}

fn verdict(
    &Gate {
        measure,
        canary,
        reference,
        ..
    }: &Gate,
    alpha: f64,
) -> Verdict {
    let points = if measure >= Measure::Amplification {
        0.1
    } else {
        0.01
    };
    if canary.all == 0 {
        Verdict::NoData
    } else if !exceeds(canary, reference, points) {
        Verdict::Clear
    } else if p_value(canary, reference) < alpha {
        Verdict::Harm
    } else if reference.all < MIN_REFERENCE_CALLS.min(canary.all / 2).max(1) {
        Verdict::Unknown
    } else {
        Verdict::Worse
    }
}

/// Describes a gate, as in "On the canaries, 98% of 120 attempts to call pricing failed, against 0%
/// of 240 on the other instances".
pub fn sentence(gate: &Gate, basis: Basis) -> String {
    let sample = gate.canary.words();
    let (attempts, calls) = match &gate.dependency {
        Some(name) => (
            format!("attempts to call {name}"),
            format!("calls to {name}"),
        ),
        None => ("requests".into(), "requests".into()),
    };
    let finding = match gate.measure {
        Measure::Failures => format!("{sample} {attempts} failed"),
        Measure::Sheds => format!("{sample} {calls} were shed"),
        Measure::Rejections => format!("{sample} {calls} were rejected"),
        Measure::Fallbacks => format!("{sample} {calls} got a fallback"),
        Measure::Amplification => format!("retries and hedges came to {sample} {calls}"),
        Measure::Latency => {
            let threshold = figure(gate.slow_ms.unwrap_or_default());
            format!("{sample} {attempts} took over {threshold} ms")
        }
    };
    let elsewhere = match basis {
        Basis::Control => "on the other instances",
        Basis::Before => "earlier, on the stable version",
    };
    format!(
        "On the canaries, {finding}, against {} {elsewhere}",
        gate.reference.words()
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_p_value_is_the_binomial_tail() {
        let of = |bad, all| Sample { bad, all };
        // 8 or more of 10 at one half: (45 + 10 + 1) / 1024.
        assert!((p_value(of(8, 500), of(2, 500)) - 56.0 / 1024.0).abs() < 1e-12);
        assert!((p_value(of(3, 100), of(0, 900)) - 0.001).abs() < 1e-12);
        assert!(p_value(of(3_000_000, 100_000_000), of(9_000_000, 900_000_000)) < 1e-100);
        assert_eq!(
            [p_value(of(0, 10), of(0, 10)), p_value(of(5, 10), of(0, 0))],
            [1.0, 1.0]
        );
    }
}
