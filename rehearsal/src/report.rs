//! What a rehearsal found. `fusebox rehearse --json` prints it, so its fields stay.

use std::collections::BTreeMap;

use fusebox_shared::Name;
use serde::{Deserialize, Serialize};

use crate::{Assumption, Scenario};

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

/// Shares are from 0 to 1. A figure is of the time of the trouble unless it says otherwise, and null with no requests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub useful_before: Option<f64>,
    /// The share of users who had a good answer in time, degraded ones included.
    pub useful: Option<f64>,
    pub degraded: Option<f64>,
    pub p99_ms: Option<f64>,
    /// By those that call the target.
    pub attempts_per_call: Option<f64>,
    /// Requests to the target, over what it gets in normal times without retries.
    pub load: f64,
    /// The same for its busiest 5 s or more, during or after the trouble.
    pub peak_load: f64,
    /// After the trouble. Null if it had not by the end, and under steady load.
    pub recovers_in_s: Option<u32>,
    pub series: Series,
}

/// One figure for each second.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Series {
    pub requests: Vec<u64>,
    pub useful: Vec<u64>,
    pub degraded: Vec<u64>,
    /// Requests to the target.
    pub load: Vec<u64>,
    pub p50_ms: Vec<Option<f64>>,
    pub p99_ms: Vec<Option<f64>>,
    /// The share that is open or half-open, for each call whose breakers opened at all.
    pub breakers_open: BTreeMap<String, Vec<f64>>,
}
