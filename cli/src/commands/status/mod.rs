//! `fusebox status`.

use fusebox_api::{
    Action, ActiveOverride, AuditEntry, Calls, Environment, Instance, OverridePage, Page, Service,
    ServiceState, ServiceSummary, UnknownOverride,
};
use fusebox_host::clock::now;
use fusebox_shared::{Name, Time, text::clipped, time::spoken};
use serde_json::json;

use crate::{Failure, Outcome, client::Client, conflict, output};

fn version(service: &ServiceSummary) -> String {
    let stable = service.policy_version.map_or("none".into(), |version| format!("v{version}"));
    service.rollout.iter().fold(stable, |stable, rollout| format!("{stable} ({})", rollout.sentence()))
}

/// With `show_environment`, each row begins with its override's environment.
fn show_overrides(active: &[&ActiveOverride], unknown: &[String], show_environment: bool) -> Outcome {
    let rows = active.iter().map(|ActiveOverride { held, applied, agents, .. }| {
        let environment = if show_environment { format!("{} / ", held.environment) } else { String::new() };
        [
            format!("{environment}{} / {}", held.service, held.control()),
            held.position().to_string(),
            format!("{applied} of {agents}"),
            held.time_left(now()),
            held.source.name.clone(),
            clipped(&held.reason, 60),
        ]
    });
    if !active.is_empty() {
        output::table(["OVERRIDE", "STATE", "APPLIED", "TIME", "OWNER", "REASON"], rows)?;
    }
    for sentence in unknown {
        output::line(sentence)?;
    }
    Ok(())
}

/// `unknown` has a sentence for each override of an unknown kind. `place` says what was looked at: "in production".
fn overrides<'a>(
    client: &Client,
    active: impl Iterator<Item = &'a ActiveOverride>,
    unknown: &[String],
    place: &str,
    in_conflict: bool,
) -> Outcome {
    let active: Vec<_> = active.collect();
    if !active.is_empty() || !unknown.is_empty() {
        show_overrides(&active, unknown, false)?;
    } else if client.has_stale_answer() {
        output::line(&format!("This server knows of no override {place}, but it may have missed one."))?;
    } else if client.has_left_out_items() {
        output::line(&format!(
            "This command line can show no override {place}, but it has left some items out."
        ))?;
    } else if in_conflict {
        output::line("The store has no override, but agents in conflict may hold some.")?;
    } else {
        output::line(&format!("Nothing is engaged {place}."))?;
    }
    output::line("")
}

#[derive(Default)]
struct Elsewhere {
    active: Vec<ActiveOverride>,
    /// A sentence for each override of an unknown kind.
    unknown: Vec<String>,
}

/// The overrides in the other environments that the token may read. Whoever asks for the status in an incident may
/// have the wrong environment in mind. A failure here is told on standard error, and does not fail the command.
async fn overrides_elsewhere(client: &Client, only: Option<&Name>) -> Elsewhere {
    let mut elsewhere = Elsewhere::default();
    let is_wanted = |service: &Name| only.is_none_or(|only| only == service);
    let environments: Vec<Environment> = readable(client.all("/envs").await, "other environments");
    for Environment { name, .. } in environments {
        if name == client.environment {
            continue;
        }
        let (active, unknown) = readable(overrides_in(client, &name).await, &name);
        elsewhere.active.extend(active.into_iter().filter(|active| is_wanted(&active.held.service)));
        let unknown = unknown.into_iter().filter(|unknown| is_wanted(&unknown.service));
        elsewhere.unknown.extend(unknown.map(|unknown| unknown.sentence));
    }
    elsewhere
}

async fn overrides_in(
    client: &Client,
    environment: &Name,
) -> Outcome<(Vec<ActiveOverride>, Vec<UnknownOverride>)> {
    let path = format!("/envs/{environment}/overrides");
    let first: OverridePage = client.get(&path).await?;
    let active = if first.next.is_none() { first.items } else { client.all(&path).await? };
    Ok((active, first.unknown))
}

fn readable<T: Default>(list: Outcome<T>, place: &str) -> T {
    match list {
        Ok(items) => items,
        Err(Failure::Refused(problem)) if problem.status == 403 => T::default(),
        Err(_) => {
            output::note(&format!("fusebox: what is engaged in {place} could not be read"));
            T::default()
        }
    }
}

