//! Describes environments, and everything that an operator sees of one service: its state, its
//! switches and its instances.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name, Time,
    control::{Control, ControlKind, ControlState},
    protocol::{Origin, Revision},
    string_enum,
    switch::SwitchKind,
    text::{Reason, count},
    time::humanize,
    wire,
};

use crate::{
    ActiveOverride, Conflict, ControlView, Dependency, Edge, Health, Inbound, Outlier,
    RolloutSummary, ServiceState, SloStatus, Stepping, SwitchUse, TargetHealth, Traffic,
    Unenforced,
};

string_enum! {
    /// Whether an instance runs what it should. The worst state is listed first.
    pub enum InstanceState {
        Rejecting = "rejecting",
        /// The agent has been silent for 15 s or more.
        Stale = "stale",
        /// The agent has not confirmed the current revision.
        Behind = "behind",
        Current = "current",
    }
}

wire! {
    /// An isolated set of services.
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

    /// One service, as the list of services shows it.
    pub struct ServiceSummary {
        pub name: Name,
        pub state: ServiceState,
        pub owner: Option<String>,
        /// The stable version, or null if the service has none.
        pub policy_version: Option<u64>,
        /// A version that awaits approval or is being rolled out.
        pub rollout: Option<RolloutSummary>,
        pub revision: Revision,
        pub agents: AgentCounts,
        /// The controls that have overrides on them.
        pub engaged: Vec<Engaged>,
        /// A sentence for each override in force whose kind only a newer release knows.
        #[serde(default)]
        pub unknown_overrides: Vec<String>,
        pub health: Health,
    }

    /// A control, and the state that its overrides put it in.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Engaged {
        pub control: Control,
        pub position: ControlState,
    }

    /// The number of a service's agents in each state. Each agent is counted in `total` and in
    /// exactly one other field.
    #[derive(Copy, Default)]
    pub struct AgentCounts {
        pub total: u32,
        pub current: u32,
        pub behind: u32,
        pub stale: u32,
        pub rejecting: u32,
    }

    /// One service, in full.
    pub struct Service {
        #[serde(flatten)]
        pub summary: ServiceSummary,
        pub conflict: Option<Conflict>,
        pub runbook: Option<String>,
        /// The switches, least harmful first.
        pub switches: Vec<Switch>,
        pub dependencies: Vec<Dependency>,
        pub inbound: Inbound,
        pub unenforced: Vec<Unenforced>,
        /// The calls in the last minute to every dependency that is declared or reported.
        pub calls: Vec<Edge>,
        pub slos: Vec<SloStatus>,
        /// Up to 20 instances that differ from their peers.
        pub outliers: Vec<Outlier>,
        pub targets: Vec<TargetHealth>,
        /// The number of reports that were refused as impossible or too large since the server
        /// started.
        pub refused_reports: u64,
        /// The number of names that were left out of the figures since the server started, because
        /// they were past the limit.
        pub dropped_names: u64,
        /// A sentence for each policy that a newer release has stored. This server delivers such a
        /// policy, but cannot show it.
        #[serde(default)]
        pub unreadable: Vec<String>,
    }

    /// A brownout or a kill switch, with its overrides and its recent use.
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
        /// The state that its overrides put it in.
        pub position: ControlState,
        pub overrides: Vec<ActiveOverride>,
        /// The number of live agents that have checked the switch since they started.
        pub evaluated_by: u32,
        /// The number of agents whose emergency file sets the switch. Overrides have no effect on
        /// them.
        pub pinned_on: u32,
        pub traffic: Option<Traffic>,
        /// The last time that the switch was used, or null if it never was.
        pub last_use: Option<SwitchUse>,
        pub stepping: Option<Stepping>,
    }

    /// One running process of a service. The fields from `agent_version` on are as it last reported
    /// them, and are null or empty if it has not reported to this server.
    pub struct Instance {
        pub name: Name,
        /// A random id for this run of the agent. It tells apart two processes that use the same
        /// name.
        pub boot: Name,
        pub state: InstanceState,
        /// When the instance last sent a message, or null if it has been silent since the server
        /// started.
        pub last_heard: Option<Time>,
        /// The version of Fusebox that the agent was built from.
        pub agent_version: Option<String>,
        pub origin: Option<Origin>,
        /// The revision that the instance last acknowledged.
        pub revision: Option<u64>,
        pub policy_version: Option<u64>,
        /// Whether a rollout has given it the candidate.
        pub canary: bool,
        pub rejections: Vec<String>,
        pub warnings: Vec<String>,
        /// The switches that its emergency file sets.
        pub emergency: BTreeMap<Name, ControlState>,
    }
}

