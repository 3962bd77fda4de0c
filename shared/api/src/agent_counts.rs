//! Says how many of a service's agents run its latest revision, and what has become of the others.

use fusebox_shared::{text::count, wire};

wire! {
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
}

impl AgentCounts {
    /// Summarises the counts, as in "1 of 3 agents up to date, 2 stale".
    pub fn sentence(&self) -> String {
        if self.total == 0 {
            return "no agents".into();
        }
        let mut line = format!(
            "{} of {} up to date",
            self.current,
            count(self.total, "agent")
        );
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
