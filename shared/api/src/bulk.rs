//! Engaging every brownout up to a tier, across services, as one change.

use fusebox_shared::{
    Name, Time,
    switch::Percent,
    text::{Reason, count},
    time::Lifetime,
    wire,
};

use crate::{ReceiptState, Source, Straggler};

wire! {
    /// One that a policy declares.
    pub struct Brownout {
        pub service: Name,
        pub name: Name,
        pub tier: u32,
        pub users_lose: Option<String>,
    }

    #[serde(deny_unknown_fields)]
    pub struct EngageBulk {
        /// At least one. Nothing stands for all.
        pub services: Vec<Name>,
        /// Brownouts of this tier and below are engaged. Kill switches never are.
        pub tier: u32,
        /// 100 if left out.
        pub percent: Option<Percent>,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        pub reason: Reason,
    }

    pub struct Bulk {
        pub id: String,
        pub at: Time,
        pub source: Source,
        pub reason: String,
        pub tier: u32,
        pub percent: Percent,
        /// Chosen services that had no such brownout.
        pub skipped: Vec<Name>,
        /// Who undid it. The receipt is then for that.
        pub released_by: Option<Source>,
        pub parts: Vec<BulkPart>,
    }

    /// One service's part in it.
    pub struct BulkPart {
        pub service: Name,
        pub switches: Vec<Name>,
        pub revision: u64,
    }

    pub struct BulkReceipt {
        pub change: Bulk,
        /// Its overrides that are still in force.
        pub engaged: u32,
        /// Overrides on the same switches that its undo leaves, such as those taken over at a handoff. In words.
        pub others: Vec<String>,
        pub state: ReceiptState,
        pub agents: u32,
        pub applied: u32,
        /// The services that had no agent to tell.
        pub unheard: Vec<Name>,
        /// At most 100.
        pub stragglers: Vec<BulkStraggler>,
    }

    pub struct BulkStraggler {
        pub service: Name,
        pub straggler: Straggler,
    }
}

impl Bulk {
    /// "4 brownouts in 3 services".
    pub fn reach(&self) -> String {
        let switches: usize = self.parts.iter().map(|part| part.switches.len()).sum();
        format!("{} in {}", count(switches as u64, "brownout"), count(self.parts.len() as u64, "service"))
    }
}

impl BulkReceipt {
    pub fn headline(&self) -> String {
        match self.state {
            ReceiptState::NoAgents => "No agent was connected at the time".into(),
            ReceiptState::Complete => {
                format!("Applied on {} of {}", self.applied, count(self.agents, "agent"))
            }
            _ => format!("{} of {} applied", self.applied, count(self.agents, "agent")),
        }
    }
}
