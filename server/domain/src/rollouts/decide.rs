//! Decides what a rollout should do next, from what its stage has observed and from the state of
//! its instances.

use std::time::Duration;

use fusebox_api::{RolloutState, Verdict};
use fusebox_shared::{
    Name, Time,
    text::{count, grouped, listed},
    time::spoken,
};

use super::{
    gates,
    gates::{Groups, LOOKS},
    instances::{Roster, Standing},
};
use crate::model::{
    rollout_record::{Open, Terms},
    service_revision::Current,
    stage_observation::Trial,
};

/// A canary that signs off may only be restarting, so it is not replaced for this long.
const RESTART_GRACE_MS: u64 = 15_000;
/// A canary that is silent for this long pauses the rollout. This is less than the time after which
/// a silent agent is forgotten, when it would look as if it had signed off.
const CANARY_TIMEOUT: Duration = Duration::from_secs(300);

/// What a rollout should do next.
#[derive(Debug, PartialEq)]
pub enum Due {
    /// Begin the next stage, or complete the rollout.
    Advance,
    /// Replace these canaries, which have left. The list is empty if the stage is only short of
    /// canaries.
    Replace(Vec<Name>),
    /// Record that the gates were evaluated and found nothing.
    Look,
    Pause(String),
    RollBack(String),
}

/// Everything that a decision about a rollout is based on.
#[derive(Clone, Copy)]
pub struct Scene<'a> {
    pub current: &'a Current,
    pub open: &'a Open,
    pub trial: &'a Trial,
    pub roster: &'a Roster,
    pub now: Time,
}

impl<'a> Scene<'a> {
    pub fn groups(self) -> Groups<'a> {
        let Trial { canary, control, baked_ms, .. } = self.trial;
        Groups::new(self.current, self.open, canary, control, *baked_ms)
    }

    /// Returns the canaries that are still known and pass `test`.
    fn canaries(self, test: impl Fn(&Standing) -> bool) -> Vec<&'a Name> {
        self.open.course.canaries.iter().filter(|name| self.roster.0.get(*name).is_some_and(&test)).collect()
    }

    /// Describes what the stage still needs before its last look, if anything.
    pub fn waits_for(self, terms: &Terms) -> Option<String> {
        let canaries = &self.open.course.canaries;
        if canaries.is_empty() {
            return Some("an instance to connect".into());
        }
        let left: Vec<_> = canaries.iter().filter(|name| !self.roster.0.contains_key(*name)).collect();
        if !left.is_empty() {
            return Some(format!("{} to return or be replaced", listed(left)));
        }
        let silent = self.canaries(|canary| !canary.is_live);
        if !silent.is_empty() {
            return Some(format!("a report from {}", listed(silent)));
        }
        let behind = self.canaries(|canary| canary.runs != Some(self.open.candidate.version));
        if !behind.is_empty() {
            return Some(format!("{} to take the candidate", listed(behind)));
        }
        let to_bake_ms = terms.bake_ms.saturating_sub(self.trial.baked_ms);
        if to_bake_ms > 0 {
            let to_bake = Duration::from_secs(to_bake_ms.div_ceil(1000));
            return Some(format!("{} more of the bake", spoken(to_bake)));
        }
        let calls = self.trial.canary.volume();
        if calls < terms.min_calls {
            return Some(format!(
                "{} through the canaries, which have had {}",
                count(terms.min_calls, "call"),
                grouped(calls)
            ));
        }
        let unreported =
            self.canaries(|canary| self.trial.baked_at.is_none_or(|end| canary.quiet_since < end));
        if !unreported.is_empty() {
            return Some(format!("a last report from {}", listed(unreported)));
        }
        None
    }

    /// Returns the action that is due now, if any.
    pub fn due(self) -> Option<Due> {
        let Self { open: Open { course, .. }, trial, roster, now, .. } = self;
        let rejection = |name| Some((name, roster.0.get(name)?.rejection.as_ref()?));
        if let Some((name, why)) = course.canaries.iter().find_map(rejection) {
            return Some(Due::RollBack(format!("{name} rejected it: {}.", why.trim_end_matches('.'))));
        }
        if let Some(finding) = &trial.pause.harm {
            return Some(Due::RollBack(format!("A gate found harm while it was paused. {finding}.")));
        }
        let terms = course.terms.as_ref().filter(|_| course.state == RolloutState::Running)?;
        let has_non_canary = roster.spares(&course.canaries).next().is_some();
        if course.canaries.is_empty() && has_non_canary {
            return Some(Due::Advance);
        }
        let lost = self.canaries(|canary| now.since(canary.quiet_since) >= CANARY_TIMEOUT);
        if !lost.is_empty() {
            return Some(Due::Pause(format!(
                "There has been no report from {} for {}.",
                listed(lost),
                spoken(CANARY_TIMEOUT)
            )));
        }

        let look = course.stage.looks as usize;
        let last = LOOKS.len() - 1;
        let waits_for = self.waits_for(terms);
        if waits_for.is_none() {
            // A stage is sized by the live instances, and after a restart they are not all known at
            // once.
            return self.look(last).or(roster.is_settled(now).then_some(Due::Advance));
        }
        if let Some(what) = waits_for.filter(|_| trial.waited_ms >= terms.deadline_ms) {
            let deadline = spoken(Duration::from_millis(terms.deadline_ms));
            let late = format!("The stage reached its deadline of {deadline} while it waited for {what}.");
            return self.look(last).or(Some(Due::Pause(late)));
        }
        if look < last && trial.baked_ms * 100 >= terms.bake_ms * LOOKS[look].0 {
            return self.look(look).or(Some(Due::Look));
        }
        let gone = trial
            .away_ms
            .iter()
            .filter(|(name, away)| **away >= RESTART_GRACE_MS && course.canaries.contains(*name));
        let gone: Vec<_> = gone.map(|(name, _)| name.clone()).collect();
        let staying = course.canaries.len() - gone.len();
        let can_fill = has_non_canary && staying < course.stage.size as usize;
        (can_fill || (!gone.is_empty() && staying > 0)).then_some(Due::Replace(gone))
    }

    /// Evaluates the gates, and returns the rollback or the pause that the worst one calls for.
    fn look(self, look: usize) -> Option<Due> {
        let groups = self.groups();
        let gates = groups.gates(look);
        let worst = gates.first()?;
        let sentence = gates::sentence(worst, groups.basis());
        match worst.verdict {
            Verdict::Harm => Some(Due::RollBack(format!("A gate found harm. {sentence}."))),
            Verdict::Outage => Some(Due::Pause(format!(
                "Both groups are in trouble, so the gates cannot judge. {sentence}."
            ))),
            Verdict::Unknown if look == LOOKS.len() - 1 => {
                Some(Due::Pause(format!("There is too little to compare with. {sentence}.")))
            }
            _ => None,
        }
    }
}
