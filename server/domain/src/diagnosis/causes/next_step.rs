//! Chooses what to do about a service or a dependency that is in trouble: the step that helps and
//! costs users least.

use fusebox_api::{LikelyCause, NextStep, Remedy, Switch};
use fusebox_shared::{
    Name,
    control::{ControlKind, OverrideKind},
    switch::SwitchKind,
    time::humanize,
};
use fusebox_telemetry::health::symptoms::FailureMode;

use super::{Case, node::Node, step};
use crate::diagnosis::facts::{BLUR, Call, ServiceFacts};

/// `storm` is the call whose retries swamp the node, if there is one.
pub fn choose(
    case: &Case<'_>,
    node: &Node<'_>,
    cause: LikelyCause,
    storm: Option<Call<'_>>,
) -> Option<NextStep> {
    wait_for_relief(case)
        .or_else(|| stop_retries(case, storm?))
        .or_else(|| engage_switch(case, node, cause))
        .or_else(|| investigate(case, node))
}

/// Advises waiting while a switch has been moved so recently that the figures cannot show its
/// effect, or while Fusebox is itself moving one.
fn wait_for_relief(case: &Case<'_>) -> Option<NextStep> {
    case.spread.reliefs.iter().find_map(|relief| {
        let switch = relief.switch;
        let text = match &switch.stepping {
            Some(stepping) if !stepping.gone_back => stepping.sentence(case.now),
            _ => {
                let engaged = switch.overrides.iter();
                let engaged_at = engaged.map(|active| active.engaged.engaged_at);
                let raised_at = switch.last_use.as_ref().map(|used| used.at);
                let at = engaged_at.chain(raised_at).max()?;
                if at + BLUR <= relief.call.symptoms.span.from {
                    return None;
                }
                format!(
                    "{} has been {} for {}. Wait for the figures to show whether that helps.",
                    switch.name,
                    switch.state(),
                    humanize(case.now.since(at))
                )
            }
        };
        Some(step(relief.call.caller, Remedy::Wait, text))
    })
}

fn stop_retries(case: &Case<'_>, call: Call<'_>) -> Option<NextStep> {
    let caller = call.caller;
    let target: Name = call.edge.dependency.parse().ok()?;
    let control = ControlKind::Retries.on(&target);
    if let Some(active) = caller
        .overrides_on(&control)
        .find(|active| active.engaged.audience.is_everyone())
    {
        let at = active.engaged.engaged_at;
        let text = format!(
            "Retries from {} to {target} were stopped {} ago. Wait for the figures to show whether that helps.",
            caller.name,
            humanize(case.now.since(at))
        );
        let is_too_early = at + BLUR > call.symptoms.span.from;
        return is_too_early.then(|| step(caller, Remedy::Wait, text));
    }
    let text = format!(
        "Stop the retries from {} to {target}, so that it can catch up. A call that fails is then not tried again.",
        caller.name
    );
    let action = Remedy::Engage {
        override_kind: OverrideKind::StopRetries,
        target,
        reason: "Retry storm".into(),
        users_lose: None,
        warnings: Vec::new(),
    };
    caller.has_agents.then(|| step(caller, action, text))
}

fn engage_switch(case: &Case<'_>, node: &Node<'_>, cause: LikelyCause) -> Option<NextStep> {
    let mut candidates: Vec<(&ServiceFacts, &Switch)> = Vec::new();
    for call in &node.calls {
        // A kill switch refuses requests, so it helps only if they are failing anyway.
        let is_failing = call.caller.requests().is_none_or(|own| own.is_failing);
        let useful = |switch: &&Switch| switch.kind == SwitchKind::Brownout || is_failing;
        candidates.extend(call.switches().filter(useful).map(|own| (call.caller, own)));
    }
    // An overloaded service can also do less for each request.
    if let Some(service) = node.service.filter(|_| cause == LikelyCause::Overload) {
        let own = service.switches.iter();
        let brownouts = own.filter(|switch| switch.declared && switch.kind == SwitchKind::Brownout);
        candidates.extend(brownouts.map(|switch| (service, switch)));
    }
    let (service, switch) = candidates
        .into_iter()
        .filter(|(service, switch)| service.has_agents && switch.general_position().percent < 100)
        .min_by_key(|(_, switch)| (switch.evaluated_by == 0, switch.tier, switch.kind))?;

    let is_slow = |call: &Call<'_>| {
        let mode = call.symptoms.last_sent.failure_mode();
        matches!(mode, None | Some(FailureMode::Timeouts))
    };
    let reason = match cause {
        LikelyCause::Overload | LikelyCause::RetryStorm => "Shedding load",
        _ if node.calls.iter().all(is_slow) => "Dependency is slow",
        _ => "Dependency is failing",
    };
    let what = match switch.kind {
        SwitchKind::Brownout => "brownout",
        SwitchKind::Kill => "kill switch",
    };
    let effect = if *service.name == *node.name {
        "it does less for each request".to_owned()
    } else {
        format!("it sends fewer calls to {}", node.name)
    };
    let text = format!(
        "This engages a {what} in {}, so that {effect}. {} {}",
        service.name,
        super::relief::cost(switch),
        switch.history(case.now)
    );
    let action = Remedy::Engage {
        override_kind: switch.kind.into(),
        target: switch.name.clone(),
        reason: reason.into(),
        users_lose: switch.users_lose.clone(),
        warnings: switch.warnings(),
    };
    Some(step(service, action, text))
}

fn investigate(case: &Case<'_>, node: &Node<'_>) -> Option<NextStep> {
    let name = node.name;
    let mut text = if node.calls.is_empty() {
        format!("Nothing in Fusebox is known to help. Look at the logs and deploys of {name}.")
    } else if case.spread.reliefs.is_empty() {
        format!("No switch relieves {name}, so it has to be fixed at the source.")
    } else {
        format!("No further switch relieves {name}, so it has to be fixed at the source.")
    };
    let policy = node.service.and_then(ServiceFacts::policy);
    if let Some(team) =
        policy.and_then(|policy| policy.team.as_ref().filter(|_| policy.owner.is_none()))
    {
        text += &format!(" It belongs to team {team}.");
    }
    if let Some(owner) = policy.and_then(|policy| policy.owner.as_ref()) {
        text += &format!(" Its owner is {owner}.");
    }
    let service = node.service.or_else(|| Some(node.calls.first()?.caller))?;
    Some(step(service, Remedy::Investigate, text))
}
