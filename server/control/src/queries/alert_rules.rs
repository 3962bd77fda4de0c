//! Lists alert rules, and says which of them can no longer act.

use fusebox_api::{AlertRule, Page};
use fusebox_domain::{Result, overrides::guards};
use fusebox_shared::{Name, audience::Audience, switch::SwitchKind};
use fusebox_store::{self as store, Store};

use crate::{paging::Paging, registry::Registry};

pub async fn list(
    store: &Store,
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<AlertRule>> {
    let environment = registry.environment(environment)?;
    let mut rules = store::rules::all(&mut *store.reader().await?, &environment)
        .await?
        .readable;
    for rule in &mut rules {
        rule.problem = problem(registry, &environment, rule)
            .or_else(|| guard_problem(registry, &environment, rule));
    }
    paging.of(rules, |rule| rule.name.to_string())
}

/// Says why the rule cannot act, if it cannot. A later policy may have dropped its brownout, or
/// turned it into a kill switch, which no alert may engage.
pub fn problem(registry: &Registry, environment: &Name, rule: &AlertRule) -> Option<String> {
    if let Some(service) = registry.find(environment, &rule.service)
        && let Some(switch) = service.current().declared(&rule.switch)
        && switch.kind == SwitchKind::Brownout
    {
        return None;
    }
    Some(format!(
        "The policy of {} declares no brownout called {}.",
        rule.service, rule.switch
    ))
}

/// Says which guard would refuse the rule's brownout now, if any would.
fn guard_problem(registry: &Registry, environment: &Name, rule: &AlertRule) -> Option<String> {
    let current = registry.find(environment, &rule.service)?.current();
    let audience = Audience::from(rule.selector.clone());
    let breach = guards::breach_by(&current, &current, &rule.switch, &audience)?;
    Some(breach.sentence(&rule.service))
}
