//! Ends an admin's review of the users and tokens that an earlier copy of the database brought
//! back. [`crate::writer::recovery`] explains how they come to await one.

use fusebox_api::{Action, Done};
use fusebox_domain::{Result, access::Unreviewed, audit::AuditEvent};
use fusebox_shared::text::Reason;
use fusebox_store as store;

use crate::{cluster::version::Feature, writer::WriteRequest};

/// Records that everything which awaits review should keep its access.
pub async fn finish(request: &WriteRequest, reason: Option<&Reason>) -> Result<Done> {
    let mut change = request.begin().await?;
    let reviewed = request.writer.registry.directory().awaiting_review();
    if !reviewed.is_empty() {
        change.require(Feature::AccessReview).await?;
        store::reviews::save(change.access(), &Unreviewed::default()).await?;
        change.audit(AuditEvent::new(Action::ReviewAccess, reviewed, ()).because(reason));
    }
    change.commit(Done {}).await
}
