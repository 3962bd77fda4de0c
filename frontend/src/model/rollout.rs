//! This module works out which actions a rollout offers, the state of each of its stages, and when
//! a rollback is possible.

use fusebox_api::{Action, AuditEntry, Role, Rollout, RolloutState, ServiceSummary, links};
use fusebox_shared::{Name, text::count};
use serde_json::{Value, json};

use super::{
    plan::WriteRequest,
    tone::{StatusLabel, Tone},
};

/// One button of a rollout's page, and its confirmation.
#[derive(Clone, Debug, PartialEq)]
pub struct RolloutAction {
    pub label: &'static str,
    pub needs: Role,
    pub sentence: String,
    /// The last segment of the action's path in the API.
    pub verb: &'static str,
    /// The request's body, to which the dialog adds the reason.
    pub body: Value,
}

/// Returns the actions that a rollout offers. A user may not approve their own change.
pub fn steps(rollout: &Rollout, is_own_change: bool) -> Vec<RolloutAction> {
    let Rollout {
        version,
        passed,
        stages,
        service,
        ..
    } = rollout;
    let step = |label, verb, sentence| RolloutAction {
        label,
        needs: Role::Editor,
        sentence,
        verb,
        body: json!({}),
    };
    let promote = |label, all, reach| RolloutAction {
        body: json!({ "all": all, "passed": passed }),
        ..step(
            label,
            "promote",
            format!(
                "Send version {version} of {service} to {reach}, without waiting for the automatic \
                 checks."
            ),
        )
    };
    let mut steps = match rollout.state {
        RolloutState::AwaitingApproval => {
            let terms = rollout.terms();
            let approve = step(
                "Approve",
                "approve",
                format!("Approve version {version} of {service}. {terms}"),
            );
            let withdraw = step(
                "Withdraw",
                "withdraw",
                format!("Withdraw version {version} of {service}. No instance runs it."),
            );
            if is_own_change {
                return vec![withdraw];
            }
            return vec![approve, withdraw];
        }
        RolloutState::Running => {
            let sentence = format!(
                "Send version {version} of {service} no further for now. The instances that have \
                 it keep it, unless the automatic checks find harm."
            );
            vec![RolloutAction {
                needs: Role::Operator,
                ..step("Pause", "pause", sentence)
            }]
        }
        RolloutState::Paused => {
            vec![step(
                "Resume",
                "resume",
                format!("Watch this stage of version {version} again, from its start."),
            )]
        }
        _ => return Vec::new(),
    };
    if let Some(size) = stages.get(*passed as usize + 1) {
        steps.push(promote("Next stage", false, count(*size, "instance")));
    }
    steps.push(promote(
        "Make stable",
        true,
        "every instance as the stable version".into(),
    ));
    steps
}

/// Returns each stage's size and state.
pub fn stages(rollout: &Rollout) -> Vec<(String, StatusLabel)> {
    let stage = |(number, size): (u32, &u32)| {
        let look = match rollout.state {
            _ if number < rollout.passed => Tone::Quiet.label("Done"),
            RolloutState::Complete => Tone::Quiet.label("Done"),
            state if number == rollout.passed && state != RolloutState::AwaitingApproval => {
                state.into()
            }
            _ => Tone::Unknown.label("Not begun"),
        };
        (count(*size, "instance"), look)
    };
    (0..).zip(&rollout.stages).map(stage).collect()
}

/// A rollback that the page can offer.
#[derive(Clone, Debug, PartialEq)]
pub struct RollbackOffer {
    pub environment: Name,
    pub service: Name,
    pub from: u64,
    pub to: u64,
}

impl RollbackOffer {
    pub fn sentence(&self) -> String {
        let Self {
            environment,
            service,
            from,
            to,
        } = self;
        format!(
            "Return every instance of {service} in {environment} from version {from} to version {to}, at once. Overrides stay as they are."
        )
    }

    /// Returns the path in the API of what the rollback would change.
    pub fn diff_path(&self) -> String {
        let service = links::service(&self.environment, &self.service);
        format!("{service}/diff?from={}&to={}", self.from, self.to)
    }

    pub fn write(&self, reason: &str) -> WriteRequest {
        let path = format!(
            "{}/rollback",
            links::service(&self.environment, &self.service)
        );
        WriteRequest::new(
            "POST",
            path,
            json!({ "from": self.from, "to": self.to, "reason": reason }),
        )
    }

    pub fn is_open_to(&self, service: &ServiceSummary) -> bool {
        service.name == self.service && running(service) == Some(self.from)
    }
}

/// Returns the newest version that a service's instances have been given, or are about to be given.
pub fn running(service: &ServiceSummary) -> Option<u64> {
    let candidate = service
        .rollout
        .as_ref()
        .filter(|rollout| rollout.state != RolloutState::AwaitingApproval);
    candidate
        .map(|rollout| rollout.version)
        .or(service.policy_version)
}

/// Returns the rollback that reverses the change in `entry`, if the service still runs the version
/// that it introduced.
pub fn rollback_for(entry: &AuditEntry, service: &ServiceSummary) -> Option<RollbackOffer> {
    let from = entry.after["version"].as_u64()?;
    let to = match entry.action {
        Action::ApplyPolicy | Action::CompleteRollout => entry.before["version"].as_u64()?,
        Action::StartRollout | Action::ApprovePolicy => {
            service.policy_version.filter(|stable| *stable != from)?
        }
        _ => return None,
    };
    Some(RollbackOffer {
        environment: entry.environment.clone()?,
        service: entry.service.clone()?,
        from,
        to,
    })
    .filter(|offer| offer.is_open_to(service))
}
