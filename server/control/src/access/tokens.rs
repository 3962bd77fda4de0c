//! Managing tokens.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Action, CreatedToken, NewToken, Page, Role, Token, Why};
use fusebox_domain::{Error, Result, access::people, audit::Deed, secret};
use fusebox_store as store;

use crate::{
    app::App,
    auth::caller::Caller,
    cluster::{version, version::Feature},
    http::{Json, Query, Segments, Writer},
    paging::Paging,
    writer::change::Change,
};

/// Lets secret scanners know a token when they see one.
const PREFIX: &str = "fusebox_";

/// Tokens, those in force first.
///
/// A token that is limited to one environment sees only the tokens of that environment.
#[utoipa::path(get, path = "/api/v1/tokens", params(Paging), responses((status = 200, body = Page<Token>)))]
pub async fn list_tokens(
    State(app): State<Arc<App>>,
    caller: Caller,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Token>>> {
    let order =
        |token: &Token| format!("{} {} {}", u8::from(token.revoked_at.is_some()), token.name, token.id);
    let directory = app.registry.directory();
    let visible = directory.tokens.values().filter(|token| caller.reaches(token.environment.as_ref()));
    paging.of(visible.cloned(), order).map(Json)
}

/// Makes a token, or registers a lost one again. Only this answer has its secret.
#[utoipa::path(post, path = "/api/v1/tokens", responses((status = 200, body = CreatedToken)))]
pub async fn create_token(writer: Writer, Json(new): Json<NewToken>) -> Result<Json<CreatedToken>> {
    if !writer.caller.reaches(new.environment.as_ref()) {
        let environment = writer.caller.environment.as_deref().unwrap_or_default();
        return Err(Error::forbidden(format!(
            "The token {} is only for {environment}, so it can only make tokens that are limited to {environment}.",
            writer.caller.source.name
        )));
    }
    let mut change = writer.begin().await?;
    let created = add(&writer.app, &mut change, new).await?;
    change.commit(created).await.map(Json)
}

/// Takes only what has the form of our tokens, so that nobody can choose a weak one by mistake.
fn found(app: &App, lost: &str) -> Result<String> {
    let secret = lost.trim_start_matches('\u{feff}').trim();
    if secret
        .strip_prefix(PREFIX)
        .and_then(|digits| hex::decode(digits).ok())
        .is_none_or(|bytes| bytes.len() != 24)
    {
        return Err(Error::invalid("secret", format!("a token is {PREFIX} and 48 hexadecimal digits")));
    }
    match app.registry.directory().tokens.get(&secret::hash(secret)) {
        None => Ok(secret.into()),
        Some(known) => {
            let state = if known.revoked_at.is_some() { "was revoked" } else { "is in force" };
            Err(Error::conflict(
                "token_known",
                format!("The store has this token: it is {}, which {state}.", known.name),
            ))
        }
    }
}

pub async fn add(app: &App, change: &mut Change, new: NewToken) -> Result<CreatedToken> {
    if let Some(environment) = &new.environment {
        app.registry.environment(environment)?;
        if !new.role.is_narrow() {
            version::require(change.db(), &app.cluster, Feature::EnvironmentTokens).await?;
        }
    } else if new.role.is_narrow() {
        return Err(Error::invalid("environment", format!("an {} token needs an environment", new.role)));
    }
    if new.service.is_some() && new.role != Role::Agent {
        return Err(Error::invalid(
            "service",
            "only a token with the role agent can be limited to a service",
        ));
    }
    let secret =
        new.secret.map_or_else(|| Ok(format!("{PREFIX}{}", secret::generate())), |lost| found(app, &lost))?;
    let id = secret::id();
    let name =
        new.name.map_or_else(|| format!("{}-{}", new.role, &id[..6]).parse(), Ok).map_err(Error::internal)?;
    people::refuse_if_built_in(&name)?;
    if app.registry.directory().tokens.values().any(|token| token.revoked_at.is_none() && token.name == name)
    {
        return Err(Error::conflict("name_taken", format!("A token in force is already called {name}.")));
    }
    let token = Token {
        id,
        name,
        role: new.role.into(),
        environment: new.environment,
        service: new.service,
        created_by: change.source.name.clone(),
        created_at: change.now,
        revoked_at: None,
    };
    store::access::add_token(change.access(), &secret::hash(&secret), &token).await?;
    change.audit(Deed::new(Action::CreateToken, (), &token).on(&token.name).because(new.reason.as_ref()));
    Ok(CreatedToken { token, secret })
}

/// Revokes a token, given by id or by name, and ends its streams.
#[utoipa::path(post, path = "/api/v1/tokens/{token}/revoke", responses((status = 200, body = Token)))]
pub async fn revoke_token(writer: Writer, path: Segments, Json(why): Json<Why>) -> Result<Json<Token>> {
    let mut change = writer.begin().await?;
    let (directory, wanted) = (writer.app.registry.directory(), path.get("token"));
    let visible =
        || directory.tokens.values().filter(|token| writer.caller.reaches(token.environment.as_ref()));
    let in_force = || visible().filter(|token| token.revoked_at.is_none());
    let by_id = visible().find(|token| token.id == wanted);
    let before = by_id.or_else(|| in_force().find(|token| token.name.as_str() == wanted));
    let before = before.ok_or_else(|| {
        Error::unknown("token", wanted, "Fusebox", in_force().map(|token| token.name.as_str()))
    })?;
    let token = Token { revoked_at: before.revoked_at.or(Some(change.now)), ..before.clone() };
    if token != *before {
        let now = change.now;
        store::access::revoke_token(change.access(), &token.id, now).await?;
        change.audit(
            Deed::new(Action::RevokeToken, before, &token).on(&token.name).because(why.reason.as_ref()),
        );
    }
    change.commit(token).await.map(Json)
}
