//! Describes the entries of the audit log, and words each one as a sentence for people.

use fusebox_shared::{
    Name, Time,
    control::{Control, ControlKind},
    text::count,
    time::humanize,
    wire,
};
use serde::Deserialize;
use serde_json::Value;

use crate::{Action, AtExpiry, Override, Source};

wire! {
    /// The record of one change.
    pub struct AuditEntry {
        /// Ids rise in the order that changes were committed.
        pub id: u64,
        pub at: Time,
        pub source: Source,
        pub action: Action,
        pub environment: Option<Name>,
        pub service: Option<Name>,
        /// The name of the switch, dependency, priority, instance, user or token that was changed.
        pub target: Option<Name>,
        pub reason: Option<String>,
        /// The changed object before the change. Its shape depends on `action`.
        pub before: Value,
        /// The changed object after the change. Its shape depends on `action`.
        pub after: Value,
        /// The revision of the service that the change made. It is also the number of the change's
        /// receipt.
        pub revision: Option<u64>,
    }
}

impl AuditEntry {
    /// Returns the control that was overridden, if the entry is about an override.
    pub fn control(&self) -> Option<Control> {
        Override::deserialize(&self.after)
            .or_else(|_| Override::deserialize(&self.before))
            .ok()
            .map(|engaged| engaged.control())
    }