impl Service {
    /// Returns the dependencies that are tripped, or to which a tenth or more of the attempts go
    /// wrong.
    pub fn failing_calls(&self) -> impl Iterator<Item = &Edge> {
        self.calls
            .iter()
            .filter(|edge| edge.is_tripped() || edge.strain().is_some())
    }

    /// Describes the data that the server has received or stored, but does not show.
    pub fn losses(&self) -> Vec<String> {
        let mut losses = Vec::new();
        for (number, noun, why) in [
            (
                self.refused_reports,
                "report",
                "refused as impossible or too large",
            ),
            (
                self.dropped_names,
                "name",
                "past the limit, and left out of the figures",
            ),
        ] {
            if number > 0 {
                losses.push(format!(
                    "Since Fusebox started: {} {why}.",
                    count(number, noun)
                ));
            }
        }
        losses.extend_from_slice(&self.unreadable);
        losses
    }

    /// Returns every control that is not a switch.
    pub fn controls(&self) -> impl Iterator<Item = &ControlView> {
        self.dependencies
            .iter()
            .flat_map(|dependency| [&dependency.breaker, &dependency.retries])
            .chain(&self.inbound.priorities)
    }

    pub fn overrides(&self) -> impl Iterator<Item = &ActiveOverride> {
        let switches = self.switches.iter().flat_map(|switch| &switch.overrides);
        switches.chain(self.controls().flat_map(|handle| &handle.overrides))
    }
}

impl AgentCounts {
    /// Summarises the counts, as in "3 of 3 current" or "1 of 3 current, 2 stale".
    pub fn sentence(&self) -> String {
        if self.total == 0 {
            return "no agents".into();
        }
        let mut line = format!("{} of {} current", self.current, self.total);
        for (number, state) in [
            (self.rejecting, "rejecting"),
            (self.stale, "stale"),
            (self.behind, "behind"),
        ] {
            if number > 0 {
                line += &format!(", {number} {state}");
            }
        }
        line
    }
}

impl Instance {
    /// Says when the instance last sent a message, as in "3 s ago".
    pub fn heard(&self, now: Time) -> String {
        self.last_heard
            .map_or("not since Fusebox started".into(), |at| {
                format!("{} ago", humanize(now.since(at)))
            })
    }

    /// Returns what an operator should know about the instance, as sentences.
    pub fn notes(&self) -> Vec<String> {
        let origin = match self.origin {
            Some(Origin::Disk) => Some("Runs its disk copy.".into()),
            Some(Origin::Bootstrap) => Some("Runs its bootstrap file.".into()),
            Some(Origin::Defaults) => Some("Runs on the defaults in its code.".into()),
            Some(Origin::Server) | None => None,
        };
        let rejections = self
            .rejections
            .iter()
            .map(|why| format!("Rejected: {why}."));
        let pins = self
            .emergency
            .iter()
            .map(|(switch, pin)| format!("Its emergency file holds {switch} at {pin}."));
        rejections
            .chain(pins)
            .chain(origin)
            .chain(self.warnings.iter().map(|warning| format!("{warning}.")))
            .collect()
    }
}

impl Switch {
    /// Describes the last use, as in "Last used 3 d ago by ana, at DEGRADED 50%."
    pub fn history(&self, now: Time) -> String {
        self.last_use
            .as_ref()
            .map_or("It has never been used.".into(), |used| {
                format!(
                    "Last used {} ago by {}, at {}.",
                    humanize(now.since(used.at)),
                    used.by,
                    used.position
                )
            })
    }

    /// Describes the switch's recent checks, or says why there is no figure.
    pub fn activity(&self) -> String {
        match self.traffic {
            Some(traffic) => traffic.sentence(ControlKind::Switch),
            None if self.evaluated_by == 0 => "No live agent has checked it".into(),
            None => "Waiting for agents to report their checks".into(),
        }
    }

    /// Returns what an operator should know before engaging the switch.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.evaluated_by == 0 {
            warnings.push(format!(
                "No live agent has checked {}, so engaging it may change nothing.",
                self.name
            ));
        }
        if self.pinned_on > 0 {
            let instances = count(self.pinned_on, "instance");
            warnings.push(format!(
                "An emergency file sets {} on {instances}, above any override.",
                self.name
            ));
        }
        warnings
    }
}
