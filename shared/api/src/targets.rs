//! Describes scrape targets. A target is the Prometheus endpoint of a service that has its own
//! resilience library or proxy, so that Fusebox can show the service without an agent.

use fusebox_shared::{
    Name, Time, string_enum,
    text::{Reason, count},
    wire,
};

use crate::Reporter;

string_enum! {
    /// The result of the last scrape. The worst state is listed first.
    pub enum TargetState {
        /// The target could not be reached, or refused the request.
        Down = "down",
        Slow = "slow",
        TooLarge = "too_large",
        /// The target responded with something other than metrics, such as an HTML page.
        NotMetrics = "not_metrics",
        /// The target has none of the metrics that Fusebox reads.
        NothingKnown = "nothing_known",
        /// The target has not been scraped yet.
        Waiting = "waiting",
        Up = "up",
    }
}

wire! {
    /// A request to start scraping a Prometheus endpoint.
    #[serde(deny_unknown_fields)]
    pub struct NewTarget {
        /// The service that the target belongs to. It is added if it does not exist.
        pub service: Name,
        /// The address of one instance's metrics. Do not give the address of a load balancer.
        pub url: String,
        /// The time between scrapes, from `5s` to `1m`. The default is `15s`.
        pub interval: Option<String>,
        /// A user name for basic authentication, with `secret` as its password.
        pub username: Option<String>,
        /// A bearer token, or the password if `username` is set. It is never shown again.
        pub secret: Option<String>,
        pub reason: Option<Reason>,
    }

    /// A Prometheus endpoint that is being scraped.
    pub struct Target {
        pub id: String,
        pub environment: Name,
        pub service: Name,
        pub url: String,
        pub interval_ms: u64,
        pub has_credentials: bool,
        pub health: TargetHealth,
        /// The first 100 lines of the last scrape that could not be read.
        pub unreadable_lines: Vec<UnreadableLine>,
    }

    /// How the last scrape of a target went.
    pub struct TargetHealth {
        /// The host and port of the target.
        pub instance: String,
        pub state: TargetState,
        pub detail: String,
        pub scraped_at: Option<Time>,
        /// The libraries and proxies whose metrics were found.
        pub found: Vec<Reporter>,
        /// How many lines of the last scrape could not be read.
        pub unreadable: u64,
    }

    pub struct UnreadableLine {
        pub number: u64,
        pub text: String,
    }
}

impl TargetState {
    pub fn title(self) -> &'static str {
        match self {
            Self::Down => "Down",
            Self::Slow => "Slow",
            Self::TooLarge => "Too large",
            Self::NotMetrics => "Not metrics",
            Self::NothingKnown => "No supported metrics",
            Self::Waiting => "Waiting",
            Self::Up => "Up",
        }
    }
}

/// What to say about Prometheus text in which Fusebox can read nothing.
pub const NO_SUPPORTED_METRICS: &str = "No supported metrics were found. Fusebox reads those of \
    Resilience4j, MicroProfile, Envoy, Istio and Spring.";

impl TargetHealth {
    pub fn sentence(&self) -> String {
        match self.unreadable {
            0 => self.detail.clone(),
            lines => {
                format!(
                    "{} {} could not be read.",
                    self.detail,
                    count(lines, "line")
                )
            }
        }
    }
}
