//! Environments, services, their switches and their instances.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name, Time,
    lever::{Control, Lever, Position},
    protocol::{Origin, Revision},
    switch::SwitchKind,
    text::{Reason, count},
    time::spoken,
    wire, words,
};

use crate::{
    ActiveOverride, Conflict, Dependency, Edge, Handle, Health, Inbound, Outlier, RolloutSummary, SloStatus,
    Stepping, SwitchUse, TargetHealth, Traffic, Unenforced,
};

words! {
    /// The worst thing known about a service. Worst first; later releases add more.
    pub enum ServiceState {
        /// An override is held past its time.
        Overdue = "overdue",
        /// Agents hold a revision that the store does not have.
        Conflict = "conflict",
        /// A paging alert fires.
        Burning = "burning",
        Killed = "killed",
        /// In the last minute a twentieth of its requests failed, or an SLO burned fast enough to page.
        Failing = "failing",
        /// An agent rejects part of its snapshot.
        Rejecting = "rejecting",
        Degraded = "degraded",
        /// A breaker is forced, retries are stopped, or priorities are shed.
        Overridden = "overridden",
        /// A breaker is not closed, or Envoy has ejected a host.
        Tripped = "tripped",
        /// In the last minute a tenth of its calls to a dependency failed or were rejected.
        Strained = "strained",
        /// An agent obeys an emergency file.
        Emergency = "emergency",
        /// It used to report, and does not now.
        NoData = "no_data",
        /// Some of its agents are stale, some of its targets cannot be scraped, or the outcome of its calls is unknown.
        Stale = "stale",
        /// An alert fires that asks for a ticket.
        SlowBurn = "slow_burn",
        /// It has no agent, and nothing else has ever reported.
        NoAgents = "no_agents",
        /// An agent has not confirmed the current revision.
        Behind = "behind",
        /// Its first figures are on their way.
        Waiting = "waiting",
        /// It reports, and had no request or call in the last minute.
        NoTraffic = "no_traffic",
        /// It had fewer than 20 requests or calls in the last minute, or as few to a dependency that failed most.
        TooFew = "too_few",
        /// Its traffic is well, nothing is engaged, and every agent is live and current.
        Normal = "normal",
        /// The server never sends this. A client reads a state that a later release has added as this one.
        #[serde(other)]
        Unknown = "unknown",
    }
}

words! {
    /// Worst first.
    pub enum InstanceState {
        Rejecting = "rejecting",
        /// Silent for 15 s or more.
        Stale = "stale",
        /// Has not confirmed the current revision.
        Behind = "behind",
        Current = "current",
    }
}

