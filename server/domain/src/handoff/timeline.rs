//! Lists what happened in a shift, grouped so that many small events do not bury one large one.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use fusebox_api::{Action, AuditEntry, Event, Item, ItemKind, links};
use fusebox_shared::{
    Name, Time,
    text::{listed, truncate},
    time::humanize,
};
use fusebox_telemetry::MINUTE;

use super::{bare, item};
use crate::{
    fleet::{Fleet, clock::WallClock},
    ids::ServiceId,
    notifications::burn::AlertPeriod,
};

/// Changes to one thing belong to one group if they are closer together than this.
const CHANGE_GAP: i64 = 30 * MINUTE;
const MAX_EVENTS: usize = 12;

/// Keeps only the first and last few events, if there are many.
pub(super) fn abridged(mut events: Vec<Event>) -> Vec<Event> {
    if events.len() > MAX_EVENTS {
        let middle = MAX_EVENTS / 2..events.len() - (MAX_EVENTS / 2 - 1);
        let gap = Event {
            at: events[middle.start].at,
            words: format!("… and {} more …", middle.len()),
        };
        events.splice(middle, [gap]);
    }
    events
}

/// Returns the key that a change is grouped under, or `None` if the timeline leaves it out.
fn group_key(entry: &AuditEntry) -> Option<String> {
    let (family, _) = entry.action.as_str().split_once('.')?;
    let is_of_bulk = [&entry.before, &entry.after]
        .iter()
        .any(|state| state["source"]["kind"] == "bulk");
    let what = match (family, entry.action) {
        ("note" | "handoff" | "glass", _) | (_, Action::TakeOver) => return None,
        (_, Action::RollBack | Action::StepBack) => format!("alone {}", entry.id),
        ("override", _) if is_of_bulk => return Some(format!("bulk {}", bulk_id(entry))),
        ("bulk", _) => return Some(format!("bulk {}", entry.target.as_deref()?)),
        ("override" | "steps", _) => entry
            .control()
            .map_or(entry.target.as_deref()?.into(), |control| {
                control.to_string()
            }),
        ("policy" | "rollout", _) => format!("version {}", entry.after["version"]),
        _ => family.into(),
    };
    Some(format!(
        "{} {what}",
        entry.service.as_deref().unwrap_or_default()
    ))
}

fn bulk_id(entry: &AuditEntry) -> &str {
    entry.after["source"]["id"]
        .as_str()
        .or(entry.before["source"]["id"].as_str())
        .unwrap_or_default()
}

/// Describes a group of changes, given oldest first, by how it ended.
fn group_item(group: &[AuditEntry]) -> Option<Item> {
    let is_summary =
        |entry: &&AuditEntry| matches!(entry.action, Action::EngageBulk | Action::ReleaseBulk);
    let last = group.last()?;
    let lead = group.iter().rfind(is_summary).unwrap_or(last);
    let spans_services = group.iter().any(|entry| entry.service != lead.service);
    let event = |entry: &AuditEntry| {
        let place = entry
            .service
            .as_ref()
            .filter(|_| spans_services)
            .map(|name| format!("{name}: "))
            .unwrap_or_default();
        let reason = entry
            .reason
            .as_ref()
            .map(|reason| format!(" “{}”", truncate(reason, 200)))
            .unwrap_or_default();
        Event {
            at: entry.at,
            words: format!("{place}{}{reason}", entry.sentence()),
        }
    };
    let matter = match lead.action {
        Action::RollBack => ItemKind::Rollback,
        Action::StepBack => ItemKind::Steps,
        _ => ItemKind::Change,
    };
    let environment = lead.environment.as_ref()?;
    let page = lead
        .service
        .as_ref()
        .map_or(links::environment(environment), |service| {
            links::service(environment, service)
        });
    Some(Item {
        key: format!("change/{}", last.id),
        service: lead.service.clone(),
        at: Some(lead.at),
        reason: lead.reason.clone(),
        events: if group.len() > 1 {
            abridged(group.iter().map(event).collect())
        } else {
            Vec::new()
        },
        ..bare(matter, lead.sentence(), links::of(lead).unwrap_or(page))
    })
}

