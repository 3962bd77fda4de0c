//! Turns one cached service into the events that its agents get, with the emergency file laid over
//! the server's overrides. Each event is encoded once, however many agents it goes to.
//!
//! The file's values travel as ordinary overrides, so agents of every release obey them.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use axum::body::Bytes;
use fusebox_api::relay::RelayedService;
use fusebox_domain::{conflicts::EMERGENCY_PREFIX, model::known_revisions::RevisionHash, secret};
use fusebox_shared::{
    Name,
    control::{ControlMode, ControlState, OverrideKind},
    protocol::{CONFLICT_EVENT, SNAPSHOT_EVENT, Snapshot, event_text},
};
use serde_json::{Value, json};

pub type Positions = BTreeMap<Name, ControlState>;

/// Which of a service's events an agent should get.
#[derive(Clone, Copy, PartialEq)]
pub enum Variant {
    Stable,
    Canary,
    /// The agent runs a revision that the store does not have.
    Conflict,
    /// The agent runs a revision that may be newer than the cache. It keeps that, and adds only the
    /// emergency file's values.
    EmergencyOnly,
}

pub struct Served {
    pub relayed: Arc<RelayedService>,
    /// The switches of this service that the emergency file sets.
    pub emergency: Positions,
    events: [OnceLock<Bytes>; 4],
}

/// Returns the switch of `service` that a name in the emergency file stands for, if any. A plain name
/// is for every service whose policy declares it, and `SERVICE.SWITCH` is for one service.
pub fn switch_named(service: &RelayedService, name: &Name) -> Option<Name> {
    let is_declared = |policy: &Value| policy["document"]["switches"].get(name.as_str()).is_some();
    if is_declared(&service.snapshot.policy) || is_declared(&service.candidate) {
        return Some(name.clone());
    }
    name.strip_prefix(service.snapshot.service.as_str())?
        .strip_prefix('.')?
        .parse()
        .ok()
}

impl Served {
    pub fn new(relayed: Arc<RelayedService>, file: &Positions) -> Self {
        let mut emergency = Positions::new();
        for (name, position) in file {
            // A line for one service wins over a line for all.
            if let Some(switch) = switch_named(&relayed, name)
                && (switch != *name || !emergency.contains_key(&switch))
            {
                emergency.insert(switch, *position);
            }
        }
        Self {
            relayed,
            emergency,
            events: Default::default(),
        }
    }

    pub fn knows(&self, revision: RevisionHash) -> bool {
        self.relayed
            .known_revisions
            .binary_search(&revision.0)
            .is_ok()
    }

    pub fn event(&self, variant: Variant) -> Bytes {
        self.events[variant as usize]
            .get_or_init(|| self.encode(variant))
            .clone()
    }

    fn encode(&self, variant: Variant) -> Bytes {
        let RelayedService {
            snapshot,
            candidate,
            conflict_overrides,
            ..
        } = &*self.relayed;
        let (event, policy, overrides) = match variant {
            Variant::Stable => (SNAPSHOT_EVENT, &snapshot.policy, &snapshot.overrides),
            Variant::Canary => (SNAPSHOT_EVENT, candidate, &snapshot.overrides),
            Variant::Conflict => (CONFLICT_EVENT, &Value::Null, conflict_overrides),
            Variant::EmergencyOnly => (CONFLICT_EVENT, &Value::Null, &Value::Null),
        };
        let overrides = self.with_emergency(overrides);
        let mut revision = snapshot.revision.clone();
        if variant == Variant::EmergencyOnly {
            // The agent names this revision when it reconnects, and that must not look like a conflict.
            revision.id.insert_str(0, EMERGENCY_PREFIX);
        }
        event_text(
            event,
            &Snapshot {
                revision,
                policy: policy.clone(),
                overrides,
                ..snapshot.clone()
            },
        )
        .into()
    }

    /// Replaces the overrides of each switch that the emergency file sets.
    fn with_emergency(&self, overrides: &Value) -> Value {
        let is_replaced = |entry: &Value| {
            let kind = entry.get("scoped_kind").unwrap_or(&entry["kind"]);
            let is_on_a_switch =
                kind == OverrideKind::Brownout.as_str() || kind == OverrideKind::Kill.as_str();
            is_on_a_switch
                && entry["target"]
                    .as_str()
                    .is_some_and(|target| self.emergency.contains_key(target))
        };
        let mut entries = overrides.as_array().cloned().unwrap_or_default();
        entries.retain(|entry| !is_replaced(entry));
        for (switch, position) in &self.emergency {
            let kind = match position.state {
                ControlMode::Killed => OverrideKind::Kill,
                ControlMode::Degraded => OverrideKind::Brownout,
                _ => continue,
            };
            let id = secret::hash(&format!(
                "emergency {} {switch}",
                self.relayed.snapshot.service
            ));
            let id = format!("{EMERGENCY_PREFIX}{}", &id[..16]);
            // In a conflict, an agent keeps a fresh override only for as long as it is sent.
            entries.push(json!({ "id": id, "kind": kind, "target": switch, "percent": position.percent, "fresh": true }));
        }
        entries.into()
    }
}
