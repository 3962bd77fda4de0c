//! Registers services.

use std::sync::Arc;

use fusebox_api::{Action, Subject};
use fusebox_domain::{Result, audit::Deed, ids::ServiceId};

use crate::{registry::Live, writer::Change};

/// Gives a service with no policy its first revision, so that it has a page and its switches can be engaged.
pub async fn register(
    registry: &crate::registry::Registry,
    change: &mut Change,
    id: ServiceId,
) -> Result<Arc<Live>> {
    let live = registry.existing_or_new(id)?;
    let current = live.current();
    if current.revision.number == 0 {
        let first = current.next(change.now, |_| {});
        let receipt = change.revise(&live, first, Action::RegisterService, Subject::Service).await?;
        change.audit(Deed::new(Action::RegisterService, (), ()).in_service(&live.id, Some(receipt.revision)));
    }
    Ok(live)
}
