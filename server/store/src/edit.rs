//! Describes how one service changes, so that each table's module can write only the difference.

use std::sync::Arc;

use fusebox_domain::model::service_revision::ServiceRevision;

/// A service's stored state, and the state that is to replace it.
pub(super) struct Edit {
    pub before: Arc<ServiceRevision>,
    pub after: Arc<ServiceRevision>,
}
