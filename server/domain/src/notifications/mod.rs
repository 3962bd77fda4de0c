//! Decides which events are sent to webhooks, and words them.

pub mod burn;
pub mod message;

use fusebox_api::{Action, Destination, Notice, Source, SourceKind, links};
use fusebox_shared::{Name, Time, text::count};
use reqwest::Url;

use crate::{audit::Deed, ids::ServiceId, secret};

/// A destination, with what is never shown of it.
pub struct Webhook {
    pub id: String,
    pub url: Url,
    pub secret: String,
    /// In a row.
    pub failures: u32,
    pub retry_at: Time,
    pub destination: Destination,
}

/// In the outbox, its link is only a path.
pub fn notice(kind: &str, at: Time, environment: &Name, service: Option<&Name>, words: &str) -> Notice {
    let (place, link) = match service {
        Some(service) => (format!("{service} in {environment}"), links::service(environment, service)),
        None => (environment.to_string(), links::environment(environment)),
    };
    let (environment, service, text) = (environment.clone(), service.cloned(), format!("{place}: {words}"));
    Notice { id: secret::id(), kind: kind.into(), at, environment, service, text, reason: None, link }
}

pub fn about(id: &ServiceId, kind: &str, at: Time, words: &str) -> Notice {
    notice(kind, at, &id.environment, Some(&id.name), words)
}

fn is_told(action: Action, source: &Source) -> bool {
    use Action::*;
    match action {
        Engage | Change | Release | Expire | Overdue | Notice | EngageBulk | ReleaseBulk => true,
        StartSteps | StepBack | FinishSteps | StopSteps | RollBack | FindConflict => true,
        // It waits for a person, and nobody knows.
        PauseRollout => source.kind == SourceKind::System,
        _ => false,
    }
}

/// The bulk change that owns the override which a deed is about.
fn bulk_of(deed: &Deed) -> Option<&str> {
    let source = &deed.before["source"];
    source["id"].as_str().filter(|_| source["kind"] == SourceKind::Bulk.as_str())
}

/// A bulk change makes one, and not one for each override. So does what befalls its overrides together.
pub fn of_deeds(deeds: &[Deed], source: &Source, at: Time) -> Vec<Notice> {
    let is_bulk = |deed: &Deed| matches!(deed.action, Action::EngageBulk | Action::ReleaseBulk);
    let (in_bulk, mut groups) = (deeds.iter().any(is_bulk), Vec::<(&Deed, u64)>::new());
    for deed in deeds.iter().filter(|deed| is_told(deed.action, source) && in_bulk == is_bulk(deed)) {
        let is_alike = |first: &Deed| {
            bulk_of(deed).is_some() && (first.action, bulk_of(first)) == (deed.action, bulk_of(deed))
        };
        match groups.iter_mut().find(|(first, _)| is_alike(first)) {
            Some((_, more)) => *more += 1,
            None => groups.push((deed, 0)),
        }
    }
    let of_deed = |(deed, more): (&Deed, u64)| {
        let (entry, environment) = (deed.entry(source, at), deed.environment.as_ref()?);
        let who = if source.kind == SourceKind::AlertRule { "alert rule " } else { "" };
        let (rest, link) = match bulk_of(deed).filter(|_| more > 0) {
            Some(id) => (
                format!(" So it did with {} of that bulk change.", count(more, "more override")),
                Some(links::bulk(environment, id)),
            ),
            None => (String::new(), links::of(&entry)),
        };
        let words = format!("{who}{} {}.{rest}", source.name, entry.deed());
        let plain = notice(deed.action.as_str(), at, environment, deed.service.as_ref(), &words);
        Some(Notice { link: link.unwrap_or(plain.link), reason: entry.reason, ..plain })
    };
    groups.into_iter().filter_map(of_deed).collect()
}
