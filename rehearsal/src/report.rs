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
    pub verdict: String,
    pub entry: Name,
    pub target: Name,
    pub trouble_from_s: u32,
    pub trouble_until_s: u32,
    pub draft: Outcome,
    pub against: Option<Outcome>,
    pub assumptions: Vec<Assumption>,
    /// Parts of these policies that the model does not act on.
    pub left_out: Vec<String>,
}

/// The figures for one set of policies. Shares are from 0 to 1. A figure covers the time of the
/// trouble unless it says otherwise, and is null if there were no requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub useful_before: Option<f64>,
    /// The share of users who had a good answer in time, degraded ones included.
    pub useful: Option<f64>,
    pub degraded: Option<f64>,
    pub p99_ms: Option<f64>,
    /// This covers the calls to the target.
    pub attempts_per_call: Option<f64>,
    /// The requests to the target, as a multiple of what it gets in normal times without retries.
    pub load: f64,
    /// The same figure for the target's busiest 5 s or more, during or after the trouble.
    pub peak_load: f64,
    /// This counts from the end of the trouble. It is null under steady load, and if the service
    /// had not recovered when the simulation ended.
    pub recovers_in_s: Option<u32>,
    pub series: Series,
}

/// Each series has one figure for each second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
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
