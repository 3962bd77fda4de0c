//! Describes where a service's adaptive concurrency limits stand, and why they last moved.

use fusebox_shared::{Name, Time, text::count, time::humanize, wire};

wire! {
    /// One adaptive limit, across the live instances that report it. Each has a value of its own.
    pub struct AdaptiveLimit {
        /// The dependency or the route whose bulkhead it is, or null for inbound requests.
        pub dependency: Option<String>,
        pub instances: u32,
        pub lowest: u32,
        pub highest: u32,
        /// The latest move on any of those instances, or null if none has moved.
        pub last_move: Option<LastMove>,
    }

    /// A change of an adaptive limit on one instance.
    pub struct LastMove {
        pub instance: Name,
        pub at: Time,
        pub from: u32,
        pub to: u32,
        /// The reason, in words that can follow "because".
        pub why: String,
    }
}

impl AdaptiveLimit {
    /// Says where the limit stands and why it last moved, with no final full stop.
    pub fn sentence(&self, now: Time) -> String {
        let subject = match &self.dependency {
            Some(name) => format!("calls to {name}"),
            None => "requests".into(),
        };
        let value = if self.lowest == self.highest {
            self.lowest.to_string()
        } else {
            format!("from {} to {}", self.lowest, self.highest)
        };
        let each = if self.instances == 1 { "" } else { "each of " };
        let instances = count(self.instances, "instance");
        let moved = match &self.last_move {
            Some(LastMove {
                instance,
                at,
                from,
                to,
                why,
            }) => {
                let verb = if to < from { "fell" } else { "rose" };
                let age = humanize(now.since(*at));
                format!("On {instance}, it {verb} from {from} to {to} because {why} ({age} ago)")
            }
            None => "It has not had to move".into(),
        };
        format!("The adaptive limit on {subject} is now {value} on {each}{instances}. {moved}")
    }
}
