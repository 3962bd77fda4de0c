//! Defines how an agent asks for its shares of the fleet's quotas. `docs/protocol.md` is the
//! specification.
//!
//! A share is a fraction of the quota, so it stays right when a policy changes the rate. Shares are
//! no part of a snapshot, and nothing stores them.

use std::time::Duration;

use crate::{Name, wire};

/// What an agent takes of each quota until a server has given it a share.
pub const FIRST_SHARE: f64 = 0.01;
/// How often an agent asks for its shares, unless the server says otherwise.
pub const QUOTA_INTERVAL: Duration = Duration::from_secs(1);

wire! {
    /// Identifies a quota within a service.
    #[derive(Default, Eq, PartialOrd, Ord)]
    pub struct QuotaId {
        /// The dependency or the route that has the quota, or null for inbound requests.
        pub dependency: Option<Name>,
        /// For a quota for each key, the key's hash as 16 hexadecimal digits.
        pub key: Option<String>,
    }

    /// An agent's request for its shares.
    pub struct QuotaReport {
        pub boot: Name,
        pub quotas: Vec<QuotaUse>,
    }

    /// What one agent holds and wants of one quota.
    pub struct QuotaUse {
        pub quota: QuotaId,
        /// The fraction of the quota that it enforces now, from 0 to 1.
        pub share: f64,
        /// The tokens that it has lately been asked for each second, refused ones included.
        pub demand: f64,
        /// The part of that demand which it allowed.
        pub used: f64,
    }

    /// The answer to a `QuotaReport`.
    pub struct QuotaShares {
        /// An agent keeps its share of a quota that is not listed.
        pub shares: Vec<QuotaShare>,
        /// The number of instances. For a key that is not listed, each takes an equal share.
        pub instances: u32,
        /// How long to wait before asking again.
        pub next_ms: u64,
    }

    pub struct QuotaShare {
        pub quota: QuotaId,
        pub share: f64,
    }
}

impl QuotaId {
    pub fn of_dependency(name: &Name) -> Self {
        Self {
            dependency: Some(name.clone()),
            key: None,
        }
    }

    /// Identifies the inbound quota of a key, or that of the requests which have none.
    pub fn of_key(hash: Option<u64>) -> Self {
        Self {
            dependency: None,
            key: hash.map(|hash| format!("{hash:016x}")),
        }
    }
}

impl QuotaShares {
    /// Returns the share of a quota, if the answer has a valid one.
    pub fn get(&self, quota: &QuotaId) -> Option<f64> {
        let found = self.shares.iter().find(|own| own.quota == *quota)?;
        (0.0..=1.0).contains(&found.share).then_some(found.share)
    }
}
