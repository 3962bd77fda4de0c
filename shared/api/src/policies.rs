//! Applying policies, and their versions.

use fusebox_shared::{
    Name, Time,
    policy::{
        PolicyFile,
        settings::{FieldChange, Setting},
    },
    text::Reason,
    wire, words,
};

use crate::{Finding, InstanceState, Plan, Receipt, RolloutSummary, Source};

words! {
    /// What has become of a version.
    pub enum Fate {
        AwaitingApproval = "awaiting_approval",
        RollingOut = "rolling_out",
        Stable = "stable",
        /// It was stable, until a later version was.
        Replaced = "replaced",
        RolledBack = "rolled_back",
        /// It reached no instance.
        Withdrawn = "withdrawn",
        /// A newer release gave it a fate that this one does not know.
        #[serde(other)]
        Unknown = "unknown",
    }
}

wire! {
    /// A mistake or a lint error in any document stores none. A service that cannot take its document now, because of
    /// a rollout or an engaged switch, does not stop the others: the answer is 409, with `applied`.
    #[serde(deny_unknown_fields)]
    pub struct Apply {
        pub files: Vec<PolicyFile>,
        pub reason: Reason,
        /// Send it to every instance at once, with no gates.
        #[serde(default)]
        pub now: bool,
        /// The default plan, if this and `now` are left out.
        pub rollout: Option<Plan>,
        /// For one document: the version that it is an edit of, or 0 for a new service. If that is no longer the
        /// service's latest, the answer is 409 `stale_version`.
        pub based_on: Option<u64>,
    }

    pub struct Applied {
        pub services: Vec<AppliedPolicy>,
        /// What lint says of the changed services. None of these blocked the change.
        pub findings: Vec<Finding>,
    }

    pub struct AppliedPolicy {
        pub service: Name,
        pub version: u64,
        /// False if the document was unchanged, which makes no new version.
        pub created: bool,
        /// Set if it went to every instance at once.
        pub receipt: Option<Receipt>,
        /// Set if it awaits approval or is being rolled out.
        pub rollout: Option<RolloutSummary>,
        /// The candidate whose rollout, or wait for approval, was ended because the document is the stable version's.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cancelled: Option<u64>,
    }

    /// It has one of the two, or both.
    pub struct CurrentPolicy {
        pub service: Name,
        pub stable: Option<PolicyText>,
        /// A version that awaits approval or is being rolled out.
        pub candidate: Option<PolicyText>,
    }

    pub struct PolicyText {
        pub version: u64,
        pub text: String,
    }

    pub struct VersionSummary {
        pub version: u64,
        pub source: Source,
        pub reason: String,
        pub created_at: Time,
        pub fate: Fate,
        /// Whether it has been the stable version, so that a rollback may go to it.
        pub was_stable: bool,
        /// Whether it had a rollout or a wait for approval, which can still be read.
        pub has_rollout: bool,
    }

    pub struct Version {
        #[serde(flatten)]
        pub summary: VersionSummary,
        /// As it was written, comments included.
        pub text: String,
    }

    pub struct Diff {
        pub from: u64,
        pub to: u64,
        pub changes: Vec<FieldChange>,
    }

    /// What one instance runs, as it last reported.
    pub struct Effective {
        pub instance: Name,
        pub state: InstanceState,
        /// Null if it runs no policy, or has not reported to this server.
        pub version: Option<u64>,
        pub canary: bool,
        /// What stands above the policy: its emergency file, and the overrides that it has confirmed.
        pub above: Vec<Setting>,
        /// Defaults included.
        pub settings: Vec<Setting>,
    }

    #[serde(deny_unknown_fields)]
    pub struct RollBack {
        pub reason: Reason,
        /// A version that was once stable. If left out, a rollout under way is ended, or else the version before
        /// the stable one returns.
        pub to: Option<u64>,
        /// The version to leave. If it is not running any more, nothing is done, so two people cannot go back twice.
        pub from: Option<u64>,
    }

    pub struct RolledBack {
        pub service: Name,
        /// The stable version now.
        pub version: u64,
        /// Null if there was nothing to do.
        pub receipt: Option<Receipt>,
        /// What was done, or why nothing was.
        pub outcome: String,
    }
}

impl Fate {
    pub fn title(self) -> &'static str {
        match self {
            Self::AwaitingApproval => "Awaiting approval",
            Self::RollingOut => "Rolling out",
            Self::Stable => "Stable",
            Self::Replaced => "Replaced",
            Self::RolledBack => "Rolled back",
            Self::Withdrawn => "Withdrawn",
            Self::Unknown => "Unknown",
        }
    }
}

impl CurrentPolicy {
    /// The version that an edit starts from.
    pub fn latest(&self) -> Option<&PolicyText> {
        self.candidate.as_ref().or(self.stable.as_ref())
    }
}

impl Effective {
    /// "checkout-2 runs version 4, as a canary."
    pub fn sentence(&self) -> String {
        let runs = if self.state == InstanceState::Stale { "is stale. It last ran" } else { "runs" };
        let cohort = if self.canary { ", as a canary" } else { "" };
        match self.version {
            Some(version) => format!("{} {runs} version {version}{cohort}.", self.instance),
            None => format!("{} has not reported a policy.", self.instance),
        }
    }
}
