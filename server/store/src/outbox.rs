//! Stores webhook destinations, and the queue of notices for each. A notice is queued in the same
//! transaction as its change, so a crash cannot lose it.

use std::collections::BTreeSet;

use fusebox_api::{Destination, Notice};
use fusebox_domain::notifications::Webhook;
use fusebox_shared::{Name, Time};
use reqwest::Url;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    codec::{RowExt, readable, to_json},
    rows::{Rows, integer, text},
};

/// Identifies a queued notice by its change's generation and its index within that change.
pub type Position = (u64, usize);

pub async fn webhooks(db: &mut Connection, environment: &str) -> Result<Vec<Webhook>> {
    let select = query(
        "SELECT *, (SELECT COUNT(*) FROM outbox WHERE outbox.destination = id) AS waiting FROM destinations LEFT JOIN destination_teams ON destination_teams.destination = id
         WHERE environment = $1 ORDER BY name",
    );
    Ok(readable(
        "destinations",
        &select.bind(environment).fetch_all(db).await?,
        decode_webhook,
    ))
}

/// Lists the destinations that have queued notices and are not waiting to retry.
pub async fn due(db: &mut Connection, now: Time) -> Result<Vec<Webhook>> {
    let select = query(
        "SELECT *, (SELECT COUNT(*) FROM outbox WHERE outbox.destination = id) AS waiting FROM destinations LEFT JOIN destination_teams ON destination_teams.destination = id
         WHERE retry_at <= $1 AND EXISTS (SELECT 1 FROM outbox WHERE outbox.destination = id)",
    );
    Ok(readable(
        "destinations",
        &select.bind(now.0).fetch_all(db).await?,
        decode_webhook,
    ))
}

fn decode_webhook(row: &AnyRow) -> Result<Webhook> {
    let url: Url = row.parsed("url")?;
    let destination = Destination {
        name: row.parsed("name")?,
        host: url.host_str().unwrap_or_default().into(),
        form: row.parsed("form")?,
        team: row.optional("team")?,
        waiting: row.number("waiting")?,
        lost: row.number("lost")?,
        delivered_at: row.integer("delivered_at")?.map(Time),
        failing_since: row.integer("failing_since")?.map(Time),
        failure: row.text("failure")?,
    };
    let failures = row.number("failures")?;
    let retry_at = row.time("retry_at")?;
    Ok(Webhook {
        id: row.parsed("id")?,
        url,
        secret: row.parsed("secret")?,
        failures,
        retry_at,
        destination,
    })
}

pub async fn add_webhook(db: &mut Connection, environment: &str, webhook: &Webhook) -> Result<()> {
    let insert = query(
        "INSERT INTO destinations (id, environment, name, form, url, secret, failures, retry_at, lost)
         VALUES ($1, $2, $3, $4, $5, $6, 0, 0, 0)",
    );
    let insert = insert
        .bind(webhook.id.as_str())
        .bind(environment)
        .bind(webhook.destination.name.as_str());
    insert
        .bind(webhook.destination.form.as_str())
        .bind(webhook.url.as_str())
        .bind(webhook.secret.as_str())
        .execute(&mut *db)
        .await?;
    if let Some(team) = &webhook.destination.team {
        let insert = query("INSERT INTO destination_teams (destination, team) VALUES ($1, $2)");
        insert
            .bind(webhook.id.as_str())
            .bind(team.as_str())
            .execute(db)
            .await?;
    }
    Ok(())
}

/// Records the outcome of the latest attempt to send.
pub async fn update_webhook(db: &mut Connection, webhook: &Webhook) -> Result<()> {
    let Destination {
        delivered_at,
        failing_since,
        failure,
        lost,
        ..
    } = &webhook.destination;
    let update = query(
        "UPDATE destinations SET delivered_at = $1, failing_since = $2, failure = $3, lost = $4, failures = $5, retry_at = $6
         WHERE id = $7",
    );
    let update = update
        .bind(delivered_at.map(|time| time.0))
        .bind(failing_since.map(|time| time.0))
        .bind(failure.as_deref());
    let update = update
        .bind(lost.cast_signed())
        .bind(i64::from(webhook.failures))
        .bind(webhook.retry_at.0);
    update.bind(webhook.id.as_str()).execute(db).await?;
    Ok(())
}

pub async fn remove_webhook(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM destinations WHERE id = $1")
        .bind(id)
        .execute(db)
        .await?;
    Ok(())
}

/// A notice, with the teams whose services it is about.
pub struct Addressed {
    pub notice: Notice,
    pub teams: BTreeSet<Name>,
}

/// Queues a change's notices in order, for `only` one destination or else for all that want them. A
/// destination wants every notice of its environment, unless it is a team's.
pub async fn add(
    db: &mut Connection,
    notices: &[Addressed],
    generation: u64,
    only: Option<&str>,
) -> Result<()> {
    let mut rows = Rows::default();
    for Addressed { notice, teams } in notices {
        let teams: String = teams.iter().map(|team| format!(" {team} ")).collect();
        rows.push([
            text("environment", notice.environment.as_str()),
            text("only_destination", only),
            text("teams", teams),
            integer("generation", generation),
            integer("at", notice.at.0),
            text("body", to_json(notice)?),
        ]);
    }
    let insert = "INSERT INTO outbox (destination, generation, place, at, body)
                  SELECT d.id, g.generation, g.ordinal, g.at, g.body FROM given g CROSS JOIN destinations d
                  WHERE d.environment = g.environment AND (d.id = g.only_destination OR (g.only_destination IS NULL AND NOT EXISTS (
            SELECT 1 FROM destination_teams t
            WHERE t.destination = d.id AND REPLACE(g.teams, ' ' || t.team || ' ', '') = g.teams)))";
    rows.execute(db, insert).await
}

/// Returns the oldest notice that this release can read. Unreadable notices stay queued for a newer
/// release to send.
pub async fn oldest(db: &mut Connection, destination: &str) -> Result<Option<(Position, Notice)>> {
    let mut skipped: i64 = 0;
    loop {
        let select = query(
            "SELECT * FROM outbox WHERE destination = $1 ORDER BY generation, place LIMIT 1 OFFSET $2",
        );
        let Some(row) = select
            .bind(destination)
            .bind(skipped)
            .fetch_optional(&mut *db)
            .await?
        else {
            return Ok(None);
        };
        if let Ok(notice) = row.json("body") {
            return Ok(Some((
                (row.number("generation")?, row.number("place")?),
                notice,
            )));
        }
        skipped += 1;
    }
}

pub async fn remove(
    db: &mut Connection,
    destination: &str,
    (generation, place): Position,
) -> Result<()> {
    let delete =
        query("DELETE FROM outbox WHERE destination = $1 AND generation = $2 AND place = $3");
    delete
        .bind(destination)
        .bind(generation.cast_signed())
        .bind(place as i64)
        .execute(db)
        .await?;
    Ok(())
}

/// Deletes a destination's notices from before `time`, and returns how many there were.
pub async fn remove_before(db: &mut Connection, destination: &str, time: i64) -> Result<u64> {
    let delete = query("DELETE FROM outbox WHERE destination = $1 AND at < $2");
    Ok(delete
        .bind(destination)
        .bind(time)
        .execute(db)
        .await?
        .rows_affected())
}
