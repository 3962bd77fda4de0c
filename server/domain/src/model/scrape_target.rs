//! A Prometheus endpoint that the server scrapes, for a service that has no agents.

use std::time::Duration;

use fusebox_api::{TargetHealth, TargetState};
use url::Url;

use crate::ids::ServiceId;

/// A scrape target as it is stored. A stored target is never changed.
#[derive(Clone)]
pub struct ScrapeTarget {
    pub id: String,
    pub service: ServiceId,
    pub url: Url,
    pub interval: Duration,
    /// The value of the `Authorization` header.
    pub credentials: Option<String>,
}

impl ScrapeTarget {
    /// Returns the host and port, which anyone may see. Only admins may see the rest of the URL.
    pub fn instance(&self) -> String {
        let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
        format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default())
    }

    /// Returns the target's health before its first scrape.
    pub fn initial_health(&self) -> TargetHealth {
        TargetHealth {
            instance: self.instance(),
            state: TargetState::Waiting,
            detail: "It has not been scraped yet.".into(),
            scraped_at: None,
            found: Vec::new(),
            unreadable: 0,
        }
    }
}
