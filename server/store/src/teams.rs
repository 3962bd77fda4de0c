//! Stores teams, grants, and the groups through which users of single sign-on hold grants.

use std::collections::{BTreeSet, HashMap};

use fusebox_api::{Grant, Right};
use fusebox_domain::access::Directory;
use fusebox_shared::{Name, Time};
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, readable},
};

/// Adds the teams, the grants, users' groups and tokens' teams to `directory`.
pub(super) async fn add_to(db: &mut Connection, directory: &mut Directory) -> Result<()> {
    for row in query("SELECT * FROM teams").fetch_all(&mut *db).await? {
        directory
            .teams
            .insert(row.parsed("name")?, row.time("created_at")?);
    }
    // A grant that only a newer release can read gives no rights here.
    let rows = query("SELECT * FROM grants ORDER BY created_at, id")
        .fetch_all(&mut *db)
        .await?;
    directory.grants = readable("grants", &rows, decode_grant);
    for row in query("SELECT * FROM user_groups")
        .fetch_all(&mut *db)
        .await?
    {
        let groups = directory
            .groups
            .entry(row.parsed("user_name")?)
            .or_default();
        groups.insert(row.parsed("group_name")?);
    }
    let mut token_teams = HashMap::<String, Vec<Name>>::new();
    for row in query("SELECT * FROM token_teams").fetch_all(db).await? {
        token_teams
            .entry(row.parsed("token")?)
            .or_default()
            .push(row.parsed("team")?);
    }
    for token in directory.tokens.values_mut() {
        token.teams = token_teams.remove(&token.id).unwrap_or_default();
        token.teams.sort();
    }
    Ok(())
}

fn decode_grant(row: &AnyRow) -> Result<Grant> {
    Ok(Grant {
        id: row.parsed("id")?,
        holder_kind: row.parsed("holder_kind")?,
        holder: row.parsed("holder")?,
        right: Right {
            role: row.parsed("role")?,
            team: row.optional("team")?,
            service: row.optional("service")?,
            environment: row.optional("environment")?,
        },
        created_at: row.time("created_at")?,
    })
}

pub async fn add(db: &mut Connection, name: &str, now: Time) -> Result<()> {
    let insert = query("INSERT INTO teams (name, created_at) VALUES ($1, $2)");
    insert.bind(name).bind(now.0).execute(db).await?;
    Ok(())
}

/// Removes a team, with its grants and the notes for its next handoffs.
pub async fn remove(db: &mut Connection, name: &str) -> Result<()> {
    for delete in [
        "DELETE FROM handoff_notes WHERE id IN (SELECT note FROM note_teams WHERE team = $1)",
        "DELETE FROM grants WHERE team = $1",
        "DELETE FROM teams WHERE name = $1",
    ] {
        query(delete).bind(name).execute(&mut *db).await?;
    }
    Ok(())
}

pub async fn add_grant(db: &mut Connection, grant: &Grant) -> Result<()> {
    query("INSERT INTO grants (id, holder_kind, holder, role, team, service, environment, created_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)")
        .bind(grant.id.as_str())
        .bind(grant.holder_kind.as_str())
        .bind(grant.holder.as_str())
        .bind(grant.right.role.as_str())
        .bind(grant.right.team.as_deref())
        .bind(grant.right.service.as_deref())
        .bind(grant.right.environment.as_deref())
        .bind(grant.created_at.0)
        .execute(db)
        .await?;
    Ok(())
}

pub async fn remove_grant(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM grants WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// Replaces a user's groups.
pub async fn set_groups(db: &mut Connection, user: &str, groups: &BTreeSet<String>) -> Result<()> {
    query("DELETE FROM user_groups WHERE user_name = $1")
        .bind(user)
        .execute(&mut *db)
        .await?;
    for group in groups {
        let insert = query("INSERT INTO user_groups (user_name, group_name) VALUES ($1, $2)");
        insert
            .bind(user)
            .bind(group.as_str())
            .execute(&mut *db)
            .await?;
    }
    Ok(())
}
