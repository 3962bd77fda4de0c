//! Lists what the next shift inherits: what is abnormal now, however old it is, and what will
//! change by itself.
//!
//! An item's key changes whenever the item changes in a way that the next person should see.

use std::time::Duration;

use fusebox_api::{
    ActiveOverride, AtExpiry, HandedOverride, Incident, Instance, InstanceState, Item, ItemKind,
    MiniChart, Override, RolloutState, ServiceState, incident_of, links, override_wording,
};
use fusebox_shared::{
    protocol::Origin,
    text::{capitalized, count, listed, quoted},
    time::humanize,
};

use super::item;
use crate::{
    ids::ServiceId,
    model::{glass_break::GlassBreak, service_revision::ServiceRevision},
    secret,
    views::{View, health::is_failing},
};

/// The open items of a handoff.
#[derive(Default)]
pub struct OpenItems {
    pub overrides: Vec<HandedOverride>,
    pub abnormal: Vec<Item>,
    /// What will change by itself during the next shift.
    pub ahead: Vec<Item>,
}

/// Describes an override that the next person is asked to take over.
pub fn handed(
    view: &View<'_>,
    ActiveOverride {
        engaged,
        applied,
        agents,
        stepping,
    }: ActiveOverride,
) -> HandedOverride {
    let age = humanize(view.now.since(engaged.engaged_at));
    let left = capitalized(&engaged.time_left(view.now));
    let reach = if agents == 0 {
        "The service has no agents to apply it.".into()
    } else {
        format!("It is applied by {applied} of {}.", count(agents, "agent"))
    };
    let steps = stepping
        .map(|stepping| format!(" {}", stepping.sentence(view.now)))
        .unwrap_or_default();
    let words = format!(
        "{} It was engaged {age} ago, and {} owns it. {left}. {reach}{steps}",
        override_wording::effect(&engaged),
        engaged.source.label()
    );
    let name = Some(override_wording::name(&engaged));
    let plain = item(
        &view.current.id,
        if engaged.overdue {
            ItemKind::Overdue
        } else {
            ItemKind::Override
        },
        words,
    );
    let key = format!(
        "override/{} {} {}",
        engaged.id, engaged.version, engaged.overdue
    );
    let item = Item {
        key,
        at: Some(engaged.engaged_at),
        reason: Some(engaged.reason),
        ..plain
    };
    HandedOverride {
        id: engaged.id,
        name,
        item,
        outcome: None,
    }
}

/// Describes broken glass that no owner has acknowledged yet.
pub fn broken_glass(glass: &GlassBreak) -> Item {
    let GlassBreak { id, by, what, .. } = glass;
    let words = format!(
        "{by}, who has no role for this service, broke glass and {what}. This stays here until an owner acknowledges it."
    );
    Item {
        key: format!("{}{id}", Item::GLASS_KEY),
        at: Some(glass.at),
        reason: Some(glass.reason.clone()),
        ..item(&glass.service, ItemKind::BreakGlass, words)
    }
}

/// Builds an item whose key is made of its kind, its service and `what`.
fn keyed_item(id: &ServiceId, kind: ItemKind, what: &str, text: String) -> Item {
    Item {
        key: format!("{kind}/{}/{what}", id.name),
        ..item(id, kind, text)
    }
}

/// Lists everything about a service that is abnormal now, apart from the overrides that are handed
/// over. `incidents` are those of its environment.
pub fn abnormal(view: &View<'_>, incidents: &[Incident]) -> Vec<Item> {
    use ServiceState::{Burning, Failing, NoData, SlowBurn, Strained, Tripped};

    let id = &view.current.id;
    let health = view.health();
    let keyed = |kind: ItemKind, what: &str, text| keyed_item(id, kind, what, text);
    let mut items = Vec::new();
    if matches!(
        health.condition,
        Burning | Failing | Tripped | Strained | SlowBurn
    ) {
        // The milder states come and go by the second, so they share one key.
        let gravity = if matches!(health.condition, Burning | Failing) {
            " grave"
        } else {
            ""
        };
        let sketch = Some(MiniChart {
            title: "Traffic in the last 15 min. The red part failed or missed an SLO.".into(),
            line: health.sparkline,
        });
        let (text, link) = match incident_of(incidents, &id.name) {
            Some(incident) => (
                format!("{} {}", incident.headline, health.why),
                links::incident(&id.environment, &id.name, &incident.id),
            ),
            None => (health.why, links::service(&id.environment, &id.name)),
        };
        items.push(Item {
            at: health.since,
            link,
            sketch,
            ..keyed(ItemKind::Trouble, gravity, text)
        });
    } else if matches!(health.condition, NoData | ServiceState::Stale) {
        items.push(Item {
            at: health.since,
            ..keyed(ItemKind::NoData, "", health.why)
        });
    }

    // These are not among the handed overrides, because this release cannot take them over.
    for carried in &view.current.carried {
        let words = format!(
            "{} holds an override of kind {} on {}. This release of Fusebox cannot read it, so it is not handed over \
             and keeps its owner.",
            carried.owner,
            quoted(&carried.kind),
            quoted(&carried.target)
        );
        items.push(keyed(
            ItemKind::Override,
            &format!("{} {}", carried.id, carried.revision),
            words,
        ));
    }

    if let Some(conflict) = view.conflict() {
        items.push(keyed(
            ItemKind::Agents,
            &format!("conflict {}", conflict.revision.id),
            conflict.sentence(view.now),
        ));
    }

    items.extend(abnormal_instances(id, &view.instances()));
    for target in view
        .telemetry
        .targets()
        .iter()
        .filter(|target| is_failing(target))
    {
        items.push(keyed(
            ItemKind::Target,
            &target.instance,
            format!(
                "The scrape target {} gives no figures. {}",
                target.instance, target.detail
            ),
        ));
    }
    if let Some(open) = &view.current.rollout
        && open.record.state != RolloutState::Running
    {
        let summary = open.summary();
        let why = Some(open.record.why.clone()).filter(|why| !why.is_empty());
        let plain = keyed(
            ItemKind::Rollout,
            &format!("{}-{}", summary.version, summary.state),
            format!("Policy {}.", summary.sentence()),
        );
        items.push(Item {
            link: links::rollout(&id.environment, &id.name, summary.version),
            reason: why,
            ..plain
        });
    }
    items
}

