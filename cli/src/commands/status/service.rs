//! Prints the status of one service. What needs action comes first: a conflict, and the incidents
//! in which it takes part. Its overrides, switches, calls, SLOs and instances follow.

use fusebox_api::{Calls, Instance, LabelGroup, Service, Switch};
use fusebox_host::clock::now;
use fusebox_shared::Name;
use serde_json::json;

use super::{describe_health, describe_policy, incidents, overrides::Overrides};
use crate::{client::Client, commands::conflict::print_conflict, failure::Outcome, output};

pub async fn show(client: &Client, name: &Name) -> Outcome {
    let service: Service = client.get(&client.service_path(name, "")).await?;
    let instances: Vec<Instance> = client
        .get_all(&client.service_path(name, "/instances"))
        .await?;
    let elsewhere = Overrides::fetch_elsewhere(client, Some(name)).await;
    let diagnosis = incidents::fetch(client, Some(name)).await;
    if client.json {
        return output::json(&json!({
            "service": service,
            "incidents": diagnosis,
            "instances": instances,
            "overrides_elsewhere": elsewhere.active,
            "unknown_overrides_elsewhere": elsewhere.unknown,
        }));
    }

    let summary = &service.summary;
    let team = summary
        .team
        .as_ref()
        .map(|team| format!("team {team}, "))
        .unwrap_or_default();
    output::line(&format!(
        "{name} in {}: {team}policy {}, revision {}, {}",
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
    incidents::print(client, &diagnosis.unwrap_or_default(), Some(&service))?;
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
    print_lifecycle(&service)?;
    print_labels(&service.groups)?;
    print_switches(&service.switches)?;
    print_calls(&service)?;
    print_notes(&service)?;
    print_instances(&instances)
}

fn print_lifecycle(service: &Service) -> Outcome {
    let summary = &service.summary;
    let source = service
        .provenance
        .as_ref()
        .map(|provenance| format!("Its policy comes from {}.", provenance.in_words()));
    let renamed = service
        .renamed_from
        .as_ref()
        .map(|name| format!("It was called {name}, which has its earlier history."));
    let sentences: Vec<String> = [
        summary.retired.clone(),
        summary.drift.clone().or(source),
        renamed,
    ]
    .into_iter()
    .flatten()
    .collect();
    if sentences.is_empty() {
        return Ok(());
    }
    output::line(&sentences.join(" "))?;
    output::blank_line()
}

/// Prints the health of each label that the service's figures are split by.
fn print_labels(groups: &[LabelGroup]) -> Outcome {
    if groups.is_empty() {
        return Ok(());
    }
    let rows = groups.iter().map(
        |LabelGroup {
             label,
             instances,
             health,
         }| {
            [
                label.to_string(),
                instances.to_string(),
                health.condition.title().into(),
                health.burn_pair(),
                health.per_second(),
                health.why.clone(),
            ]
        },
    );
    output::table(
        [
            "WHERE",
            "INSTANCES",
            "TRAFFIC",
            "BURN 5M/1H",
            "REQ/S",
            "WHY",
        ],
        rows,
    )?;
    output::blank_line()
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
        [switch.name.to_string(), kind.into(), switch.state(), checks]
    });
    output::table(["SWITCH", "KIND", "STATE", "CHECKS"], rows)?;
    output::blank_line()
}

fn print_calls(service: &Service) -> Outcome {
    if service.calls.is_empty() {
        return Ok(());
    }
    let rows = service.calls_and_slices().map(|edge| {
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
            edge.measured_cause()
                .map(|(_, why)| why)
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

/// Prints one line for each SLO, adaptive limit, quota, outlier, scrape target and setting that is not
/// enforced.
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
    for limit in &service.adaptive_limits {
        notes.push(format!("{}.", limit.sentence(now())));
    }
    for quota in &service.quotas {
        notes.push(format!(
            "Quota on {}: {}",
            quota.subject(),
            quota.sentences()
        ));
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
            instance.place(),
            instance.notes().join(" "),
        ]
    });
    output::table(
        ["INSTANCE", "STATE", "REVISION", "HEARD", "LABELS", "NOTES"],
        rows,
    )
}
