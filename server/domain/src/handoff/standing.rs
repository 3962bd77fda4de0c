//! What is abnormal now, however old, and what will move by itself in the next shift.

use std::time::Duration;

use fusebox_api::{
    ActiveOverride, AtExpiry, HandedOverride, Instance, InstanceState, Item, Matter, Override, RolloutState,
    ServiceState, Sketch, links,
};
use fusebox_shared::{
    protocol::Origin,
    text::{count, listed, quoted},
    time::spoken,
};

use super::item;
use crate::{
    model::current::Current,
    secret,
    views::{View, health::is_failing},
};

#[derive(Default)]
pub struct Standing {
    pub overrides: Vec<HandedOverride>,
    pub abnormal: Vec<Item>,
    pub ahead: Vec<Item>,
}

pub fn handed(
    view: &View<'_>,
    ActiveOverride { held, applied, agents, stepping }: ActiveOverride,
) -> HandedOverride {
    let (age, left) = (spoken(view.now.since(held.engaged_at)), held.time_left(view.now));
    let reach = if agents == 0 {
        "It has no agents.".into()
    } else {
        format!("{applied} of {} apply it.", count(agents, "agent"))
    };
    let steps = stepping.map(|it| format!(" {}", it.sentence(view.now))).unwrap_or_default();
    let words = format!(
        "{} is {}, engaged {age} ago and owned by {}: {left}. {reach}{steps}",
        held.control(),
        held.position(),
        held.source.name
    );
    let plain = item(&view.current.id, if held.overdue { Matter::Overdue } else { Matter::Override }, words);
    let key = format!("override/{} {} {}", held.id, held.version, held.overdue);
    let item = Item { key, at: Some(held.engaged_at), reason: Some(held.reason), ..plain };
    HandedOverride { id: held.id, item, outcome: None }
}