    /// Describes what the source did, as in "engaged recommendations at DEGRADED 25% for 30 min".
    pub fn describe(&self) -> String {
        let environment = self.environment.as_deref().unwrap_or_default();
        let role = self.after["role"].as_str().unwrap_or_default();
        let version = &self.after["version"];
        let before = Override::deserialize(&self.before).ok();
        let after = Override::deserialize(&self.after).ok();
        let control = self.control().map(|control| control.to_string());
        let target = control
            .as_deref()
            .or(self.target.as_deref())
            .unwrap_or_default();
        let reach = self.after["reach"].as_str().unwrap_or_default();
        let share = self.after["percent"].as_u64().unwrap_or(0);
        let time_left = |engaged: &Override| humanize(engaged.until.since(self.at));
        match (self.action, before, after) {
            (Action::Engage, _, Some(new)) if new.kind.control_kind() != ControlKind::Switch => {
                format!("set {target} to {} for {}", new.position(), time_left(&new))
            }
            (Action::Engage, _, Some(new)) => {
                format!(
                    "engaged {target} at {} for {}",
                    new.position(),
                    time_left(&new)
                )
            }
            (Action::Change, Some(old), Some(new)) if old.percent != new.percent => {
                format!(
                    "moved {target} from {}% to {}%",
                    old.percent.get(),
                    new.percent.get()
                )
            }
            (Action::Change, Some(old), Some(new)) if old.until != new.until => {
                format!("gave {target} {} to run", time_left(&new))
            }
            (Action::Change, _, Some(new)) => {
                format!("set {target} to {} at expiry", new.at_expiry)
            }
            (Action::Engage | Action::Change, ..) => format!("changed {target}"),
            (Action::Release, Some(old), _) if old.source != self.source => {
                format!("released {}'s override on {target}", old.source.name)
            }
            (Action::Release, ..) => format!("released {target}"),
            (Action::Expire, ..) => format!("released {target} at its expiry"),
            (Action::Overdue, _, Some(engaged)) if engaged.at_expiry == AtExpiry::Release => {
                format!("held {target} past its time, because the service is burning")
            }
            (Action::Overdue, ..) => format!("held {target} past its time"),
            (Action::Notice, ..) => {
                format!("gave notice of releasing {target}, which expired while it was down")
            }
            (Action::TakeOver, Some(old), Some(new)) if old.until != new.until => {
                format!(
                    "took over {target} from {}, for {}",
                    old.source.name,
                    time_left(&new)
                )
            }
            (Action::TakeOver, ..) => format!(
                "took over {target} from {}",
                self.before["source"]["name"].as_str().unwrap_or_default()
            ),
            (Action::EngageBulk, ..) => {
                format!("engaged {reach}, up to tier {}", self.after["tier"])
            }
            (Action::ReleaseBulk, ..) => format!("undid the bulk change of {reach}"),
            (Action::StartSteps, ..) => format!("began to release {target} in steps, at {share}%"),
            (Action::Step, ..) => format!("stepped {target} down to {share}%"),
            (Action::StepBack, ..) => format!("took {target} back to {share}%, and holds it there"),
            (Action::FinishSteps, ..) => format!("finished releasing {target} in steps"),
            (Action::StopSteps, ..) => format!("stopped the stepped release of {target}"),
            (Action::AddRule, ..) => format!("added alert rule {target}"),
            (Action::RemoveRule, ..) => format!("removed alert rule {target}"),
            (Action::AddDestination, ..) => format!("began sending notices to {target}"),
            (Action::RemoveDestination, ..) => format!("stopped sending notices to {target}"),
            (Action::AddNote, ..) => "added a note to the handoff".into(),
            (Action::RemoveNote, ..) => "removed a note from the handoff".into(),
            (Action::AcceptHandoff, ..) => format!("accepted handoff {}", self.after["number"]),
            (Action::ApplyPolicy, ..) => format!("applied policy version {version}"),
            (Action::ProposePolicy, ..) => format!("asked for approval of version {version}"),
            (Action::ApprovePolicy, ..) => format!("approved version {version}"),
            (Action::WithdrawPolicy, ..) => format!("withdrew version {version}"),
            (Action::RollBack, ..) => format!(
                "rolled version {} back to {version}",
                self.before["version"]
            ),
            (Action::StartRollout, ..) => format!("began to roll out version {version}"),
            (Action::AdvanceRollout, ..) => {
                format!(
                    "gave version {version} to {}",
                    count(self.after["canaries"].as_u64().unwrap_or(0), "instance")
                )
            }
            (Action::PauseRollout, ..) => format!("paused the rollout of version {version}"),
            (Action::ResumeRollout, ..) => format!("resumed the rollout of version {version}"),
            (Action::CompleteRollout, ..) => format!("made version {version} stable"),
            (Action::ChangeEnvironment, ..) => {
                let needs = if self.after["needs_approval"] == true {
                    "need"
                } else {
                    "need no"
                };
                format!("made policy changes in {environment} {needs} approval")
            }
            (Action::RegisterService, ..) => "added the service".into(),
            (Action::FindConflict, ..) => {
                "found that agents hold a revision which the store does not have".into()
            }
            (Action::AdoptConflict, ..) => "adopted what the agents held".into(),
            (Action::DiscardConflict, ..) => "discarded what the agents held".into(),
            (Action::RetireInstance, ..) => format!("retired instance {target}"),
            (Action::CreateEnvironment, ..) => format!("created environment {environment}"),
            (Action::DeleteEnvironment, ..) => format!("deleted environment {environment}"),
            (Action::CreateUser, ..) => format!("added user {target} as {role}"),
            (Action::ChangeUser, ..) if self.before["disabled"] != self.after["disabled"] => {
                format!(
                    "{} user {target}",
                    if self.after["disabled"] == true {
                        "disabled"
                    } else {
                        "enabled"
                    }
                )
            }
            (Action::ChangeUser, ..) if self.before["role"] != self.after["role"] => {
                format!("made user {target} {role}")
            }
            (Action::ChangeUser, ..) => format!("set the password of {target}"),
            (Action::CreateToken, ..) => format!("created {role} token {target}"),
            (Action::RevokeToken, ..) => format!("revoked token {target}"),
            (Action::ReviewAccess, ..) => "reviewed who has access".into(),
            (Action::AddTarget, ..) => {
                format!(
                    "began scraping {}",
                    self.after["instance"].as_str().unwrap_or_default()
                )
            }
            (Action::RemoveTarget, ..) => {
                format!(
                    "stopped scraping {}",
                    self.before["instance"].as_str().unwrap_or_default()
                )
            }
            (Action::Unknown, ..) => {
                "made a change that only a newer release of Fusebox can describe".into()
            }
            (Action::SetFault, ..) => match self.after["fault"].as_str() {
                Some(fault) if fault != "none" => format!("made the service {fault}"),
                _ => "healed the service".into(),
            },
        }
    }
}
