//! Describes environments, and everything that an operator sees of one service: its state, its
//! switches and its instances.

use std::{cmp::Reverse, collections::BTreeMap};

use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::{Control, ControlKind, ControlState},
    labels::{Label, Labels},
    protocol::{BreakerState, Origin, Revision},
    string_enum,
    switch::SwitchKind,
    text::{Reason, count},
    time::humanize,
    wire,
};

use crate::{
    ActiveOverride, AdaptiveLimit, AgentCounts, Asset, Conflict, ControlView, Dependency, Edge,
    Health, Inbound, Outlier, Provenance, Quota, RolloutSummary, ServiceState, SloStatus, Stepping,
    SwitchUse, TargetHealth, Traffic, Unenforced, state_in_words, strongest_for,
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
        /// The team that the service belongs to.
        pub team: Option<Name>,
        pub owner: Option<String>,
        /// If its policy was changed by hand since its repository last applied it, this says how.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub drift: Option<String>,
        /// If the service is retired, this says who retired it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub retired: Option<String>,
        /// The stable version, or null if the service has none.
        pub policy_version: Option<u64>,
        /// A version that awaits approval or is being rolled out.
        pub rollout: Option<RolloutSummary>,
        pub revision: Revision,
        pub agents: AgentCounts,
        /// The labels of its live instances. A label that has over 12 values is left out.
        #[serde(default)]
        pub labels: Vec<LabelCount>,
        /// The services and databases that it calls.
        #[serde(default)]
        pub depends_on: Vec<String>,
        /// The controls that have overrides on them.
        pub engaged: Vec<Engaged>,
        /// A sentence for each override in force whose kind only a newer release knows.
        #[serde(default)]
        pub unknown_overrides: Vec<String>,
        /// The switches that are at the last step of a stepped release. They have no override, but
        /// Fusebox engages one again if the trouble returns.
        #[serde(default)]
        pub releasing: Vec<Name>,
        pub health: Health,
    }

    /// A control, and the state that its overrides put it in for some labels and keys, or for all.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Engaged {
        pub control: Control,
        pub position: ControlState,
        #[serde(default, skip_serializing_if = "Audience::is_everyone")]
        pub audience: Audience,
    }

    /// How many of a service's live instances have one label.
    pub struct LabelCount {
        pub label: Label,
        pub instances: u32,
    }

    /// The health of a service's instances that have one label.
    pub struct LabelGroup {
        pub label: Label,
        /// The number of them that are live.
        pub instances: u32,
        pub health: Health,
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
        /// The routes of those dependencies, by full names such as `payments.charge`.
        #[serde(default)]
        pub routes: Vec<Dependency>,
        pub inbound: Inbound,
        /// The adaptive concurrency limits that live agents report.
        #[serde(default)]
        pub adaptive_limits: Vec<AdaptiveLimit>,
        /// The quotas that agents are asking for shares of, and then the five busiest keys.
        #[serde(default)]
        pub quotas: Vec<Quota>,
        pub unenforced: Vec<Unenforced>,
        /// The calls in the last minute to every dependency that is declared or reported.
        pub calls: Vec<Edge>,
        /// The same for each route, and for each partition, such as `payments[eu]`. These calls are
        /// in their dependency's figures too.
        #[serde(default)]
        pub slices: Vec<Edge>,
        pub slos: Vec<SloStatus>,
        /// The health of each label that has from 2 to 12 values, such as each region.
        #[serde(default)]
        pub groups: Vec<LabelGroup>,
        /// The repository that last applied its policy.
        pub provenance: Option<Provenance>,
        /// Its earlier name, under which its earlier history is kept.
        pub renamed_from: Option<Name>,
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
        /// The strongest state that its overrides put it in for anyone. An override can be limited
        /// to some labels or keys.
        pub position: ControlState,
        pub overrides: Vec<ActiveOverride>,
        /// The number of live agents that have checked the switch since they started.
        pub evaluated_by: u32,
        /// How many of those have checked it with a key.
        #[serde(default)]
        pub keyed_by: u32,
        /// The number of agents whose emergency file sets the switch. Overrides have no effect on
        /// them.
        pub pinned_on: u32,
        pub traffic: Option<Traffic>,
        /// The last time that the switch was used, or null if it never was.
        pub last_use: Option<SwitchUse>,
        pub stepping: Option<Stepping>,
    }

    /// A switch, with the service that it belongs to.
    pub struct ServiceSwitch {
        pub service: Name,
        pub switch: Switch,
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
        #[serde(default)]
        pub labels: Labels,
        /// The relay that the instance last reported through.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub relay: Option<Name>,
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

impl ServiceSummary {
    pub fn asset<'a>(&'a self, environment: &'a str) -> Asset<'a> {
        Asset {
            environment,
            team: self.team.as_deref(),
            service: Some(&self.name),
        }
    }

    /// Summarises the breakers, as "9 of 12 open", "closed" or a dash. A breaker that an override
    /// forces is named before any measured state, because it is what calls meet.
    pub fn breakers_in_short(&self) -> String {
        let positions = self.engaged.iter();
        let forced = positions.filter(|engaged| engaged.control.lever == ControlKind::Breaker);
        let strength =
            |engaged: &&Engaged| (engaged.position.state, engaged.audience.is_everyone());
        if let Some(strongest) = forced.max_by_key(strength) {
            return format!("{}{}", strongest.position.state.words(), strongest.audience);
        }
        let breakers = &self.health.breakers;
        match breakers.first_key_value() {
            None => "–".into(),
            Some((BreakerState::Closed, _)) => "closed".into(),
            Some((worst, number)) => {
                let all: u32 = breakers.values().sum();
                format!("{number} of {all} {}", worst.word())
            }
        }
    }

    /// Returns a sentence for each switch in [`Self::releasing`].
    pub fn releasing_notes(&self) -> impl Iterator<Item = String> {
        self.releasing.iter().map(|switch| {
            format!(
                "{} / {switch} is released, but comes back if the trouble returns.",
                self.name
            )
        })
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
            .chain(&self.routes)
            .flat_map(|dependency| [&dependency.breaker, &dependency.retries])
            .chain(&self.inbound.priorities)
    }

    /// Finds a dependency or a route.
    pub fn dependency(&self, name: &str) -> Option<&Dependency> {
        let mut all = self.dependencies.iter().chain(&self.routes);
        all.find(|dependency| *dependency.name == *name)
    }

    /// Returns the calls of one dependency's routes and partitions.
    pub fn slices_of<'a>(&'a self, dependency: &'a Edge) -> impl Iterator<Item = &'a Edge> {
        let is_dependency = |name: &str| self.calls.iter().any(|edge| edge.dependency == name);
        let slices = self.slices.iter();
        slices.filter(move |edge| {
            fusebox_shared::slice::dependency_of(&edge.dependency, is_dependency)
                == dependency.dependency
        })
    }

    /// Returns the calls to each dependency, each followed by those of its slices.
    pub fn calls_and_slices(&self) -> impl Iterator<Item = &Edge> {
        let calls = self.calls.iter();
        calls.flat_map(|edge| std::iter::once(edge).chain(self.slices_of(edge)))
    }

    pub fn overrides(&self) -> impl Iterator<Item = &ActiveOverride> {
        let switches = self.switches.iter().flat_map(|switch| &switch.overrides);
        switches.chain(self.controls().flat_map(|handle| &handle.overrides))
    }
}

impl Instance {
    /// Lists its labels, and the relay that it is behind.
    pub fn place(&self) -> String {
        match &self.relay {
            Some(relay) => format!("{} via {relay}", self.labels).trim_start().into(),
            None => self.labels.to_string(),
        }
    }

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
        let file = if self.relay.is_some() {
            "Its emergency file, or its relay's,"
        } else {
            "Its emergency file"
        };
        let pins = self
            .emergency
            .iter()
            .map(|(switch, pin)| format!("{file} holds {switch} at {pin}."));
        rejections
            .chain(pins)
            .chain(origin)
            .chain(self.warnings.iter().map(|warning| format!("{warning}.")))
            .collect()
    }
}

