//! Builds the paths of the dashboard's pages, so that notices, handoffs and the dashboard itself
//! agree on them. If the API has the same resource, it is at the same path under `/api/v1`.

use fusebox_shared::Name;

use crate::{Action, AuditEntry, SourceKind};

pub fn environment(environment: &Name) -> String {
    format!("/envs/{environment}")
}

pub fn service(environment: &Name, service: &Name) -> String {
    format!("/envs/{environment}/services/{service}")
}

/// Links to a service's page, with the card of one incident first.
pub fn incident(environment: &Name, name: &Name, id: &str) -> String {
    let id: String = form_urlencoded::byte_serialize(id.as_bytes()).collect();
    format!("{}?incident={id}", service(environment, name))
}

pub fn switches(environment: &Name) -> String {
    format!("/envs/{environment}/switches")
}

pub fn policy(environment: &Name, name: &Name) -> String {
    format!("{}/policy", service(environment, name))
}

pub fn editor(environment: &Name, name: &Name) -> String {
    format!("{}/edit", service(environment, name))
}

/// Links to the editor of the service `name` in the environment `to`, starting from one of the
/// service's versions in the environment `from`.
pub fn copy(from: &Name, name: &Name, version: u64, to: &Name) -> String {
    format!("{}?from={from}&version={version}", editor(to, name))
}

/// Links to the editor of the service `name`, with a draft that repeats the change from `base` to
/// `version`.
pub fn reopen(environment: &Name, name: &Name, version: u64, base: Option<u64>) -> String {
    format!(
        "{}&base={}",
        copy(environment, name, version, environment),
        base.unwrap_or(0)
    )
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

/// Links to an accepted handoff, or to the report of the current shift if `number` is `None`.
pub fn handoff(environment: &Name, number: Option<u64>) -> String {
    match number {
        Some(number) => format!("/envs/{environment}/handoffs/{number}"),
        None => format!("/envs/{environment}/handoff"),
    }
}

/// Links to one of the admin pages that show a single environment, such as `targets`.
pub fn admin(page: &str, environment: &Name) -> String {
    format!("/admin/{page}/{environment}")
}

/// Links to the page that says most about an audited change, if there is one.
pub fn of(entry: &AuditEntry) -> Option<String> {
    let environment = entry.environment.as_ref()?;
    let service = entry.service.as_ref();
    let rollout_in =
        |side: &serde_json::Value| Some(rollout(environment, service?, side["version"].as_u64()?));
    match entry.action {
        Action::RollBack if entry.source.kind == SourceKind::System => rollout_in(&entry.before),
        Action::ProposePolicy | Action::ApprovePolicy | Action::WithdrawPolicy => {
            rollout_in(&entry.after)
        }
        action if action.as_str().starts_with("rollout.") => rollout_in(&entry.after),
        Action::EngageBulk | Action::ReleaseBulk => Some(bulk(environment, entry.target.as_ref()?)),
        Action::FindConflict => Some(self::service(environment, service?)),
        Action::AcceptHandoff => Some(handoff(environment, entry.after["number"].as_u64())),
        _ => Some(receipt(environment, service?, entry.revision?)),
    }
}

/// Links to the page on which a service is retired, restored or renamed.
pub fn manage(environment: &Name, name: &Name) -> String {
    format!("{}/manage", service(environment, name))
}

pub fn retired(environment: &Name) -> String {
    format!("/envs/{environment}/retired-services")
}

pub fn timeline(environment: &Name) -> String {
    format!("/envs/{environment}/timeline")
}