wire! {
    pub struct Environment {
        pub name: Name,
        pub created_at: Time,
        pub services: u32,
        /// Whether a policy change waits until a second person approves it.
        pub needs_approval: bool,
    }

    #[serde(deny_unknown_fields)]
    pub struct EnvironmentChange {
        pub needs_approval: bool,
        pub reason: Option<Reason>,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewEnvironment {
        pub name: Name,
        pub reason: Option<Reason>,
    }

    pub struct ServiceSummary {
        pub name: Name,
        pub state: ServiceState,
        pub owner: Option<String>,
        /// Null for a service that is known only from its agents.
        pub policy_version: Option<u64>,
        /// A version that awaits approval or is being rolled out.
        pub rollout: Option<RolloutSummary>,
        pub revision: Revision,
        pub agents: AgentCounts,
        /// What overrides hold.
        pub engaged: Vec<Engaged>,
        /// A sentence for each override in force whose kind only a newer release knows.
        #[serde(default)]
        pub unknown_overrides: Vec<String>,
        pub health: Health,
    }

    #[derive(Eq, PartialOrd, Ord)]
    pub struct Engaged {
        pub control: Control,
        pub position: Position,
    }

    /// Each agent is in `total` and in one other count.
    #[derive(Copy, Default)]
    pub struct AgentCounts {
        pub total: u32,
        pub current: u32,
        pub behind: u32,
        pub stale: u32,
        pub rejecting: u32,
    }

    pub struct Service {
        #[serde(flatten)]
        pub summary: ServiceSummary,
        pub conflict: Option<Conflict>,
        pub runbook: Option<String>,
        /// Least harmful first.
        pub switches: Vec<Switch>,
        pub dependencies: Vec<Dependency>,
        pub inbound: Inbound,
        pub unenforced: Vec<Unenforced>,
        /// Its calls in the last minute, to every dependency that is declared or reported.
        pub calls: Vec<Edge>,
        pub slos: Vec<SloStatus>,
        /// At most 20.
        pub outliers: Vec<Outlier>,
        pub targets: Vec<TargetHealth>,
        /// Since the server started: reports that could not be true, and names past the limit.
        pub refused_reports: u64,
        pub dropped_names: u64,
        /// A sentence for each policy that a newer release has stored, and that this server sends on but cannot show.
        #[serde(default)]
        pub unreadable: Vec<String>,
    }

    pub struct Switch {
        pub name: Name,
        pub kind: SwitchKind,
        /// False if agents evaluate it but the policy does not name it.
        pub declared: bool,
        pub tier: Option<u32>,
        pub users_lose: Option<String>,
        pub keeps: Option<String>,
        pub relieves: Vec<Name>,
        pub runbook: Option<String>,
        /// Where its overrides put it.
        pub position: Position,
        pub overrides: Vec<ActiveOverride>,
        /// Live agents that have checked it since they started.
        pub evaluated_by: u32,
        /// Agents whose emergency file sets it, whatever the overrides say.
        pub pinned_on: u32,
        pub traffic: Option<Traffic>,
        /// Null if it has never been used.
        pub last_use: Option<SwitchUse>,
        pub stepping: Option<Stepping>,
    }

    pub struct Instance {
        pub name: Name,
        /// Tells apart two processes that use one name.
        pub boot: Name,
        pub state: InstanceState,
        /// Null if it has been silent since the server started.
        pub last_heard: Option<Time>,
        /// This and what follows are as last reported, and null if it has not reported to this server.
        pub agent_version: Option<String>,
        pub origin: Option<Origin>,
        /// The revision that it last answered.
        pub revision: Option<u64>,
        pub policy_version: Option<u64>,
        /// Whether a rollout has given it the candidate.
        pub canary: bool,
        pub rejections: Vec<String>,
        pub warnings: Vec<String>,
        /// What its emergency file sets.
        pub emergency: BTreeMap<Name, Position>,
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

impl Service {
    /// What the server has been sent or has stored, but does not show.
    pub fn losses(&self) -> Vec<String> {
        let lost = [
            (self.refused_reports, "report", "refused as impossible or too large"),
            (self.dropped_names, "name", "past the limit, and left out of the figures"),
        ];
        let lost = lost.into_iter().filter(|(number, ..)| *number > 0);
        lost.map(|(number, noun, fate)| format!("Since Fusebox started: {} {fate}.", count(number, noun)))
            .chain(self.unreadable.iter().cloned())
            .collect()
    }

    /// Everything that can be overridden, other than switches.
    pub fn handles(&self) -> impl Iterator<Item = &Handle> {
        self.dependencies.iter().flat_map(|it| [&it.breaker, &it.retries]).chain(&self.inbound.priorities)
    }

    pub fn overrides(&self) -> impl Iterator<Item = &ActiveOverride> {
        let switches = self.switches.iter().flat_map(|switch| &switch.overrides);
        switches.chain(self.handles().flat_map(|handle| &handle.overrides))
    }
}

impl AgentCounts {
    /// "3 of 3 current", "1 of 3 current, 2 stale".
    pub fn sentence(&self) -> String {
        if self.total == 0 {
            return "no agents".into();
        }
        [(self.rejecting, "rejecting"), (self.stale, "stale"), (self.behind, "behind")]
            .into_iter()
            .filter(|(number, _)| *number > 0)
            .fold(format!("{} of {} current", self.current, self.total), |line, (n, word)| {
                format!("{line}, {n} {word}")
            })
    }
}

impl Instance {
    /// "3 s ago".
    pub fn heard(&self, now: Time) -> String {
        self.last_heard
            .map_or("not since Fusebox started".into(), |at| format!("{} ago", spoken(now.since(at))))
    }

    /// What an operator should know about it, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let origin = match self.origin {
            Some(Origin::Disk) => Some("Runs its disk copy.".into()),
            Some(Origin::Bootstrap) => Some("Runs its bootstrap file.".into()),
            Some(Origin::Defaults) => Some("Runs on the defaults in its code.".into()),
            Some(Origin::Server) | None => None,
        };
        let rejections = self.rejections.iter().map(|why| format!("Rejected: {why}."));
        let pins =
            self.emergency.iter().map(|(switch, pin)| format!("Its emergency file holds {switch} at {pin}."));
        rejections
            .chain(pins)
            .chain(origin)
            .chain(self.warnings.iter().map(|warning| format!("{warning}.")))
            .collect()
    }
}

impl Switch {
    /// What its checks show, or why there is no figure.
    pub fn activity(&self) -> String {
        match self.traffic {
            Some(traffic) => traffic.sentence(Lever::Switch),
            None if self.evaluated_by == 0 => "No live agent has checked it".into(),
            None => "Waiting for agents to report their checks".into(),
        }
    }

    /// What to know before engaging it.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.evaluated_by == 0 {
            warnings
                .push(format!("No live agent has checked {}, so engaging it may change nothing.", self.name));
        }
        if self.pinned_on > 0 {
            let instances = count(self.pinned_on, "instance");
            warnings
                .push(format!("An emergency file sets {} on {instances}, above any override.", self.name));
        }
        warnings
    }
}
