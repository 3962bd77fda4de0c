//! Managing destinations.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Action, CreatedDestination, Destination, Done, NewDestination, NoticeForm, Page, Why};
use fusebox_domain::{
    Error, Result,
    audit::Deed,
    notifications::{Webhook, message, notice},
    secret,
};
use fusebox_shared::{Name, Time};
use fusebox_store::outbox;

use crate::{
    app::App,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
    writer::Change,
};

const MOST_DESTINATIONS: usize = 20;
const LONGEST_URL: usize = 4096;

/// Where an environment's notices go, by name.
#[utoipa::path(get, path = "/api/v1/envs/{env}/destinations", params(Paging), responses((status = 200, body = Page<Destination>)))]
pub async fn list_destinations(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Destination>>> {
    let environment = app.registry.environment(path.get("env"))?;
    let all = outbox::webhooks(&mut *app.store.reader().await?, &environment).await?;
    paging.of(all.into_iter().map(|it| it.destination), |it| it.name.to_string()).map(Json)
}

/// Begins to send an environment's notices to a URL.
#[utoipa::path(post, path = "/api/v1/envs/{env}/destinations", responses((status = 200, body = CreatedDestination)))]
pub async fn add_destination(
    writer: Writer,
    path: Segments,
    Json(new): Json<NewDestination>,
) -> Result<Json<CreatedDestination>> {
    let url = fusebox_host::egress::parse_url(&new.url).map_err(|why| Error::invalid("url", why))?;
    if url.as_str().len() > LONGEST_URL {
        return Err(Error::invalid("url", "it has at most 4,096 characters"));
    }
    let mut change = writer.begin().await?;
    let environment = writer.app.registry.environment(path.get("env"))?;
    let others = outbox::webhooks(change.db(), &environment).await?;
    if let Some(twin) = others.iter().find(|it| it.destination.name.eq_ignore_ascii_case(&new.name)) {
        return Err(Error::conflict(
            "name_taken",
            format!("There is already a destination called {}.", twin.destination.name),
        ));
    }
    if others.len() >= MOST_DESTINATIONS {
        return Err(Error::conflict("too_many_destinations", "An environment has at most 20 destinations."));
    }
    let (waiting, lost, delivered_at, failing_since, failure) = Default::default();
    let (host, form) = (url.host_str().unwrap_or_default().into(), new.form.unwrap_or(NoticeForm::Json));
    let destination =
        Destination { name: new.name, host, form, waiting, lost, delivered_at, failing_since, failure };
    let webhook = Webhook {
        id: secret::id(),
        url,
        secret: message::new_secret(),
        failures: 0,
        retry_at: Time(0),
        destination,
    };
    outbox::add_webhook(change.db(), &environment, &webhook).await?;
    let Webhook { destination, secret, .. } = webhook;
    let deed = Deed::new(Action::AddDestination, (), &destination).in_environment(&environment);
    change.audit(deed.on(&destination.name).because(new.reason.as_ref()));
    change.commit(CreatedDestination { destination, secret }).await.map(Json)
}

async fn find(writer: &Writer, path: &Segments) -> Result<(Change, Name, Webhook)> {
    let mut change = writer.begin().await?;
    let (environment, name) = (writer.app.registry.environment(path.get("env"))?, path.get("destination"));
    let mut all = outbox::webhooks(change.db(), &environment).await?;
    let unknown = || {
        Error::unknown("destination", name, &environment, all.iter().map(|it| it.destination.name.as_str()))
    };
    let place = all.iter().position(|it| it.destination.name.as_str() == name).ok_or_else(unknown)?;
    Ok((change, environment, all.swap_remove(place)))
}

/// Queues a test notice for one destination, and tries it at once.
#[utoipa::path(post, path = "/api/v1/envs/{env}/destinations/{destination}/test", responses((status = 200, body = Done)))]
pub async fn test_destination(writer: Writer, path: Segments) -> Result<Json<Done>> {
    let (mut change, environment, webhook) = find(&writer, &path).await?;
    let test =
        notice("test", change.now, &environment, None, &format!("{} sent a test.", change.source.name));
    let generation = change.mark.generation;
    outbox::add(change.db(), &[test], generation, Some(&webhook.id)).await?;
    outbox::update_webhook(change.db(), &Webhook { retry_at: Time(0), ..webhook }).await?;
    change.commit(Done {}).await.map(Json)
}

/// Removes a destination, with the notices that wait for it.
#[utoipa::path(delete, path = "/api/v1/envs/{env}/destinations/{destination}", responses((status = 200, body = Done)))]
pub async fn remove_destination(writer: Writer, path: Segments, Json(why): Json<Why>) -> Result<Json<Done>> {
    let (mut change, environment, Webhook { id, destination, .. }) = find(&writer, &path).await?;
    outbox::remove_webhook(change.db(), &id).await?;
    let deed = Deed::new(Action::RemoveDestination, &destination, ()).in_environment(&environment);
    change.audit(deed.on(&destination.name).because(why.reason.as_ref()));
    change.commit(Done {}).await.map(Json)
}
