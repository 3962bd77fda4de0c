//! Describes receipts. Saving a change does not show that it worked, so a receipt follows it
//! further: which agents have applied it, and what their traffic shows.

use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::{Control, ControlKind, ControlMode, ControlState},
    labels::Labels,
    string_enum,
    text::{count, grouped, share},
    wire,
};

use crate::{Action, AgentCounts, Source, SwitchUse};

string_enum! {
    /// How far a change has been delivered.
    pub enum ReceiptState {
        /// Some agents have not answered yet.
        Delivering = "delivering",
        /// Every agent applied it.
        Complete = "complete",
        /// Delivery has ended, and some agents rejected the change or never confirmed it.
        Incomplete = "incomplete",
        /// The service had no agents to send the change to.
        NoAgents = "no_agents",
    }
}

string_enum! {
    /// Why an agent is not counted as having applied a change. The worst state is listed first.
    pub enum StragglerState {
        Rejected = "rejected",
        NeverConfirmed = "never_confirmed",
        /// The agent has been silent for 15 s or more.
        Stale = "stale",
        Waiting = "waiting",
    }
}

wire! {
    /// How far one change has reached a service's agents, and what effect it has had.
    pub struct Receipt {
        pub environment: Name,
        pub service: Name,
        pub revision: u64,
        pub saved_at: Time,
        pub source: Source,
        pub action: Action,
        pub subject: Subject,
        pub state: ReceiptState,
        /// The number of agents that were known when the change was saved, including stale ones.
        /// A change for some labels counts only the agents that have them, and also those that start
        /// later.
        pub agents: u32,
        /// How many of them have confirmed this revision or a later one.
        pub applied: u32,
        #[serde(default)]
        pub rejected: u32,
        /// The agents that have not applied the change, worst first. At most 100 are named for each
        /// state. After them come at most 10 that were already stale.
        pub stragglers: Vec<Straggler>,
        /// True if the control has since moved to another state, or another policy is in force.
        pub superseded: bool,
        /// Recent traffic through the control, on the agents that applied the change. It is null
        /// until some of them have reported.
        pub traffic: Option<Traffic>,
        /// The traffic before and after the change, if the change engaged a switch or raised its
        /// percentage.
        pub relief: Option<SwitchUse>,
    }

    /// What a revision changed.
    #[serde(tag = "kind", rename_all = "snake_case")]
    pub enum Subject {
        /// The service was registered, with no policy.
        Service,
        Policy { version: u64 },
        /// A rollout changed which instances run its candidate.
        Rollout { version: u64, canaries: u32 },
        Override {
            control: Control,
            /// The state that the change gives the control, for the labels and keys in `audience`.
            position: ControlState,
            #[serde(default, skip_serializing_if = "Audience::is_everyone")]
            audience: Audience,
            /// The ids of the overrides that hold the control in that state.
            overrides: Vec<String>,
        },
    }

    /// An agent that has not applied a change.
    pub struct Straggler {
        pub instance: Name,
        pub state: StragglerState,
        /// Why it rejected the change.
        pub reason: Option<String>,
        /// Whether it was already stale when the change was saved.
        pub stale_before: bool,
    }

    /// What live agents have counted since a control last changed, over about 15 s at most.
    #[derive(Copy)]
    pub struct Traffic {
        /// The number of agents that these figures come from.
        pub agents: u32,
        /// The longest time that any one agent's counts cover.
        pub window_ms: u64,
        /// The number of switch checks, calls, attempts or requests, depending on the control.
        pub total: u64,
        /// How many of them took the degraded path, were refused, were retries or hedges, failed or
        /// were bad.
        pub affected: u64,
    }
}

impl Subject {
    /// Returns the selector of the agents that the change is for.
    pub fn selector(&self) -> &Labels {
        match self {
            Self::Override { audience, .. } => &audience.selector,
            _ => &Audience::EVERYONE.selector,
        }
    }
}

impl Receipt {
    /// For a change that was saved while no agent was connected, says that the service's agents
    /// have it by now, if they all do.
    pub fn reached_later(&self, agents: AgentCounts) -> Option<String> {
        let all_have_it = agents.total > 0 && agents.current == agents.total;
        let is_for_all = self.subject.selector().is_empty();
        (self.state == ReceiptState::NoAgents && !self.superseded && is_for_all && all_have_it)
            .then(|| {
                format!(
                    "Now in force on {0} of {1}",
                    agents.current,
                    count(agents.total, "agent")
                )
            })
    }

