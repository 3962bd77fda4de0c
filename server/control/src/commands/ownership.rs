//! Decides whether a caller may give a service a new policy, which may also move it to another team.

use fusebox_api::Asset;
use fusebox_domain::{
    Error, Result,
    access::{Directory, permissions::Permission},
    model::service_revision::ServiceRevision,
};
use fusebox_shared::{Name, policy::Policy};

use crate::{auth::Caller, registry::Registry};

/// Fails if the policy names a team that does not exist.
pub fn require_known_team(directory: &Directory, policy: &Policy) -> Result<()> {
    directory
        .optional_team(policy.team.as_ref())
        .map(drop)
        .map_err(|unknown| {
            let detail = format!(
                "Nothing was stored, because of the policy of {}. {unknown}",
                policy.service
            );
            Error::not_found(&unknown.code, detail)
        })
}

/// Fails unless the caller is an editor of the service and, if it changes hands, of both teams.
///
/// A service that has no policy yet goes to the first team that gives it one, unless it has an
/// override or another team owns it in another environment.
pub fn require_editor(
    registry: &Registry,
    caller: &Caller,
    current: &ServiceRevision,
    policy: &Policy,
) -> Result<()> {
    let require = |asset| caller.require(Permission::EditPolicies, asset);
    if policy.team == current.team {
        return require(current.asset());
    }
    let environment = &current.id.environment;
    let is_in_use = current.latest().is_some() || !current.overrides.is_empty();
    let may_give = match &current.team {
        Some(team) => require(Asset::of_team(environment, Some(team))),
        None if is_in_use => require(current.asset()),
        None => match team_elsewhere(registry, &current.id.name) {
            Some(team) => caller.require(
                Permission::EditPolicies,
                Asset::of_team(environment, Some(&team)),
            ),
            None => Ok(()),
        },
    };
    let may_take = require(Asset::of_team(environment, policy.team.as_ref()));
    may_give.and(may_take).map_err(|refusal| {
        let team = describe_team(policy);
        Error::forbidden(format!(
            "The new policy gives {} to {team}. {refusal}",
            policy.service
        ))
    })
}

fn team_elsewhere(registry: &Registry, service: &str) -> Option<Name> {
    let environments = registry.environments();
    environments
        .iter()
        .find_map(|environment| registry.team_of(&environment.name, service))
}

/// Returns a warning if the policy takes the service away from its team.
pub fn moving_warning(current: &ServiceRevision, policy: &Policy) -> Option<String> {
    let owner = current
        .team
        .as_ref()
        .filter(|_| policy.team != current.team)?;
    Some(format!(
        "This moves {} from team {owner} to {}. Agents whose token is only for team {owner} will then be refused.",
        policy.service,
        describe_team(policy)
    ))
}

fn describe_team(policy: &Policy) -> String {
    policy
        .team
        .as_ref()
        .map_or("no team".into(), |team| format!("team {team}"))
}
