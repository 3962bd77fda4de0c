//! Holds the bodies, event names and headers that belong to no single resource of the API.

use fusebox_shared::{Time, text::Reason, wire};

/// The name of the server-sent event that carries a [`ChangeEvent`].
pub const CHANGE_EVENT: &str = "pulse";

wire! {
    /// The body of a write that takes only an optional reason.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Why {
        pub reason: Option<Reason>,
    }

    /// The response to a write that has nothing to return.
    pub struct Done {}

    /// Something that happened at one time, described in a sentence.
    pub struct Event {
        pub at: Time,
        pub words: String,
    }

    /// Tells a dashboard to reload its data. It is sent after every change and acknowledgement, and
    /// every 2 s.
    #[cfg_attr(feature = "openapi", schema(as = Pulse))]
    pub struct ChangeEvent {
        pub now: Time,
        /// A number that rises whenever stored data changes.
        pub generation: u64,
        /// False while writes are refused because the store cannot be reached.
        pub store_available: bool,
        /// Why the server is not ready, in sentences that can be shown to users. It is null while
        /// the server is ready.
        pub trouble: Option<String>,
        /// When history was last saved. That normally happens every 5 s.
        pub history_saved: Time,
    }
}

// This is outside `wire!`, because utoipa cannot derive for a generic type from inside a macro.
/// One page of a list.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass this as `cursor` to get the next page. It is null on the last page.
    pub next: Option<String>,
}

/// The header that a replica sets on a response if it could not confirm that it has every change.
pub const STALE_HEADER: &str = "fusebox-stale";
