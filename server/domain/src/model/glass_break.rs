//! The record that someone engaged an override on a service for which they hold no role. It is
//! kept, and shown in the owners' handoff, until one of them acknowledges it.

use fusebox_shared::Time;

use crate::ids::ServiceId;

pub struct GlassBreak {
    pub id: String,
    pub service: ServiceId,
    pub at: Time,
    /// The name of the person.
    pub by: String,
    /// What they did, as in "stopped retries to pricing".
    pub what: String,
    pub reason: String,
}
