//! `fusebox status`.

use fusebox_shared::{
    Name,
    api::{ActiveOverride, Instance, Service, ServiceSummary, Traffic},
    text::clipped,
};
use serde_json::json;

use super::{Client, Outcome, output};
use crate::app::now;

fn version(version: Option<u64>) -> String {
    version.map_or("none".into(), |version| format!("v{version}"))
}

fn overrides<'a>(active: impl Iterator<Item = &'a ActiveOverride>) -> Outcome {
    let rows: Vec<_> = active
        .map(|ActiveOverride { held, applied, agents }| {
            [
                format!("{} / {}", held.service, held.control()),
                held.position().to_string(),
                format!("{applied} of {agents}"),
                held.time_left(now()),
                held.source.name.clone(),
                clipped(&held.reason, 60),
            ]
        })
        .collect();
    match rows.is_empty() {
        true => output::line("Nothing is engaged.")?,
        false => output::table(["OVERRIDE", "STATE", "APPLIED", "TIME", "OWNER", "REASON"], rows)?,
    }
    output::line("")
}

fn calls(service: &Service) -> Outcome {
    if !service.dependencies.is_empty() {
        let rows = service.dependencies.iter().map(|it| {
            let name = format!("{}{}", it.name, if it.declared { "" } else { " (undeclared)" });
            let [failed, refused, extra] =
                [it.failures, it.breaker.traffic, it.retries.traffic].map(Traffic::share);
            [name, it.breakers_sentence(), failed, refused, extra, it.why.clone().unwrap_or_default()]
        });
        output::table(["DEPENDENCY", "BREAKERS", "FAILED", "REFUSED", "RETRIES", "WHY"], rows)?;
        output::line("")?;
    }
    let slos =
        service.inbound.slos.iter().filter_map(|slo| {
            Some(format!("SLO {}: {}.", slo.name, slo.traffic?.saying("request", "were bad")))
        });
    let unenforced =
        service.unenforced.iter().map(|it| format!("Not enforced: {}, because {}.", it.field, it.why));
    let notes: Vec<_> = slos.chain(unenforced).collect();
    notes.iter().try_for_each(|note| output::line(note))?;
    if notes.is_empty() { Ok(()) } else { output::line("") }
}

pub async fn environment(client: &Client) -> Outcome {
    let active: Vec<ActiveOverride> = client.all(&client.in_environment("/overrides")).await?;
    let mut services: Vec<ServiceSummary> = client.all(&client.in_environment("/services")).await?;
    services.sort_by_key(|service| service.state);
    if client.json {
        return output::json(&json!({ "overrides": active, "services": services }));
    }
    if services.is_empty() {
        return output::line(&format!("{} has no services. Add one with fusebox apply.", client.environment));
    }
    overrides(active.iter())?;
    let rows = services.iter().map(|service| {
        let state = service.state.as_str().replace('_', " ");
        [service.name.to_string(), state, service.agents.sentence(), version(service.policy_version)]
    });
    output::table(["SERVICE", "STATE", "AGENTS", "POLICY"], rows)
}

pub async fn service(client: &Client, name: &Name) -> Outcome {
    let service: Service = client.get(&client.in_service(name, "")).await?;
    let instances: Vec<Instance> = client.all(&client.in_service(name, "/instances")).await?;
    if client.json {
        return output::json(&json!({ "service": service, "instances": instances }));
    }
    let ServiceSummary { policy_version, revision, agents, .. } = &service.summary;
    let (policy, agents) = (version(*policy_version), agents.sentence());
    output::line(&format!(
        "{name} in {}: policy {policy}, revision {}, {agents}",
        client.environment, revision.number
    ))?;
    output::line("")?;
    overrides(service.overrides())?;
    if !service.switches.is_empty() {
        let rows = service.switches.iter().map(|switch| {
            let kind = if switch.declared { switch.kind.as_str() } else { "undeclared" };
            [switch.name.to_string(), kind.into(), switch.position.to_string(), switch.activity()]
        });
        output::table(["SWITCH", "KIND", "STATE", "CHECKS"], rows)?;
        output::line("")?;
    }
    calls(&service)?;
    if instances.is_empty() {
        return output::line("No agent is connected.");
    }
    let rows = instances.iter().map(|instance| {
        let revision = instance.revision.map_or("-".into(), |number| number.to_string());
        [
            instance.name.to_string(),
            instance.state.to_string(),
            revision,
            instance.heard(now()),
            instance.notes().join(" "),
        ]
    });
    output::table(["INSTANCE", "STATE", "REVISION", "HEARD", "NOTES"], rows)
}
