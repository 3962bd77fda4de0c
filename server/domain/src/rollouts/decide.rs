//! What is due in a rollout, going by its trial and its instances. No I/O: the time is passed in.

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
    roster::Roster,
    trial::Trial,
};
use crate::model::{
    course::{Open, Terms},
    current::Current,
};

/// A canary that signs off may only be restarting, and then it keeps its place.
const GRACE_MS: u64 = 15_000;
/// Less than the time after which a silent instance is forgotten, and would look as if it had signed off.
const LOST: Duration = Duration::from_secs(300);

#[derive(Debug, PartialEq)]
pub enum Due {
    /// The next stage, or the end.
    Advance,
    /// These canaries have left. There may be none, if a place has been empty.
    Replace(Vec<Name>),
    /// A look found nothing.
    Look,
    Pause(String),
    RollBack(String),
}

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

    fn canaries(self, test: impl Fn(&super::roster::Standing) -> bool) -> Vec<&'a Name> {
        self.open.course.canaries.iter().filter(|name| self.roster.0.get(*name).is_some_and(&test)).collect()
    }

    /// What keeps the stage from its last look. None if nothing does.
    pub fn waits_for(self, terms: &Terms) -> Option<String> {
        let (course, version) = (&self.open.course, Some(self.open.candidate.version));
        let left: Vec<_> = course.canaries.iter().filter(|name| !self.roster.0.contains_key(*name)).collect();
        let (silent, behind) = (self.canaries(|it| !it.is_live), self.canaries(|it| it.runs != version));
        let unheard = self.canaries(|it| self.trial.baked_at.is_none_or(|end| it.quiet_since < end));
        let (calls, to_bake) =
            (self.trial.canary.volume(), terms.bake_ms.saturating_sub(self.trial.baked_ms));
        Some(match () {
            () if course.canaries.is_empty() => "an instance to connect".into(),
            () if !left.is_empty() => format!("{} to return or be replaced", listed(left)),
            () if !silent.is_empty() => format!("a report from {}", listed(silent)),
            () if !behind.is_empty() => format!("{} to take the candidate", listed(behind)),
            () if to_bake > 0 => {
                format!("{} more of the bake", spoken(Duration::from_secs(to_bake.div_ceil(1000))))
            }
            () if calls < terms.min_calls => {
                format!(
                    "{} through the canaries, which have had {}",
                    count(terms.min_calls, "call"),
                    grouped(calls)
                )
            }
            () if !unheard.is_empty() => format!("a last report from {}", listed(unheard)),
            () => return None,
        })
    }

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
        let has_spare = roster.spares(&course.canaries).next().is_some();
        if course.canaries.is_empty() && has_spare {
            return Some(Due::Advance);
        }
        let lost = self.canaries(|it| now.since(it.quiet_since) >= LOST);
        if !lost.is_empty() {
            return Some(Due::Pause(format!(
                "There has been no report from {} for {}.",
                listed(lost),
                spoken(LOST)
            )));
        }

        let (look, last) = (course.stage.looks as usize, LOOKS.len() - 1);
        let waits_for = self.waits_for(terms);
        if waits_for.is_none() {
            // A stage is sized by the live instances, and after a restart they are not all known at once.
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
        let gone =
            trial.away_ms.iter().filter(|(name, away)| **away >= GRACE_MS && course.canaries.contains(*name));
        let gone: Vec<_> = gone.map(|(name, _)| name.clone()).collect();
        let staying = course.canaries.len() - gone.len();
        let can_fill = has_spare && staying < course.stage.size as usize;
        (can_fill || (!gone.is_empty() && staying > 0)).then_some(Due::Replace(gone))
    }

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
