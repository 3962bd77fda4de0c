//! Creates and deletes teams. Their members are [grants](super::grants), and their services are those
//! whose policies name them.

use fusebox_api::{Action, Done, NewTeam, Team};
use fusebox_domain::{Error, Result, access::grants, audit::AuditEvent};
use fusebox_shared::{Name, text::Reason};
use fusebox_store as store;

use crate::{
    cluster::version::Feature,
    registry::Registry,
    writer::{Change, WriteRequest},
};

const MAX_TEAMS: usize = 1000;

pub async fn create(request: &WriteRequest, new: NewTeam) -> Result<Team> {
    let mut change = request.begin().await?;
    let team = add(&mut change, new).await?;
    change.commit(team).await
}

/// Adds a team as part of `change`.
pub async fn add(change: &mut Change, new: NewTeam) -> Result<Team> {
    change.require(Feature::Teams).await?;
    let name = new.name.to_lowercase();
    let directory = change.writer().registry.directory();
    if directory.teams.contains_key(&name) {
        let detail = format!("There is already a team called {name}.");
        return Err(Error::conflict("name_taken", detail));
    }
    if directory.teams.len() >= MAX_TEAMS {
        return Err(Error::conflict(
            "too_many_teams",
            "Fusebox has at most 1,000 teams.",
        ));
    }
    let team = Team {
        name,
        created_at: change.now,
        services: 0,
    };
    store::teams::add(change.access(), &team.name, team.created_at).await?;
    let event = AuditEvent::new(Action::CreateTeam, (), &team);
    change.audit(event.on(&team.name).because(new.reason.as_ref()));
    Ok(team)
}

/// Deletes a team that nothing belongs to. Its members lose the roles that they held for it.
pub async fn delete(request: &WriteRequest, name: &str, reason: Option<&Reason>) -> Result<Done> {
    let registry = &request.writer.registry;
    let mut change = request.begin().await?;
    let directory = registry.directory();
    let name = directory.team(name)?;
    if let Some(obstacle) = obstacle_to_deleting(&mut change, registry, &name).await? {
        let detail = format!("Team {name} cannot be deleted: {obstacle} first.");
        return Err(Error::conflict("team_in_use", detail));
    }
    store::teams::remove(change.access(), &name).await?;
    for grant in &directory.grants {
        if grant.right.team.as_ref() == Some(&name) {
            change.audit(grants::removal_event(grant).because(reason));
        }
    }
    change.audit(
        AuditEvent::new(Action::DeleteTeam, (), ())
            .on(&name)
            .because(reason),
    );
    change.commit(Done {}).await
}

async fn obstacle_to_deleting(
    change: &mut Change,
    registry: &Registry,
    team: &Name,
) -> Result<Option<String>> {
    for service in registry.all() {
        let current = service.current();
        let candidate = current
            .rollout
            .as_ref()
            .and_then(|open| open.candidate.written.policy.team.as_ref());
        if !current.is_retired() && (current.team.as_ref() == Some(team) || candidate == Some(team))
        {
            let id = &service.id;
            return Ok(Some(format!(
                "move {} in {} to another team",
                id.name, id.environment
            )));
        }
    }
    for token in registry.directory().tokens.values() {
        if token.revoked_at.is_none() && token.teams.contains(team) {
            return Ok(Some(format!("revoke its token {}", token.name)));
        }
    }
    for environment in registry.environments() {
        for webhook in store::outbox::webhooks(change.db(), &environment.name).await? {
            if webhook.destination.team.as_ref() == Some(team) {
                let name = &webhook.destination.name;
                return Ok(Some(format!(
                    "remove its destination {name} in {}",
                    environment.name
                )));
            }
        }
    }
    Ok(None)
}
