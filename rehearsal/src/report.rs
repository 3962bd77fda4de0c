//! The report of a rehearsal. `fusebox rehearse --json` prints it, so its fields must keep their
//! names.

use std::collections::BTreeMap;

use fusebox_shared::Name;
use serde::{Deserialize, Serialize};

use crate::{assumptions::Assumption, scenario::Scenario};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rehearsal {
    pub scenario: Scenario,
    /// What was done to the services, in words.
    pub story: String,
    /// The judgement and the figures that decided it, in words. It covers every target and seed.
    pub verdict: String,
    /// This is null if the draft is compared with nothing.
    pub judgement: Option<Judgement>,
    pub entry: Name,
    /// The target that decided the verdict.
    pub target: Name,
    pub trouble_from_s: u32,
    pub trouble_until_s: u32,
    /// This and `against` are the simulations of `target` with the first seed.
    pub draft: Outcome,
    pub against: Option<Outcome>,
    pub seeds: Vec<u64>,
    /// The result for each target, starting with the one that decided the verdict.
    pub targets: Vec<TargetResult>,
    pub assumptions: Vec<Assumption>,
    /// Parts of these policies that the model does not act on.
    pub left_out: Vec<String>,
}

/// How the draft compares with the other policies.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Judgement {
    Better,
    Worse,
    Mixed,
    NoClearDifference,
}

/// What all the seeds showed when one service had the outage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TargetResult {
    pub target: Name,
    pub judgement: Option<Judgement>,
    pub verdict: String,
    pub figures: Vec<Figure>,
}

/// One field of [`Outcome`], with a value for each seed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Figure {
    pub name: Measure,
    pub draft: Vec<Option<f64>>,
    /// This is empty if the draft is compared with nothing.
    pub against: Vec<Option<f64>>,
    /// This is null unless the draft's figure is clearly better or clearly worse.
    pub change: Option<Change>,
}

/// Names a field of [`Outcome`].
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    UsefulBefore,
    Useful,
    UsefulOverall,
    Degraded,
    P99Ms,
    RecoversInS,
    PeakLoad,
    Load,
    AttemptsPerCall,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Better,
    Worse,
}

/// The figures of one simulation. Shares are from 0 to 1. A figure covers the time of the
/// outage unless it says otherwise, and is null if there were no requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub useful_before: Option<f64>,
    /// The share of users who had a good answer in time, degraded ones included.
    pub useful: Option<f64>,
    /// The same share, from the start of the outage to the end of the simulation.
    pub useful_overall: Option<f64>,
    pub degraded: Option<f64>,
    pub p99_ms: Option<f64>,
    /// This covers the calls to the target.
    pub attempts_per_call: Option<f64>,
    /// The requests to the target, as a multiple of what it gets in normal times without retries.
    pub load: f64,
    /// The same figure for the target's busiest 5 s or more, during or after the outage.
    pub peak_load: f64,
    /// This counts from the end of the outage. It is null under steady load, and if the service
    /// had not recovered when the simulation ended.
    pub recovers_in_s: Option<u32>,
    pub series: Series,
}

/// Each series has one figure for each second.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub requests: Vec<u64>,
    pub useful: Vec<u64>,
    pub degraded: Vec<u64>,
    /// Requests to the target.
    pub load: Vec<u64>,
    pub p50_ms: Vec<Option<f64>>,
    pub p99_ms: Vec<Option<f64>>,
    /// The share of breakers that were open or half-open, for each call on which any opened.
    pub breakers_open: BTreeMap<String, Vec<f64>>,
}
