//! Adds, changes and deletes environments, which are isolated sets of services.

use fusebox_api::{Action, Done, Environment, EnvironmentChange, NewEnvironment};
use fusebox_domain::{Error, Result, audit::AuditEvent};
use fusebox_shared::{Name, text::Reason};
use fusebox_store as store;

use crate::{registry::Registry, writer::WriteRequest};

pub async fn create(request: &WriteRequest, new: NewEnvironment) -> Result<Environment> {
    let mut change = request.begin().await?;
    let environments = request.writer.registry.environments();
    if let Some(taken) = environments
        .iter()
        .find(|other| other.name.eq_ignore_ascii_case(&new.name))
    {
        let detail = format!("There is already an environment called {}.", taken.name);
        return Err(Error::conflict("name_taken", detail));
    }
    let created = Environment {
        name: new.name,
        created_at: change.now,
        services: 0,
        needs_approval: false,
    };
    store::environments::add(change.environments(), &created.name, created.created_at).await?;
    let event =
        AuditEvent::new(Action::CreateEnvironment, (), &created).because(new.reason.as_ref());
    change.audit(event.in_environment(&created.name));
    change.commit(created).await
}

pub async fn update(
    request: &WriteRequest,
    name: &str,
    wanted: EnvironmentChange,
) -> Result<Environment> {
    let EnvironmentChange {
        needs_approval,
        reason,
    } = wanted;
    let mut change = request.begin().await?;
    let before = request.writer.registry.described(name)?;
    let after = Environment {
        needs_approval,
        ..before.clone()
    };
    if after != before {
        store::environments::set_needs_approval(change.environments(), &after.name, needs_approval)
            .await?;
        let event =
            AuditEvent::new(Action::ChangeEnvironment, &before, &after).because(reason.as_ref());
        change.audit(event.in_environment(&before.name));
    }
    change.commit(after).await
}

pub async fn delete(request: &WriteRequest, name: &str, reason: Option<&Reason>) -> Result<Done> {
    let registry = &request.writer.registry;
    let mut change = request.begin().await?;
    let name = registry.environment(name)?;
    if let Some(obstacle) = obstacle_to_deleting(registry, &name) {
        return Err(Error::conflict(
            "environment_in_use",
            format!("{name} cannot be deleted: {obstacle}."),
        ));
    }
    let before = registry.described(&name)?;
    store::environments::remove(change.environments(), &name).await?;
    change.audit(
        AuditEvent::new(Action::DeleteEnvironment, before, ())
            .because(reason)
            .in_environment(&name),
    );
    change.commit(Done {}).await
}

fn obstacle_to_deleting(registry: &Registry, name: &Name) -> Option<String> {
    if *name == Name::production() {
        return Some("it always exists".into());
    }
    if !registry.services(name).is_empty() {
        return Some("it holds the history of its services".into());
    }
    for token in registry.directory().tokens.values() {
        if token.revoked_at.is_none() && token.environment.as_ref() == Some(name) {
            return Some(format!("revoke its token {} first", token.name));
        }
    }
    for grant in &registry.directory().grants {
        if grant.right.environment.as_ref() == Some(name) {
            return Some(format!(
                "remove the grant to {} first",
                grant.holder_in_words()
            ));
        }
    }
    None
}
