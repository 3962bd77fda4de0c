//! What a new version must pass: lint across the environment, and the switches that are engaged.

use fusebox_api::Finding;
use fusebox_authoring::lint::{Observations, review_either_way};
use fusebox_domain::{Error, ErrorKind, Result, model::current::Current, neighbours};
use fusebox_shared::{Name, lever::Lever, policy::Policy, text::count};
use tokio::task::block_in_place;

use crate::registry::{Live, Registry};

/// The findings, unless some block. `outcome` begins the refusal.
pub fn lint(
    registry: &Registry,
    environment: &Name,
    changed: &[&Policy],
    cancelled: &[Name],
    observed: &Observations,
    outcome: &str,
) -> Result<Vec<Finding>> {
    if changed.is_empty() {
        return Ok(Vec::new());
    }
    let services: Vec<_> = registry.services(environment).iter().map(|live| live.current()).collect();
    let mut stable = Vec::from_iter(services.iter().filter_map(|current| current.rules()));
    let mut candidates =
        Vec::from_iter(services.iter().flat_map(|it| &it.rollout).map(|it| &it.candidate.written.policy));
    let joined = neighbours::joined_to(changed, &[stable.as_slice(), candidates.as_slice()].concat());
    stable.retain(|policy| joined.contains(policy.service.as_str()));
    candidates.retain(|policy| joined.contains(policy.service.as_str()));
    // The same change ends these services' rollouts, so their candidates will never meet it.
    candidates.retain(|policy| !cancelled.contains(&policy.service));
    let mut findings = review_either_way(&stable, &candidates, changed, observed);
    if !findings.iter().any(Finding::blocks) {
        return Ok(findings);
    }
    findings.retain(Finding::blocks);
    let errors = count(findings.len() as u64, "new error");
    let detail = format!("{outcome}, because lint finds {errors}. Mend each, or waive it with a reason.");
    let mut error = Error::new(ErrorKind::Invalid, "lint_errors", detail);
    error.findings = findings;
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

/// What lint said of a service's candidate, at a moment before the turn to write.
pub struct CandidateLint {
    version: Option<u64>,
    policy_arrivals: u64,
    outcome: Result<()>,
}

/// Call this before beginning the change, so that no kill switch waits for lint.
pub fn lint_candidate(registry: &Registry, live: &Live) -> CandidateLint {
    let environment = &live.id.environment;
    let policy_arrivals = registry.policy_arrivals(environment);
    let Some(open) = live.current().rollout.clone() else {
        return CandidateLint { version: None, policy_arrivals, outcome: Ok(()) };
    };
    let policy = &open.candidate.written.policy;
    let outcome = block_in_place(|| {
        lint(registry, environment, &[policy], &[], &Observations::new(), "It cannot go further")
    });
    CandidateLint { version: Some(open.candidate.version), policy_arrivals, outcome: outcome.map(drop) }
}

/// Before a candidate goes any further: other services and overrides may have changed since it was stored. Lint runs
/// again only if a policy has arrived since the `earlier` one.
pub fn still_hold(registry: &Registry, live: &Live, earlier: Option<CandidateLint>) -> Result<()> {
    let current = live.current();
    let Some(open) = &current.rollout else { return Ok(()) };
    switches(&current, &open.candidate.written.policy)?;
    let is_up_to_date = |lint: &CandidateLint| {
        lint.version == Some(open.candidate.version)
            && lint.policy_arrivals == registry.policy_arrivals(&live.id.environment)
    };
    earlier.filter(is_up_to_date).unwrap_or_else(|| lint_candidate(registry, live)).outcome
}
