//! Describes incidents. An incident is Fusebox's diagnosis of one thing that is going wrong: its
//! likely cause, who suffers from it, and what to do next.

use fusebox_shared::{
    Name, Time,
    control::{Control, OverrideKind},
    string_enum,
    time::humanize,
    wire,
};

use crate::{ActiveOverride, SwitchUse};

string_enum! {
    /// The likely cause of an incident, or how far it has come.
    pub enum LikelyCause {
        /// A dependency fails, is slow, or has open breakers in front of it.
        FailingDependency = "failing_dependency",
        /// The trouble began just after a policy changed the settings that it concerns.
        BadRollout = "bad_rollout",
        /// A service or a dependency is asked for more than it can do, or than a limit allows.
        Overload = "overload",
        /// Retries multiply the load on a dependency that cannot keep up.
        RetryStorm = "retry_storm",
        /// Someone's override refuses the calls or the requests.
        Override = "override",
        /// A switch has taken the load off a dependency, and has yet to be released.
        Relieved = "relieved",
        /// The trouble has ended, but a paging alert still fires.
        Recovered = "recovered",
        /// Nothing that Fusebox can see explains the trouble. Treat a cause that a later release
        /// has added as this one.
        #[serde(other)]
        NotKnown = "not_known",
    }
}

string_enum! {
    /// What an incident does to a service's requests. The worst is listed first.
    pub enum Harm {
        Failing = "failing",
        Slow = "slow",
        /// Requests get a fallback, or do without a feature.
        Degraded = "degraded",
        /// No harm to requests is seen.
        #[serde(other)]
        NotSeen = "not_seen",
    }
}

wire! {
    /// One thing that is going wrong in an environment, traced to where it begins.
    pub struct Incident {
        /// The id stays the same while the trouble begins in the same place, and through its relief.
        pub id: String,
        pub cause: LikelyCause,
        /// The service or the dependency at which the trouble begins.
        pub root: String,
        /// One sentence that says who suffers and why. The only text in it that users chose is
        /// names.
        pub headline: String,
        /// The harm of the first of `effects`.
        pub harm: Harm,
        /// When the trouble began, or null if that is not known.
        pub since: Option<Time>,
        /// Every service that takes part, whether it suffers or is the root.
        pub services: Vec<Name>,
        /// What happens to up to 20 of those services, worst first, but with callers that suffer
        /// before the root.
        pub effects: Vec<ServiceEffect>,
        /// The facts that point to the cause, as sentences.
        pub evidence: Vec<String>,
        /// Up to 5 changes to the root and its callers in the 30 minutes before, newest first.
        pub changes: Vec<PriorChange>,
        /// The overrides that cause or relieve the trouble.
        pub overrides: Vec<ActiveOverride>,
        /// The traffic before and after the latest switch that relieves it.
        pub relief: Option<SwitchUse>,
        pub next: NextStep,
    }

    /// What an incident does to one service.
    pub struct ServiceEffect {
        pub service: Name,
        pub harm: Harm,
        pub text: String,
    }

    /// A change that came shortly before an incident.
    pub struct PriorChange {
        pub at: Time,
        pub service: Name,
        pub text: String,
    }

    /// What Fusebox suggests doing about an incident. It never does this by itself.
    pub struct NextStep {
        /// The suggestion, with what it costs users, as sentences.
        pub text: String,
        /// The service to act on, or to look at.
        pub service: Name,
        pub action: Remedy,
    }

    /// The kind of a suggested step, with what is needed to take it.
    #[serde(tag = "kind", rename_all = "snake_case")]
    pub enum Remedy {
        /// Engage an override for all traffic.
        Engage {
            override_kind: OverrideKind,
            /// The name of the switch or the dependency.
            target: Name,
            /// A reason to give for it.
            reason: String,
            users_lose: Option<String>,
            warnings: Vec<String>,
        },
        /// End every override on a control.
        Release { control: Control },
        /// Release a brownout in steps.
        ReleaseInSteps { switch: Name },
        RollBack { from: u64, to: u64 },
        /// Something has been done, and the figures do not show its result yet.
        Wait,
        /// Nothing in Fusebox would help, so look at the service itself. Treat a kind that a later
        /// release has added as this one.
        #[serde(other)]
        Investigate,
    }
}

impl LikelyCause {
    pub fn title(self) -> &'static str {
        match self {
            Self::FailingDependency => "Failing dependency",
            Self::BadRollout => "Bad rollout",
            Self::Overload => "Overload",
            Self::RetryStorm => "Retry storm",
            Self::Override => "Caused by an override",
            Self::Relieved => "Relieved",
            Self::Recovered => "Recovered",
            Self::NotKnown => "Cause not known",
        }
    }
}

impl Incident {
    pub fn involves(&self, service: &Name) -> bool {
        self.services.contains(service)
    }

    /// Whether the trouble is still going on, as opposed to relieved or over.
    pub fn is_active(&self) -> bool {
        !matches!(self.cause, LikelyCause::Relieved | LikelyCause::Recovered)
    }

    /// Returns the names of the root and of the services that suffer, while the trouble goes on.
    pub fn troubled(&self) -> impl Iterator<Item = &str> {
        let harmed = self
            .effects
            .iter()
            .filter(|effect| effect.harm != Harm::NotSeen);
        let names = harmed
            .map(|effect| effect.service.as_str())
            .chain([self.root.as_str()]);
        names.filter(|_| self.is_active())
    }

    /// Says how old the trouble is, as in "Began 54 s ago".
    pub fn age(&self, now: Time) -> Option<String> {
        let since = self.since?;
        Some(format!("Began {} ago", humanize(now.since(since))))
    }
}

/// Returns the worst incident in which `service` takes part. `incidents` must be in the order in
/// which the API lists them.
pub fn incident_of<'a>(incidents: &'a [Incident], service: &Name) -> Option<&'a Incident> {
    incidents.iter().find(|incident| incident.involves(service))
}
