//! One service at one revision. Never changed: a change makes the next one.

use std::sync::Arc;

use axum::body::Bytes;
use fusebox_shared::{
    Name, Time,
    api::{Override, Subject, strongest},
    lever::{Control, Position},
    policy::{Policy, Switch, Written},
    protocol::{FORMAT, Revision, SNAPSHOT_EVENT, Snapshot, SnapshotOverride, SnapshotPolicy},
};
use serde_json::json;

use crate::{http::sse, secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceId {
    pub environment: Name,
    pub name: Name,
}

/// The policy in force.
pub struct Stable {
    pub version: u64,
    pub written: Written,
}

#[derive(Clone)]
pub struct Current {
    pub id: ServiceId,
    pub revision: Revision,
    issued_at: Time,
    pub policy: Option<Arc<Stable>>,
    /// Oldest first.
    pub overrides: Vec<Override>,
    /// The snapshot as every agent's stream carries it.
    pub frame: Bytes,
}

impl Current {
    pub fn new(
        id: ServiceId,
        revision: Revision,
        issued_at: Time,
        policy: Option<Arc<Stable>>,
        overrides: Vec<Override>,
    ) -> Self {
        let unencoded = Self { id, revision, issued_at, policy, overrides, frame: Bytes::new() };
        Self { frame: sse::frame(SNAPSHOT_EVENT, &unencoded.snapshot()), ..unencoded }
    }

    /// What comes before a service's first revision. No agent is sent it.
    pub fn before_the_first(id: ServiceId) -> Self {
        Self::new(id, Revision { number: 0, id: String::new() }, Time(0), None, Vec::new())
    }

    pub fn next_number(&self) -> u64 {
        self.revision.number + 1
    }

    pub fn next(&self, now: Time, policy: Option<Arc<Stable>>, overrides: Vec<Override>) -> Self {
        Self::new(
            self.id.clone(),
            Revision { number: self.next_number(), id: secret::id() },
            now,
            policy,
            overrides,
        )
    }

    pub fn snapshot(&self) -> Snapshot {
        let policy = self.policy.as_deref().map(|Stable { version, written }| SnapshotPolicy {
            version: *version,
            document: written.document.clone(),
        });
        let overrides = self.overrides.iter().map(|held| SnapshotOverride {
            id: held.id.clone(),
            kind: held.kind,
            target: held.target.clone(),
            percent: held.percent,
            until: held.kind.is_permissive().then_some(held.until),
        });
        Snapshot {
            format: FORMAT,
            environment: self.id.environment.clone(),
            service: self.id.name.clone(),
            revision: self.revision.clone(),
            issued_at: self.issued_at,
            policy: json!(policy),
            overrides: json!(overrides.collect::<Vec<_>>()),
        }
    }

    pub fn policy_version(&self) -> Option<u64> {
        self.policy.as_ref().map(|stable| stable.version)
    }

    pub fn rules(&self) -> Option<&Policy> {
        self.policy.as_ref().map(|stable| &stable.written.policy)
    }

    pub fn declared(&self, switch: &str) -> Option<&Switch> {
        self.rules()?.switches.get(switch)
    }

    pub fn overrides_on<'a>(&'a self, control: &'a Control) -> impl Iterator<Item = &'a Override> {
        self.overrides.iter().filter(move |held| held.is_on(control))
    }

    pub fn position(&self, control: &Control) -> Position {
        strongest(&self.overrides, control)
    }

    /// A control as it stands, as the subject of a receipt.
    pub fn subject(&self, control: &Control) -> Subject {
        let overrides = self.overrides_on(control).map(|held| held.id.clone()).collect();
        Subject::Override { control: control.clone(), position: self.position(control), overrides }
    }
}
