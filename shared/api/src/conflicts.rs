//! Describes a conflict, in which agents hold a revision that the store does not have. That happens
//! after the database is restored or replaced, and an operator must then choose which side to keep.

use fusebox_shared::{
    Time,
    control::ControlState,
    protocol::Revision,
    text::{Reason, count},
    time::humanize,
    wire,
};

wire! {
    /// The difference between what a service's agents run and what the store holds.
    pub struct Conflict {
        /// The newest revision that any agent holds.
        pub revision: Revision,
        /// When that revision was made.
        pub issued_at: Time,
        /// The number of live agents that are in conflict.
        pub agents: u32,
        /// Every control that is engaged on either side, and then the policy's fields that differ.
        pub differences: Vec<Difference>,
    }

    /// One control or policy field, with its value on the agents and in the store.
    pub struct Difference {
        pub what: String,
        pub agents: String,
        pub store: String,
    }

    /// A request to adopt or discard what the agents hold.
    #[serde(deny_unknown_fields)]
    pub struct Settle {
        /// The id of the conflict's revision that you saw. If agents have since reported a newer
        /// one, the request is refused.
        pub seen: Option<String>,
        pub reason: Option<Reason>,
    }
}

impl Conflict {
    /// Explains the conflict to an operator.
    pub fn sentence(&self, now: Time) -> String {
        let who = match self.agents {
            0 => "Agents that no longer report held".into(),
            1 => "1 agent holds".into(),
            agents => format!("{} hold", count(agents, "agent")),
        };
        format!(
            "{who} revision {}, made {} ago, which the store does not have. The store may have been restored or replaced. \
             Agents keep what they have, and take new overrides only, until someone adopts or discards it.",
            self.revision.number,
            humanize(now.since(self.issued_at))
        )
    }

    /// Explains what adopting the agents' state would do.
    pub fn if_adopted(&self) -> String {
        let ended = self
            .differences
            .iter()
            .filter(|difference| difference.agents == ControlState::NORMAL.to_string())
            .count();
        let ending = if ended > 0 {
            format!(
                " It ends {} that only the store has.",
                count(ended as u64, "override")
            )
        } else {
            String::new()
        };
        format!(
            "Store what the agents run, and change nothing on them. Their overrides expire as was chosen, and are held where that is not known.{ending}"
        )
    }

    /// Explains what discarding the agents' state would do.
    pub fn if_discarded(&self) -> String {
        const MAX_NAMED: usize = 5;
        let changes: Vec<_> = self
            .differences
            .iter()
            .filter(|difference| difference.agents != difference.store)
            .collect();
        let mut text = String::from("Make the agents run what the store holds, at once.");
        for Difference {
            what,
            agents,
            store,
        } in changes.iter().take(MAX_NAMED)
        {
            text += &format!(" {what} goes from {agents} to {store}.");
        }
        if changes.len() > MAX_NAMED {
            text += &format!(" So do {} more.", changes.len() - MAX_NAMED);
        }
        text
    }
}
