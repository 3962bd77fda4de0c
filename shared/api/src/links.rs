//! The dashboard's addresses, which notices and handoffs link to. What the API also has is at the same path under
//! `/api/v1`.

use fusebox_shared::Name;

use crate::{Action, AuditEntry, SourceKind};

pub fn environment(environment: &Name) -> String {
    format!("/envs/{environment}")
}

pub fn service(environment: &Name, service: &Name) -> String {
    format!("/envs/{environment}/services/{service}")
}

pub fn policy(environment: &Name, name: &Name) -> String {
    format!("{}/policy", service(environment, name))
}

pub fn editor(environment: &Name, name: &Name) -> String {
    format!("{}/edit", service(environment, name))
}

/// The editor of `name` in `to`, starting from one of its versions in `from`.
pub fn copy(from: &Name, name: &Name, version: u64, to: &Name) -> String {
    format!("{}?from={from}&version={version}", editor(to, name))
}

/// The editor of `name`, with the change that `version` made to `base` as the draft.
pub fn reopen(environment: &Name, name: &Name, version: u64, base: Option<u64>) -> String {
    format!("{}&base={}", copy(environment, name, version, environment), base.unwrap_or(0))
}

pub fn rollout(environment: &Name, name: &Name, version: u64) -> String {
    format!("{}/rollouts/{version}", service(environment, name))
}

pub fn receipt(environment: &Name, name: &Name, revision: u64) -> String {
    format!("{}?receipt={revision}", service(environment, name))
}

pub fn bulk(environment: &Name, id: &str) -> String {
    format!("/envs/{environment}/bulk/{id}")
}

/// An accepted one, or else that of the shift under way.
pub fn handoff(environment: &Name, number: Option<u64>) -> String {
    match number {
        Some(number) => format!("/envs/{environment}/handoffs/{number}"),
        None => format!("/envs/{environment}/handoff"),
    }
}

/// The page that tells most about an audited change, if there is one.
pub fn of(entry: &AuditEntry) -> Option<String> {
    let (environment, service) = (entry.environment.as_ref()?, entry.service.as_ref());
    let of_version =
        |side: &serde_json::Value| Some(rollout(environment, service?, side["version"].as_u64()?));
    match entry.action {
        Action::RollBack if entry.source.kind == SourceKind::System => of_version(&entry.before),
        Action::ProposePolicy | Action::ApprovePolicy | Action::WithdrawPolicy => of_version(&entry.after),
        action if action.as_str().starts_with("rollout.") => of_version(&entry.after),
        Action::EngageBulk | Action::ReleaseBulk => Some(bulk(environment, entry.target.as_ref()?)),
        Action::FindConflict => Some(self::service(environment, service?)),
        Action::AcceptHandoff => Some(handoff(environment, entry.after["number"].as_u64())),
        _ => Some(receipt(environment, service?, entry.revision?)),
    }
}
