//! What agents hold that the store does not know, after it has gone backwards.

use fusebox_shared::{
    Time,
    lever::Position,
    protocol::Revision,
    text::{Reason, count},
    time::spoken,
    wire,
};

wire! {
    pub struct Conflict {
        /// The newest that any agent holds, and when it was made.
        pub revision: Revision,
        pub issued_at: Time,
        /// The live agents that are in conflict.
        pub agents: u32,
        /// Every control that is engaged on either side, and then the policy's fields that differ.
        pub differences: Vec<Difference>,
    }

    pub struct Difference {
        pub what: String,
        pub agents: String,
        pub store: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct Settle {
        /// The id of the conflict's revision as it was shown. If agents have told of a newer, this is refused.
        pub seen: Option<String>,
        pub reason: Option<Reason>,
    }
}

impl Conflict {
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
            spoken(now.since(self.issued_at))
        )
    }

    pub fn if_adopted(&self) -> String {
        let ended = self.differences.iter().filter(|it| it.agents == Position::NORMAL.to_string()).count();
        let ending = if ended > 0 {
            format!(" It ends {} that only the store has.", count(ended as u64, "override"))
        } else {
            String::new()
        };
        format!(
            "Store what the agents run, and change nothing on them. Their overrides expire as was chosen, and are held where that is not known.{ending}"
        )
    }

    pub fn if_discarded(&self) -> String {
        let moves = Vec::from_iter(self.differences.iter().filter(|it| it.agents != it.store));
        let named =
            moves.iter().take(5).map(|it| format!(" {} goes from {} to {}.", it.what, it.agents, it.store));
        let rest = moves.len().checked_sub(6).map(|more| format!(" So do {} more.", more + 1));
        format!("Make the agents run what the store holds, at once.{}", String::from_iter(named.chain(rest)))
    }
}
