//! Environments: isolated sets of services.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Action, Done, Environment, EnvironmentChange, NewEnvironment, Page, Why};
use fusebox_domain::{Error, Result, audit::Deed};
use fusebox_shared::Name;
use fusebox_store as store;

use crate::{
    app::App,
    auth::caller::Caller,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
};

/// Environments, by name.
///
/// A token that is limited to one environment sees only that one.
#[utoipa::path(get, path = "/api/v1/envs", params(Paging), responses((status = 200, body = Page<Environment>)))]
pub async fn list_environments(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Environment>>> {
    let mut environments = app.registry.environments();
    environments.retain(|environment| caller.reaches(Some(&environment.name)));
    paging.of(environments, |environment| environment.name.to_string()).map(Json)
}

/// Adds an environment.
#[utoipa::path(post, path = "/api/v1/envs", responses((status = 200, body = Environment)))]
pub async fn create_environment(
    writer: Writer,
    Json(new): Json<NewEnvironment>,
) -> Result<Json<Environment>> {
    let mut change = writer.begin().await?;
    let taken = writer
        .app
        .registry
        .environments()
        .into_iter()
        .find(|other| other.name.eq_ignore_ascii_case(&new.name));
    if let Some(taken) = taken {
        return Err(Error::conflict(
            "name_taken",
            format!("There is already an environment called {}.", taken.name),
        ));
    }
    let created = Environment { name: new.name, created_at: change.now, services: 0, needs_approval: false };
    store::environments::add(change.environments(), &created.name, created.created_at).await?;
    let deed = Deed::new(Action::CreateEnvironment, (), &created).because(new.reason.as_ref());
    change.audit(deed.in_environment(&created.name));
    change.commit(created).await.map(Json)
}

/// Sets whether policy changes in an environment wait for a second person's approval.
#[utoipa::path(patch, path = "/api/v1/envs/{env}", responses((status = 200, body = Environment)))]
pub async fn change_environment(
    writer: Writer,
    path: Segments,
    Json(EnvironmentChange { needs_approval, reason }): Json<EnvironmentChange>,
) -> Result<Json<Environment>> {
    let mut change = writer.begin().await?;
    let before = writer.app.registry.described(path.get("env"))?;
    let after = Environment { needs_approval, ..before.clone() };
    if after != before {
        store::environments::set_needs_approval(change.environments(), &after.name, needs_approval).await?;
        let deed = Deed::new(Action::ChangeEnvironment, &before, &after).because(reason.as_ref());
        change.audit(deed.in_environment(&before.name));
    }
    change.commit(after).await.map(Json)
}

/// Deletes an environment that has never had a service and has no tokens.
#[utoipa::path(delete, path = "/api/v1/envs/{env}", responses((status = 200, body = Done)))]
pub async fn delete_environment(writer: Writer, path: Segments, Json(why): Json<Why>) -> Result<Json<Done>> {
    let mut change = writer.begin().await?;
    let name = writer.app.registry.environment(path.get("env"))?;
    let directory = writer.app.registry.directory();
    let mut tokens = directory.tokens.values().filter(|token| token.revoked_at.is_none());
    let obstacle = if name == Name::production() {
        Some("it always exists".into())
    } else if !writer.app.registry.services(&name).is_empty() {
        Some("it holds the history of its services".into())
    } else {
        let token = tokens.find(|token| token.environment.as_ref() == Some(&name));
        token.map(|token| format!("revoke its token {} first", token.name))
    };
    if let Some(obstacle) = obstacle {
        return Err(Error::conflict("environment_in_use", format!("{name} cannot be deleted: {obstacle}.")));
    }
    let before = writer.app.registry.described(&name)?;
    store::environments::remove(change.environments(), &name).await?;
    let deed = Deed::new(Action::DeleteEnvironment, before, ()).because(why.reason.as_ref());
    change.audit(deed.in_environment(&name));
    change.commit(Done {}).await.map(Json)
}
