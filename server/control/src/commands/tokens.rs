//! Creates and revokes tokens.

use std::collections::BTreeSet;

use fusebox_api::{Action, CreatedToken, NewToken, Role, Token};
use fusebox_domain::{
    Error, Result,
    access::{Directory, people},
    audit::AuditEvent,
    secret,
};
use fusebox_shared::text::Reason;
use fusebox_store as store;

use crate::{
    auth::Caller,
    cluster::version::Feature,
    writer::{Change, WriteRequest, Writer},
};

/// Every token begins with this, so that secret scanners can recognise one.
const PREFIX: &str = "fusebox_";
const SECRET_BYTES: usize = 24;
const MAX_TEAMS: usize = 100;

/// Makes a token, or registers again one that the store has lost.
pub async fn create(
    request: &WriteRequest,
    caller: &Caller,
    new: NewToken,
) -> Result<CreatedToken> {
    if !caller.reaches(new.environment.as_ref()) {
        let environment = caller.environment.as_deref().unwrap_or_default();
        return Err(Error::forbidden(format!(
            "The token {} is only for {environment}, so it can only make tokens that are limited to {environment}.",
            caller.source.name
        )));
    }
    let mut change = request.begin().await?;
    let created = add(&request.writer, &mut change, new).await?;
    change.commit(created).await
}

/// Adds a token as part of `change`.
pub async fn add(writer: &Writer, change: &mut Change, new: NewToken) -> Result<CreatedToken> {
    if let Some(environment) = &new.environment {
        writer.registry.environment(environment)?;
        if !new.role.is_token_only() {
            change.require(Feature::EnvironmentTokens).await?;
        }
    } else if new.role.is_token_only() {
        return Err(Error::invalid(
            "environment",
            format!("an {} token needs an environment", new.role),
        ));
    }
    if new.teams.len() > MAX_TEAMS {
        return Err(Error::invalid("teams", "a token is for at most 100 teams"));
    }
    if !new.teams.is_empty() || (new.service.is_some() && new.role != Role::Agent) {
        change.require(Feature::Teams).await?;
    }

    let directory = writer.registry.directory();
    let teams = new.teams.iter().map(|team| directory.team(team));
    let teams = teams.collect::<Result<BTreeSet<_>>>()?;
    let secret = match &new.secret {
        Some(lost) => check_lost_secret(&directory, lost)?,
        None => format!("{PREFIX}{}", secret::generate()),
    };
    let id = secret::id();
    let name = match new.name {
        Some(name) => name,
        None => format!("{}-{}", new.role, &id[..6])
            .parse()
            .map_err(Error::internal)?,
    };
    people::refuse_if_built_in(&name)?;
    if directory
        .tokens
        .values()
        .any(|token| token.revoked_at.is_none() && token.name == name)
    {
        return Err(Error::conflict(
            "name_taken",
            format!("A token in force is already called {name}."),
        ));
    }
    let token = Token {
        id,
        name,
        role: new.role.into(),
        environment: new.environment,
        service: new.service,
        teams: teams.into_iter().collect(),
        created_by: change.source.name.clone(),
        created_at: change.now,
        revoked_at: None,
    };
    store::access::add_token(change.access(), &secret::hash(&secret), &token).await?;
    change.audit(
        AuditEvent::new(Action::CreateToken, (), &token)
            .on(&token.name)
            .because(new.reason.as_ref()),
    );
    Ok(CreatedToken { token, secret })
}

/// Returns the secret of a lost token, trimmed. It must have the form of a generated one, so that
/// nobody can choose a weak secret by mistake.
fn check_lost_secret(directory: &Directory, lost: &str) -> Result<String> {
    let secret = lost.trim_start_matches('\u{feff}').trim();
    let bytes = secret
        .strip_prefix(PREFIX)
        .and_then(|digits| hex::decode(digits).ok());
    if bytes.is_none_or(|bytes| bytes.len() != SECRET_BYTES) {
        return Err(Error::invalid(
            "secret",
            format!("a token is {PREFIX} and 48 hexadecimal digits"),
        ));
    }
    if let Some(known) = directory.tokens.get(&secret::hash(secret)) {
        let state = if known.revoked_at.is_some() {
            "was revoked"
        } else {
            "is in force"
        };
        let detail = format!(
            "The store has this token: it is {}, which {state}.",
            known.name
        );
        return Err(Error::conflict("token_known", detail));
    }
    Ok(secret.into())
}

/// Revokes a token. Revoking one a second time changes nothing.
pub async fn revoke(
    request: &WriteRequest,
    caller: &Caller,
    id_or_name: &str,
    reason: Option<&Reason>,
) -> Result<Token> {
    let mut change = request.begin().await?;
    let directory = request.writer.registry.directory();
    let before = find(&directory, caller, id_or_name)?;
    if before.revoked_at.is_some() {
        return change.commit(before.clone()).await;
    }
    let now = change.now;
    let token = Token {
        revoked_at: Some(now),
        ..before.clone()
    };
    store::access::revoke_token(change.access(), &token.id, now).await?;
    change.audit(
        AuditEvent::new(Action::RevokeToken, before, &token)
            .on(&token.name)
            .because(reason),
    );
    change.commit(token).await
}

/// Finds a token that the caller may see. A name matches only a token that is in force, because
/// names can be used again after a revocation.
fn find<'a>(directory: &'a Directory, caller: &Caller, id_or_name: &str) -> Result<&'a Token> {
    let mut tokens: Vec<_> = directory.tokens.values().collect();
    tokens.retain(|token| caller.reaches(token.environment.as_ref()));
    if let Some(token) = tokens.iter().find(|token| token.id == id_or_name) {
        return Ok(token);
    }
    tokens.retain(|token| token.revoked_at.is_none());
    if let Some(token) = tokens
        .iter()
        .find(|token| token.name.as_str() == id_or_name)
    {
        return Ok(token);
    }
    Err(Error::unknown(
        "token",
        id_or_name,
        "Fusebox",
        tokens.iter().map(|token| token.name.as_str()),
    ))
}
