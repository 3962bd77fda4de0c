//! Keeps what a newer replica has stored in a receipt when this one saves the receipt again.
//!
//! Each replica counts acknowledgements in memory and writes all of a receipt's pending ones. A
//! newer replica may have added a field to an entry, or a state that this release does not know,
//! and it may have done so after this one read the receipt.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    ids::AgentId,
    model::ack_tracker::{PendingAck, PendingAcks},
};

/// Returns the JSON to store for `pending` in place of `stored`. An agent that has applied the
/// change is no longer pending, so nothing is kept for it.
pub fn merge(pending: &PendingAcks, stored: &str) -> serde_json::Result<String> {
    if is_wholly_known(stored) {
        return serde_json::to_string(pending);
    }
    let Ok(stored_pairs) = serde_json::from_str::<Vec<Value>>(stored) else {
        return Ok(stored.to_owned());
    };
    let mut theirs = BTreeMap::new();
    for pair in stored_pairs {
        // If one entry's agent cannot be read, the entries cannot be matched up at all.
        let Ok(agent) = AgentId::deserialize(&pair[0]) else {
            return Ok(stored.to_owned());
        };
        theirs.insert(agent, pair);
    }

    let mut merged = Vec::new();
    let ours: Vec<(AgentId, Value)> = serde_json::from_value(serde_json::to_value(pending)?)?;
    for (agent, entry) in ours {
        let Some(mut pair) = theirs.remove(&agent) else {
            merged.push(serde_json::to_value((agent, entry))?);
            continue;
        };
        if PendingAck::deserialize(&pair[1]).is_ok()
            && let (Value::Object(their_fields), Value::Object(our_fields)) = (&mut pair[1], entry)
        {
            their_fields.extend(our_fields);
        }
        merged.push(pair);
    }
    serde_json::to_string(&merged)
}

/// Whether this release would write exactly the same JSON. That is the usual case, and checking is
/// far quicker than merging.
fn is_wholly_known(stored: &str) -> bool {
    let Ok(pairs) = serde_json::from_str::<Vec<(AgentId, PendingAck)>>(stored) else {
        return false;
    };
    serde_json::to_string(&pairs).is_ok_and(|written| written == stored)
}
