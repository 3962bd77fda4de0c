//! Adds, tests and removes the webhooks that an environment's notices go to.
//!
//! A change queues its notices in its own transaction. A background job then sends them to each
//! destination, in order and at least once.

use fusebox_api::{
    Action, Asset, CreatedDestination, Destination, Done, NewDestination, NoticeForm,
};
use fusebox_domain::{
    Error, Result,
    access::permissions::Permission,
    audit::AuditEvent,
    notifications::{Webhook, message, notice},
    secret,
};
use fusebox_shared::{Name, Time, text::Reason};
use fusebox_store::{Connection, outbox, outbox::Addressed};

use crate::{auth::Caller, writer::WriteRequest};

const MAX_DESTINATIONS: usize = 20;
const MAX_URL_BYTES: usize = 4096;

/// Adds a destination. The result holds the secret that signs its notices.
pub async fn add(
    request: &WriteRequest,
    environment: &str,
    wanted: NewDestination,
) -> Result<CreatedDestination> {
    let url =
        fusebox_host::egress::parse_url(&wanted.url).map_err(|why| Error::invalid("url", why))?;
    if url.as_str().len() > MAX_URL_BYTES {
        return Err(Error::invalid("url", "it has at most 4,096 characters"));
    }
    let mut change = request.begin().await?;
    let environment = request.writer.registry.environment(environment)?;
    let team = request
        .writer
        .registry
        .directory()
        .optional_team(wanted.team.as_ref())?;
    request.caller.require(
        Permission::ManageIntegrations,
        Asset::of_team(&environment, team.as_ref()),
    )?;
    let existing = outbox::webhooks(change.db(), &environment).await?;
    let mut names = existing.iter().map(|webhook| &webhook.destination.name);
    if let Some(taken) = names.find(|name| name.eq_ignore_ascii_case(&wanted.name)) {
        return Err(Error::conflict(
            "name_taken",
            format!("There is already a destination called {taken}."),
        ));
    }
    if existing
        .iter()
        .filter(|webhook| webhook.destination.team == team)
        .count()
        >= MAX_DESTINATIONS
    {
        return Err(Error::conflict(
            "too_many_destinations",
            "An environment has at most 20 destinations, and so does each team in it.",
        ));
    }

    let destination = Destination {
        name: wanted.name,
        host: url.host_str().unwrap_or_default().into(),
        form: wanted.form.unwrap_or(NoticeForm::Json),
        team,
        waiting: 0,
        lost: 0,
        delivered_at: None,
        failing_since: None,
        failure: None,
    };
    let webhook = Webhook {
        id: secret::id(),
        url,
        secret: message::new_secret(),
        failures: 0,
        retry_at: Time(0),
        destination,
    };
    outbox::add_webhook(change.db(), &environment, &webhook).await?;
    let Webhook {
        destination,
        secret,
        ..
    } = webhook;
    let event =
        AuditEvent::new(Action::AddDestination, (), &destination).in_environment(&environment);
    change.audit(event.on(&destination.name).because(wanted.reason.as_ref()));
    change
        .commit(CreatedDestination {
            destination,
            secret,
        })
        .await
}

/// Queues a test notice for one destination, and cancels any wait before its next attempt.
pub async fn send_test(request: &WriteRequest, environment: &str, name: &str) -> Result<Done> {
    let mut change = request.begin().await?;
    let environment = request.writer.registry.environment(environment)?;
    let webhook = find(change.db(), &request.caller, &environment, name).await?;
    let text = format!("{} sent a test.", change.source.name);
    let test = Addressed {
        notice: notice("test", change.now, &environment, None, &text),
        teams: Default::default(),
    };
    let generation = change.position.generation;
    outbox::add(change.db(), &[test], generation, Some(&webhook.id)).await?;
    outbox::update_webhook(
        change.db(),
        &Webhook {
            retry_at: Time(0),
            ..webhook
        },
    )
    .await?;
    change.commit(Done {}).await
}

/// Removes a destination, with the notices that are queued for it.
pub async fn remove(
    request: &WriteRequest,
    environment: &str,
    name: &str,
    reason: Option<&Reason>,
) -> Result<Done> {
    let mut change = request.begin().await?;
    let environment = request.writer.registry.environment(environment)?;
    let Webhook {
        id, destination, ..
    } = find(change.db(), &request.caller, &environment, name).await?;
    outbox::remove_webhook(change.db(), &id).await?;
    let event =
        AuditEvent::new(Action::RemoveDestination, &destination, ()).in_environment(&environment);
    change.audit(event.on(&destination.name).because(reason));
    change.commit(Done {}).await
}

/// Finds a destination that the caller may manage.
async fn find(
    db: &mut Connection,
    caller: &Caller,
    environment: &Name,
    name: &str,
) -> Result<Webhook> {
    let mut webhooks = outbox::webhooks(db, environment).await?;
    let Some(index) = webhooks
        .iter()
        .position(|webhook| webhook.destination.name.as_str() == name)
    else {
        let names = webhooks
            .iter()
            .map(|webhook| webhook.destination.name.as_str());
        return Err(Error::unknown("destination", name, environment, names));
    };
    let team = webhooks[index].destination.team.as_ref();
    caller.require(
        Permission::ManageIntegrations,
        Asset::of_team(environment, team),
    )?;
    Ok(webhooks.swap_remove(index))
}
