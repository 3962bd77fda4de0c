//! Describes a bulk change, which engages overrides in several services at once: either every
//! brownout up to a tier, or one override in every caller of a service. It lets an operator act
//! widely in one step, and undo that in one step.

use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::OverrideKind,
    labels::Labels,
    switch::Percent,
    text::{Reason, count},
    time::Lifetime,
    wire,
};

use crate::{ReceiptState, Source, Straggler};

wire! {
    /// A brownout that a policy declares.
    pub struct Brownout {
        pub service: Name,
        pub name: Name,
        pub tier: u32,
        pub users_lose: Option<String>,
    }

    /// A request to engage the brownouts of several services.
    #[serde(deny_unknown_fields)]
    pub struct EngageBulk {
        /// The services to change. Name at least one, since there is no value that means all of
        /// them.
        pub services: Vec<Name>,
        /// Brownouts of this tier and below are engaged. Kill switches never are.
        pub tier: u32,
        /// The percentage of traffic to degrade. The default is 100.
        pub percent: Option<Percent>,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        pub reason: Reason,
        /// Limits it to the agents that have all these labels.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// Go ahead even if no live agent has the labels, or if a guard of the policy refuses.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub force: bool,
        /// Act on a service of another team. Its owners are told, and must acknowledge it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub break_glass: bool,
    }

    /// A bulk change that was made.
    pub struct Bulk {
        pub id: String,
        pub at: Time,
        pub source: Source,
        pub reason: String,
        /// This is 0 for a change to the callers of a service.
        pub tier: u32,
        pub percent: Percent,
        /// Set if the change is to every caller of a service, and not to brownouts.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub callers_of: Option<CallersOf>,
        /// The change is only for the agents that have all these labels.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// The chosen services that had no brownout of this tier or below.
        pub skipped: Vec<Name>,
        /// Who undid the change, if anyone did. The receipt then describes the undo.
        pub released_by: Option<Source>,
        pub parts: Vec<BulkPart>,
    }

    /// What a bulk change does in every caller of one service.
    pub struct CallersOf {
        /// The service or the database that is called.
        pub service: Name,
        /// This is `force_open` or `stop_retries`.
        pub kind: OverrideKind,
    }

    /// A service that calls another.
    pub struct CallingService {
        pub service: Name,
        pub team: Option<Name>,
        /// The dependencies in which it does so.
        pub dependencies: Vec<Name>,
    }

    /// What a bulk change did in one service.
    pub struct BulkPart {
        pub service: Name,
        /// The brownouts, or the names by which this service calls the one in `callers_of`.
        pub switches: Vec<Name>,
        pub revision: u64,
    }

    /// How far a bulk change has reached the agents of its services.
    pub struct BulkReceipt {
        pub change: Bulk,
        /// How many of the change's overrides are still in force.
        pub engaged: u32,
        /// Describes the overrides on the same switches that an undo leaves in place, such as those
        /// that someone took over at a handoff.
        pub others: Vec<String>,
        /// What else whoever made the change should know. Only the answer to the change has these.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub warnings: Vec<String>,
        pub state: ReceiptState,
        pub agents: u32,
        pub applied: u32,
        /// The services that had no agent to send the change to.
        pub unheard: Vec<Name>,
        /// Up to 100 of the agents that have not applied the change.
        pub stragglers: Vec<BulkStraggler>,
    }

    pub struct BulkStraggler {
        pub service: Name,
        pub straggler: Straggler,
    }
}

impl CallersOf {
    /// Returns the API path that makes this change, relative to the environment's path.
    pub fn route(&self) -> String {
        let verb = if self.kind == OverrideKind::ForceOpen {
            "breakers/open"
        } else {
            "retries/stop"
        };
        format!("/callers/{}/{verb}", self.service)
    }
}

impl Bulk {
    /// Describes the size of the change, as in "4 brownouts in 3 services".
    pub fn reach(&self) -> String {
        let services = self.parts.len() as u64;
        let audience = Audience::from(self.selector.clone());
        if let Some(CallersOf { service, kind }) = &self.callers_of {
            let what = if *kind == OverrideKind::ForceOpen {
                "open breakers"
            } else {
                "stopped retries"
            };
            return format!(
                "{what} in {} of {service}{audience}",
                count(services, "caller")
            );
        }
        let switches: usize = self.parts.iter().map(|part| part.switches.len()).sum();
        format!(
            "{} in {}{audience}",
            count(switches as u64, "brownout"),
            count(services, "service")
        )
    }

    /// Returns the kind of the overrides that the change engaged.
    pub fn kind(&self) -> OverrideKind {
        self.callers_of
            .as_ref()
            .map_or(OverrideKind::Brownout, |callers| callers.kind)
    }

    /// Says that the change reached no agent of `service`.
    pub fn unheard_note(&self, service: &Name) -> String {
        format!(
            "{service} has no agent{}.",
            Audience::from(self.selector.clone())
        )
    }
}

impl BulkReceipt {
    /// Says in one line how many agents have applied the change.
    pub fn headline(&self) -> String {
        match self.state {
            ReceiptState::NoAgents => "No agent was connected at the time".into(),
            ReceiptState::Complete => {
                format!(
                    "Applied on {} of {}",
                    self.applied,
                    count(self.agents, "agent")
                )
            }
            _ => format!(
                "{} of {} applied",
                self.applied,
                count(self.agents, "agent")
            ),
        }
    }
}
