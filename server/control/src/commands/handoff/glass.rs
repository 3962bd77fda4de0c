//! Lets a service's owners confirm that they know that someone broke glass, which takes it out of
//! their handoff. The override itself stays as it is.

use fusebox_api::{Action, Done};
use fusebox_domain::{Error, Result, access::permissions::Permission, audit::AuditEvent};
use fusebox_shared::text::Reason;
use fusebox_store as store;
use serde_json::json;

use crate::writer::WriteRequest;

pub async fn acknowledge_glass(
    request: &WriteRequest,
    environment: &str,
    id: &str,
    reason: Option<&Reason>,
) -> Result<Done> {
    let registry = &request.writer.registry;
    let mut change = request.begin().await?;
    let environment = registry.environment(environment)?;
    let all = store::glass_breaks::all(change.db(), &environment).await?;
    let Some(glass) = all.iter().find(|glass| glass.id == id) else {
        let detail =
            format!("{environment} has no such broken glass. Someone may have acknowledged it.");
        return Err(Error::not_found("unknown_glass", detail));
    };
    let service = registry.service(&environment, &glass.service.name)?;
    request
        .caller
        .require(Permission::Operate, service.current().asset())?;

    store::glass_breaks::remove(change.db(), id).await?;
    let before = json!({ "by": glass.by, "what": glass.what, "at": glass.at });
    let event = AuditEvent::new(Action::AcknowledgeGlass, before, ());
    change.audit(event.in_service(&service.id, None).because(reason));
    change.commit(Done {}).await
}
