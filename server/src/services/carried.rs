//! What a newer replica has stored for a service, and this release cannot read.
//!
//! Agents may be newer than this server, so it sends such things on as they were stored. It also says that it has
//! them, because otherwise its pages would show less than is in force.

use fusebox_shared::{Time, text::quoted};
use serde_json::{Value, json};

use super::Current;

/// An override that this release cannot read, most likely because it does not know the kind.
#[derive(Clone)]
pub struct CarriedOverride {
    pub id: String,
    pub kind: String,
    pub target: String,
    pub percent: Option<i64>,
    pub until: Option<Time>,
    pub owner: String,
    pub revision: u64,
}

impl CarriedOverride {
    /// Its entry in a snapshot. The kind may be a permissive one, so it always has `until`, which agents ignore for
    /// the other kinds.
    pub(super) fn for_snapshot(&self, fresh_after: u64) -> Value {
        let mut entry = json!({
            "id": self.id,
            "kind": self.kind,
            "target": self.target,
            "percent": self.percent,
            "until": self.until,
        });
        if self.revision > fresh_after {
            entry["fresh"] = Value::Bool(true);
        }
        entry
    }
}

impl Current {
    /// One sentence for each thing that is sent to agents but cannot be shown.
    pub fn unreadable(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for carried in &self.carried {
            sentences.push(format!(
                "{} holds an override of kind {} on {}, which this release of Fusebox cannot read. Agents still get \
                 it. Change or release it through a newer server.",
                carried.owner,
                quoted(&carried.kind),
                quoted(&carried.target)
            ));
        }
        for version in &self.partly_read {
            if self.edition(*version).is_some() {
                sentences.push(format!(
                    "This release of Fusebox can read only part of policy version {version}. Agents get it as it \
                     was stored."
                ));
            }
        }
        sentences
    }
}
