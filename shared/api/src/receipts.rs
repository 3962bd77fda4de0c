//! Receipts: for one change, who has applied it and what their traffic shows.

use fusebox_shared::{
    Name, Time,
    lever::{Control, Lever, Position},
    text::{count, grouped, share},
    wire, words,
};

use crate::{Action, Source, SwitchUse};

words! {
    pub enum ReceiptState {
        /// Some agents have not answered yet.
        Delivering = "delivering",
        /// Every agent applied it.
        Complete = "complete",
        /// It has ended, and some agents rejected it or never confirmed it.
        Incomplete = "incomplete",
        /// The service had no agents to tell.
        NoAgents = "no_agents",
    }
}

words! {
    /// Why an agent is not counted as having applied a change. Worst first.
    pub enum StragglerState {
        Rejected = "rejected",
        NeverConfirmed = "never_confirmed",
        /// Silent for 15 s or more.
        Stale = "stale",
        Waiting = "waiting",
    }
}

wire! {
    pub struct Receipt {
        pub environment: Name,
        pub service: Name,
        pub revision: u64,
        pub saved_at: Time,
        pub source: Source,
        pub action: Action,
        pub subject: Subject,
        pub state: ReceiptState,
        /// The agents known when the change was saved, stale ones included.
        pub agents: u32,
        /// Those that confirmed this revision or a later one.
        pub applied: u32,
        #[serde(default)]
        pub rejected: u32,
        /// Those that have not applied it, worst first. At most 100 are named for each state, and after them at most
        /// 10 that were already stale.
        pub stragglers: Vec<Straggler>,
        /// Whether the control now stands elsewhere, or another policy is in force.
        pub superseded: bool,
        /// Recent traffic through the control on the agents that applied this. Null until some have reported.
        pub traffic: Option<Traffic>,
        /// Set if it engaged a switch or raised its share.
        pub relief: Option<SwitchUse>,
    }

    /// What a revision changed.
    #[serde(tag = "kind", rename_all = "snake_case")]
    pub enum Subject {
        /// The service appeared, with no policy.
        Service,
        Policy { version: u64 },
        /// Which instances run a candidate.
        Rollout { version: u64, canaries: u32 },
        Override {
            control: Control,
            position: Position,
            /// The ids of the overrides that hold it there.
            overrides: Vec<String>,
        },
    }

    pub struct Straggler {
        pub instance: Name,
        pub state: StragglerState,
        /// Why it rejected the change.
        pub reason: Option<String>,
        /// Whether it was already stale when the change was saved.
        pub stale_before: bool,
    }

    /// What live agents counted since a control last moved, over 15 s or so at most.
    #[derive(Copy)]
    pub struct Traffic {
        /// The agents that these figures come from.
        pub agents: u32,
        /// The longest of their windows.
        pub window_ms: u64,
        /// Checks of a switch, or calls, attempts or requests.
        pub total: u64,
        /// Those that took the degraded path, or that were refused, extra, failed or bad.
        pub affected: u64,
    }
}

impl Receipt {
    /// "Applied on 9 of 12 agents", "11 applied, 1 never confirmed".
    pub fn headline(&self) -> String {
        match self.state {
            ReceiptState::NoAgents => "No agent was connected at the time".into(),
            ReceiptState::Complete => {
                format!("Applied on {} of {}", self.applied, count(self.agents, "agent"))
            }
            ReceiptState::Delivering => {
                format!("{} of {} applied", self.applied, count(self.agents, "agent"))
            }
            ReceiptState::Incomplete => {
                // A server of an earlier release does not count rejections, but names them all.
                let named =
                    self.stragglers.iter().filter(|one| one.state == StragglerState::Rejected).count();
                let rejected = self.rejected.max(named as u32);
                let unconfirmed = self.agents.saturating_sub(self.applied).saturating_sub(rejected);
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
    /// What follows the instance's name.
    pub fn explanation(&self) -> String {
        match self.state {
            StragglerState::Rejected => {
                format!("rejected it: {}", self.reason.as_deref().unwrap_or("no reason given"))
            }
            StragglerState::NeverConfirmed => "never confirmed it".into(),
            StragglerState::Stale if self.stale_before => "is stale, and was before this change".into(),
            StragglerState::Stale => "is stale: it has gone silent".into(),
            StragglerState::Waiting => "has not answered yet".into(),
        }
    }
}

impl Traffic {
    /// "412 of 412 checks (100%) took the degraded path in the last 5 s".
    pub fn sentence(&self, lever: Lever) -> String {
        match lever {
            Lever::Switch => self.saying("check", "took the degraded path"),
            Lever::Breaker => self.saying("call", "were refused by the breaker"),
            Lever::Retries => self.saying("attempt", "were retries or hedges"),
            Lever::Priority => self.saying("request", "were shed"),
        }
    }

    pub fn saying(&self, noun: &str, did: &str) -> String {
        let window = format!("in the last {} s", ((self.window_ms + 500) / 1000).max(1));
        match *self {
            Self { total: 0, .. } => format!("No {noun}s {window}"),
            Self { total, affected, .. } => {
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
