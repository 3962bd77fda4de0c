//! Describes trouble that someone's change has caused: a new policy, or an override.

use fusebox_api::{ActiveOverride, LikelyCause, Remedy};
use fusebox_shared::{
    control::{Control, OverrideKind},
    policy::settings::{FieldChange, diff},
    time::humanize,
};

use super::{Case, Finding, evidence, step};
use crate::diagnosis::facts::{Call, ServiceFacts};

const MAX_FIELDS: usize = 3;

/// Returns the calls of `service` itself that are going wrong.
fn own_calls<'a>(case: &Case<'a>, service: &ServiceFacts) -> Vec<Call<'a>> {
    let calls = case.spread.calls();
    calls
        .filter(|call| call.caller.name == service.name)
        .collect()
}

pub fn bad_rollout(case: &Case<'_>, service: &ServiceFacts) -> Option<Finding> {
    let change = service.changes.policy.as_ref()?;
    let name = &service.name;
    let suspect = change.to.version;
    let earlier = change.from.version;
    let calls = own_calls(case, service);

    let ago = humanize(case.now.since(change.steps.first_at));
    let mut episodes = calls.iter().filter_map(|call| call.symptoms.episode);
    let episode = episodes.next().or_else(|| service.requests()?.episode);
    let mut evidence = vec![if episode.is_some_and(|episode| episode.may_be_older) {
        format!(
            "Version {suspect} reached {name} {ago} ago. The trouble may have begun then, but Fusebox has no figures that show its start."
        )
    } else {
        format!("The trouble began just after version {suspect} reached {name}, {ago} ago.")
    }];
    let mut sections: Vec<String> = calls
        .iter()
        .map(|call| format!("dependencies.{}.", call.edge.dependency))
        .collect();
    if sections.is_empty() {
        sections = vec!["inbound.".into(), "slos.".into()];
    }
    let fields = diff(Some(&change.from.written.policy), &change.to.written.policy);
    let is_relevant = |changed: &&FieldChange| {
        let mut sections = sections.iter();
        sections.any(|section| changed.field.starts_with(section))
    };
    for changed in fields.iter().filter(is_relevant).take(MAX_FIELDS) {
        let field = &changed.field;
        evidence.push(match (&changed.before, &changed.after) {
            (Some(before), Some(after)) => format!("It changed {field} from {before} to {after}."),
            (None, Some(after)) => format!("It set {field} to {after}."),
            (_, None) => format!("It removed {field}."),
        });
    }
    evidence.extend(evidence::of_calls(&calls));

    let next = match change.steps.rolled_back_at {
        Some(at) => {
            let text = format!(
                "Version {suspect} was rolled back {} ago. Wait for the figures to follow.",
                humanize(case.now.since(at))
            );
            step(service, Remedy::Wait, text)
        }
        None => {
            let text = format!("Return {name} to version {earlier}. A rollback needs no approval.");
            step(
                service,
                Remedy::RollBack {
                    from: suspect,
                    to: earlier,
                },
                text,
            )
        }
    };
    let because = format!("{name}'s policy changed to version {suspect}");
    Some(Finding {
        cause: LikelyCause::BadRollout,
        headline: case.sufferers.headline(None, &because),
        evidence,
        overrides: Vec::new(),
        next,
    })
}

pub fn own_override(case: &Case<'_>, service: &ServiceFacts, control: &Control) -> Option<Finding> {
    let overrides: Vec<ActiveOverride> = service.overrides_on(control).cloned().collect();
    let mut released = service.changes.released.iter();
    let released = released.rfind(|released| released.ended.is_on(control));
    let strongest = overrides.iter().map(|active| &active.engaged);
    let strongest = strongest.max_by_key(|engaged| engaged.position());
    let engaged = strongest.or(released.map(|released| &released.ended))?;

    let (name, who, target) = (&service.name, engaged.source.label(), &engaged.target);
    let because = match engaged.kind {
        OverrideKind::ForceOpen => format!("{who} forced {name}'s breaker for {target} open"),
        OverrideKind::Shed => format!("{who} made {name} refuse requests of {control}"),
        OverrideKind::Kill => format!("{who} engaged the kill switch {target} in {name}"),
        _ => format!("{who} engaged the brownout {target} in {name}"),
    };
    let because = format!("{because}{}", engaged.audience);
    let mut evidence = evidence::of_calls(&own_calls(case, service));
    for relief in &case.spread.reliefs {
        let dependency = &relief.call.edge.dependency;
        evidence.push(format!("It was engaged while {dependency} was in trouble."));
        if relief.call.symptoms.is_idle {
            evidence.push(format!(
                "No calls are sent to {dependency}, so whether it has recovered is unknown."
            ));
        }
    }

    let next = match released.filter(|_| overrides.is_empty()) {
        Some(released) => {
            let text = format!(
                "The override ended {} ago. Wait for the figures to follow.",
                humanize(case.now.since(released.at))
            );
            step(service, Remedy::Wait, text)
        }
        None => {
            let text = format!(
                "Release it if its reason no longer holds: “{}”",
                engaged.reason
            );
            let control = control.clone();
            step(service, Remedy::Release { control }, text)
        }
    };
    Some(Finding {
        cause: LikelyCause::Override,
        headline: case.sufferers.headline(None, &because),
        evidence,
        overrides,
        next,
    })
}
