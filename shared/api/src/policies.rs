//! Describes the requests that apply and roll back policies, and the versions that they create. A
//! version never changes once it is stored, so it can always be compared or returned to.

use fusebox_shared::{
    Name, Time,
    policy::{
        PolicyFile,
        settings::{FieldChange, Setting},
    },
    string_enum,
    text::Reason,
    wire,
};

use crate::{Finding, InstanceState, Plan, Provenance, Receipt, RolloutSummary, Source};

string_enum! {
    /// The status of a policy version.
    #[cfg_attr(feature = "openapi", schema(as = Fate))]
    pub enum VersionStatus {
        AwaitingApproval = "awaiting_approval",
        RollingOut = "rolling_out",
        Stable = "stable",
        /// The version was stable until a later one replaced it.
        Replaced = "replaced",
        RolledBack = "rolled_back",
        /// The version was withdrawn before it reached any instance.
        Withdrawn = "withdrawn",
        /// A newer release gave the version a status that this one does not know.
        #[serde(other)]
        Unknown = "unknown",
    }
}

wire! {
    /// Stores and applies policies. If any document has a mistake or a lint error, none is stored.
    ///
    /// A service may be unable to take its document now, because of a rollout or an engaged switch.
    /// That does not stop the other services. The response is then 409, and its `applied` field has
    /// their results.
    #[serde(deny_unknown_fields)]
    pub struct Apply {
        pub files: Vec<PolicyFile>,
        pub reason: Reason,
        /// Send the policy to every instance at once, with no gates.
        #[serde(default)]
        pub now: bool,
        /// The plan of the rollout. If both this and `now` are left out, the default plan is used.
        pub rollout: Option<Plan>,
        /// For a single document, the version that it was edited from, or 0 for a new service. If
        /// that is no longer the service's latest version, the response is 409 `stale_version`.
        pub based_on: Option<u64>,
        /// Go ahead even if no live agent has a label that is a stage of the rollout.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub force: bool,
        /// The repository that the files come from. A service that was changed by hand since this
        /// repository last applied it is then left alone.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub source: Option<String>,
        /// The commit of `source` that the files come from.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub commit: Option<String>,
        /// Replace changes that were made by hand, or by another repository.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub overwrite: bool,
        /// Retire the services that `source` applied before, and that the files no longer have.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub prune: bool,
    }

    /// The result of applying policies.
    pub struct Applied {
        pub services: Vec<AppliedPolicy>,
        /// Lint's findings about the changed services. None of them blocked the change.
        pub findings: Vec<Finding>,
        /// The services that `prune` retired.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub retired: Vec<Name>,
    }

    /// The result of applying one service's policy.
    pub struct AppliedPolicy {
        pub service: Name,
        pub version: u64,
        /// False if the document was unchanged, in which case no new version was made.
        pub created: bool,
        /// Set if the version went to every instance at once.
        pub receipt: Option<Receipt>,
        /// Set if the version awaits approval or is being rolled out.
        pub rollout: Option<RolloutSummary>,
        /// If the document is the same as the stable version, any candidate's rollout or wait for
        /// approval is ended. This is that candidate's version.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub cancelled: Option<u64>,
        /// True if the service was retired, and this brought it back.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub restored: bool,
        /// What else the change does that its author should know, such as moving the service to
        /// another team.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub warning: Option<String>,
    }

    /// The versions of a service's policy that are in use. At least one of `stable` and `candidate`
    /// is set.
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

    /// One version of a policy, without its text.
    pub struct VersionSummary {
        pub version: u64,
        pub source: Source,
        pub reason: String,
        pub created_at: Time,
        pub fate: VersionStatus,
        /// Whether this has ever been the stable version. A rollback can go only to such a version.
        pub was_stable: bool,
        /// Whether the version has a record of a rollout or of a wait for approval.
        pub has_rollout: bool,
        /// Where it was applied from, if the apply said.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub provenance: Option<Provenance>,
    }

    /// One version of a policy, with its text.
    pub struct Version {
        #[serde(flatten)]
        pub summary: VersionSummary,
        /// The document as it was written, including its comments.
        pub text: String,
    }

    /// What differs between two versions.
    pub struct Diff {
        pub from: u64,
        pub to: u64,
        pub changes: Vec<FieldChange>,
        /// The lines that differ, including comments, as a unified diff.
        #[serde(default)]
        pub text_diff: String,
    }

    /// What one instance runs, as it last reported.
    pub struct Effective {
        pub instance: Name,
        pub state: InstanceState,
        /// The policy version, or null if the instance runs none or has not reported to this
        /// server.
        pub version: Option<u64>,
        pub canary: bool,
        /// The settings that take precedence over the policy. They come from the instance's
        /// emergency file, and from the overrides that it has confirmed.
        pub above: Vec<Setting>,
        /// The settings of the policy, including defaults.
        pub settings: Vec<Setting>,
    }

    /// A request to return to an earlier version.
    #[serde(deny_unknown_fields)]
    pub struct RollBack {
        pub reason: Reason,
        /// The version to return to, which must once have been stable. If it is left out, a rollout
        /// in progress is ended. If there is none, the version before the stable one returns.
        pub to: Option<u64>,
        /// The version to leave. If it is no longer running, nothing is done, so two people who
        /// roll back together do not go back two versions.
        pub from: Option<u64>,
    }

    /// The result of a rollback.
    pub struct RolledBack {
        pub service: Name,
        /// The version that is stable now.
        pub version: u64,
        /// The receipt of the change, or null if there was nothing to do.
        pub receipt: Option<Receipt>,
        /// What was done, or why nothing was.
        pub outcome: String,
    }
}

impl Apply {
    /// Returns a request with the default rollout, from no repository.
    pub fn new(files: Vec<PolicyFile>, reason: Reason) -> Self {
        Self {
            files,
            reason,
            now: false,
            rollout: None,
            based_on: None,
            force: false,
            source: None,
            commit: None,
            overwrite: false,
            prune: false,
        }
    }
}

impl VersionStatus {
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
    /// Returns the version that an edit starts from.
    pub fn latest(&self) -> Option<&PolicyText> {
        self.candidate.as_ref().or(self.stable.as_ref())
    }
}

impl Effective {
    /// Says what the instance runs, as in "checkout-2 runs version 4."
    pub fn sentence(&self) -> String {
        let runs = if self.state == InstanceState::Stale {
            "is stale. It last ran"
        } else {
            "runs"
        };
        let cohort = if self.canary {
            ". It is a canary, so it gets a new version before the other instances"
        } else {
            ""
        };
        match self.version {
            Some(version) => format!("{} {runs} version {version}{cohort}.", self.instance),
            None => format!("{} has not reported a policy.", self.instance),
        }
    }
}
