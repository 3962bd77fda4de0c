//! Nobody knows the right concurrency limit, and it changes with each deploy. An adaptive limit
//! finds it by comparing the mean latency with a *baseline*, which is the latency with no queue.
//!
//! Latency alone cannot tell a queue from work that has become slower. So every cut is also a
//! trial, and is undone if latency does not fall with the limit. While calls are being refused, a
//! regular *probe* empties the queue and measures the baseline again.
//!
//! `docs/adaptive.md` describes the rules.
//!
//! # When settings change
//! The baseline is kept, and the limit is kept within the new ceiling.

mod reason;
mod sample;
mod schedule;
#[cfg(test)]
mod tests;
mod trial;

use std::time::Duration;

use fusebox_shared::protocol::{AdaptiveStatus, LimitMove};

use self::{
    reason::Reason,
    sample::Sample,
    schedule::ProbeSchedule,
    trial::{Trial, TrialKind},
};
pub use self::{sample::Ending, schedule::ProbePhase};
use crate::tick::Tick;

const MIN_LIMIT: u32 = 4;
/// Where a limit with no ceiling starts.
const FIRST_LIMIT: u32 = 200;

// These are ratios of the mean latency to the baseline.
/// A short queue keeps every worker busy.
const TARGET: f64 = 1.25;
const RAISE_BELOW: f64 = 1.15;
const CUT_ABOVE: f64 = 1.35;
/// A limit that has refused nothing needs more evidence before it falls.
const TIGHTEN_ABOVE: f64 = 2.0;
/// A probe aims at this, which only a baseline that is too high can reach.
const PROBE_TARGET: f64 = 0.7;
const PROBE_DEEPER_BELOW: f64 = 0.95;

/// Each limit may queue this many calls beyond its target. That favours small limits, so the
/// instances that share a queue even out.
const QUEUE_ALLOWANCE: f64 = 3.0;
const MAX_RISE: f64 = 1.5;
/// A latency that holds for this long, while the limit has room, is the new baseline.
const STEADY_AFTER: Duration = Duration::from_secs(5);

pub struct AdaptiveLimit {
    limit: u32,
    ceiling: Option<u32>,
    /// The mean latency with no queue, in seconds.
    baseline: Option<f64>,
    sample: Sample,
    trial: Option<Trial>,
    /// Since when every sample has been slow although the limit had room.
    slow_since: Option<Tick>,
    /// Until this moment, the limit rises only if it refuses calls.
    relaxes_at: Tick,
    /// The last sample, if it was precise and calls for a probe.
    last_pressed: Option<Sample>,
    probes: ProbeSchedule,
    /// A cut did not help, so there is no other until the next probe.
    awaits_probe: bool,
    last_move: Option<(Tick, u32, Reason)>,
}

impl AdaptiveLimit {
    fn new(ceiling: Option<u32>) -> Self {
        Self {
            limit: ceiling.unwrap_or(FIRST_LIMIT),
            ceiling,
            baseline: None,
            sample: Sample::first(),
            trial: None,
            slow_since: None,
            relaxes_at: Tick::START,
            last_pressed: None,
            probes: ProbeSchedule::default(),
            awaits_probe: false,
            last_move: None,
        }
    }

    /// Creates, changes or removes the limit in `slot`, as the policy says.
    pub fn reconfigure(
        slot: &mut Option<Self>,
        is_adaptive: bool,
        ceiling: Option<u32>,
        now: Tick,
    ) {
        if !is_adaptive {
            *slot = None;
            return;
        }
        let own = slot.get_or_insert_with(|| Self::new(ceiling));
        own.ceiling = ceiling;
        own.move_to(own.limit.into(), Reason::NewCeiling, now);
    }

    pub fn set_probe_phase(&mut self, phase: ProbePhase, now: Tick) {
        self.probes.set_phase(phase, now);
    }

    #[inline]
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// Records that a call was refused, or had to wait, because too many were in flight.
    pub fn record_refusal(&mut self) {
        self.sample.refusals = self.sample.refusals.saturating_add(1);
    }

    /// Records a call that has ended. `in_flight` still includes it.
    #[inline]
    pub fn record(&mut self, latency: Duration, ending: Ending, in_flight: u32, now: Tick) {
        self.sample
            .add(latency, ending, in_flight, self.baseline, now);
        if self.sample.is_usable() && self.is_sample_complete() {
            self.adjust(now);
        }
        if self.probes.is_due(now) {
            self.probe_on_schedule(now);
        }
    }

