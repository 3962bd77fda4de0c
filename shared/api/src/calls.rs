//! Describes a service's dependencies and inbound requests as things that an operator can override,
//! with what its live agents report about each.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name,
    control::{Control, ControlState, OverrideKind},
    protocol::BreakerState,
    wire,
};

use crate::{ActiveOverride, Traffic};

wire! {
    /// A breaker, a dependency's retries or a priority, with the overrides that are engaged on it.
    #[cfg_attr(feature = "openapi", schema(as = Handle))]
    pub struct ControlView {
        pub control: Control,
        /// The strongest state that its overrides put it in on any instance.
        pub position: ControlState,
        pub overrides: Vec<ActiveOverride>,
        /// Recent traffic. The affected part is the calls that the breaker refused, the attempts
        /// that were retries or hedges, or the requests that were shed.
        pub traffic: Option<Traffic>,
    }

    /// Something that a service calls, or one route of it.
    pub struct Dependency {
        pub name: Name,
        /// False if agents call the dependency but the policy does not name it. It then has a 30 s
        /// timeout and no other protection.
        pub declared: bool,
        /// The number of live agents that call it.
        pub called_by: u32,
        /// True for a route that uses its dependency's breaker.
        #[serde(default)]
        pub shares_breaker: bool,
        /// How many of those agents have their breaker in each state, ignoring overrides.
        pub breakers: BTreeMap<BreakerState, u32>,
        /// What live agents have counted since they started. Zeros are left out.
        pub totals: BTreeMap<String, u64>,
        pub breaker: ControlView,
        pub retries: ControlView,
    }

    /// The requests that a service receives.
    pub struct Inbound {
        /// The number of live agents that the service's requests pass through.
        pub guarded_by: u32,
        /// The requests that those agents have counted since they started, as `full`, `degraded`,
        /// `failed` or `shed`.
        pub totals: BTreeMap<String, u64>,
        /// The priorities that can be shed, least important first.
        pub priorities: Vec<ControlView>,
    }

    /// A part of the policy that no live agent acts on.
    pub struct Unenforced {
        /// The path of the field in the policy.
        pub field: String,
        pub why: String,
    }
}

impl Inbound {
    /// Returns each priority's own requests, and all requests, in the order of `priorities`. The
    /// traffic of a control also counts the less important priorities.
    pub fn requests_by_priority(&self) -> Option<(Vec<u64>, u64)> {
        let mut own = Vec::new();
        let mut counted = 0;
        for priority in &self.priorities {
            let total = priority.traffic?.total;
            own.push(total.saturating_sub(counted));
            counted = total;
        }
        Some((own, counted))
    }

    /// Returns what an operator should know before shedding `priority`.
    pub fn warnings(&self, priority: &Name) -> Vec<String> {
        let mut all = self.priorities.iter();
        let chosen = all.find(|view| view.control.name == *priority);
        let warning = match chosen.and_then(|view| Some((view, view.traffic?))) {
            _ if self.guarded_by == 0 => {
                "No live agent admits this service's requests, so this may change nothing.".into()
            }
            _ if priority.as_str() == "p0" => "This refuses every request.".into(),
            Some((view, traffic)) if traffic.total == 0 => format!(
                "{}, so this may change nothing.",
                traffic.sentence(&view.control, view.position.state)
            ),
            _ => return Vec::new(),
        };
        vec![warning]
    }
}

impl Dependency {
    /// Returns what an operator should know before engaging an override of this kind.
    pub fn warnings(&self, kind: OverrideKind) -> Vec<String> {
        let name = &self.name;
        let warning = if self.called_by == 0 {
            format!("No live agent calls {name}, so this may change nothing.")
        } else if kind != OverrideKind::ForceClosed {
            return Vec::new();
        } else if self.breakers.is_empty() && !self.shares_breaker {
            format!("{name} has no breaker, so this changes nothing.")
        } else {
            format!("This removes a safeguard: {name} gets every call, however it fails.")
        };
        vec![warning]
    }
}
