//! Describes the entries of the audit log, and words each one as a sentence for people.

use fusebox_shared::{Name, Time, control::Control, text::count, time::humanize, wire};
use serde::Deserialize;
use serde_json::Value;

use crate::{Action, AtExpiry, Override, Source, override_wording};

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

    /// Returns the time that the entry is about. Only a note can be about another time than its own.
    pub fn happened_at(&self) -> Time {
        match self.action {
            Action::Annotate => Time::deserialize(&self.after["at"]).unwrap_or(self.at),
            _ => self.at,
        }
    }

    /// Says who did what, as a whole sentence.
    pub fn sentence(&self) -> String {
        format!("{} {}.", self.source.label(), self.describe())
    }

    /// Describes what the source did, as in "stopped retries to pricing for 30 min".
    pub fn describe(&self) -> String {
        let environment = self.environment.as_deref().unwrap_or_default();
        let role = self.after["role"].as_str().unwrap_or_default();
        let version = &self.after["version"];
        let before = Override::deserialize(&self.before).ok();
        let after = Override::deserialize(&self.after).ok();
        let overridden = after.as_ref().or(before.as_ref());
        let name = overridden.map(override_wording::name);
        let target = name
            .as_deref()
            .or(self.target.as_deref())
            .unwrap_or_default();
        let reach = self.after["reach"].as_str().unwrap_or_default();
        let share = self.after["percent"].as_u64().unwrap_or(0);
        let time_left = |engaged: &Override| humanize(engaged.until.since(self.at));
        match (self.action, before, after) {
            (Action::Engage, _, Some(new)) => {
                let engaging = override_wording::engaging(&new);
                format!("{engaging} for {}", time_left(&new))
            }
            (Action::Change, Some(old), Some(new)) if old.percent != new.percent => {
                format!(
                    "moved {target} from {}% to {}% of traffic",
                    old.percent.get(),
                    new.percent.get()
                )
            }
            (Action::Change, Some(old), Some(new)) if old.until != new.until => {
                format!("set {target} to last for another {}", time_left(&new))
            }
            (Action::Change, _, Some(new)) if new.at_expiry == AtExpiry::Hold => {
                format!("set {target} to stay until someone releases it")
            }
            (Action::Change, _, Some(_)) => format!("set {target} to end when its time is up"),
            (Action::Engage | Action::Change, ..) => format!("changed {target}"),
            (Action::Release, Some(old), _) if old.source != self.source => {
                format!("released {target}, which {} owned", old.source.label())
            }
            (Action::Release, ..) => format!("released {target}"),
            (Action::Expire, ..) => format!("released {target}, because its time was up"),
            (Action::Overdue, _, Some(engaged)) if engaged.at_expiry == AtExpiry::Release => {
                format!("did not release {target} on time, because the service had a paging alert")
            }
            (Action::Overdue, ..) => {
                format!("found that {target} was still engaged when its time was up")
            }
            (Action::Notice, ..) => format!(
                "announced that it will soon release {target}, whose time ran out while Fusebox was down"
            ),
            (Action::TakeOver, Some(old), Some(new)) if old.until != new.until => {
                format!(
                    "took over {target} from {}, and set it to last for another {}",
                    old.source.label(),
                    time_left(&new)
                )
            }
            (Action::TakeOver, Some(old), _) => {
                format!("took over {target} from {}", old.source.label())
            }
            (Action::TakeOver, ..) => format!("took over {target}"),
            (Action::BreakGlass, ..) => format!("broke glass to engage {target}"),
            (Action::AcknowledgeGlass, ..) => format!(
                "acknowledged that {} broke glass",
                self.before["by"].as_str().unwrap_or_default()
            ),
            (Action::PassGuard, ..) => format!(
                "forced {target} past the guard that allows {}",
                self.after["guard"].as_str().unwrap_or_default()
            ),
            (Action::RetireService, ..) => match self.after["repository"].as_str() {
                Some(repository) => {
                    format!("retired the service, because {repository} no longer has it")
                }
                None => "retired the service".into(),
            },
            (Action::RestoreService, ..) => "restored the service".into(),
            (Action::RenameService, ..) => format!(
                "renamed {} to {}",
                self.before["name"].as_str().unwrap_or_default(),
                self.after["name"].as_str().unwrap_or_default()
            ),
            (Action::TrackPolicy, ..) => format!(
                "recorded that version {version} is the one in {}",
                self.after["repository"].as_str().unwrap_or_default()
            ),
            (Action::Annotate, ..) => format!(
                "noted “{}”",
                self.after["text"].as_str().unwrap_or_default()
            ),
            (Action::CreateTeam, ..) => format!("created team {target}"),
            (Action::DeleteTeam, ..) => format!("deleted team {target}"),
            (Action::AddGrant, ..) => format!(
                "gave {} {}",
                self.after["holder"].as_str().unwrap_or_default(),
                self.after["right"].as_str().unwrap_or_default()
            ),
            (Action::RemoveGrant, ..) => format!(
                "took {} from {}",
                self.before["right"].as_str().unwrap_or_default(),
                self.before["holder"].as_str().unwrap_or_default()
            ),
            (Action::EngageBulk, ..) if self.after["tier"].is_null() => format!("engaged {reach}"),
            (Action::EngageBulk, ..) => {
                format!("engaged {reach}, up to tier {}", self.after["tier"])
            }
            (Action::ReleaseBulk, ..) => format!("undid the bulk change of {reach}"),
            (Action::StartSteps | Action::Step, ..) if share == 0 => {
                format!("fully released {target}, and began to watch it as the last step")
            }
            (Action::StartSteps, ..) => {
                format!("began to release {target} in steps, lowering it to {share}% of traffic")
            }
            (Action::Step, ..) => format!("stepped {target} down to {share}% of traffic"),
            (Action::StepBack, ..) => {
                format!(
                    "raised {target} back to {share}% of traffic, and paused its stepped release"
                )
            }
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
            (Action::CompleteRollout, ..) => format!("finished rolling out version {version}"),
            (Action::ChangeEnvironment, ..) => {
                let verb = if self.after["needs_approval"] == true {
                    "began"
                } else {
                    "stopped"
                };
                format!("{verb} requiring approval for policy changes in {environment}")
            }
            (Action::RegisterService, ..) => "added the service".into(),
            (Action::FindConflict, ..) => {
                "found that agents run a policy and overrides that the database does not have"
                    .into()
            }
            (Action::AdoptConflict, ..) => {
                "resolved the conflict by keeping what the agents were running".into()
            }
            (Action::DiscardConflict, ..) => {
                "resolved the conflict by keeping what the database had".into()
            }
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
                format!("gave user {target} the {role} role")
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

#[cfg(test)]
mod tests {
    use fusebox_shared::control::OverrideKind;
    use serde_json::json;

    use super::*;
    use crate::{SourceKind, override_wording::tests::engaged};

    #[test]
    fn an_entry_says_what_the_override_does_and_tells_a_token_from_a_user() {
        let stop = engaged(OverrideKind::StopRetries, "pricing");
        let by_user = AuditEntry {
            id: 1,
            at: Time(0),
            source: stop.source.clone(),
            action: Action::Engage,
            environment: None,
            service: None,
            target: Some(stop.target.clone()),
            reason: None,
            before: Value::Null,
            after: json!(stop),
            revision: None,
        };
        let by_token = AuditEntry {
            source: Source {
                kind: SourceKind::Token,
                ..stop.source.clone()
            },
            action: Action::Release,
            before: json!(stop),
            after: Value::Null,
            ..by_user.clone()
        };

        assert_eq!(
            by_user.sentence(),
            "ana stopped retries to pricing for 1 h."
        );
        assert_eq!(
            by_token.sentence(),
            "ana (token) released the override that stops retries to pricing, which ana owned."
        );
    }
}
