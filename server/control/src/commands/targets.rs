//! Adds and removes scrape targets.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use fusebox_api::{Action, Done, NewTarget, Target, Why};
use fusebox_domain::{
    Error, Result, audit::AuditEvent, ids::ServiceId, model::scrape_target::ScrapeTarget, secret,
};
use fusebox_shared::quantity;
use fusebox_store as store;
use serde_json::{Value, json};

use super::services::register;
use crate::{
    queries::targets::{describe, require_admin},
    writer::WriteRequest,
};

const MAX_TARGETS: usize = 5000;
/// The limit of a target's URL, and of its `Authorization` header.
const MAX_TEXT_BYTES: usize = 4096;

/// Adds a target, and registers its service if that is new.
pub async fn add(request: &WriteRequest, environment: &str, new: NewTarget) -> Result<Target> {
    let mut change = request.begin().await?;
    let registry = &request.writer.registry;
    let service = ServiceId {
        environment: registry.environment(environment)?,
        name: new.service.clone(),
    };
    require_admin(registry, &request.caller, &service)?;
    let endpoint = parse_endpoint(&new, service)?;
    let others = registry.targets.borrow().clone();
    if others
        .iter()
        .any(|other| other.service == endpoint.service && other.url == endpoint.url)
    {
        let why = format!(
            "{} is already scraped at that URL, and would be counted twice.",
            new.service
        );
        return Err(Error::conflict("target_exists", why));
    }
    if others.len() >= MAX_TARGETS {
        return Err(Error::conflict(
            "too_many_targets",
            "Fusebox scrapes at most 5,000 targets.",
        ));
    }
    registry.refuse_similar_name(&endpoint.service)?;
    register(registry, &mut change, endpoint.service.clone()).await?;
    store::targets::add(change.targets(), &endpoint).await?;
    let event = AuditEvent::new(Action::AddTarget, (), audit_details(&endpoint))
        .in_service(&endpoint.service, None);
    change.audit(event.because(new.reason.as_ref()));
    change.commit(describe(registry, &endpoint)).await
}

pub async fn remove(request: &WriteRequest, environment: &str, id: &str, why: Why) -> Result<Done> {
    let mut change = request.begin().await?;
    let registry = &request.writer.registry;
    let environment = registry.environment(environment)?;
    let endpoints = registry.targets.borrow().clone();
    let in_environment = endpoints
        .iter()
        .filter(|endpoint| endpoint.service.environment == environment);
    let Some(endpoint) = in_environment.clone().find(|endpoint| endpoint.id == id) else {
        return Err(Error::unknown(
            "target",
            id,
            &environment,
            in_environment.map(|endpoint| &*endpoint.id),
        ));
    };
    require_admin(registry, &request.caller, &endpoint.service)?;
    store::targets::remove(change.targets(), &endpoint.id).await?;
    let event = AuditEvent::new(Action::RemoveTarget, audit_details(endpoint), ())
        .in_service(&endpoint.service, None);
    change.audit(event.because(why.reason.as_ref()));
    change.commit(Done {}).await
}

fn parse_endpoint(new: &NewTarget, service: ServiceId) -> Result<ScrapeTarget> {
    let mut url =
        fusebox_host::egress::parse_url(&new.url).map_err(|why| Error::invalid("url", why))?;
    url.set_fragment(None);
    if !url.username().is_empty() || url.password().is_some() {
        return Err(Error::invalid(
            "url",
            "it is shown to admins: give its credentials as username and secret",
        ));
    }
    if url.as_str().len() > MAX_TEXT_BYTES {
        return Err(Error::invalid("url", "it has at most 4,096 characters"));
    }
    let interval = quantity::duration(new.interval.as_deref().unwrap_or("15s"));
    let interval = interval.map_err(|why| Error::invalid("interval", why))?;
    if !(Duration::from_secs(5)..=Duration::from_secs(60)).contains(&interval) {
        return Err(Error::invalid(
            "interval",
            "a target is scraped every 5s to 1m",
        ));
    }
    Ok(ScrapeTarget {
        id: secret::id(),
        service,
        url,
        interval,
        credentials: authorization_header(new)?,
    })
}

fn authorization_header(new: &NewTarget) -> Result<Option<String>> {
    let secret = new.secret.as_deref().unwrap_or_default();
    let header = match new
        .username
        .as_deref()
        .map(str::trim)
        .filter(|name| !name.is_empty())
    {
        Some(name) if name.contains(':') => {
            return Err(Error::invalid("username", "it cannot hold a colon"));
        }
        Some(name) => format!(
            "Basic {}",
            BASE64_STANDARD.encode(format!("{name}:{secret}"))
        ),
        None if secret.trim().is_empty() => return Ok(None),
        None => format!("Bearer {}", secret.trim()),
    };
    let can_be_sent =
        header.len() <= MAX_TEXT_BYTES && header.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    if !can_be_sent {
        return Err(Error::invalid(
            "secret",
            "a token is up to 4,000 printable ASCII characters",
        ));
    }
    Ok(Some(header))
}

/// Viewers read the audit log, so an entry has neither the URL's query nor the credentials.
fn audit_details(endpoint: &ScrapeTarget) -> Value {
    let interval_ms = endpoint.interval.as_millis() as u64;
    json!({ "id": endpoint.id, "instance": endpoint.instance(), "path": endpoint.url.path(), "interval_ms": interval_ms })
}
