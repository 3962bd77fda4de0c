//! Adds and removes the rules that say which alerts engage which brownouts.

use std::{collections::BTreeMap, time::Instant};

use fusebox_api::{Action, AlertRule, Asset, Done, NewAlertRule};
use fusebox_domain::{Error, Result, access::permissions::Permission, audit::AuditEvent, secret};
use fusebox_shared::{
    Name,
    control::ControlKind,
    text::{Reason, quoted},
};
use fusebox_store as store;

use super::UNREADABLE_RULE;
use crate::{
    cluster::version::Feature,
    queries::{alert_rules, overrides::find_control},
    writer::WriteRequest,
};

const MAX_RULES: usize = 1000;
const MAX_LABELS: usize = 20;
const MAX_LABEL_CHARS: usize = 256;

pub async fn add_rule(
    request: &WriteRequest,
    environment: &str,
    wanted: NewAlertRule,
) -> Result<AlertRule> {
    check_labels(&wanted.labels)?;
    let mut change = request.begin().await?;
    let registry = &request.writer.registry;
    let service = registry.service(environment, &wanted.service)?;
    let environment = &service.id.environment;
    request
        .caller
        .require(Permission::ManageIntegrations, service.current().asset())?;
    if !wanted.selector.is_empty() {
        change.require(Feature::Labels).await?;
    }
    if !wanted.force {
        let live = service.fleet.lock().live_labels(Instant::now());
        live.require_match(&wanted.selector, &wanted.service)?;
    }
    find_control(&service, ControlKind::Switch, &wanted.switch)?;
    let rule = AlertRule {
        id: secret::id(),
        name: wanted.name,
        labels: wanted.labels,
        service: wanted.service,
        switch: wanted.switch,
        percent: wanted.percent,
        lasts: wanted.lasts,
        selector: wanted.selector,
        matched_at: None,
        problem: None,
    };
    if alert_rules::problem(registry, environment, &rule).is_some() {
        return Err(Error::invalid(
            "switch",
            "an alert can engage only a brownout that the policy declares",
        ));
    }

    let existing = store::rules::all(change.db(), environment).await?;
    if let Some(taken) = existing
        .names()
        .find(|name| name.eq_ignore_ascii_case(&rule.name))
    {
        let mut detail = format!("There is already a rule called {taken}.");
        if existing.unreadable.contains(taken) {
            detail = format!("{detail} {UNREADABLE_RULE} Remove it first.");
        }
        return Err(Error::conflict("name_taken", detail));
    }
    if existing.names().count() >= MAX_RULES {
        return Err(Error::conflict(
            "too_many_rules",
            "An environment has at most 1,000 alert rules.",
        ));
    }

    store::rules::add(change.db(), environment, &rule).await?;
    let event = AuditEvent::new(Action::AddRule, (), &rule).in_environment(environment);
    change.audit(event.on(&rule.name).because(wanted.reason.as_ref()));
    change.commit(rule).await
}

fn check_labels(labels: &BTreeMap<String, String>) -> Result<()> {
    if !(1..=MAX_LABELS).contains(&labels.len()) {
        return Err(Error::invalid(
            "labels",
            "a rule has 1 to 20, so that it never matches every alert",
        ));
    }
    for text in labels.keys().chain(labels.values()) {
        if !(1..=MAX_LABEL_CHARS).contains(&text.chars().count()) || text.contains(char::is_control)
        {
            let why = format!(
                "{} will not do: write 1 to 256 printable characters",
                quoted(text)
            );
            return Err(Error::invalid("labels", why));
        }
    }
    // These are what is left of `!=`, `=~` and `==` when a matcher is split at its first `=`.
    for (name, value) in labels {
        if name.ends_with('!') || value.starts_with(['~', '=']) {
            let why = format!(
                "{} can only be matched exactly: write name=value",
                quoted(name)
            );
            return Err(Error::invalid("labels", why));
        }
    }
    Ok(())
}

/// Removes a rule, even one that this server cannot read.
pub async fn remove_rule(
    request: &WriteRequest,
    environment: &str,
    name: &str,
    reason: Option<&Reason>,
) -> Result<Done> {
    let mut change = request.begin().await?;
    let environment = request.writer.registry.environment(environment)?;
    let existing = store::rules::all(change.db(), &environment).await?;
    let Some(name) = existing.names().find(|known| known.as_str() == name) else {
        return Err(Error::unknown(
            "rule",
            name,
            &environment,
            existing.names().map(Name::as_str),
        ));
    };
    let rule = existing.readable.iter().find(|rule| rule.name == *name);
    let service = rule.map(|rule| rule.service.as_str());
    let team = service.and_then(|service| request.writer.registry.team_of(&environment, service));
    let asset = Asset {
        environment: &environment,
        team: team.as_deref(),
        service,
    };
    request
        .caller
        .require(Permission::ManageIntegrations, asset)?;
    store::rules::remove(change.db(), &environment, name).await?;
    change.audit(
        AuditEvent::new(Action::RemoveRule, rule, ())
            .in_environment(&environment)
            .on(name)
            .because(reason),
    );
    change.commit(Done {}).await
}
