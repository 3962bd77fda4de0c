//! Describes a dependency that a switch has relieved, and the way back.

use fusebox_api::{ActiveOverride, Harm, LikelyCause, NextStep, Remedy, ServiceEffect, Switch};
use fusebox_shared::{
    control::ControlKind,
    switch::SwitchKind,
    text::{as_sentence, count, share},
};

use super::{Case, Finding, step};
use crate::diagnosis::spread::Relief;

const MAX_RELIEFS: usize = 20;

/// Returns `None` if no switch is relieving the dependency called `name`.
pub fn find(case: &Case<'_>, name: &str) -> Option<Finding> {
    let reliefs = &case.spread.reliefs;
    // The most harmful switch is the first to release, unless a release is already under way.
    let relief = *reliefs.iter().max_by_key(|relief| {
        let switch = relief.switch;
        (switch.stepping.is_some(), switch.tier, switch.kind)
    })?;
    let caller = &relief.call.caller.name;
    let attempts = relief.call.attempts();
    let headline = if relief.call.symptoms.is_idle {
        format!("{caller} sends no calls to {name}, so whether it has recovered is unknown.")
    } else if relief.switch.general_position().percent == 100 {
        format!("{caller} sends fewer calls to {name}, and they no longer fail.")
    } else {
        format!("{name} copes with the calls that {caller} now sends it.")
    };
    let mut evidence = Vec::new();
    if !relief.call.symptoms.is_idle {
        evidence.push(format!(
            "Of {} from {caller} to {name} in {}, {} failed or were rejected.",
            count(attempts.ended, "attempt"),
            relief.call.symptoms.span.words(),
            share(attempts.bad(), attempts.ended)
        ));
    }
    Some(Finding {
        cause: LikelyCause::Relieved,
        headline: format!("The switch is working: {headline}"),
        evidence,
        overrides: overrides(reliefs),
        next: way_back(case, relief),
    })
}

fn way_back(case: &Case<'_>, Relief { call, switch }: Relief<'_>) -> NextStep {
    let name = &call.edge.dependency;
    let in_steps = Remedy::ReleaseInSteps {
        switch: switch.name.clone(),
    };
    let (action, text) = match &switch.stepping {
        Some(stepping) if stepping.gone_back => (in_steps, stepping.sentence(case.now)),
        Some(stepping) => (Remedy::Wait, stepping.sentence(case.now)),
        None if switch.kind == SwitchKind::Brownout => {
            let text = format!(
                "Once {name} has been fixed, release the brownout in steps. If the trouble returns, Fusebox goes back a step."
            );
            (in_steps, text)
        }
        None => {
            let control = ControlKind::Switch.on(&switch.name);
            let text = format!("Once {name} has been fixed, release the kill switch.");
            (Remedy::Release { control }, text)
        }
    };
    step(call.caller, action, text)
}

/// Returns the overrides on the switches that give relief.
pub fn overrides(reliefs: &[Relief<'_>]) -> Vec<ActiveOverride> {
    let mut overrides: Vec<ActiveOverride> = Vec::new();
    for active in reliefs.iter().flat_map(|relief| &relief.switch.overrides) {
        let id = &active.engaged.id;
        if overrides.iter().all(|known| known.engaged.id != *id) {
            overrides.push(active.clone());
        }
    }
    overrides
}

/// Says what a switch costs users while it is engaged.
pub fn cost(switch: &Switch) -> String {
    match &switch.users_lose {
        Some(loss) => format!("Users lose: {}", as_sentence(loss)),
        None => "The policy does not say what users lose.".into(),
    }
}

/// Says what the relief costs the users of each service.
pub fn costs(reliefs: &[Relief<'_>]) -> Vec<ServiceEffect> {
    let mut effects = Vec::new();
    for Relief { call, switch } in reliefs.iter().take(MAX_RELIEFS) {
        let service = call.caller.name.clone();
        if switch.position.percent > 0 {
            let (name, position) = (&switch.name, switch.state());
            effects.push(ServiceEffect {
                text: format!(
                    "The switch {name} in {service} is {position}. {}",
                    cost(switch)
                ),
                harm: Harm::Degraded,
                service,
            });
        }
    }
    effects.dedup();
    effects
}
