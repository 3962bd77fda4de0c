//! Stores which users and tokens an admin must review. A restore can bring back access that had
//! been revoked, and the queries here help to find out whether it has.

use fusebox_domain::access::Unreviewed;
use fusebox_shared::Time;
use sqlx::{Executor, query};

use crate::{Connection, Result, codec::RowExt};

/// Creates the tables that access is read from, in a restored database whose backup predates them.
pub(super) async fn create_tables(db: &mut Connection) -> Result<()> {
    db.execute(include_str!("../../../migrations/0006_access.sql"))
        .await?;
    db.execute(include_str!("../../../migrations/0007_teams.sql"))
        .await?;
    Ok(())
}

pub async fn all(db: &mut Connection) -> Result<Unreviewed> {
    let mut unreviewed = Unreviewed::default();
    for row in query("SELECT kind, id FROM access_reviews")
        .fetch_all(db)
        .await?
    {
        let id = row.parsed("id")?;
        match row.parsed::<String>("kind")?.as_str() {
            "user" => unreviewed.users.insert(id),
            "token" => unreviewed.tokens.insert(id),
            _ => continue,
        };
    }
    Ok(unreviewed)
}

/// Replaces the whole list.
pub async fn save(db: &mut Connection, unreviewed: &Unreviewed) -> Result<()> {
    query("DELETE FROM access_reviews WHERE kind IN ('user', 'token')")
        .execute(&mut *db)
        .await?;
    for (kind, ids) in [("user", &unreviewed.users), ("token", &unreviewed.tokens)] {
        for id in ids {
            let insert = query("INSERT INTO access_reviews (kind, id) VALUES ($1, $2)");
            insert
                .bind(kind)
                .bind(id.as_str())
                .execute(&mut *db)
                .await?;
        }
    }
    Ok(())
}

pub async fn last_check(db: &mut Connection) -> Result<Option<Time>> {
    let row = query("SELECT at FROM access_checks")
        .fetch_optional(db)
        .await?;
    row.map(|row| row.time("at")).transpose()
}

pub async fn record_check(db: &mut Connection, at: Time) -> Result<()> {
    query("DELETE FROM access_checks").execute(&mut *db).await?;
    query("INSERT INTO access_checks (at) VALUES ($1)")
        .bind(at.0)
        .execute(db)
        .await?;
    Ok(())
}

/// Returns when a server last started on this database while no other was running.
pub async fn store_opened_at(db: &mut Connection) -> Result<Time> {
    query("SELECT opened_at FROM meta")
        .fetch_one(db)
        .await?
        .time("opened_at")
}

/// Whether the audit log has a change to any user or token that is later than `time`.
pub async fn has_access_change_after(db: &mut Connection, time: Time) -> Result<bool> {
    let select = query(
        "SELECT id FROM audit WHERE at > $1 AND (action LIKE 'user.%' OR action LIKE 'token.%') LIMIT 1",
    );
    Ok(select.bind(time.0).fetch_optional(db).await?.is_some())
}

/// Whether the audit log has a change to this user that is later than `time`.
pub async fn has_user_change_after(db: &mut Connection, name: &str, time: Time) -> Result<bool> {
    let select = query(
        "SELECT id FROM audit WHERE at > $1 AND action = 'user.change' AND target = $2 LIMIT 1",
    );
    Ok(select
        .bind(time.0)
        .bind(name)
        .fetch_optional(db)
        .await?
        .is_some())
}
