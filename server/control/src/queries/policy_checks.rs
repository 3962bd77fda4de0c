//! Checks that a new policy version is safe beside everything else in its environment.
//!
//! It must pass lint together with the other services' policies, and it must keep the switches that
//! are engaged. An apply runs these checks, and they run again before a candidate goes further.

use fusebox_api::Finding;
use fusebox_authoring::lint::{Observations, review_either_way};
use fusebox_domain::{
    Error, ErrorKind, Result, model::service_revision::ServiceRevision, neighbours,
};
use fusebox_shared::{Name, control::ControlKind, policy::Policy, text::count};
use tokio::task::block_in_place;

use crate::registry::{Registry, ServiceHandle};

/// Returns the `findings`, or fails if any of them blocks the change. The error's text begins with
/// `consequence`.
pub fn refuse_errors(mut findings: Vec<Finding>, consequence: &str) -> Result<Vec<Finding>> {
    if !findings.iter().any(Finding::blocks) {
        return Ok(findings);
    }
    findings.retain(Finding::blocks);
    let errors = count(findings.len() as u64, "new error");
    let detail =
        format!("{consequence}, because lint finds {errors}. Fix each, or waive it with a reason.");
    let mut error = Error::new(ErrorKind::Invalid, "lint_errors", detail);
    error.findings = findings;
    Err(error)
}

/// Lints the `changed` policies with those of the services that they are connected to. `cancelled`
/// names the services whose rollouts the same change ends.
pub fn findings(
    registry: &Registry,
    environment: &Name,
    changed: &[&Policy],
    cancelled: &[Name],
    observed: &Observations,
) -> Vec<Finding> {
    if changed.is_empty() {
        return Vec::new();
    }
    let services: Vec<_> = registry
        .services(environment)
        .iter()
        .map(|service| service.current())
        .collect();
    let mut stable = Vec::new();
    let mut candidates = Vec::new();
    for current in services.iter().filter(|current| !current.is_retired()) {
        if let Some(policy) = current.stable_policy() {
            stable.push(policy);
        }
        if let Some(open) = &current.rollout {
            candidates.push(&open.candidate.written.policy);
        }
    }
    let connected = neighbours::joined_to(
        changed,
        &[stable.as_slice(), candidates.as_slice()].concat(),
    );
    stable.retain(|policy| connected.contains(policy.service.as_str()));
    candidates.retain(|policy| connected.contains(policy.service.as_str()));
    // A cancelled candidate will never run beside the changed policies.
    candidates.retain(|policy| !cancelled.contains(&policy.service));

    review_either_way(&stable, &candidates, changed, observed)
}

/// Whether agents enforce `switch` by themselves under the stable version, and would not under
/// `policy`.
pub fn stops_enforcing(current: &ServiceRevision, policy: &Policy, switch: &Name) -> bool {
    let enforces = |policy: &Policy| policy.enforced_switches().contains(switch);
    current.stable_policy().is_some_and(enforces) && !enforces(policy)
}

/// Fails if `policy` drops a switch or a route that has an override, changes such a switch's kind,
/// or stops enforcing it.
pub fn keeps_engaged_switches(current: &ServiceRevision, policy: &Policy) -> Result<()> {
    for engaged in &current.overrides {
        let target = &engaged.target;
        let stable = current.stable_policy();
        let harm = match (engaged.kind.control_kind(), policy.switches.get(target)) {
            (ControlKind::Switch, None)
                if stable.is_some_and(|stable| stable.switches.contains_key(target)) =>
            {
                "drops"
            }
            (ControlKind::Switch, Some(switch)) if engaged.kind != switch.kind.into() => {
                "changes the kind of"
            }
            (ControlKind::Switch, _) if stops_enforcing(current, policy, target) => {
                "has no route or dependency left that obeys"
            }
            (ControlKind::Breaker | ControlKind::Retries, _)
                if stable.is_some_and(|stable| stable.route(target).is_some())
                    && policy.route(target).is_none() =>
            {
                "drops the route"
            }
            _ => continue,
        };
        let detail = format!(
            "The new policy of {} {harm} {}, which {} has engaged. Release it first.",
            engaged.service, engaged.target, engaged.source.name
        );
        return Err(Error::conflict("switch_engaged", detail));
    }
    Ok(())
}

/// The result of linting a service's candidate, with what is needed to tell whether it is still
/// true.
pub struct CandidateLint {
    version: Option<u64>,
    policy_arrivals: u64,
    outcome: Result<()>,
}

/// Lints the service's candidate. Call this before taking the write lock, so that no kill switch
/// waits for lint, and pass the result to [`still_hold`].
pub fn lint_candidate(registry: &Registry, service: &ServiceHandle) -> CandidateLint {
    let environment = &service.id.environment;
    let policy_arrivals = registry.policy_arrivals(environment);
    let Some(open) = service.current().rollout.clone() else {
        return CandidateLint {
            version: None,
            policy_arrivals,
            outcome: Ok(()),
        };
    };
    let policy = &open.candidate.written.policy;
    let outcome = block_in_place(|| {
        refuse_errors(
            findings(registry, environment, &[policy], &[], &Observations::new()),
            "It cannot go further",
        )
    });
    CandidateLint {
        version: Some(open.candidate.version),
        policy_arrivals,
        outcome: outcome.map(drop),
    }
}

/// Fails unless the service's candidate still passes the checks. Other services and overrides may
/// have changed since it was stored. Lint runs again only if the `earlier` result is out of date.
pub fn still_hold(
    registry: &Registry,
    service: &ServiceHandle,
    earlier: Option<CandidateLint>,
) -> Result<()> {
    let current = service.current();
    let Some(open) = &current.rollout else {
        return Ok(());
    };
    keeps_engaged_switches(&current, &open.candidate.written.policy)?;
    if let Some(earlier) = earlier
        && earlier.version == Some(open.candidate.version)
        && earlier.policy_arrivals == registry.policy_arrivals(&service.id.environment)
    {
        return earlier.outcome;
    }
    lint_candidate(registry, service).outcome
}
