//! Gives users and groups a role for a team, a service or an environment, and takes it away again.

use fusebox_api::{Done, Grant, HolderKind, NewGrant, Right};
use fusebox_domain::{
    Error, Result,
    access::{grants, permissions::require_user_role},
    secret,
};
use fusebox_shared::{Name, text::Reason};
use fusebox_store as store;

use crate::{
    cluster::version::Feature,
    queries,
    registry::Registry,
    writer::{Change, WriteRequest},
};

const MAX_GRANTS: usize = 20_000;
const MAX_GROUP_BYTES: usize = 256;

/// Adds a grant, in place of any that the holder has for the same team, service and environment.
pub async fn add(request: &WriteRequest, new: NewGrant) -> Result<Grant> {
    let mut change = request.begin().await?;
    let grant = add_within(&mut change, &request.writer.registry, new).await?;
    change.commit(grant).await
}

/// Does the same as part of `change`.
pub async fn add_within(change: &mut Change, registry: &Registry, new: NewGrant) -> Result<Grant> {
    change.require(Feature::Teams).await?;
    let grant = Grant {
        id: secret::id(),
        holder_kind: new.holder_kind,
        holder: check_holder(registry, new.holder_kind, &new.holder)?,
        right: check_right(registry, &new)?,
        created_at: change.now,
    };
    let directory = registry.directory();
    let is_replaced = |other: &&Grant| {
        let with_same_role = Right {
            role: grant.right.role,
            ..other.right.clone()
        };
        (other.holder_kind, &other.holder) == (grant.holder_kind, &grant.holder)
            && with_same_role == grant.right
    };
    let reason = new.reason.as_ref();
    match directory.grants.iter().find(is_replaced) {
        Some(same) if same.right == grant.right => return Ok(same.clone()),
        Some(replaced) => {
            store::teams::remove_grant(change.access(), &replaced.id).await?;
            change.audit(grants::removal_event(replaced).because(reason));
        }
        None if directory.grants.len() >= MAX_GRANTS => {
            let detail = "Fusebox has at most 20,000 grants. Give roles to groups instead.";
            return Err(Error::conflict("too_many_grants", detail));
        }
        None => {}
    }
    store::teams::add_grant(change.access(), &grant).await?;
    change.audit(grants::addition_event(&grant).because(reason));
    Ok(grant)
}

fn check_holder(registry: &Registry, kind: HolderKind, holder: &str) -> Result<String> {
    let holder = holder.trim();
    if kind == HolderKind::User {
        return Ok(queries::users::find(registry, holder)?
            .user
            .name
            .to_string());
    }
    if !(1..=MAX_GROUP_BYTES).contains(&holder.len()) || holder.contains(char::is_control) {
        return Err(Error::invalid(
            "holder",
            "a group's name has 1 to 256 bytes, and no control characters",
        ));
    }
    Ok(holder.into())
}

fn check_right(registry: &Registry, new: &NewGrant) -> Result<Right> {
    match (&new.team, &new.service, &new.environment) {
        (Some(_), Some(_), _) => {
            return Err(Error::invalid(
                "service",
                "a grant is for a team or for a service, and not for both",
            ));
        }
        (None, None, None) => {
            let detail = "give a team, a service or an environment: a role for everything is the user's own, or comes from --oidc-role";
            return Err(Error::invalid("team", detail));
        }
        (_, Some(service), _) => require_service(registry, service)?,
        _ => {}
    }
    Ok(Right {
        role: require_user_role(new.role)?,
        team: registry.directory().optional_team(new.team.as_ref())?,
        service: new.service.clone(),
        environment: new
            .environment
            .as_ref()
            .map(|name| registry.environment(name))
            .transpose()?,
    })
}

fn require_service(registry: &Registry, name: &Name) -> Result<()> {
    let services = registry.all();
    let names = services.iter().map(|service| service.id.name.as_str());
    if names.clone().any(|known| known == name.as_str()) {
        return Ok(());
    }
    Err(Error::unknown("service", name, "Fusebox", names))
}

pub async fn remove(request: &WriteRequest, id: &str, reason: Option<&Reason>) -> Result<Done> {
    let mut change = request.begin().await?;
    let directory = request.writer.registry.directory();
    let Some(grant) = directory.grants.iter().find(|grant| grant.id == id) else {
        return Err(Error::not_found(
            "unknown_grant",
            "There is no such grant. Someone may have removed it.",
        ));
    };
    store::teams::remove_grant(change.access(), id).await?;
    change.audit(grants::removal_event(grant).because(reason));
    change.commit(Done {}).await
}