impl Switch {
    /// Describes the switch's state, and whom that holds for.
    pub fn state(&self) -> String {
        state_in_words(&self.overrides)
    }

    /// Returns the state that the switch has for everyone.
    pub fn general_position(&self) -> ControlState {
        let overrides = self.overrides.iter().map(|active| &active.engaged);
        strongest_for(
            overrides,
            &ControlKind::Switch.on(&self.name),
            Audience::EVERYONE,
        )
    }

    /// Returns what an operator should know before limiting an override to some keys.
    pub fn key_warning(&self) -> Option<String> {
        (self.evaluated_by > 0 && self.keyed_by == 0).then(|| {
            format!(
                "No live agent has checked {} with a key, so naming keys may change nothing.",
                self.name
            )
        })
    }

    /// Returns a key that sorts engaged switches first, and then the least harmful.
    pub fn rank(&self) -> (Reverse<ControlState>, u32, SwitchKind) {
        (
            Reverse(self.position),
            self.tier.unwrap_or(u32::MAX),
            self.kind,
        )
    }

    /// Names the kind of switch, as "brownout, tier 1" or "kill switch, tier 3".
    pub fn kind_in_words(&self) -> String {
        let kind = match self.kind {
            SwitchKind::Brownout => "brownout",
            SwitchKind::Kill => "kill switch",
        };
        match self.tier {
            Some(tier) => format!("{kind}, tier {tier}"),
            None => "not in the policy".into(),
        }
    }

    /// Describes the last use, as in "3 d ago by ana, at DEGRADED 50%".
    pub fn last_used(&self, now: Time) -> Option<String> {
        let used = self.last_use.as_ref()?;
        let ago = humanize(now.since(used.at));
        Some(format!("{ago} ago by {}, at {}", used.by, used.position))
    }

    /// Returns [`Self::last_used`] as a sentence.
    pub fn history(&self, now: Time) -> String {
        match self.last_used(now) {
            Some(used) => format!("Last used {used}."),
            None => "This switch has never been used.".into(),
        }
    }

    /// Describes the switch's recent checks, or says why there is no figure.
    pub fn activity(&self) -> String {
        match self.traffic {
            Some(traffic) => {
                traffic.sentence(&ControlKind::Switch.on(&self.name), self.position.state)
            }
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
