//! Keeps a service's [lifecycle](crate::model::lifecycle) in step with the changes to its policy.

use fusebox_api::{Action, SourceKind};
use fusebox_shared::Name;
use serde_json::json;

use super::transition::RolloutTransition;
use crate::{
    audit::AuditEvent,
    model::{
        lifecycle::{HandChange, HandChangeKind, Managed, Retirement},
        service_revision::ServiceRevision,
    },
};

impl RolloutTransition {
    pub fn latest_version(&self) -> Option<u64> {
        let candidate = self.open.as_ref().map(|open| open.candidate.version);
        candidate.or(self.next.policy_version())
    }

    /// Adds an event to the audit log, with the transition's reason.
    pub fn add_event(&mut self, event: AuditEvent) {
        self.audit_events.push(AuditEvent {
            reason: self.reason.clone(),
            ..event
        });
    }

    /// Does what `fusebox rollback` or `fusebox rollout withdraw` would do to a candidate. Returns its
    /// version.
    pub fn cancel_candidate(&mut self) -> Option<u64> {
        let open = self.open.as_ref()?;
        let version = open.candidate.version;
        if open.is_proposal() {
            self.withdraw(None);
        } else {
            let stable = self.next.policy.clone()?;
            self.roll_back(stable);
        }
        Some(version)
    }

    /// Notes who has the last word on the policy. Call this after every other step.
    pub fn record_author(&mut self) {
        let did = |action| self.audit_events.iter().any(|event| event.action == action);
        if let Some(provenance) = self.provenance.clone() {
            let managed = Managed {
                repository: provenance.repository,
                commit: provenance.commit,
                version: self.latest_version(),
                by_hand: None,
            };
            self.next.lifecycle_mut().managed = Some(managed);
        } else if did(Action::RenameService) {
            self.record_hand_change(HandChangeKind::Rename);
        } else if did(Action::RetireService) {
            // Retiring rolls a candidate back, which is nobody's fix.
        } else if did(Action::RollBack) {
            self.record_hand_change(HandChangeKind::Rollback);
        } else if self.added.is_some() {
            self.record_hand_change(HandChangeKind::Edit);
        }
    }

    fn record_hand_change(&mut self, kind: HandChangeKind) {
        if self.by.kind != SourceKind::System
            && let Some(managed) = &mut self.next.lifecycle_mut().managed
        {
            let by = self.by.label();
            managed.by_hand = Some(HandChange { by, kind });
        }
    }

    /// Retires the service. It keeps its stable policy, in case an agent of it starts after all.
    pub fn retire(&mut self, is_pruned: bool, renamed_to: Option<Name>) {
        self.cancel_candidate();
        let managed = self.next.lifecycle.managed.as_ref().filter(|_| is_pruned);
        self.add_event(match &renamed_to {
            Some(name) => renaming(&self.next.id.name, name),
            None => AuditEvent::new(
                Action::RetireService,
                (),
                json!({ "repository": managed.map(|managed| &managed.repository) }),
            ),
        });
        if is_pruned && let Some(managed) = &mut self.next.lifecycle_mut().managed {
            managed.by_hand = None;
        }
        self.next.lifecycle_mut().retired = Some(Retirement {
            at: self.now,
            by: self.by.label(),
            is_pruned,
            renamed_to,
        });
    }

    /// Brings the service back, if it is retired.
    pub fn restore(&mut self) {
        if self.next.is_retired()
            && let Some(retired) = self.next.lifecycle_mut().retired.take()
        {
            if retired.is_pruned {
                self.record_hand_change(HandChangeKind::Restore);
            }
            self.add_event(AuditEvent::new(Action::RestoreService, (), ()));
        }
    }

    /// Records that this service takes the place of `earlier`.
    pub fn succeed(&mut self, earlier: &ServiceRevision) {
        self.add_event(renaming(&earlier.id.name, &self.next.id.name));
        let lifecycle = self.next.lifecycle_mut();
        lifecycle.retired = None;
        lifecycle.renamed_from = Some(earlier.id.name.clone());
        lifecycle.managed = earlier.lifecycle.managed.clone().map(|managed| Managed {
            version: None,
            ..managed
        });
    }
}

fn renaming(from: &Name, to: &Name) -> AuditEvent {
    AuditEvent::new(
        Action::RenameService,
        json!({ "name": from }),
        json!({ "name": to }),
    )
}