pub fn abnormal(view: &View<'_>) -> Vec<Item> {
    let (id, health, instances) = (&view.current.id, view.health(), view.instances());
    let keyed = |matter: Matter, what: &str, words| Item {
        key: format!("{matter}/{}/{what}", id.name),
        ..item(id, matter, words)
    };
    let mut items = Vec::new();
    use ServiceState::{Burning, Failing, NoData, SlowBurn, Strained, Tripped};
    if matches!(health.condition, Burning | Failing | Tripped | Strained | SlowBurn) {
        // The milder states come and go by the second.
        let gravity = if matches!(health.condition, Burning | Failing) { " grave" } else { "" };
        let sketch =
            Some(Sketch { title: "Bad and all traffic, the last 15 min".into(), line: health.sparkline });
        items.push(Item { at: health.since, sketch, ..keyed(Matter::Trouble, gravity, health.why) });
    } else if matches!(health.condition, NoData | ServiceState::Stale) {
        items.push(Item { at: health.since, ..keyed(Matter::NoData, "", health.why) });
    }

    // They are not among the handed overrides, because this release cannot take them over.
    for carried in &view.current.carried {
        let words = format!(
            "{} holds an override of kind {} on {}. This release of Fusebox cannot read it, so it is not handed over \
             and keeps its owner.",
            carried.owner,
            quoted(&carried.kind),
            quoted(&carried.target)
        );
        items.push(keyed(Matter::Override, &format!("{} {}", carried.id, carried.revision), words));
    }

    if let Some(conflict) = view.conflict() {
        items.push(keyed(
            Matter::Agents,
            &format!("conflict {}", conflict.revision.id),
            conflict.sentence(view.now),
        ));
    }

    let those = |pick: fn(&Instance) -> bool| {
        let all = Vec::from_iter(instances.iter().filter(|it| pick(it)));
        let state =
            secret::hash(&format!("{:?}", Vec::from_iter(all.iter().map(|it| (&it.name, &it.emergency)))));
        Some((*all.first()?, listed(all.iter().map(|it| &it.name)), state))
    };
    if let Some((first, names, state)) = those(|it| !it.emergency.is_empty()) {
        let pins = Vec::from_iter(
            first.emergency.iter().take(5).map(|(name, position)| format!("{name} at {position}")),
        )
        .join(", ");
        items.push(keyed(
            Matter::Emergency,
            &format!(" {state}"),
            format!("An emergency file is in force on {names}. On {} it holds {pins}.", first.name),
        ));
    }
    if let Some((first, names, state)) = those(|it| it.state == InstanceState::Rejecting) {
        let words = format!("Part of the snapshot is rejected by {names}.");
        items.push(Item {
            reason: first.rejections.first().cloned(),
            ..keyed(Matter::Agents, &format!("rejecting {state}"), words)
        });
    }
    let has_no_snapshot = |instance: &Instance| {
        instance.origin == Some(Origin::Defaults) && instance.state != InstanceState::Stale
    };
    if let Some((_, names, state)) = those(has_no_snapshot) {
        items.push(keyed(
            Matter::Agents,
            &format!("unready {state}"),
            format!("There is no snapshot on {names}, so no policy or override applies there."),
        ));
    }
    if let Some((_, names, state)) = those(|it| it.state == InstanceState::Stale) {
        items.push(keyed(
            Matter::Agents,
            &format!("stale {state}"),
            format!("Stale, so what they run is unknown: {names}."),
        ));
    }
    for target in view.watch.targets().iter().filter(|it| is_failing(it)) {
        items.push(keyed(
            Matter::Target,
            &target.instance,
            format!("{} gives no figures. {}", target.instance, target.detail),
        ));
    }
    if let Some(open) = view.current.rollout.as_ref().filter(|it| it.course.state != RolloutState::Running) {
        let (summary, why) = (open.summary(), Some(open.course.why.clone()).filter(|why| !why.is_empty()));
        let plain = keyed(
            Matter::Rollout,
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

pub fn expiries(current: &Current) -> impl Iterator<Item = Item> {
    let id = &current.id;
    let expiry = |held: &Override| {
        let then = match (held.overdue && held.release_at.is_none(), held.at_expiry) {
            (true, AtExpiry::Hold) => return None,
            (true, AtExpiry::Release) => "is released when the service no longer pages for another cause",
            (false, AtExpiry::Hold) => "becomes overdue, and stays engaged",
            (false, AtExpiry::Release) if held.kind.is_permissive() => "is released",
            (false, AtExpiry::Release) => "is released, unless the service pages for another cause",
        };
        let at = held.release_at.or(Some(held.until).filter(|_| !held.overdue));
        Some(Item {
            at,
            ..item(id, Matter::Expiry, format!("{} at {} {then}.", held.control(), held.position()))
        })
    };
    current.overrides.iter().filter_map(expiry)
}

pub fn ahead(view: &View<'_>) -> Vec<Item> {
    let (current, id) = (view.current, &view.current.id);
    let mut items = Vec::from_iter(expiries(current));
    for it in current.descents.iter().filter(|it| !it.stepping.gone_back) {
        let every = spoken(Duration::from_millis(it.stepping.every_ms));
        items.push(item(
            id,
            Matter::Steps,
            format!(
                "{} is at {}%, and steps down every {every} by itself.",
                it.held.target, it.stepping.percent
            ),
        ));
    }
    if let Some(summary) =
        current.rollout.as_ref().map(|it| it.summary()).filter(|it| it.state == RolloutState::Running)
    {
        let words = format!(
            "Policy {}. It goes further as its gates pass, or rolls back by itself.",
            summary.sentence()
        );
        items.push(Item {
            link: links::rollout(&id.environment, &id.name, summary.version),
            ..item(id, Matter::Rollout, words)
        });
    }
    for slo in &view.watch.assessment().slos {
        let at = slo.exhausted_in_seconds.map(|seconds| view.now + Duration::from_secs(seconds));
        let words =
            format!("SLO {} runs out of budget, if it goes on burning as in the last hour.", slo.name);
        items.extend(at.map(|_| Item { at, ..item(id, Matter::Budget, words) }));
    }
    items
}
