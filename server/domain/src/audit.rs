//! Describes what a change records in the audit log, and how the log is searched.

use fusebox_api::{Action, AuditEntry, Source, SourceKind};
use fusebox_shared::{Name, Time, text::Reason};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::IntoParams;

use crate::ids::ServiceId;

/// An audit entry without its time and source, which the writer adds when it commits the change.
#[derive(Clone)]
pub struct AuditEvent {
    pub action: Action,
    pub environment: Option<Name>,
    pub service: Option<Name>,
    pub target: Option<Name>,
    pub reason: Option<String>,
    pub before: Value,
    pub after: Value,
    pub revision: Option<u64>,
}

impl AuditEvent {
    pub fn new(action: Action, before: impl Serialize, after: impl Serialize) -> Self {
        Self {
            action,
            before: json!(before),
            after: json!(after),
            environment: None,
            service: None,
            target: None,
            reason: None,
            revision: None,
        }
    }

    pub fn in_service(self, id: &ServiceId, revision: Option<u64>) -> Self {
        Self {
            environment: Some(id.environment.clone()),
            service: Some(id.name.clone()),
            revision,
            ..self
        }
    }

    pub fn in_environment(self, environment: &Name) -> Self {
        Self {
            environment: Some(environment.clone()),
            ..self
        }
    }

    /// Returns the entry as the log will hold it. Its id is 0, since the store assigns that.
    pub fn entry(&self, source: &Source, at: Time) -> AuditEntry {
        let Self {
            action,
            environment,
            service,
            target,
            reason,
            before,
            after,
            revision,
        } = self.clone();
        AuditEntry {
            id: 0,
            at,
            source: source.clone(),
            action,
            environment,
            service,
            target,
            reason,
            before,
            after,
            revision,
        }
    }

    /// Sets the switch, instance, user or token that the change acts on.
    pub fn on(self, target: &Name) -> Self {
        Self {
            target: Some(target.clone()),
            ..self
        }
    }

    pub fn because(self, reason: Option<&Reason>) -> Self {
        Self {
            reason: reason.map(Reason::to_string),
            ..self
        }
    }

    /// Writes the event to the server's own log, once it has been saved.
    pub fn log(&self, source: &Source) {
        tracing::info!(
            action = self.action.as_str(),
            source = source.name,
            environment = self.environment.as_deref(),
            service = self.service.as_deref(),
            on = self.target.as_deref(),
            revision = self.revision,
            "saved"
        );
    }
}

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    #[param(inline)]
    pub environment: Option<Name>,
    /// The exact name of a service.
    #[param(inline)]
    pub service: Option<Name>,
    /// Text that the service's name contains, in either letter case.
    pub service_contains: Option<String>,
    /// The switch, instance, user or token.
    #[param(inline)]
    pub target: Option<Name>,
    /// The name of whoever made the change.
    #[param(inline)]
    pub source: Option<Name>,
    #[param(inline)]
    pub action: Option<Action>,
    /// Text that the reason contains.
    #[param(inline)]
    pub reason: Option<Reason>,
    #[param(inline)]
    pub since: Option<Time>,
    #[param(inline)]
    pub until: Option<Time>,
}

/// Returns the server itself, as the source of a change.
pub fn system_source() -> Source {
    Source {
        kind: SourceKind::System,
        id: "fusebox".into(),
        name: "Fusebox".into(),
    }
}
