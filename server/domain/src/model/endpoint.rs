//! A scrape target.

use std::time::Duration;

use fusebox_api::{TargetHealth, TargetState};
use reqwest::Url;

use crate::ids::ServiceId;

/// A target as it is stored. It never changes.
#[derive(Clone)]
pub struct Endpoint {
    pub id: String,
    pub service: ServiceId,
    pub url: Url,
    pub interval: Duration,
    /// The value of the `Authorization` header.
    pub credentials: Option<String>,
}

impl Endpoint {
    /// Its host and port, which anyone may see. The rest of the URL is for admins.
    pub fn instance(&self) -> String {
        let (host, port) = (self.url.host_str(), self.url.port_or_known_default());
        format!("{}:{}", host.unwrap_or_default(), port.unwrap_or_default())
    }

    pub fn unscraped(&self) -> TargetHealth {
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
