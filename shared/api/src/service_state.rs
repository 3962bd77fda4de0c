//! Ranks the states that a service can be in, so that a list of services can show one state for
//! each and put the worst first.

use fusebox_shared::string_enum;

string_enum! {
    /// The worst thing that is known about a service. The worst state is listed first, and later
    /// releases may add more.
    pub enum ServiceState {
        /// An override is held past its time.
        Overdue = "overdue",
        /// Agents hold a revision that the store does not have.
        Conflict = "conflict",
        /// A paging alert fires.
        Burning = "burning",
        Killed = "killed",
        /// In the last minute, 5% of the service's requests failed, or an SLO burned fast enough to
        /// page.
        Failing = "failing",
        /// An agent rejects part of its snapshot.
        Rejecting = "rejecting",
        Degraded = "degraded",
        /// A breaker is forced, retries are stopped, or priorities are shed.
        Overridden = "overridden",
        /// A breaker is not closed, or Envoy has ejected a host.
        Tripped = "tripped",
        /// In the last minute, 10% of the service's calls to a dependency failed or were rejected.
        /// This is also the state of a service that looks healthy, but has a part in an incident.
        Strained = "strained",
        /// An agent obeys an emergency file.
        Emergency = "emergency",
        /// The service used to report, and no longer does.
        NoData = "no_data",
        /// Some of its agents are stale, some of its targets cannot be scraped, or the outcome of
        /// its calls is unknown.
        Stale = "stale",
        /// A burn alert of ticket severity is firing.
        SlowBurn = "slow_burn",
        /// The service has no agent, and no other source has ever reported on it.
        NoAgents = "no_agents",
        /// An agent has not confirmed the current revision.
        Behind = "behind",
        /// The service's first figures have not arrived yet.
        Waiting = "waiting",
        /// The service reports, but had no request or call in the last minute.
        NoTraffic = "no_traffic",
        /// The service had fewer than 20 requests or calls in the last minute. This is also the
        /// state if it made that few calls to one dependency and most of them failed.
        TooFew = "too_few",
        /// The traffic is healthy, nothing is engaged, and every agent is live and current.
        Normal = "normal",
        /// The server never sends this. A client reads a state that a later release has added as
        /// this one.
        #[serde(other)]
        Unknown = "unknown",
    }
}

impl ServiceState {
    pub fn title(self) -> &'static str {
        match self {
            Self::Overdue => "Overdue",
            Self::Conflict => "In conflict",
            Self::Burning => "Burning",
            Self::Killed => "Killed",
            Self::Failing => "Failing",
            Self::Rejecting => "Rejecting",
            Self::Degraded => "Degraded",
            Self::Overridden => "Overridden",
            Self::Tripped => "Tripped",
            Self::Strained => "Strained",
            Self::Emergency => "Emergency file",
            Self::NoData => "No data",
            Self::Stale => "Partly reporting",
            Self::SlowBurn => "Slow burn",
            Self::NoAgents => "No agents",
            Self::Behind => "Behind",
            Self::Waiting => "Waiting for data",
            Self::NoTraffic => "No traffic",
            Self::TooFew => "Too few calls",
            Self::Normal => "Healthy",
            Self::Unknown => "Unknown to this release",
        }
    }
}
