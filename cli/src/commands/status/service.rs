//! Prints the status of one service. What needs action comes first: a conflict, and the brownouts
//! that could help. Its overrides, switches, calls, SLOs and instances follow.

use fusebox_api::{Action, AuditEntry, Calls, Instance, Page, Service, Switch};
use fusebox_host::clock::now;
use fusebox_shared::{Name, time::humanize};
use serde_json::json;

use super::{describe_health, describe_policy, overrides::Overrides};
use crate::{
    client::Client,
    commands::conflict::print_conflict,
    failure::Outcome,
    output::{self, as_sentence},
};

pub async fn show(client: &Client, name: &Name) -> Outcome {
    let service: Service = client.get(&client.service_path(name, "")).await?;
    let instances: Vec<Instance> = client
        .get_all(&client.service_path(name, "/instances"))
        .await?;
    let elsewhere = Overrides::fetch_elsewhere(client, Some(name)).await;
    if client.json {
        return output::json(&json!({
            "service": service,
            "instances": instances,
            "overrides_elsewhere": elsewhere.active,
            "unknown_overrides_elsewhere": elsewhere.unknown,
        }));
    }

    let summary = &service.summary;
    output::line(&format!(
        "{name} in {}: policy {}, revision {}, {}",
        client.environment,
        describe_policy(summary),
        summary.revision.number,
        summary.agents.sentence()
    ))?;
    output::line(&format!(
        "{}. {}",
        summary.state.title(),
        describe_health(summary)
    ))?;
    output::blank_line()?;
    if let Some(conflict) = &service.conflict {
        print_conflict(name, conflict)?;
    }
    if let Some(advice) = service.advice() {
        output::line(&advice)?;
        for switch in service.suggestions() {
            print_suggestion(switch)?;
        }
        print_recent_changes(client, name).await?;
        output::blank_line()?;
    }
    let overrides = Overrides {
        active: service.overrides().cloned().collect(),
        unknown: summary.unknown_overrides.clone(),
    };
    overrides.print(
        client,
        &format!("on {name} in {}", client.environment),
        service.conflict.is_some(),
    )?;
    elsewhere.print_elsewhere()?;
    print_switches(&service.switches)?;
    print_calls(&service)?;
    print_notes(&service)?;
    print_instances(&instances)
}

/// Prints what engaging a brownout would cost, and what it achieved the last time.
fn print_suggestion(switch: &Switch) -> Outcome {
    let loss = as_sentence(switch.users_lose.as_deref().unwrap_or("not stated"));
    output::line(&format!(
        "  {}, now {}. Users lose: {loss} {}",
        switch.name,
        switch.position,
        switch.history(now())
    ))?;
    if let Some(keeps) = &switch.keeps {
        output::line(&format!("    Keeps: {keeps}"))?;
    }
    if let Some(runbook) = &switch.runbook {
        output::line(&format!("    Runbook: {runbook}"))?;
    }
    if let Some(last_use) = &switch.last_use {
        let mut figures = String::new();
        for [name, before, after] in last_use.figures() {
            figures += &format!("{name}: {before} → {after}. ");
        }
        output::line(&format!("    {figures}{}", last_use.caption()))?;
    }
    Ok(())
}

/// Prints the changes that were made shortly before the trouble, since one may have caused it.
async fn print_recent_changes(client: &Client, name: &Name) -> Outcome {
    // Only this part of the status needs the database, and the rest must be shown even without it.
    let Ok(page) = client
        .get::<Page<AuditEntry>>(&client.service_path(name, "/prior-changes?limit=4"))
        .await
    else {
        return Ok(());
    };
    for entry in page.items {
        let age = humanize(now().since(entry.at));
        let service = entry.service.as_deref().unwrap_or_default();
        let mut text = format!(
            "{age} ago in {service}, {} {}.",
            entry.source.name,
            entry.describe()
        );
        let is_policy_change = matches!(
            entry.action,
            Action::ApplyPolicy | Action::CompleteRollout | Action::AdvanceRollout
        );
        let has_earlier_version = entry.after["version"]
            .as_u64()
            .is_some_and(|version| version > 1);
        if is_policy_change && has_earlier_version {
            text += &format!(" See fusebox rollback {service}.");
        }
        output::line(&text)?;
    }
    Ok(())
}

fn print_switches(switches: &[Switch]) -> Outcome {
    if switches.is_empty() {
        return Ok(());
    }
    let rows = switches.iter().map(|switch| {
        let kind = if switch.declared {
            switch.kind.as_str()
        } else {
            "undeclared"
        };
        let mut checks = switch.activity();
        if let Some(steps) = &switch.stepping {
            checks += &format!(". {}", steps.sentence(now()));
        }
        [
            switch.name.to_string(),
            kind.into(),
            switch.position.to_string(),
            checks,
        ]
    });
    output::table(["SWITCH", "KIND", "STATE", "CHECKS"], rows)?;
    output::blank_line()
}

fn print_calls(service: &Service) -> Outcome {
    if service.calls.is_empty() {
        return Ok(());
    }
    let rows = service.calls.iter().map(|edge| {
        let is_undeclared = service
            .dependencies
            .iter()
            .any(|dependency| *dependency.name == edge.dependency && !dependency.declared);
        let cell = |figure: fn(&Calls) -> String| edge.calls.as_ref().map_or("–".into(), figure);
        [
            format!(
                "{}{}",
                edge.dependency,
                if is_undeclared { " (undeclared)" } else { "" }
            ),
            cell(Calls::per_second),
            cell(Calls::failed_share),
            cell(Calls::rejected_share),
            cell(Calls::retry_share),
            cell(Calls::fallback_share),
            edge.breakers_sentence(),
            edge.why
                .as_deref()
                .or(edge.doubt())
                .unwrap_or_default()
                .to_owned(),
        ]
    });
    output::table(
        [
            "DEPENDENCY",
            "CALLS/S",
            "FAILED",
            "REJECTED",
            "RETRIES",
            "FALLBACK",
            "BREAKERS",
            "WHY",
        ],
        rows,
    )?;
    output::blank_line()
}

/// Prints one line for each SLO, outlier, scrape target and setting that is not enforced.
fn print_notes(service: &Service) -> Outcome {
    let mut notes = Vec::new();
    for slo in &service.slos {
        let mut note = format!(
            "SLO {}: {}. {}.",
            slo.name,
            slo.last_minute.sentence(),
            slo.budget()
        );
        if let Some(alert) = slo.firing() {
            note += &format!(
                " A {} alert fires: {}.",
                alert.severity,
                alert.long.sentence()
            );
        }
        notes.push(note);
    }
    for outlier in &service.outliers {
        notes.push(format!("{}.", outlier.sentence()));
    }
    for target in &service.targets {
        notes.push(format!("Target {}: {}", target.instance, target.sentence()));
    }
    for setting in &service.unenforced {
        notes.push(format!(
            "Not enforced: {}, because {}.",
            setting.field, setting.why
        ));
    }
    notes.extend(service.losses());

    if notes.is_empty() {
        return Ok(());
    }
    for note in &notes {
        output::line(note)?;
    }
    output::blank_line()
}

fn print_instances(instances: &[Instance]) -> Outcome {
    if instances.is_empty() {
        return output::line("No agent is connected.");
    }
    let rows = instances.iter().map(|instance| {
        [
            instance.name.to_string(),
            instance.state.to_string(),
            instance
                .revision
                .map_or("-".into(), |number| number.to_string()),
            instance.heard(now()),
            instance.notes().join(" "),
        ]
    });
    output::table(["INSTANCE", "STATE", "REVISION", "HEARD", "NOTES"], rows)
}
