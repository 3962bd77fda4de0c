//! Defines how a rollout is stored in `fates.course`.
//!
//! The plan, the stage, the observation and the baseline are serialised only for this column, so
//! they are their own records. They, the rollout and its events keep the fields that a newer
//! replica added, and write them back.

use std::collections::BTreeSet;

use fusebox_api::{Basis, Gate, Measure, RolloutState, StageProgress, Verdict};
use fusebox_domain::model::{
    rollout_record::{
        Baseline, Evidence, RolloutPlan, RolloutRecord, Stage, StoredEvent, UnknownFields,
    },
    stage_observation::StageObservation,
};
use fusebox_shared::Name;
use fusebox_telemetry::traffic_totals::TrafficTotals;
use serde::{Deserialize, Serialize};

use super::{
    Storable,
    common::{EventRecord, SampleRecord},
};

#[derive(Serialize, Deserialize)]
pub struct StoredRollout {
    from: Option<u64>,
    state: RolloutState,
    why: String,
    terms: Option<RolloutPlan>,
    passed: Vec<u32>,
    stage: Stage,
    canaries: BTreeSet<Name>,
    trial: StageObservation,
    before: Baseline,
    exercised: TrafficTotals,
    events: Vec<RolloutEventRecord>,
    revision: Option<u64>,
    ending: Option<EvidenceRecord>,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl Storable for RolloutRecord {
    type Record = StoredRollout;

    fn to_record(&self) -> StoredRollout {
        StoredRollout {
            from: self.from,
            state: self.state,
            why: self.why.clone(),
            terms: self.plan.clone(),
            passed: self.passed.clone(),
            stage: self.stage.clone(),
            canaries: self.canaries.clone(),
            trial: self.observation.clone(),
            before: self.before.clone(),
            exercised: self.exercised.clone(),
            events: self.events.to_record(),
            revision: self.revision,
            ending: self.ending.to_record(),
            unknown: self.unknown.clone(),
        }
    }

    fn from_record(record: StoredRollout) -> Self {
        Self {
            from: record.from,
            state: record.state,
            why: record.why,
            plan: record.terms,
            passed: record.passed,
            stage: record.stage,
            canaries: record.canaries,
            observation: record.trial,
            before: record.before,
            exercised: record.exercised,
            events: Storable::from_record(record.events),
            revision: record.revision,
            ending: Storable::from_record(record.ending),
            unknown: record.unknown,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct RolloutEventRecord {
    #[serde(flatten)]
    event: EventRecord,
    #[serde(flatten)]
    unknown: UnknownFields,
}

impl Storable for StoredEvent {
    type Record = RolloutEventRecord;

    fn to_record(&self) -> RolloutEventRecord {
        RolloutEventRecord {
            event: self.event.to_record(),
            unknown: self.unknown.clone(),
        }
    }

    fn from_record(record: RolloutEventRecord) -> Self {
        Self {
            event: Storable::from_record(record.event),
            unknown: record.unknown,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct EvidenceRecord {
    progress: StageProgressRecord,
    gates: Vec<GateRecord>,
    unshown: Vec<String>,
}

impl Storable for Evidence {
    type Record = EvidenceRecord;

    fn to_record(&self) -> EvidenceRecord {
        EvidenceRecord {
            progress: self.progress.to_record(),
            gates: self.gates.to_record(),
            unshown: self.unshown.clone(),
        }
    }

    fn from_record(record: EvidenceRecord) -> Self {
        Self {
            progress: Storable::from_record(record.progress),
            gates: Storable::from_record(record.gates),
            unshown: record.unshown,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct StageProgressRecord {
    baked_ms: u64,
    bake_ms: u64,
    waited_ms: u64,
    deadline_ms: u64,
    calls: u64,
    min_calls: u64,
    looks: u32,
    basis: Basis,
}

impl Storable for StageProgress {
    type Record = StageProgressRecord;

    fn to_record(&self) -> StageProgressRecord {
        StageProgressRecord {
            baked_ms: self.baked_ms,
            bake_ms: self.bake_ms,
            waited_ms: self.waited_ms,
            deadline_ms: self.deadline_ms,
            calls: self.calls,
            min_calls: self.min_calls,
            looks: self.looks,
            basis: self.basis,
        }
    }

    fn from_record(record: StageProgressRecord) -> Self {
        Self {
            baked_ms: record.baked_ms,
            bake_ms: record.bake_ms,
            waited_ms: record.waited_ms,
            deadline_ms: record.deadline_ms,
            calls: record.calls,
            min_calls: record.min_calls,
            looks: record.looks,
            basis: record.basis,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct GateRecord {
    dependency: Option<String>,
    measure: Measure,
    slow_ms: Option<f64>,
    canary: SampleRecord,
    reference: SampleRecord,
    verdict: Verdict,
}

impl Storable for Gate {
    type Record = GateRecord;

    fn to_record(&self) -> GateRecord {
        GateRecord {
            dependency: self.dependency.clone(),
            measure: self.measure,
            slow_ms: self.slow_ms,
            canary: self.canary.to_record(),
            reference: self.reference.to_record(),
            verdict: self.verdict,
        }
    }

    fn from_record(record: GateRecord) -> Self {
        Self {
            dependency: record.dependency,
            measure: record.measure,
            slow_ms: record.slow_ms,
            canary: Storable::from_record(record.canary),
            reference: Storable::from_record(record.reference),
            verdict: record.verdict,
        }
    }
}