    /// A sample that shows a long queue ends early, unless a probe will rely on it.
    fn is_sample_complete(&self) -> bool {
        let is_urgent = |usual| self.sample.is_plainly_above(usual * TIGHTEN_ABOVE);
        let may_end_early = !self.awaits_probe && !self.is_probing();
        self.sample.is_precise() || (may_end_early && self.baseline.is_some_and(is_urgent))
    }

    fn is_probing(&self) -> bool {
        self.trial.is_some_and(|trial| trial.kind != TrialKind::Cut)
    }

    #[cold]
    fn adjust(&mut self, now: Tick) {
        let sample = self.sample;
        let before = self.limit;
        let trial = self.trial.take();
        self.last_pressed = None;
        if sample.is_mostly_unanswered() {
            self.slow_since = None;
            self.move_to(self.in_use(&sample) / 2.0, Reason::Unanswered, now);
        } else if self.is_under_pressure(&sample) {
            self.slow_since = None;
            self.last_pressed = (sample.is_precise()
                && (sample.has_many_refusals() || self.is_slow(&sample, CUT_ABOVE)))
            .then_some(sample);
            self.adjust_under_pressure(&sample, trial, now);
        } else {
            self.awaits_probe = false;
            self.adjust_with_room(&sample, now);
        }
        // Calls that were admitted under a higher limit say nothing about the new one.
        self.sample = sample.next(now, self.limit < before);
    }

    /// While latency is high, a few refusals may be a burst, and do not justify a deep cut.
    fn is_under_pressure(&self, sample: &Sample) -> bool {
        sample.has_many_refusals() || (sample.refusals > 0 && !self.is_slow(sample, TIGHTEN_ABOVE))
    }

    fn is_slow(&self, sample: &Sample, ratio: f64) -> bool {
        self.baseline
            .is_some_and(|usual| sample.latency() > usual * ratio)
    }

    /// Returns the part of the limit that was used. A cut from any higher would change nothing.
    fn in_use(&self, sample: &Sample) -> f64 {
        self.limit.min(sample.peak_in_flight).into()
    }

    /// Handles a sample in which the limit had room.
    fn adjust_with_room(&mut self, sample: &Sample, now: Tick) {
        let latency = sample.latency();
        let baseline = *self.baseline.get_or_insert(latency);
        let peak = f64::from(sample.peak_in_flight);
        let limit = f64::from(self.limit);

        if latency > baseline * TIGHTEN_ABOVE {
            if self.slow_since.is_none() {
                // This refuses nothing unless calls go on piling up.
                let reason = Reason::Slow { latency, baseline };
                self.move_to(limit.min(2.0 * peak + f64::from(MIN_LIMIT)), reason, now);
            }
            if now.since(*self.slow_since.get_or_insert(now)) >= STEADY_AFTER {
                self.baseline = Some(latency);
                self.slow_since = None;
            }
            return;
        }
        self.slow_since = None;
        self.lower_baseline(latency);
        let resting = f64::from(self.ceiling.unwrap_or(FIRST_LIMIT)).max(2.0 * peak);
        if limit < resting && now >= self.relaxes_at && latency < baseline * CUT_ABOVE {
            self.move_to(resting.min(limit * 1.25), Reason::Room, now);
        }
    }

    /// Handles a sample in which calls were refused.
    fn adjust_under_pressure(&mut self, sample: &Sample, trial: Option<Trial>, now: Tick) {
        let latency = sample.latency();
        let Some(baseline) = self.baseline.filter(|usual| latency > usual / 2.0) else {
            // With no baseline, or one that is plainly too high, this sample may include a queue.
            return self.probe_deeper(sample, now);
        };
        let ratio = latency / baseline / (1.0 + QUEUE_ALLOWANCE / f64::from(self.limit));
        if ratio >= RAISE_BELOW {
            self.relaxes_at = now + STEADY_AFTER;
        }
        match trial {
            Some(trial) if trial.kind != TrialKind::Cut => {
                self.end_probe(trial, sample, baseline, now)
            }
            Some(trial) if ratio > CUT_ABOVE && self.found_no_queue(trial, sample) => {
                // The work may be slower, or other instances may be keeping a shared queue full.
                // They all take part in the next probe, which will tell.
                self.awaits_probe = true;
                self.move_to(trial.limit, Reason::CutDidNotHelp, now);
            }
            _ if ratio > CUT_ABOVE && self.awaits_probe => {}
            _ if ratio > CUT_ABOVE => {
                // Small cuts are judged together, once they add up to enough.
                let unfinished = trial.filter(|trial| trial.is_unfinished(sample));
                self.trial = Some(unfinished.unwrap_or(self.new_trial(TrialKind::Cut, sample)));
                let lower = self.in_use(sample) * (TARGET / ratio).max(0.25);
                self.move_to(lower, Reason::Slow { latency, baseline }, now);
            }
            _ if ratio < RAISE_BELOW => {
                self.lower_baseline(latency);
                let higher = f64::from(self.limit) * (TARGET / ratio).min(MAX_RISE);
                self.move_to(higher, Reason::NoQueue { latency }, now);
            }
            _ => {}
        }
    }

