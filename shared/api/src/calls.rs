//! A service's calls to its dependencies, and its inbound requests, as its live agents report them.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name,
    lever::{Control, OverrideKind, Position},
    protocol::BreakerState,
    wire,
};

use crate::{ActiveOverride, Traffic};

wire! {
    /// A breaker, a dependency's retries or a priority, as something to override.
    pub struct Handle {
        pub control: Control,
        /// Where its overrides put it.
        pub position: Position,
        pub overrides: Vec<ActiveOverride>,
        /// The calls that the breaker refused, the attempts that were extra, or the requests that were shed.
        pub traffic: Option<Traffic>,
    }

    pub struct Dependency {
        pub name: Name,
        /// False if agents call it but the policy does not name it. It then has a 30 s timeout and nothing else.
        pub declared: bool,
        /// Live agents that call it.
        pub called_by: u32,
        /// How many of them have their breaker in each state, whatever the overrides say.
        pub breakers: BTreeMap<BreakerState, u32>,
        /// What live agents have counted since they started. Zeros are left out.
        pub totals: BTreeMap<String, u64>,
        pub breaker: Handle,
        pub retries: Handle,
    }

    pub struct Inbound {
        /// Live agents that admit the service's requests.
        pub guarded_by: u32,
        /// What they have counted since they started: requests as full, degraded, failed or shed.
        pub totals: BTreeMap<String, u64>,
        /// Least important first.
        pub priorities: Vec<Handle>,
    }

    /// A part of the policy that no live agent acts on.
    pub struct Unenforced {
        /// Its path in the policy.
        pub field: String,
        pub why: String,
    }
}

impl Inbound {
    /// What to know before shedding.
    pub fn warnings(&self, priority: &Name) -> Vec<String> {
        match (self.guarded_by, priority.as_str()) {
            (0, _) => {
                vec!["No live agent admits this service's requests, so this may change nothing.".into()]
            }
            (_, "p0") => vec!["This refuses every request.".into()],
            _ => Vec::new(),
        }
    }
}

impl Dependency {
    /// What to know before engaging an override of this kind.
    pub fn warnings(&self, kind: OverrideKind) -> Vec<String> {
        let name = &self.name;
        vec![match kind {
            _ if self.called_by == 0 => format!("No live agent calls {name}, so this may change nothing."),
            OverrideKind::ForceClosed if self.breakers.is_empty() => {
                format!("{name} has no breaker, so this changes nothing.")
            }
            OverrideKind::ForceClosed => {
                format!("This removes a safeguard: {name} gets every call, however it fails.")
            }
            _ => return Vec::new(),
        }]
    }
}
