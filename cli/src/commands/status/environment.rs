//! Prints the status of a whole environment: its conflicts, its incidents, its overrides, and one row for each
//! service, worst first.

use fusebox_api::{ActiveOverride, Service, ServiceState, ServiceSummary};
use serde_json::json;

use super::{describe_health, describe_policy, incidents, overrides::Overrides};
use crate::{client::Client, commands::conflict::print_conflict, failure::Outcome, output};

pub async fn show(client: &Client) -> Outcome {
    let active: Vec<ActiveOverride> = client
        .get_all(&client.environment_path("/overrides"))
        .await?;
    let mut services: Vec<ServiceSummary> = client
        .get_all(&client.environment_path("/services"))
        .await?;
    services.sort_by_key(|service| service.state);
    let elsewhere = Overrides::fetch_elsewhere(client, None).await;
    let diagnosis = incidents::fetch(client, None).await;
    if client.json {
        return output::json(&json!({
            "incidents": diagnosis,
            "overrides": active,
            "overrides_elsewhere": elsewhere.active,
            "unknown_overrides_elsewhere": elsewhere.unknown,
            "services": services,
        }));
    }
    if services.is_empty() {
        elsewhere.print_elsewhere()?;
        return output::line(&format!(
            "{} has no services. Add one with fusebox apply.",
            client.environment
        ));
    }

    print_conflicts(client, &services).await?;
    incidents::print(client, &diagnosis.unwrap_or_default(), None)?;
    let is_in_conflict = services
        .iter()
        .any(|service| service.state == ServiceState::Conflict);
    let unknown = services
        .iter()
        .flat_map(|service| service.unknown_overrides.clone())
        .collect();
    Overrides { active, unknown }.print(
        client,
        &format!("in {}", client.environment),
        is_in_conflict,
    )?;
    for note in services.iter().flat_map(ServiceSummary::releasing_notes) {
        output::line(&note)?;
        output::blank_line()?;
    }
    elsewhere.print_elsewhere()?;
    print_services(&services)?;
    print_troubles(&services)
}

async fn print_conflicts(client: &Client, services: &[ServiceSummary]) -> Outcome {
    for summary in services {
        // A service shows only its worst state, so one with an overdue override may also have a
        // conflict.
        if summary.state <= ServiceState::Conflict {
            let service: Service = client.get(&client.service_path(&summary.name, "")).await?;
            if let Some(conflict) = &service.conflict {
                print_conflict(&summary.name, conflict)?;
            }
        }
    }
    Ok(())
}

fn print_services(services: &[ServiceSummary]) -> Outcome {
    let rows = services.iter().map(|service| {
        let health = &service.health;
        [
            service.name.to_string(),
            service.state.title().into(),
            health.burn_pair(),
            health.per_second(),
            health.retry_share(),
            health.fallback_share(),
            service.breakers_in_short(),
            service.agents.sentence(),
            describe_policy(service)
                + if service.drift.is_some() {
                    ", by hand"
                } else {
                    ""
                },
            service.team.as_deref().unwrap_or("–").into(),
        ]
    });
    output::table(
        [
            "SERVICE",
            "STATE",
            "BURN 5M/1H",
            "REQ/S",
            "RETRIES",
            "FALLBACK",
            "BREAKERS",
            "AGENTS",
            "POLICY",
            "TEAM",
        ],
        rows,
    )
}

/// Explains what is wrong with each unhealthy service.
fn print_troubles(services: &[ServiceSummary]) -> Outcome {
    let unhealthy: Vec<_> = services
        .iter()
        .filter(|service| service.health.condition < ServiceState::NoAgents)
        .collect();
    if !unhealthy.is_empty() {
        output::blank_line()?;
    }
    for service in unhealthy {
        output::line(&format!("{}: {}", service.name, describe_health(service)))?;
    }
    Ok(())
}
