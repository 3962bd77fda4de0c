//! Prints the server's diagnosis, for `fusebox status`: each incident's cause, who suffers from it,
//! and the command that takes the suggested step.

use fusebox_api::{Incident, NextStep, Remedy, Service, SwitchUse};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name,
    control::{ControlKind, OverrideKind},
    time::humanize,
};

use crate::{client::Client, failure::Outcome, output};

/// Fetches the incidents, or only those in which `service` takes part. The rest of the status is
/// worth showing without them, so a failure only prints a warning and returns `None`.
pub async fn fetch(client: &Client, service: Option<&Name>) -> Option<Vec<Incident>> {
    let path = client.environment_path("/incidents");
    let Ok(mut incidents) = client.get_all::<Incident>(&path).await else {
        output::note("fusebox: the server gave no diagnosis, so no incidents are listed");
        return None;
    };
    incidents.retain(|incident| service.is_none_or(|service| incident.involves(service)));
    Some(incidents)
}

/// If the status is of one `service`, a switch of its own that is suggested is described in full.
pub fn print(client: &Client, incidents: &[Incident], service: Option<&Service>) -> Outcome {
    for incident in incidents {
        let age = incident.age(now()).map(|age| format!(" {age}."));
        output::line(&format!(
            "{}: {}{}",
            incident.cause.title(),
            incident.headline,
            age.unwrap_or_default()
        ))?;
        let effects = incident.effects.iter().map(|effect| &effect.text);
        for sentence in effects.chain(&incident.evidence) {
            output::line(&format!("  {sentence}"))?;
        }
        for change in &incident.changes {
            let age = humanize(now().since(change.at));
            output::line(&format!(
                "  {age} ago in {}: {}",
                change.service, change.text
            ))?;
        }
        if let Some(relief) = &incident.relief {
            output::line(&format!("  {}", describe_use(relief)))?;
        }
        output::line(&format!("  Next: {}", incident.next.text))?;
        print_details(&incident.next, service)?;
        if let Some(arguments) = arguments_for(&incident.next) {
            let environment = &client.environment;
            output::line(&format!("    fusebox {arguments} --env {environment}"))?;
        }
        output::blank_line()?;
    }
    Ok(())
}

fn describe_use(usage: &SwitchUse) -> String {
    let mut figures = String::new();
    for [name, before, after] in usage.figures() {
        figures += &format!("{name}: {before} → {after}. ");
    }
    figures + &usage.caption()
}

/// Prints what to know before engaging a suggested switch.
fn print_details(step: &NextStep, service: Option<&Service>) -> Outcome {
    let Remedy::Engage {
        override_kind,
        target,
        warnings,
        ..
    } = &step.action
    else {
        return Ok(());
    };
    let mut lines = warnings.clone();
    if override_kind.control_kind() == ControlKind::Switch
        && let Some(service) = service.filter(|service| service.summary.name == step.service)
        && let Some(switch) = service
            .switches
            .iter()
            .find(|switch| switch.name == *target)
    {
        lines.extend(switch.keeps.iter().map(|keeps| format!("Keeps: {keeps}")));
        lines.extend(switch.runbook.iter().map(|url| format!("Runbook: {url}")));
        lines.extend(switch.last_use.iter().map(describe_use));
    }
    for line in lines {
        output::line(&format!("    {line}"))?;
    }
    Ok(())
}

/// Returns the arguments of the command that takes `step`, if a command can.
fn arguments_for(step: &NextStep) -> Option<String> {
    let service = &step.service;
    Some(match &step.action {
        Remedy::Engage {
            override_kind,
            target,
            reason,
            ..
        } => {
            let command = match override_kind {
                OverrideKind::Brownout | OverrideKind::Kill => "engage",
                OverrideKind::ForceOpen => "breaker open",
                OverrideKind::ForceClosed => "breaker close",
                OverrideKind::StopRetries => "retries stop",
                OverrideKind::Shed => "priority shed",
            };
            let reason = reason.replace('\'', r"'\''");
            format!("{command} {service} {target} --for 1h --reason '{reason}'")
        }
        Remedy::Release { control } => {
            let command = match control.lever {
                ControlKind::Switch => "release",
                ControlKind::Breaker => "breaker release",
                ControlKind::Retries => "retries release",
                ControlKind::Priority => "priority release",
            };
            format!("{command} {service} {}", control.name)
        }
        Remedy::ReleaseInSteps { switch } => format!("release {service} {switch} --step-every 2m"),
        Remedy::RollBack { to, .. } => {
            format!("rollback {service} --to {to} --reason 'It does harm'")
        }
        Remedy::Wait | Remedy::Investigate => return None,
    })
}
