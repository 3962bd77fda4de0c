//! Applying policies, and their versions.

use super::{Receipt, Source};
use crate::{Name, Time, text::Reason};

wire! {
    #[serde(deny_unknown_fields)]
    pub struct PolicyFile {
        /// For error messages.
        pub name: String,
        /// YAML or JSON, one service in each document.
        pub text: String,
    }

    /// Stores every document, or none.
    #[serde(deny_unknown_fields)]
    pub struct Apply {
        pub files: Vec<PolicyFile>,
        pub reason: Reason,
        /// Send to every instance at once. Required to replace a service's policy.
        #[serde(default)]
        pub now: bool,
    }

    pub struct Applied {
        pub services: Vec<AppliedPolicy>,
    }

    pub struct AppliedPolicy {
        pub service: Name,
        pub version: u64,
        /// Null if the document was unchanged, which makes no new version.
        pub receipt: Option<Receipt>,
    }

    pub struct VersionSummary {
        pub version: u64,
        pub source: Source,
        pub reason: String,
        pub created_at: Time,
    }

    pub struct Version {
        #[serde(flatten)]
        pub summary: VersionSummary,
        /// As it was written, comments included.
        pub text: String,
    }
}
