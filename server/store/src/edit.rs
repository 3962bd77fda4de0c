//! Describes how one service changes, so that each table's module can write only the difference.

use std::sync::Arc;

use fusebox_domain::model::service_revision::Current;

/// A service's stored state, and the state that is to replace it.
pub(super) struct Edit {
    pub before: Arc<Current>,
    pub after: Arc<Current>,
}
