//! Stores users, sessions and tokens, and loads them all for authentication.

use fusebox_api::{StoredRole, Token, User};
use fusebox_domain::access::{Account, Directory, UserSession};
use fusebox_shared::{Name, Time};
use sqlx::query;

use crate::{Connection, Result, codec::RowExt};

pub async fn directory(db: &mut Connection) -> Result<Directory> {
    let mut directory = users_and_tokens(db).await?;
    directory.unreviewed = crate::reviews::all(db).await?;
    crate::teams::add_to(db, &mut directory).await?;
    Ok(directory)
}

/// Loads the part of the directory that a database of any release has.
pub(super) async fn users_and_tokens(db: &mut Connection) -> Result<Directory> {
    let mut directory = Directory::default();
    if let Some(row) = query("SELECT at FROM audit ORDER BY id DESC LIMIT 1")
        .fetch_optional(&mut *db)
        .await?
    {
        directory.as_of = row.time("at")?;
    }
    for row in query("SELECT * FROM users").fetch_all(&mut *db).await? {
        let identity = row.text("identity")?;
        let user = User {
            single_sign_on: identity.is_some(),
            name: row.parsed("name")?,
            role: StoredRole(row.parsed("role")?),
            disabled: row.flag("disabled")?,
            created_at: row.time("created_at")?,
        };
        directory.users.insert(
            user.name.clone(),
            Account {
                user,
                password_hash: row.parsed("password_hash")?,
                identity,
            },
        );
    }
    for row in query("SELECT * FROM sessions").fetch_all(&mut *db).await? {
        let session = UserSession {
            user: row.parsed("user_name")?,
            expires_at: row.time("expires_at")?,
        };
        directory
            .sessions
            .insert(row.parsed("secret_hash")?, session);
    }
    for row in query("SELECT * FROM tokens").fetch_all(db).await? {
        let token = Token {
            id: row.parsed("id")?,
            name: row.parsed("name")?,
            role: StoredRole(row.parsed("role")?),
            environment: row.optional("environment")?,
            service: row.optional("service")?,
            teams: Vec::new(),
            created_by: row.parsed("created_by")?,
            created_at: row.time("created_at")?,
            revoked_at: row.integer("revoked_at")?.map(Time),
        };
        directory.tokens.insert(row.parsed("secret_hash")?, token);
    }
    Ok(directory)
}

pub async fn save_account(
    db: &mut Connection,
    Account {
        user,
        password_hash,
        identity,
    }: &Account,
) -> Result<()> {
    query(
        "INSERT INTO users (name, role, password_hash, disabled, created_at, identity) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (name) DO UPDATE SET role = $2, password_hash = $3, disabled = $4",
    )
    .bind(user.name.as_str())
    .bind(user.role.as_str())
    .bind(password_hash.as_str())
    .bind(i64::from(user.disabled))
    .bind(user.created_at.0)
    .bind(identity.as_deref())
    .execute(db)
    .await
    ?;
    Ok(())
}

/// Adds a session, and deletes those that have expired.
pub async fn add_session(
    db: &mut Connection,
    secret_hash: &str,
    session: &UserSession,
    now: Time,
) -> Result<()> {
    query("DELETE FROM sessions WHERE expires_at <= $1")
        .bind(now.0)
        .execute(&mut *db)
        .await?;
    query("INSERT INTO sessions (secret_hash, user_name, expires_at) VALUES ($1, $2, $3)")
        .bind(secret_hash)
        .bind(session.user.as_str())
        .bind(session.expires_at.0)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn end_session(db: &mut Connection, secret_hash: &str) -> Result<()> {
    query("DELETE FROM sessions WHERE secret_hash = $1")
        .bind(secret_hash)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn end_other_sessions(db: &mut Connection, user: &Name, kept_hash: &str) -> Result<()> {
    let statement = query("DELETE FROM sessions WHERE user_name = $1 AND secret_hash <> $2");
    statement
        .bind(user.as_str())
        .bind(kept_hash)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn add_token(db: &mut Connection, secret_hash: &str, token: &Token) -> Result<()> {
    query(
        "INSERT INTO tokens (id, secret_hash, name, role, environment, service, created_by, created_at)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
    )
    .bind(token.id.as_str())
    .bind(secret_hash)
    .bind(token.name.as_str())
    .bind(token.role.as_str())
    .bind(token.environment.as_deref())
    .bind(token.service.as_deref())
    .bind(token.created_by.as_str())
    .bind(token.created_at.0).execute(&mut *db).await?;
    for team in &token.teams {
        let insert = query("INSERT INTO token_teams (token, team) VALUES ($1, $2)");
        insert
            .bind(token.id.as_str())
            .bind(team.as_str())
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}

pub async fn revoke_token(db: &mut Connection, id: &str, now: Time) -> Result<()> {
    query("UPDATE tokens SET revoked_at = $1 WHERE id = $2")
        .bind(now.0)
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}
