//! Adds a note to the timeline and the charts. A pipeline marks a deploy in the same way.
//!
//! A note is an entry of the audit log, so it can never be changed or removed.

use fusebox_api::{Action, Asset, Done, NewTimelineNote};
use fusebox_domain::{
    Error, Result, access::permissions::Permission, audit::AuditEvent, model::lifecycle::Marker,
};
use serde_json::json;

use crate::writer::WriteRequest;

/// A time that is this many milliseconds ahead comes from a clock that is a little fast.
const CLOCK_TOLERANCE: i64 = 60_000;

pub async fn add(
    request: &WriteRequest,
    environment: &str,
    note: &NewTimelineNote,
) -> Result<Done> {
    let registry = &request.writer.registry;
    let mut change = request.begin().await?;
    let at = note.at.unwrap_or(change.now);
    if at.0 > change.now.0 + CLOCK_TOLERANCE {
        return Err(Error::invalid("at", "a note cannot be about the future"));
    }
    let at = at.min(change.now);
    let event = AuditEvent::new(Action::Annotate, (), json!({ "text": note.text, "at": at }));
    let Some(name) = &note.service else {
        let environment = registry.environment(environment)?;
        if registry
            .service(&environment, &note.text.to_string())
            .is_ok()
        {
            return Err(Error::invalid(
                "text",
                "it is only the name of a service: add what you want to say about it",
            ));
        }
        request
            .caller
            .require(Permission::Operate, Asset::of_team(&environment, None))?;
        change.audit(event.in_environment(&environment));
        return change.commit(Done {}).await;
    };

    let service = registry.service(environment, name)?;
    let current = service.current();
    request
        .caller
        .require(Permission::Operate, current.asset())?;
    if current
        .lifecycle
        .marker
        .as_ref()
        .is_none_or(|last| last.at <= at)
    {
        let marker = Marker {
            at,
            by: change.source.label(),
            text: note.text.to_string(),
        };
        let next = current.without_new_revision(|next| next.lifecycle_mut().marker = Some(marker));
        change.update_without_revision(&service, next).await?;
    }
    change.audit(event.in_service(&service.id, None));
    change.commit(Done {}).await
}