fn show_elsewhere(Elsewhere { active, unknown }: &Elsewhere) -> Outcome {
    if active.is_empty() && unknown.is_empty() {
        return Ok(());
    }
    output::line("Engaged in other environments:")?;
    show_overrides(&Vec::from_iter(active), unknown, true)?;
    output::line("")
}

/// A policy's words with a full stop, if their author gave them none.
fn as_sentence(words: &str) -> String {
    let words = words.trim_end();
    let stop = if words.ends_with(['.', '!', '?', '…', '。']) { "" } else { "." };
    format!("{words}{stop}")
}

fn why(service: &ServiceSummary) -> String {
    let observed = if service.health.observed_only { " Observed only." } else { "" };
    service.health.sentence(|time| Time(time.0 - time.0 % 1000).to_string()) + observed
}

fn calls(service: &Service) -> Outcome {
    if service.calls.is_empty() {
        return Ok(());
    }
    let rows = service.calls.iter().map(|edge| {
        let is_undeclared = service.dependencies.iter().any(|it| *it.name == edge.dependency && !it.declared);
        let shown = |figure: fn(&Calls) -> String| edge.calls.as_ref().map_or("–".into(), figure);
        [
            format!("{}{}", edge.dependency, if is_undeclared { " (undeclared)" } else { "" }),
            shown(Calls::per_second),
            shown(Calls::failed_share),
            shown(Calls::rejected_share),
            shown(Calls::retry_share),
            shown(Calls::fallback_share),
            edge.breakers_sentence(),
            edge.why.as_deref().or(edge.doubt()).unwrap_or_default().to_owned(),
        ]
    });
    output::table(
        ["DEPENDENCY", "CALLS/S", "FAILED", "REJECTED", "RETRIES", "FALLBACK", "BREAKERS", "WHY"],
        rows,
    )?;
    output::line("")
}

async fn advice(client: &Client, service: &Service) -> Outcome {
    let Some(advice) = service.advice() else { return Ok(()) };
    output::line(&advice)?;
    for switch in service.suggestions() {
        let loss = as_sentence(switch.users_lose.as_deref().unwrap_or("not stated"));
        output::line(&format!(
            "  {}, now {}. Users lose: {loss} {}",
            switch.name,
            switch.position,
            switch.history(now())
        ))?;
        switch.keeps.iter().try_for_each(|keeps| output::line(&format!("    Keeps: {keeps}")))?;
        switch.runbook.iter().try_for_each(|runbook| output::line(&format!("    Runbook: {runbook}")))?;
        if let Some(last) = &switch.last_use {
            let figures = last
                .figures()
                .into_iter()
                .map(|[name, before, after]| format!("{name}: {before} → {after}. "));
            output::line(&format!("    {}{}", String::from_iter(figures), last.caption()))?;
        }
    }
    // The rest is shown even while the store is down.
    let prior = client
        .get::<Page<AuditEntry>>(&client.in_service(&service.summary.name, "/prior-changes?limit=4"))
        .await;
    for it in prior.into_iter().flat_map(|page| page.items) {
        let (age, place) = (spoken(now().since(it.at)), it.service.as_deref().unwrap_or_default());
        let is_undoable =
            matches!(it.action, Action::ApplyPolicy | Action::CompleteRollout | Action::AdvanceRollout)
                && it.after["version"].as_u64() > Some(1);
        let way = if is_undoable { format!(" See fusebox rollback {place}.") } else { String::new() };
        output::line(&format!("{age} ago in {place}, {} {}.{way}", it.source.name, it.deed()))?;
    }
    output::line("")
}

fn notes(service: &Service) -> Outcome {
    let slos = service.slos.iter().map(|slo| {
        let firing =
            slo.firing().map(|it| format!(" A {} alert fires: {}.", it.severity, it.long.sentence()));
        format!(
            "SLO {}: {}. {}.{}",
            slo.name,
            slo.last_minute.sentence(),
            slo.budget(),
            firing.unwrap_or_default()
        )
    });
    let outliers = service.outliers.iter().map(|it| format!("{}.", it.sentence()));
    let targets = service.targets.iter().map(|it| format!("Target {}: {}", it.instance, it.sentence()));
    let unenforced =
        service.unenforced.iter().map(|it| format!("Not enforced: {}, because {}.", it.field, it.why));
    let notes: Vec<_> =
        slos.chain(outliers).chain(targets).chain(unenforced).chain(service.losses()).collect();
    notes.iter().try_for_each(|note| output::line(note))?;
    if notes.is_empty() { Ok(()) } else { output::line("") }
}

