//! Managing targets.

use std::{sync::Arc, time::Duration};

use axum::extract::State;
use base64::{Engine, prelude::BASE64_STANDARD};
use fusebox_api::{Action, Done, NewTarget, Page, Target, Why};
use fusebox_domain::{Error, Result, audit::Deed, ids::ServiceId, model::endpoint::Endpoint, secret};
use fusebox_shared::quantity;
use fusebox_store as store;
use serde_json::{Value, json};

use crate::{
    app::App,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
    services::register,
};

const MOST_TARGETS: usize = 5000;
const LONGEST_TEXT: usize = 4096;

fn described(app: &App, endpoint: &Endpoint) -> Target {
    let Endpoint { id, service: ServiceId { environment, name }, url, interval, credentials } = endpoint;
    let scraped = app.registry.find(environment, name).and_then(|live| live.watch.target(id));
    let (health, unreadable_lines) = scraped.unwrap_or_else(|| (endpoint.unscraped(), Vec::new()));
    Target {
        id: id.clone(),
        environment: environment.clone(),
        service: name.clone(),
        url: url.to_string(),
        interval_ms: interval.as_millis() as u64,
        has_credentials: credentials.is_some(),
        health,
        unreadable_lines,
    }
}

/// Viewers read the audit log, so it has neither the URL's query nor the credentials.
fn audited(endpoint: &Endpoint) -> Value {
    let interval_ms = endpoint.interval.as_millis() as u64;
    json!({ "id": endpoint.id, "instance": endpoint.instance(), "path": endpoint.url.path(), "interval_ms": interval_ms })
}

fn credentials(new: &NewTarget) -> Result<Option<String>> {
    let secret = new.secret.as_deref().unwrap_or_default();
    let header = match new.username.as_deref().map(str::trim).filter(|name| !name.is_empty()) {
        Some(name) if name.contains(':') => return Err(Error::invalid("username", "it cannot hold a colon")),
        Some(name) => format!("Basic {}", BASE64_STANDARD.encode(format!("{name}:{secret}"))),
        None if secret.trim().is_empty() => return Ok(None),
        None => format!("Bearer {}", secret.trim()),
    };
    let can_be_sent = header.len() <= LONGEST_TEXT && header.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    let refusal = || Error::invalid("secret", "a token is up to 4,000 printable ASCII characters");
    can_be_sent.then_some(Some(header)).ok_or_else(refusal)
}

fn checked(new: &NewTarget, service: ServiceId) -> Result<Endpoint> {
    let mut url = fusebox_host::egress::parse_url(&new.url).map_err(|why| Error::invalid("url", why))?;
    url.set_fragment(None);
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid(
            "url",
            "it is shown to admins: give its credentials as username and secret",
        ));
    }
    if url.as_str().len() > LONGEST_TEXT {
        return Err(Error::invalid("url", "it has at most 4,096 characters"));
    }
    let interval = quantity::duration(new.interval.as_deref().unwrap_or("15s"));
    let interval = interval.map_err(|why| Error::invalid("interval", why))?;
    if !(Duration::from_secs(5)..=Duration::from_secs(60)).contains(&interval) {
        return Err(Error::invalid("interval", "a target is scraped every 5s to 1m"));
    }
    Ok(Endpoint { id: secret::id(), service, url, interval, credentials: credentials(new)? })
}

/// An environment's scrape targets, by service.
#[utoipa::path(get, path = "/api/v1/envs/{env}/targets", params(Paging), responses((status = 200, body = Page<Target>)))]
pub async fn list_targets(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Target>>> {
    let (environment, endpoints) =
        (app.registry.environment(path.get("env"))?, app.registry.targets.borrow().clone());
    let here = endpoints.iter().filter(|endpoint| endpoint.service.environment == environment);
    let Json(Page { items, next }) =
        paging.of(here, |it| format!("{} {}", it.service.name, it.url)).map(Json)?;
    Ok(Json(Page { items: items.into_iter().map(|endpoint| described(&app, endpoint)).collect(), next }))
}

/// Begins to scrape a URL for a service.
#[utoipa::path(post, path = "/api/v1/envs/{env}/targets", responses((status = 200, body = Target)))]
pub async fn add_target(writer: Writer, path: Segments, Json(new): Json<NewTarget>) -> Result<Json<Target>> {
    let (mut change, app) = (writer.begin().await?, &writer.app);
    let service =
        ServiceId { environment: app.registry.environment(path.get("env"))?, name: new.service.clone() };
    let (endpoint, others) = (checked(&new, service)?, app.registry.targets.borrow().clone());
    if others.iter().any(|other| other.service == endpoint.service && other.url == endpoint.url) {
        let why = format!("{} is already scraped at that URL, and would be counted twice.", new.service);
        return Err(Error::conflict("target_exists", why));
    }
    if others.len() >= MOST_TARGETS {
        return Err(Error::conflict("too_many_targets", "Fusebox scrapes at most 5,000 targets."));
    }
    app.registry.refuse_twin(&endpoint.service)?;
    register(app, &mut change, endpoint.service.clone()).await?;
    store::targets::add(change.targets(), &endpoint).await?;
    let deed = Deed::new(Action::AddTarget, (), audited(&endpoint)).in_service(&endpoint.service, None);
    change.audit(deed.because(new.reason.as_ref()));
    change.commit(described(app, &endpoint)).await.map(Json)
}

/// Stops scraping a target. The history that it gave stays.
#[utoipa::path(delete, path = "/api/v1/envs/{env}/targets/{target}", responses((status = 200, body = Done)))]
pub async fn remove_target(writer: Writer, path: Segments, Json(why): Json<Why>) -> Result<Json<Done>> {
    let (mut change, app) = (writer.begin().await?, &writer.app);
    let (environment, endpoints) =
        (app.registry.environment(path.get("env"))?, app.registry.targets.borrow().clone());
    let here = endpoints.iter().filter(|endpoint| endpoint.service.environment == environment);
    let unknown =
        || Error::unknown("target", path.get("target"), &environment, here.clone().map(|it| &*it.id));
    let endpoint = here.clone().find(|endpoint| endpoint.id == path.get("target")).ok_or_else(unknown)?;
    store::targets::remove(change.targets(), &endpoint.id).await?;
    let deed = Deed::new(Action::RemoveTarget, audited(endpoint), ()).in_service(&endpoint.service, None);
    change.audit(deed.because(why.reason.as_ref()));
    change.commit(Done {}).await.map(Json)
}
