//! One service at one revision. Never changed: a change makes the next one.

use std::sync::Arc;

use axum::body::Bytes;
use fusebox_shared::{
    Name, Time,
    api::{Override, Stepping, Subject, SwitchUse, strongest},
    lever::{Control, Position},
    policy::{self, Policy, Switch, Written},
    protocol::{FORMAT, Revision, SNAPSHOT_EVENT, Snapshot, SnapshotOverride, SnapshotPolicy},
};
use serde_json::json;

use crate::{http::sse, overrides::Descent, rollouts::Open, secret};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServiceId {
    pub environment: Name,
    pub name: Name,
}

/// One version of a policy.
pub struct Edition {
    pub version: u64,
    pub written: Written,
}

#[derive(Clone)]
pub struct Current {
    pub id: ServiceId,
    pub revision: Revision,
    pub issued_at: Time,
    /// The stable version.
    pub policy: Option<Arc<Edition>>,
    pub rollout: Option<Arc<Open>>,
    /// Oldest first.
    pub overrides: Vec<Override>,
    /// Each switch's last use, and those that are still being measured. Oldest first.
    pub uses: Vec<SwitchUse>,
    pub descents: Vec<Descent>,
    /// The snapshot as streams carry it, and the same with the candidate.
    frame: Bytes,
    canary_frame: Bytes,
}

impl Edition {
    /// Whether applying `written` over this would change nothing, not even a comment.
    pub fn is(&self, written: &Written) -> bool {
        self.written.document == written.document && policy::same_text(&self.written.text, &written.text)
    }
}

impl Current {
    pub fn new(
        id: ServiceId,
        revision: Revision,
        issued_at: Time,
        policy: Option<Arc<Edition>>,
        rollout: Option<Arc<Open>>,
        overrides: Vec<Override>,
    ) -> Self {
        let (uses, descents, frame, canary_frame) = Default::default();
        Self { id, revision, issued_at, policy, rollout, overrides, uses, descents, frame, canary_frame }
            .encoded()
    }

    fn encoded(self) -> Self {
        let frame = |edition| sse::frame(SNAPSHOT_EVENT, &self.snapshot_of(edition));
        let canary_frame = self.rollout.as_ref().map(|open| frame(Some(&open.candidate))).unwrap_or_default();
        Self { frame: frame(self.policy.as_deref()), canary_frame, ..self }
    }

    /// What comes before a service's first revision. No agent is sent it.
    pub fn before_the_first(id: ServiceId) -> Self {
        Self::new(id, Revision { number: 0, id: String::new() }, Time(0), None, None, Vec::new())
    }

    pub fn next_number(&self) -> u64 {
        self.revision.number + 1
    }

    /// The next revision, which is this one with an `edit`.
    pub fn next(&self, now: Time, edit: impl FnOnce(&mut Self)) -> Self {
        let revision = Revision { number: self.next_number(), id: secret::id() };
        Self { revision, issued_at: now, ..self.annotated(edit) }.encoded()
    }

    /// The same revision, with an `edit` that agents need not know of.
    pub fn annotated(&self, edit: impl FnOnce(&mut Self)) -> Self {
        let mut copy = self.clone();
        edit(&mut copy);
        copy
    }

    pub fn is_canary(&self, instance: &Name) -> bool {
        self.rollout.as_ref().is_some_and(|open| open.course.canaries.contains(instance))
    }

    /// Both cohorts get the same revision and the same overrides.
    pub fn frame(&self, instance: &Name) -> Bytes {
        if self.is_canary(instance) { self.canary_frame.clone() } else { self.frame.clone() }
    }

    /// The candidate, or else the stable version.
    pub fn latest(&self) -> Option<&Arc<Edition>> {
        self.rollout.as_ref().map(|open| &open.candidate).or(self.policy.as_ref())
    }

    /// With the stable version.
    pub fn snapshot(&self) -> Snapshot {
        self.snapshot_of(self.policy.as_deref())
    }

    fn snapshot_of(&self, edition: Option<&Edition>) -> Snapshot {
        let policy = edition.map(|Edition { version, written }| SnapshotPolicy {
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

    /// With no policy a rollout has nothing to compare with, and a change of comments has nothing to compare.
    pub fn would_feel(&self, policy: &Policy) -> bool {
        self.rules().is_some_and(|stable| stable != policy)
    }

    /// By the stable version, or else by a candidate that some instance has.
    pub fn declared(&self, switch: &str) -> Option<&Switch> {
        let tried = self.rollout.iter().filter(|open| !open.course.canaries.is_empty());
        let mut policies = self.rules().into_iter().chain(tried.map(|open| &open.candidate.written.policy));
        policies.find_map(|policy| policy.switches.get(switch))
    }

    pub fn overrides_on<'a>(&'a self, control: &'a Control) -> impl Iterator<Item = &'a Override> {
        self.overrides.iter().filter(move |held| held.is_on(control))
    }

    pub fn stepping(&self, control: &Control) -> Option<Stepping> {
        self.descents.iter().find(|it| it.held.is_on(control)).map(|it| it.stepping.clone())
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
