//! The stored record of one rollout: its plan, its stages and its events.
//!
//! The parts that derive `Serialize` are stored as they are, so a new field in one needs a default.
//! During an upgrade a newer replica may add fields, which this one keeps and writes back.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fusebox_api::{
    Event, Gate, Override, Plan, RolloutState, RolloutSummary, StageProgress, VersionStatus,
    plan::{Period, Stages},
};
use fusebox_shared::{Name, Time, labels::Label};
use fusebox_telemetry::traffic_totals::TrafficTotals;
use serde::{Deserialize, Serialize};

use super::{service_revision::PolicyVersion, stage_observation::StageObservation};
use crate::{Error, Result};

const DEFAULT_BAKE: Duration = Duration::from_secs(300);
const MIN_DEFAULT_DEADLINE: Duration = Duration::from_secs(1800);
const MAX_DEFAULT_DEADLINE: Duration = Duration::from_secs(30 * 86_400);
const DEFAULT_MIN_CALLS: u64 = 300;
const MAX_EVENTS: usize = 200;

/// The fields of a stored object that a newer replica wrote. They are written back for as long as
/// the object lasts.
pub type UnknownFields = serde_json::Map<String, serde_json::Value>;

/// A policy version that awaits approval or is being rolled out, with its record.
#[derive(Clone)]
pub struct ActiveRollout {
    pub candidate: Arc<PolicyVersion>,
    pub record: RolloutRecord,
}

/// A rollout's plan, with its defaults filled in.
#[derive(Clone, Serialize, Deserialize)]
pub struct RolloutPlan {
    pub stages: Stages,
    pub bake_ms: u64,
    pub min_calls: u64,
    pub deadline_ms: u64,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// Everything that is stored about one rollout.
#[derive(Clone)]
pub struct RolloutRecord {
    /// The stable version that the candidate is to replace.
    pub from: Option<u64>,
    pub state: RolloutState,
    /// Why the rollout paused or ended.
    pub why: String,
    /// This is `None` if the candidate goes to every instance at once when it is approved.
    pub plan: Option<RolloutPlan>,
    /// The size of each stage that has passed.
    pub passed: Vec<u32>,
    pub stage: Stage,
    /// The instances that run the candidate. They are kept by name, so that an instance stays a
    /// canary when it restarts.
    pub canaries: BTreeSet<Name>,
    pub observation: StageObservation,
    pub before: Baseline,
    /// The canaries' traffic from before the current observation began.
    pub exercised: TrafficTotals,
    pub events: Vec<StoredEvent>,
    /// The service's revision at the rollout's latest step.
    pub revision: Option<u64>,
    /// What the last stage showed. It is set when the rollout ends, and the traffic totals are then
    /// dropped.
    pub ending: Option<Evidence>,
    pub unknown: UnknownFields,
}

#[derive(Clone)]
pub struct StoredEvent {
    pub event: Event,
    pub unknown: UnknownFields,
}

/// The stage that a rollout is in.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Stage {
    /// The position, in the plan, of the first stage that has not begun.
    pub next: usize,
    /// The number of canaries, which is fixed when the stage begins. It is 0 until the service has
    /// an instance.
    pub size: u32,
    /// Whether the stage left any instance on the stable version.
    pub has_control: bool,
    /// How many times the gates have been evaluated in this stage.
    pub looks: u32,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// The stable version's earlier traffic. It is a fair reference only under the overrides that were
/// in force then.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub figures: TrafficTotals,
    overrides: Vec<String>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

/// What a stage has shown: its progress, its gates, and the paths that its traffic never tested.
#[derive(Clone)]
pub struct Evidence {
    pub progress: StageProgress,
    pub gates: Vec<Gate>,
    pub unshown: Vec<String>,
}

impl RolloutPlan {
    /// Fills in the defaults, and refuses a plan under which no stage could pass.
    pub fn new(plan: Plan) -> Result<Self> {
        let bake = plan.bake.map_or(DEFAULT_BAKE, |period| period.0);
        let deadline = plan.deadline.map_or(
            (3 * bake).clamp(MIN_DEFAULT_DEADLINE, MAX_DEFAULT_DEADLINE),
            |period| period.0,
        );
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
            min_calls: plan.min_calls.unwrap_or(DEFAULT_MIN_CALLS),
            deadline_ms: deadline.as_millis() as u64,
            unknown: UnknownFields::new(),
        })
    }
}

impl ActiveRollout {
    pub fn summary(&self) -> RolloutSummary {
        let canaries = self.record.canaries.len() as u32;
        RolloutSummary {
            version: self.candidate.version,
            state: self.record.state,
            canaries,
        }
    }

    /// Whether the candidate still awaits approval.
    pub fn is_proposal(&self) -> bool {
        self.record.state == RolloutState::AwaitingApproval
    }

    pub fn version_status(&self) -> VersionStatus {
        if self.is_proposal() {
            VersionStatus::AwaitingApproval
        } else {
            VersionStatus::RollingOut
        }
    }
}

impl RolloutRecord {
    pub fn new(from: Option<u64>, plan: Option<RolloutPlan>) -> Self {
        Self {
            from,
            plan,
            state: RolloutState::AwaitingApproval,
            why: String::new(),
            passed: Vec::new(),
            stage: Stage::default(),
            canaries: BTreeSet::new(),
            observation: StageObservation::default(),
            before: Baseline::default(),
            exercised: TrafficTotals::default(),
            events: Vec::new(),
            revision: None,
            ending: None,
            unknown: UnknownFields::new(),
        }
    }

    /// Adds an event. When the list is full the second event is dropped, since the first says who
    /// began the rollout.
    pub fn note(&mut self, at: Time, words: String) {
        if self.events.len() == MAX_EVENTS {
            self.events.remove(1);
        }
        self.events.push(StoredEvent {
            event: Event { at, words },
            unknown: UnknownFields::new(),
        });
    }

    /// Returns the stages of the plan that are labels, each with its position.
    pub fn label_stages(&self) -> impl Iterator<Item = (usize, &Label)> {
        self.plan.iter().flat_map(|plan| plan.stages.labels())
    }

    /// Returns the label of the stage at `position` in the plan, if it is one.
    pub fn label_at(&self, position: usize) -> Option<&Label> {
        let mut stages = self.label_stages();
        stages
            .find(|(own, _)| *own == position)
            .map(|(_, label)| label)
    }

    /// Returns the label that the canaries of the stage at `position` should have: its own, or
    /// else that of the next stage that has one. The rollout then stays in one region at first.
    pub fn preferred_label(&self, position: usize) -> Option<&Label> {
        let mut stages = self.label_stages();
        stages
            .find(|(own, _)| *own >= position)
            .map(|(_, label)| label)
    }
}

/// Describes what these overrides do to traffic, leaving out who owns them and when they end.
pub fn conditions(overrides: &[Override]) -> Vec<String> {
    overrides
        .iter()
        .map(|active| format!("{} {}", active.control(), active.state()))
        .collect()
}

impl Baseline {
    /// Returns the traffic if it was measured under these same overrides.
    pub fn under(&self, overrides: &[Override]) -> Option<&TrafficTotals> {
        (self.overrides == conditions(overrides)).then_some(&self.figures)
    }

    /// Adds traffic. What was measured under other overrides is dropped first.
    pub fn add(&mut self, figures: &TrafficTotals, overrides: &[Override]) {
        if self.under(overrides).is_none() {
            *self = Self {
                overrides: conditions(overrides),
                ..Self::default()
            };
        }
        self.figures.merge(figures);
    }
}
