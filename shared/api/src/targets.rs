//! Scrape targets: Prometheus endpoints of services that have resilience of their own.

use fusebox_shared::{Name, Time, text::Reason, wire, words};

use crate::Reporter;

words! {
    /// How the last scrape went. Worst first.
    pub enum TargetState {
        /// It could not be reached, or refused.
        Down = "down",
        Slow = "slow",
        TooLarge = "too_large",
        /// It answered with something else, such as a page of HTML.
        NotMetrics = "not_metrics",
        /// It has none of the metrics that Fusebox reads.
        NothingKnown = "nothing_known",
        /// It has not been scraped yet.
        Waiting = "waiting",
        Up = "up",
    }
}

wire! {
    #[serde(deny_unknown_fields)]
    pub struct NewTarget {
        /// It is added if it is new.
        pub service: Name,
        /// Of one instance, not of a load balancer.
        pub url: String,
        /// From `5s` to `1m`. The default is `15s`.
        pub interval: Option<String>,
        /// With `secret` as its password.
        pub username: Option<String>,
        /// A bearer token, unless there is a `username`. It is never shown again.
        pub secret: Option<String>,
        pub reason: Option<Reason>,
    }

    pub struct Target {
        pub id: String,
        pub environment: Name,
        pub service: Name,
        pub url: String,
        pub interval_ms: u64,
        pub has_credentials: bool,
        pub health: TargetHealth,
        /// The first 100 of the last scrape.
        pub unreadable_lines: Vec<UnreadableLine>,
    }

    pub struct TargetHealth {
        /// Its host and port.
        pub instance: String,
        pub state: TargetState,
        pub detail: String,
        pub scraped_at: Option<Time>,
        pub found: Vec<Reporter>,
        /// How many lines of the last scrape could not be read.
        pub unreadable: u64,
    }

    pub struct UnreadableLine {
        pub number: u64,
        pub text: String,
    }
}

impl TargetHealth {
    pub fn sentence(&self) -> String {
        match self.unreadable {
            0 => self.detail.clone(),
            lines => {
                format!("{} {} could not be read.", self.detail, fusebox_shared::text::count(lines, "line"))
            }
        }
    }
}
