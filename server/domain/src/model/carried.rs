//! Carries what a newer replica has stored for a service and this release cannot read.
//!
//! Agents may be newer than this server, so it sends such things on as they were stored. It also
//! says that it has them, because otherwise its pages would show less than is in force.

use fusebox_api::UnknownOverride;
use fusebox_shared::{Time, text::quoted};
use serde_json::{Map, Value, json};

use super::service_revision::ServiceRevision;
use crate::ids::ServiceId;

/// An override that this release cannot read, most likely because it does not know the kind.
#[derive(Clone)]
pub struct CarriedOverride {
    pub id: String,
    pub version: u64,
    pub kind: String,
    /// The fields that say whom it is limited to, as they were stored.
    pub scope: Map<String, Value>,
    pub target: String,
    pub percent: Option<i64>,
    pub until: Option<Time>,
    pub owner: String,
    pub reason: String,
    pub revision: u64,
}

impl CarriedOverride {
    /// Returns its entry in a snapshot. The kind may be a permissive one, so the entry always has
    /// `until`, which agents ignore for the other kinds.
    pub(super) fn for_snapshot(&self, fresh_after: u64) -> Value {
        let mut entry = json!({
            "id": self.id,
            "kind": self.kind,
            "target": self.target,
            "percent": self.percent,
            "until": self.until,
        });
        for (field, value) in &self.scope {
            entry[field] = value.clone();
        }
        if self.revision > fresh_after {
            entry["fresh"] = Value::Bool(true);
        }
        entry
    }
}

impl ServiceRevision {
    /// Describes each override that this release cannot read, and says how to end it.
    pub fn unknown_overrides(&self) -> Vec<UnknownOverride> {
        let ServiceId {
            environment,
            name: service,
        } = &self.id;
        let mut unknown = Vec::new();
        for CarriedOverride {
            id,
            kind,
            target,
            owner,
            reason,
            ..
        } in &self.carried
        {
            let sentence = format!(
                "{owner} holds an override of kind {} on {} of {service}, with the reason {}. Agents get it, but \
                 this release of Fusebox cannot change or expire it. To end it, run: \
                 fusebox release {service} {id} --id --env {environment}",
                quoted(kind),
                quoted(target),
                quoted(reason)
            );
            unknown.push(UnknownOverride {
                id: id.clone(),
                service: service.clone(),
                kind: kind.clone(),
                target: target.clone(),
                sentence,
            });
        }
        unknown
    }

    /// Returns a sentence for each policy that is sent to agents but cannot be shown whole.
    pub fn unreadable(&self) -> Vec<String> {
        let mut sentences = Vec::new();
        for version in &self.partly_read {
            if self.find_version(*version).is_some() {
                sentences.push(format!(
                    "This release of Fusebox can read only part of policy version {version}. Agents get it as it \
                     was stored."
                ));
            }
        }
        sentences
    }
}
