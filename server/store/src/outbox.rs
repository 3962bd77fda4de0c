//! Destinations, and the notices that wait for each.

use fusebox_api::{Destination, Notice};
use fusebox_domain::notifications::Webhook;
use fusebox_shared::Time;
use reqwest::Url;
use sqlx::{any::AnyRow, query};

use crate::{
    Connection, Result,
    cells::{Cells, readable, to_json},
    rows::{Rows, integer, text},
};

/// A change's generation, and a notice's place within that change.
pub type Position = (u64, usize);

pub async fn webhooks(db: &mut Connection, environment: &str) -> Result<Vec<Webhook>> {
    let select = query(
        "SELECT *, (SELECT COUNT(*) FROM outbox WHERE destination = id) AS waiting FROM destinations
         WHERE environment = $1 ORDER BY name",
    );
    Ok(readable("destinations", &select.bind(environment).fetch_all(db).await?, webhook))
}

/// Those with notices that wait, unless it is too soon to try again.
pub async fn due(db: &mut Connection, now: Time) -> Result<Vec<Webhook>> {
    let select = query(
        "SELECT *, (SELECT COUNT(*) FROM outbox WHERE destination = id) AS waiting FROM destinations
         WHERE retry_at <= $1 AND EXISTS (SELECT 1 FROM outbox WHERE destination = id)",
    );
    Ok(readable("destinations", &select.bind(now.0).fetch_all(db).await?, webhook))
}

fn webhook(row: &AnyRow) -> Result<Webhook> {
    let url: Url = row.parsed("url")?;
    let destination = Destination {
        name: row.parsed("name")?,
        host: url.host_str().unwrap_or_default().into(),
        form: row.parsed("form")?,
        waiting: row.number("waiting")?,
        lost: row.number("lost")?,
        delivered_at: row.integer("delivered_at")?.map(Time),
        failing_since: row.integer("failing_since")?.map(Time),
        failure: row.text("failure")?,
    };
    let (failures, retry_at) = (row.number("failures")?, row.time("retry_at")?);
    Ok(Webhook { id: row.parsed("id")?, url, secret: row.parsed("secret")?, failures, retry_at, destination })
}

pub async fn add_webhook(db: &mut Connection, environment: &str, it: &Webhook) -> Result<()> {
    let insert = query(
        "INSERT INTO destinations (id, environment, name, form, url, secret, failures, retry_at, lost)
         VALUES ($1, $2, $3, $4, $5, $6, 0, 0, 0)",
    );
    let insert = insert.bind(it.id.as_str()).bind(environment).bind(it.destination.name.as_str());
    insert
        .bind(it.destination.form.as_str())
        .bind(it.url.as_str())
        .bind(it.secret.as_str())
        .execute(db)
        .await?;
    Ok(())
}

/// Records how sending has gone.
pub async fn update_webhook(db: &mut Connection, it: &Webhook) -> Result<()> {
    let Destination { delivered_at, failing_since, failure, lost, .. } = &it.destination;
    let update = query(
        "UPDATE destinations SET delivered_at = $1, failing_since = $2, failure = $3, lost = $4, failures = $5, retry_at = $6
         WHERE id = $7",
    );
    let update =
        update.bind(delivered_at.map(|it| it.0)).bind(failing_since.map(|it| it.0)).bind(failure.as_deref());
    let update = update.bind(lost.cast_signed()).bind(i64::from(it.failures)).bind(it.retry_at.0);
    update.bind(it.id.as_str()).execute(db).await?;
    Ok(())
}

pub async fn remove_webhook(db: &mut Connection, id: &str) -> Result<()> {
    query("DELETE FROM destinations WHERE id = $1").bind(id).execute(db).await?;
    Ok(())
}

/// Queues a change's notices, in order, for every destination of their environments or for `only` one.
pub async fn add(db: &mut Connection, notices: &[Notice], generation: u64, only: Option<&str>) -> Result<()> {
    let mut rows = Rows::default();
    for notice in notices {
        rows.push([
            text("environment", notice.environment.as_str()),
            text("only_destination", only),
            integer("generation", generation),
            integer("at", notice.at.0),
            text("body", to_json(notice)?),
        ]);
    }
    let insert = "INSERT INTO outbox (destination, generation, place, at, body)
                  SELECT d.id, g.generation, g.ordinal, g.at, g.body FROM given g CROSS JOIN destinations d
                  WHERE d.environment = g.environment AND (g.only_destination IS NULL OR d.id = g.only_destination)";
    rows.execute(db, insert).await
}

/// The oldest notice that this release can read. Others stay queued for a newer release to send.
pub async fn oldest(db: &mut Connection, destination: &str) -> Result<Option<(Position, Notice)>> {
    let mut skipped: i64 = 0;
    loop {
        let select =
            query("SELECT * FROM outbox WHERE destination = $1 ORDER BY generation, place LIMIT 1 OFFSET $2");
        let Some(row) = select.bind(destination).bind(skipped).fetch_optional(&mut *db).await? else {
            return Ok(None);
        };
        if let Ok(notice) = row.json("body") {
            return Ok(Some(((row.number("generation")?, row.number("place")?), notice)));
        }
        skipped += 1;
    }
}

pub async fn remove(db: &mut Connection, destination: &str, (generation, place): Position) -> Result<()> {
    let delete = query("DELETE FROM outbox WHERE destination = $1 AND generation = $2 AND place = $3");
    delete.bind(destination).bind(generation.cast_signed()).bind(place as i64).execute(db).await?;
    Ok(())
}

/// Gives how many there were.
pub async fn remove_before(db: &mut Connection, destination: &str, time: i64) -> Result<u64> {
    let delete = query("DELETE FROM outbox WHERE destination = $1 AND at < $2");
    Ok(delete.bind(destination).bind(time).execute(db).await?.rows_affected())
}