    /// Summarises delivery, as in "Applied on 12 of 12 agents" or "11 applied, 1 never confirmed".
    pub fn headline(&self) -> String {
        match self.state {
            ReceiptState::NoAgents if !self.subject.selector().is_empty() => {
                format!("No agent has {}", self.subject.selector())
            }
            ReceiptState::NoAgents => "No agent was connected at the time".into(),
            ReceiptState::Complete => {
                format!(
                    "Applied on {} of {}",
                    self.applied,
                    count(self.agents, "agent")
                )
            }
            ReceiptState::Delivering => {
                format!(
                    "{} of {} applied",
                    self.applied,
                    count(self.agents, "agent")
                )
            }
            ReceiptState::Incomplete => {
                // A server of an earlier release does not count rejections, but names them all.
                let named = self
                    .stragglers
                    .iter()
                    .filter(|straggler| straggler.state == StragglerState::Rejected)
                    .count();
                let rejected = self.rejected.max(named as u32);
                let unconfirmed = self
                    .agents
                    .saturating_sub(self.applied)
                    .saturating_sub(rejected);
                let mut line = format!("{} applied", self.applied);
                for (number, what) in [(rejected, "rejected"), (unconfirmed, "never confirmed")] {
                    if number > 0 {
                        line += &format!(", {number} {what}");
                    }
                }
                line
            }
        }
    }
}

impl Straggler {
    /// Returns the rest of a sentence that begins with the instance's name.
    pub fn explanation(&self) -> String {
        match self.state {
            StragglerState::Rejected => {
                format!(
                    "rejected it: {}",
                    self.reason.as_deref().unwrap_or("no reason given")
                )
            }
            StragglerState::NeverConfirmed => "never confirmed it".into(),
            StragglerState::Stale if self.stale_before => {
                "is stale, and was before this change".into()
            }
            StragglerState::Stale => "is stale: it has gone silent".into(),
            StragglerState::Waiting => "has not answered yet".into(),
        }
    }
}

impl Traffic {
    /// Describes the traffic through a control that is in `mode`, as in "412 of 412 checks (100%)
    /// skipped the feature in the last 5 s".
    pub fn sentence(&self, control: &Control, mode: ControlMode) -> String {
        match control.lever {
            ControlKind::Switch if mode == ControlMode::Killed => {
                self.describe_as("check", "were refused")
            }
            ControlKind::Switch => self.describe_as("check", "skipped the feature"),
            ControlKind::Breaker => self.describe_as("call", "were refused by the breaker"),
            ControlKind::Retries => self.describe_as("attempt", "were retries or hedges"),
            ControlKind::Priority => {
                let noun = match control.name.as_str() {
                    "p3" => "p3 request",
                    "p2" => "p2 or p3 request",
                    "p1" => "p1, p2 or p3 request",
                    _ => "request",
                };
                self.describe_as(noun, "were refused")
            }
        }
    }

    /// Describes the traffic as a count of `noun`, of which the affected part did what `did` says.
    fn describe_as(&self, noun: &str, did: &str) -> String {
        let window = format!("in the last {} s", ((self.window_ms + 500) / 1000).max(1));
        match *self {
            Self { total: 0, .. } => format!("No {noun}s {window}"),
            Self {
                total, affected, ..
            } => {
                format!(
                    "{} of {} ({}) {did} {window}",
                    grouped(affected),
                    count(total, noun),
                    share(affected, total)
                )
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn traffic_is_worded_for_its_control() {
        let sentence = |total, lever: ControlKind, name: &str, mode| {
            let traffic = Traffic {
                agents: 1,
                window_ms: 11_000,
                total,
                affected: total,
            };
            traffic.sentence(&lever.on(&name.parse().unwrap()), mode)
        };
        assert_eq!(
            sentence(0, ControlKind::Priority, "p2", ControlMode::Shed),
            "No p2 or p3 requests in the last 11 s"
        );
        assert_eq!(
            sentence(40, ControlKind::Switch, "orders", ControlMode::Killed),
            "40 of 40 checks (100%) were refused in the last 11 s"
        );
    }
}
