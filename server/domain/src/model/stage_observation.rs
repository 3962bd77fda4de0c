//! What a rollout has observed during its current stage: the time that has passed, and the traffic
//! of the canaries and of the control group.
//!
//! The rules that update it are in [`crate::rollouts`].

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time};
use fusebox_telemetry::traffic_totals::TrafficTotals;
use serde::{Deserialize, Serialize};

use super::rollout_record::UnknownFields;

/// The observation of one stage. It starts afresh when a paused rollout resumes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct StageObservation {
    /// The revision at which the observation began.
    pub since: u64,
    /// The time for which every canary has been live and running the candidate.
    pub baked_ms: u64,
    /// The time for which the stage has been running. Like `baked_ms` it is a sum of ticks, so it
    /// leaves out time in which the server was down.
    pub waited_ms: u64,
    pub canary: TrafficTotals,
    pub control: TrafficTotals,
    /// When the bake was found to be over.
    #[serde(skip)]
    pub baked_at: Option<Time>,
    /// How long each canary that has left has been away.
    #[serde(skip)]
    pub away_ms: BTreeMap<Name, u64>,
    #[serde(skip)]
    pub pause: PauseObservation,
    #[serde(flatten)]
    pub(crate) unknown: UnknownFields,
}

/// The recent traffic of a paused rollout. It is not stored, so it starts afresh when the server
/// restarts.
#[derive(Clone, Default)]
pub struct PauseObservation {
    pub canary: TrafficTotals,
    pub control: TrafficTotals,
    /// The gate's finding, once harm has been confirmed.
    pub harm: Option<String>,
    /// The overrides that were in force for this traffic. It is `None` until the rollout pauses.
    pub(crate) overrides: Option<Vec<String>>,
    /// False just after the overrides have changed, while reports may still include older traffic.
    pub(crate) is_counting: bool,
    /// Whether the last window ended in a finding of harm.
    pub(crate) is_suspect: bool,
    pub(crate) window_ms: u64,
    pub(crate) since_look_ms: u64,
}