/// Lists the instances that have an emergency file, reject their snapshot, have none, or are stale.
fn abnormal_instances(id: &ServiceId, instances: &[Instance]) -> Vec<Item> {
    let keyed = |kind: ItemKind, what: &str, text| keyed_item(id, kind, what, text);
    // Returns the first instance that matches, the names of all that do, and a hash of their state
    // for the key.
    let matching = |matches: fn(&Instance) -> bool| {
        let all: Vec<_> = instances
            .iter()
            .filter(|instance| matches(instance))
            .collect();
        let state: Vec<_> = all
            .iter()
            .map(|instance| (&instance.name, &instance.emergency))
            .collect();
        let names = listed(all.iter().map(|instance| &instance.name));
        Some((*all.first()?, names, secret::hash(&format!("{state:?}"))))
    };
    let mut items = Vec::new();
    if let Some((first, names, state)) = matching(|instance| !instance.emergency.is_empty()) {
        let pins: Vec<_> = first
            .emergency
            .iter()
            .take(5)
            .map(|(name, position)| format!("{name} to {position}"))
            .collect();
        let pins = pins.join(", ");
        items.push(keyed(
            ItemKind::Emergency,
            &format!(" {state}"),
            format!(
                "An emergency file is in force on {names}. On {} it sets {pins}.",
                first.name
            ),
        ));
    }
    if let Some((first, names, state)) =
        matching(|instance| instance.state == InstanceState::Rejecting)
    {
        let words = format!("The policy or an override is rejected by {names}.");
        items.push(Item {
            reason: first.rejections.first().cloned(),
            ..keyed(ItemKind::Agents, &format!("rejecting {state}"), words)
        });
    }
    let has_no_snapshot = |instance: &Instance| {
        instance.origin == Some(Origin::Defaults) && instance.state != InstanceState::Stale
    };
    if let Some((_, names, state)) = matching(has_no_snapshot) {
        items.push(keyed(
            ItemKind::Agents,
            &format!("unready {state}"),
            format!("There is no snapshot on {names}, so no policy or override applies there."),
        ));
    }
    if let Some((_, names, state)) = matching(|instance| instance.state == InstanceState::Stale) {
        items.push(keyed(
            ItemKind::Agents,
            &format!("stale {state}"),
            format!("Reports from {names} have stopped, so what runs there is unknown."),
        ));
    }
    items
}

/// Says what will happen to each override when its time is up.
pub fn expiries(current: &ServiceRevision) -> impl Iterator<Item = Item> {
    let id = &current.id;
    let expiry = |engaged: &Override| {
        let is_held = engaged.overdue && engaged.release_at.is_none();
        let (at, words) = match (is_held, engaged.at_expiry) {
            (true, AtExpiry::Hold) => return None,
            (true, AtExpiry::Release) => (None, override_wording::overdue(engaged)),
            (false, _) => (
                Some(engaged.release_at.unwrap_or(engaged.until)),
                override_wording::expiry(engaged, &current.overrides, "at this time"),
            ),
        };
        Some(Item {
            at,
            ..item(id, ItemKind::Expiry, words)
        })
    };
    current.overrides.iter().filter_map(expiry)
}

/// Lists what will change by itself: expiries, stepped releases, rollouts, and budgets that run
/// out.
pub fn ahead(view: &View<'_>) -> Vec<Item> {
    let current = view.current;
    let id = &current.id;
    let mut items: Vec<_> = expiries(current).collect();
    for release in current
        .ramp_downs
        .iter()
        .filter(|release| !release.stepping.gone_back)
    {
        let every = humanize(Duration::from_millis(release.stepping.every_ms));
        let words = format!(
            "The brownout {} is being released in steps. It degrades {}% of traffic now, and \
             Fusebox waits {every} at each step.",
            release.last_good.target, release.stepping.percent
        );
        items.push(item(id, ItemKind::Steps, words));
    }
    if let Some(open) = &current.rollout
        && open.record.state == RolloutState::Running
    {
        let summary = open.summary();
        let words = format!(
            "Policy {}. It reaches more instances while its checks pass, and otherwise rolls back.",
            summary.sentence()
        );
        items.push(Item {
            link: links::rollout(&id.environment, &id.name, summary.version),
            ..item(id, ItemKind::Rollout, words)
        });
    }
    for slo in &view.telemetry.assessment().slos {
        let Some(seconds) = slo.exhausted_in_seconds else {
            continue;
        };
        let words = format!(
            "SLO {} runs out of error budget at this time, if requests miss it as often as in the \
             last hour.",
            slo.name
        );
        items.push(Item {
            at: Some(view.now + Duration::from_secs(seconds)),
            ..item(id, ItemKind::Budget, words)
        });
    }
    items
}
