//! What is stored of one rollout. It is kept as JSON, so a new field needs a default.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fusebox_api::{
    Event, Fate, Gate, Override, Plan, RolloutState, RolloutSummary, StageProgress,
    plan::{Period, Stages},
};
use fusebox_shared::{Name, Time};
use fusebox_telemetry::figures::Figures;
use serde::{Deserialize, Serialize};

use super::{current::Edition, trial::Trial};
use crate::error::{Error, Result};

const BAKE: Duration = Duration::from_secs(300);
const DEADLINE: Duration = Duration::from_secs(1800);
const LONGEST_DEADLINE: Duration = Duration::from_secs(30 * 86_400);
const MIN_CALLS: u64 = 300;
const EVENTS_KEPT: usize = 200;

/// The fields of a stored object that a newer replica wrote. They are written back for as long as the object lasts.
pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

/// A version that awaits approval or is being rolled out.
#[derive(Clone)]
pub struct Open {
    pub candidate: Arc<Edition>,
    pub course: Course,
}

/// A plan with its defaults filled in.
#[derive(Clone, Serialize, Deserialize)]
pub struct Terms {
    pub stages: Stages,
    pub bake_ms: u64,
    pub min_calls: u64,
    pub deadline_ms: u64,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Course {
    /// The stable version that it is to replace.
    pub from: Option<u64>,
    pub state: RolloutState,
    /// Why it paused or ended.
    pub why: String,
    /// None if it goes to every instance at once when it is approved.
    pub terms: Option<Terms>,
    /// The size of each stage that has passed.
    pub passed: Vec<u32>,
    pub stage: Stage,
    /// By name, so that an instance keeps its cohort when it restarts.
    pub canaries: BTreeSet<Name>,
    pub trial: Trial,
    pub before: Baseline,
    /// The canaries' traffic before this trial.
    pub exercised: Figures,
    pub events: Vec<StoredEvent>,
    pub revision: Option<u64>,
    /// What its last stage showed. Once this is set, the figures are let go.
    pub ending: Option<Evidence>,
    #[serde(flatten)]
    pub unknown: UnknownFields,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct StoredEvent {
    #[serde(flatten)]
    pub event: Event,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stage {
    /// The position, in the plan, of the first stage that has not begun.
    pub next: usize,
    /// Fixed when it begins. 0 until the service has an instance.
    pub size: u32,
    /// Whether it left any instance on the stable version.
    pub has_control: bool,
    pub looks: u32,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// The stable version's traffic from before, which says nothing once other overrides are in force.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub figures: Figures,
    overrides: Vec<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Evidence {
    pub progress: StageProgress,
    pub gates: Vec<Gate>,
    pub unshown: Vec<String>,
}

impl Terms {
    pub fn new(plan: Plan) -> Result<Self> {
        let bake = plan.bake.map_or(BAKE, |period| period.0);
        let deadline = plan.deadline.map_or((3 * bake).clamp(DEADLINE, LONGEST_DEADLINE), |period| period.0);
        if deadline <= bake {
            let detail = format!(
                "no stage could pass: the deadline, {}, must be longer than the bake, {}",
                Period(deadline),
                Period(bake)
            );
            return Err(Error::invalid("rollout.deadline", detail));
        }
        Ok(Self {
            stages: plan.stages.unwrap_or_default(),
            bake_ms: bake.as_millis() as u64,
            min_calls: plan.min_calls.unwrap_or(MIN_CALLS),
            deadline_ms: deadline.as_millis() as u64,
            unknown: UnknownFields::new(),
        })
    }
}

impl Open {
    pub fn summary(&self) -> RolloutSummary {
        let canaries = self.course.canaries.len() as u32;
        RolloutSummary { version: self.candidate.version, state: self.course.state, canaries }
    }

    pub fn is_proposal(&self) -> bool {
        self.course.state == RolloutState::AwaitingApproval
    }

    pub fn fate(&self) -> Fate {
        if self.is_proposal() { Fate::AwaitingApproval } else { Fate::RollingOut }
    }
}

impl Course {
    pub fn new(from: Option<u64>, terms: Option<Terms>) -> Self {
        Self {
            from,
            terms,
            state: RolloutState::AwaitingApproval,
            why: String::new(),
            passed: Vec::new(),
            stage: Stage::default(),
            canaries: BTreeSet::new(),
            trial: Trial::default(),
            before: Baseline::default(),
            exercised: Figures::default(),
            events: Vec::new(),
            revision: None,
            ending: None,
            unknown: UnknownFields::new(),
        }
    }

    /// The first event stays, since it says who began it.
    pub fn note(&mut self, at: Time, words: String) {
        if self.events.len() == EVENTS_KEPT {
            self.events.remove(1);
        }
        self.events.push(StoredEvent { event: Event { at, words }, unknown: UnknownFields::new() });
    }

    /// The stages still to come among this many instances, each with its position in the plan.
    pub fn ahead(&self, instances: u32) -> Vec<(usize, u32)> {
        let Stage { next, size, .. } = self.stage;
        self.terms.iter().flat_map(|terms| terms.stages.ahead(next, size, instances)).collect()
    }
}

/// What these overrides do to the traffic, whoever owns them and whenever they end.
pub fn conditions(overrides: &[Override]) -> Vec<String> {
    overrides.iter().map(|held| format!("{} {}", held.control(), held.position())).collect()
}

impl Baseline {
    pub fn under(&self, overrides: &[Override]) -> Option<&Figures> {
        (self.overrides == conditions(overrides)).then_some(&self.figures)
    }

    pub fn add(&mut self, figures: &Figures, overrides: &[Override]) {
        if self.under(overrides).is_none() {
            *self = Self { overrides: conditions(overrides), ..Self::default() };
        }
        self.figures.merge(figures);
    }
}