    fn end_probe(&mut self, trial: Trial, sample: &Sample, baseline: f64, now: Tick) {
        let latency = sample.latency();
        let ratio = latency / baseline;
        let margin = 2.0 * sample.standard_error() * ratio;
        if ratio + margin < PROBE_DEEPER_BELOW {
            // The baseline included a queue, and perhaps this sample does too.
            return self.probe_deeper(sample, now);
        }
        if ratio - margin < RAISE_BELOW {
            self.baseline = Some(baseline.midpoint(latency));
        } else if trial.kind == TrialKind::Probe && self.found_no_queue(trial, sample) {
            self.baseline = Some(latency);
            let restored = trial.limit.max(f64::from(self.limit) * MAX_RISE);
            return self.move_to(restored, Reason::Slower { latency, baseline }, now);
        }
        let restored = trial.limit.min(2.5 * f64::from(self.limit));
        self.move_to(restored, Reason::Probed { latency }, now);
    }

    /// A limit that can fall no further has no queue left to remove.
    fn found_no_queue(&self, trial: Trial, sample: &Sample) -> bool {
        trial.shows_no_queue(sample) || self.limit <= MIN_LIMIT
    }

    fn lower_baseline(&mut self, latency: f64) {
        if let Some(baseline) = &mut self.baseline {
            *baseline -= (*baseline - latency).max(0.0) / 8.0;
        }
    }

    fn new_trial(&self, kind: TrialKind, sample: &Sample) -> Trial {
        Trial {
            kind,
            latency: sample.latency(),
            in_flight: sample.mean_in_flight(),
            limit: self.in_use(sample),
        }
    }

    #[cold]
    fn probe_on_schedule(&mut self, now: Tick) {
        let last = self
            .last_pressed
            .zip(self.baseline)
            .filter(|_| !self.is_probing());
        let length = last.map_or(Duration::ZERO, |(sample, _)| sample.length());
        let is_wanted = self.probes.advance(length, now) || self.awaits_probe;
        if let Some((sample, baseline)) = last
            && is_wanted
        {
            self.awaits_probe = false;
            self.trial = Some(self.new_trial(TrialKind::Probe, &sample));
            let share = (PROBE_TARGET * baseline / sample.latency()).clamp(0.4, 0.6);
            let in_flight = self.in_use(&sample).min(sample.mean_in_flight());
            self.move_to(in_flight * share, Reason::Probe, now);
            self.sample = sample.next(now, true);
        }
    }

    fn probe_deeper(&mut self, sample: &Sample, now: Tick) {
        self.baseline = Some(sample.latency());
        self.trial = Some(self.new_trial(TrialKind::DeeperProbe, sample));
        self.move_to(self.in_use(sample) / 2.0, Reason::Probe, now);
    }

    fn move_to(&mut self, wanted: f64, reason: Reason, now: Tick) {
        let limit = (wanted.round() as u32)
            .max(MIN_LIMIT)
            .min(self.ceiling.unwrap_or(u32::MAX));
        if limit != self.limit {
            self.last_move = Some((now, self.limit, reason));
            self.limit = limit;
        }
    }

    pub fn status(&self) -> AdaptiveStatus {
        let last_move = self.last_move.map(|(at, from, reason)| LimitMove {
            uptime_ms: at.uptime_ms(),
            from,
            to: self.limit,
            why: reason.to_string(),
        });
        AdaptiveStatus {
            limit: self.limit,
            last_move,
        }
    }
}
