//! What a new version must pass: lint across the environment, and the switches that are engaged.

use axum::http::StatusCode;
use fusebox_shared::{
    Name,
    api::Finding,
    lever::Lever,
    lint::{Observations, review_either_way},
    policy::Policy,
    text::count,
};

use super::neighbours;
use crate::{
    app::App,
    http::{Error, Result},
    services::{Current, Live},
};

/// The findings, unless some block. `outcome` begins the refusal.
pub fn lint(
    app: &App,
    environment: &Name,
    changed: &[&Policy],
    observed: &Observations,
    outcome: &str,
) -> Result<Vec<Finding>> {
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let services: Vec<_> = app.registry.services(environment).iter().map(|live| live.current()).collect();
    let mut stable = Vec::from_iter(services.iter().filter_map(|current| current.rules()));
    let mut candidates =
        Vec::from_iter(services.iter().flat_map(|it| &it.rollout).map(|it| &it.candidate.written.policy));
    let joined = neighbours::joined_to(changed, &[stable.as_slice(), candidates.as_slice()].concat());
    stable.retain(|policy| joined.contains(policy.service.as_str()));
    candidates.retain(|policy| joined.contains(policy.service.as_str()));
    let mut findings = review_either_way(&stable, &candidates, changed, observed);
    if !findings.iter().any(Finding::blocks) {
        return Ok(findings);
    }
    findings.retain(Finding::blocks);
    let errors = count(findings.len() as u64, "new error");
    let detail = format!("{outcome}, because lint finds {errors}. Mend each, or waive it with a reason.");
    let mut error = Error::new(StatusCode::UNPROCESSABLE_ENTITY, "lint_errors", detail);
    error.problem.findings = findings;
    Err(error)
}

pub fn switches(current: &Current, policy: &Policy) -> Result<()> {
    for held in current.overrides.iter().filter(|held| held.kind.lever() == Lever::Switch) {
        let is_declared = current.rules().is_some_and(|stable| stable.switches.contains_key(&held.target));
        let harm = match policy.switches.get(&held.target) {
            None if is_declared => "drops",
            Some(switch) if held.kind != switch.kind.into() => "changes the kind of",
            _ => continue,
        };
        let (service, switch, owner) = (&held.service, &held.target, &held.source.name);
        let detail = format!(
            "The new policy of {service} {harm} {switch}, which {owner} has engaged. Release it first."
        );
        return Err(Error::conflict("switch_engaged", detail));
    }
    Ok(())
}

/// Before a candidate goes any further: other services and overrides may have changed since it was stored.
pub fn still_hold(app: &App, live: &Live) -> Result<()> {
    let current = live.current();
    let Some(open) = &current.rollout else { return Ok(()) };
    let policy = &open.candidate.written.policy;
    switches(&current, policy)?;
    lint(app, &live.id.environment, &[policy], &Observations::new(), "It cannot go further").map(drop)
}