/// Keeps the entries about these services, and those of the bulk changes that touched them.
pub fn keep_about(entries: &mut Vec<AuditEntry>, services: &BTreeSet<&Name>) {
    let is_theirs = |entry: &AuditEntry| {
        entry
            .service
            .as_ref()
            .is_some_and(|name| services.contains(name))
    };
    let theirs = entries.iter().filter(|entry| is_theirs(entry));
    let sources: BTreeSet<String> = theirs.map(|entry| bulk_id(entry).into()).collect();
    entries.retain(|entry| {
        let is_bulk = matches!(entry.action, Action::EngageBulk | Action::ReleaseBulk);
        is_theirs(entry)
            || (is_bulk
                && entry
                    .target
                    .as_deref()
                    .is_some_and(|id| sources.contains(id)))
    });
}

/// Groups the shift's audit entries, which are given newest first.
pub fn changes(entries: Vec<AuditEntry>) -> Vec<Item> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for entry in entries.into_iter().rev() {
        if let Some(key) = group_key(&entry) {
            by_key.entry(key).or_default().push(entry);
        }
    }
    let groups = by_key
        .values()
        .flat_map(|all| all.chunk_by(|a, b| b.at.0 - a.at.0 < CHANGE_GAP));
    groups.filter_map(group_item).collect()
}

/// Describes a period in which a burn alert fired.
pub fn burn(period: &AlertPeriod, now: Time) -> Item {
    let length = humanize(period.until.unwrap_or(now).since(period.from));
    let fired = if period.until.is_some() {
        "fired"
    } else {
        "has been firing"
    };
    let words = format!(
        "The {} of SLO {} {fired} for {length}, because too many requests missed the SLO. At \
         first its error budget burned at {}, where 1× is sustainable.",
        period.alert(),
        period.slo,
        period.why
    );
    let key = format!("burn/{} {}", period.id, period.until.is_some());
    Item {
        key,
        at: Some(period.from),
        ..item(&period.service, ItemKind::Burn, words)
    }
}

/// Returns one item for all the instances that have run with no snapshot since `from`.
pub fn unready(id: &ServiceId, fleet: &Fleet, from: Time, clock: WallClock) -> Option<Item> {
    let mut names = BTreeSet::new();
    let mut longest = Duration::ZERO;
    let mut latest = None;
    for (agent, start) in fleet.unready.iter() {
        let until = clock.time_of(start.until);
        if until >= from {
            names.insert(&agent.name);
            longest = longest.max(start.lasted);
            latest = latest.max(Some(until));
        }
    }
    let at = latest?;
    let up_to = if names.len() > 1 { "up to " } else { "" };
    let words = format!(
        "{} ran for {up_to}{} with no snapshot, so no policy or override applied there.",
        listed(names),
        humanize(longest)
    );
    Some(Item {
        at: Some(at),
        ..item(id, ItemKind::Agents, words)
    })
}

#[cfg(test)]
mod tests {
    use fusebox_shared::Name;
    use serde_json::json;

    use super::*;
    use crate::audit::{AuditEvent, system_source};

    fn id() -> ServiceId {
        ServiceId {
            environment: Name::production(),
            name: "checkout".parse().unwrap(),
        }
    }

    #[test]
    fn a_rollouts_many_steps_are_one_item_and_its_rollback_is_another() {
        let entry = |number: u64| {
            let action = if number == 50 {
                Action::RollBack
            } else {
                Action::AdvanceRollout
            };
            let event = AuditEvent::new(
                action,
                json!({ "version": 3 }),
                json!({ "version": 2, "canaries": number }),
            );
            AuditEntry {
                id: number,
                ..event
                    .in_service(&id(), Some(number))
                    .entry(&system_source(), Time(number as i64 * MINUTE))
            }
        };

        let items = changes((1..=100).rev().map(entry).collect());

        let shown: Vec<_> = items
            .iter()
            .map(|item| (item.matter, item.words.as_str(), item.events.len()))
            .collect();
        assert_eq!(
            shown,
            [
                (ItemKind::Rollback, "Fusebox rolled version 3 back to 2.", 0),
                (
                    ItemKind::Change,
                    "Fusebox gave version 2 to 100 instances.",
                    12
                )
            ]
        );
        assert_eq!(items[1].events[6].words, "… and 88 more …");
    }
}
