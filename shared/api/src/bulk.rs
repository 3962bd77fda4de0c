//! Describes a bulk change, which engages every brownout up to a tier in several services at once.
//! It lets an operator shed load widely in one step, and undo that in one step.

use fusebox_shared::{
    Name, Time,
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
    }

    /// A bulk change that was made.
    pub struct Bulk {
        pub id: String,
        pub at: Time,
        pub source: Source,
        pub reason: String,
        pub tier: u32,
        pub percent: Percent,
        /// The chosen services that had no brownout of this tier or below.
        pub skipped: Vec<Name>,
        /// Who undid the change, if anyone did. The receipt then describes the undo.
        pub released_by: Option<Source>,
        pub parts: Vec<BulkPart>,
    }

    /// What a bulk change did in one service.
    pub struct BulkPart {
        pub service: Name,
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

impl Bulk {
    /// Describes the size of the change, as in "4 brownouts in 3 services".
    pub fn reach(&self) -> String {
        let switches: usize = self.parts.iter().map(|part| part.switches.len()).sum();
        format!(
            "{} in {}",
            count(switches as u64, "brownout"),
            count(self.parts.len() as u64, "service")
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
