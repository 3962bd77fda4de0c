//! Edit.

use std::sync::Arc;

use fusebox_domain::model::current::Current;

/// A service as the store has it, and as it is to be.
pub(super) struct Edit {
    pub before: Arc<Current>,
    pub after: Arc<Current>,
}