pub async fn environment(client: &Client) -> Outcome {
    let active: Vec<ActiveOverride> = client.all(&client.in_environment("/overrides")).await?;
    let mut services: Vec<ServiceSummary> = client.all(&client.in_environment("/services")).await?;
    services.sort_by_key(|service| service.state);
    let elsewhere = overrides_elsewhere(client, None).await;
    if client.json {
        return output::json(&json!({
            "overrides": active,
            "overrides_elsewhere": elsewhere.active,
            "unknown_overrides_elsewhere": elsewhere.unknown,
            "services": services,
        }));
    }
    if services.is_empty() {
        show_elsewhere(&elsewhere)?;
        return output::line(&format!("{} has no services. Add one with fusebox apply.", client.environment));
    }
    // Only an overdue override hides a conflict from a service's state.
    for it in services.iter().filter(|it| it.state <= ServiceState::Conflict) {
        let service: Service = client.get(&client.in_service(&it.name, "")).await?;
        service.conflict.iter().try_for_each(|conflict| conflict::show(&it.name, conflict))?;
    }
    let in_conflict = services.iter().any(|service| service.state == ServiceState::Conflict);
    let unknown: Vec<_> = services.iter().flat_map(|service| service.unknown_overrides.clone()).collect();
    overrides(client, active.iter(), &unknown, &format!("in {}", client.environment), in_conflict)?;
    show_elsewhere(&elsewhere)?;
    let rows = services.iter().map(|service| {
        let health = &service.health;
        [
            service.name.to_string(),
            service.state.title().into(),
            health.burn_pair(),
            health.per_second(),
            health.retry_share(),
            health.fallback_share(),
            health.breakers_in_short(),
            service.agents.sentence(),
            version(service),
        ]
    });
    output::table(
        ["SERVICE", "STATE", "BURN 5M/1H", "REQ/S", "RETRIES", "FALLBACK", "BREAKERS", "AGENTS", "POLICY"],
        rows,
    )?;
    let troubled = services.iter().filter(|service| service.health.condition < ServiceState::NoAgents);
    let reasons: Vec<_> = troubled.map(|service| format!("{}: {}", service.name, why(service))).collect();
    reasons.first().map_or(Ok(()), |_| output::line(""))?;
    reasons.iter().try_for_each(|reason| output::line(reason))
}

pub async fn service(client: &Client, name: &Name) -> Outcome {
    let service: Service = client.get(&client.in_service(name, "")).await?;
    let instances: Vec<Instance> = client.all(&client.in_service(name, "/instances")).await?;
    let elsewhere = overrides_elsewhere(client, Some(name)).await;
    if client.json {
        return output::json(&json!({
            "service": service,
            "instances": instances,
            "overrides_elsewhere": elsewhere.active,
            "unknown_overrides_elsewhere": elsewhere.unknown,
        }));
    }
    let ServiceSummary { revision, agents, .. } = &service.summary;
    let (policy, agents) = (version(&service.summary), agents.sentence());
    output::line(&format!(
        "{name} in {}: policy {policy}, revision {}, {agents}",
        client.environment, revision.number
    ))?;
    output::line(&format!("{}. {}", service.summary.state.title(), why(&service.summary)))?;
    output::line("")?;
    service.conflict.iter().try_for_each(|it| conflict::show(name, it))?;
    advice(client, &service).await?;
    let place = format!("on {name} in {}", client.environment);
    overrides(
        client,
        service.overrides(),
        &service.summary.unknown_overrides,
        &place,
        service.conflict.is_some(),
    )?;
    show_elsewhere(&elsewhere)?;
    if !service.switches.is_empty() {
        let rows = service.switches.iter().map(|switch| {
            let kind = if switch.declared { switch.kind.as_str() } else { "undeclared" };
            let steps =
                switch.stepping.as_ref().map(|it| format!(". {}", it.sentence(now()))).unwrap_or_default();
            [switch.name.to_string(), kind.into(), switch.position.to_string(), switch.activity() + &steps]
        });
        output::table(["SWITCH", "KIND", "STATE", "CHECKS"], rows)?;
        output::line("")?;
    }
    calls(&service)?;
    notes(&service)?;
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
