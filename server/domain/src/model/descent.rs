//! A stepped release in progress.

use fusebox_api::{Override, Stepping};
use serde::{Deserialize, Serialize};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Descent {
    pub stepping: Stepping,
    /// The override as it was at the last good step.
    pub held: Override,
}
