//! Decides which events are sent to webhooks, and writes their text.

pub mod burn;
pub mod message;

use fusebox_api::{
    Action, Destination, Notice, Override, Source, SourceKind, links, override_wording,
};
use fusebox_shared::{Name, Time, text::count};
use serde::Deserialize;
use url::Url;

use crate::{audit::AuditEvent, ids::ServiceId, secret};

/// A destination, with the URL and the secret that the API never shows.
pub struct Webhook {
    pub id: String,
    pub url: Url,
    pub secret: String,
    /// How many deliveries in a row have failed.
    pub failures: u32,
    pub retry_at: Time,
    pub destination: Destination,
}

/// Builds a notice. Its link is only a path, which is made absolute when the notice is sent.
pub fn notice(
    kind: &str,
    at: Time,
    environment: &Name,
    service: Option<&Name>,
    text: &str,
) -> Notice {
    let (place, link) = match service {
        Some(service) => (
            format!("{service} in {environment}"),
            links::service(environment, service),
        ),
        None => (environment.to_string(), links::environment(environment)),
    };
    Notice {
        id: secret::id(),
        kind: kind.into(),
        at,
        environment: environment.clone(),
        service: service.cloned(),
        text: format!("{place}: {text}"),
        reason: None,
        link,
    }
}

/// Builds a notice about one service.
pub fn about(id: &ServiceId, kind: &str, at: Time, text: &str) -> Notice {
    notice(kind, at, &id.environment, Some(&id.name), text)
}

fn is_announced(action: Action, source: &Source) -> bool {
    use Action::*;
    match action {
        Engage | Change | Release | Expire | Overdue | Notice | EngageBulk | ReleaseBulk => true,
        BreakGlass | PassGuard => true,
        StartSteps | StepBack | FinishSteps | StopSteps | RollBack | FindConflict => true,
        // A rollout that the server has paused waits for a person, who would not otherwise know.
        PauseRollout => source.kind == SourceKind::System,
        _ => false,
    }
}

/// Returns the id of the bulk change that owns the override in this event.
fn bulk_id(event: &AuditEvent) -> Option<&str> {
    let source = &event.before["source"];
    source["id"]
        .as_str()
        .filter(|_| source["kind"] == SourceKind::Bulk.as_str())
}

/// Returns the notices for the audit events of one change, each with the services that it is about.
///
/// A bulk change gets one notice instead of one for each override. So do the overrides of a bulk
/// change when the same thing happens to several of them at once.
pub fn for_audit_events(
    events: &[AuditEvent],
    source: &Source,
    at: Time,
) -> Vec<(Notice, Vec<Name>)> {
    let is_bulk =
        |event: &AuditEvent| matches!(event.action, Action::EngageBulk | Action::ReleaseBulk);
    let has_bulk = events.iter().any(is_bulk);
    let mut groups: Vec<Vec<&AuditEvent>> = Vec::new();
    for event in events {
        let is_exceptional = matches!(event.action, Action::BreakGlass | Action::PassGuard);
        if !is_announced(event.action, source) || (has_bulk != is_bulk(event) && !is_exceptional) {
            continue;
        }
        let is_alike = |first: &AuditEvent| {
            bulk_id(event).is_some()
                && first.action == event.action
                && bulk_id(first) == bulk_id(event)
        };
        match groups.iter_mut().find(|group| is_alike(group[0])) {
            Some(group) => group.push(event),
            None => groups.push(vec![event]),
        }
    }
    let mut notices = Vec::new();
    for group in groups {
        if let Some(notice) = group_notice(group[0], group.len() as u64 - 1, source, at) {
            notices.push((
                notice,
                group
                    .iter()
                    .filter_map(|event| event.service.clone())
                    .collect(),
            ));
        }
    }
    notices
}

/// Returns the notice for `event` and `more` others like it, unless it belongs to no environment.
fn group_notice(event: &AuditEvent, more: u64, source: &Source, at: Time) -> Option<Notice> {
    let environment = event.environment.as_ref()?;
    let entry = event.entry(source, at);
    // An overdue override needs a person, so its notice leads with how things stand.
    let news = match Override::deserialize(&event.after) {
        Ok(engaged) if event.action == Action::Overdue => override_wording::overdue(&engaged),
        _ => entry.sentence(),
    };
    let (rest, link) = match bulk_id(event).filter(|_| more > 0) {
        Some(id) => (
            format!(
                " The same goes for {} of that bulk change.",
                count(more, "more override")
            ),
            Some(links::bulk(environment, id)),
        ),
        None => (String::new(), links::of(&entry)),
    };
    let text = news + &rest;
    let plain = notice(
        event.action.as_str(),
        at,
        environment,
        event.service.as_ref(),
        &text,
    );
    Some(Notice {
        link: link.unwrap_or(plain.link),
        reason: entry.reason,
        ..plain
    })
}
