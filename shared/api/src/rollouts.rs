//! Describes rollouts. A rollout moves a service from its stable policy to a candidate in stages,
//! and compares the traffic of the two, so that a harmful policy reaches only a few instances.

use std::time::Duration;

use fusebox_shared::{
    Name,
    policy::settings::FieldChange,
    string_enum,
    text::{Reason, count, figure, grouped},
    time::humanize,
    wire,
};

use crate::{
    Event, Finding, Source,
    plan::{Period, Stages},
};

string_enum! {
    /// The state of a rollout.
    pub enum RolloutState {
        AwaitingApproval = "awaiting_approval",
        Running = "running",
        /// Canaries keep the candidate until a person acts, or a gate finds harm.
        Paused = "paused",
        Complete = "complete",
        RolledBack = "rolled_back",
        /// The rollout ended before it reached any instance.
        Withdrawn = "withdrawn",
    }
}

string_enum! {
    /// What the canaries are compared with.
    pub enum Basis {
        /// The instances on the stable version, over the same minutes.
        Control = "control",
        /// The stable version's traffic from before the rollout.
        Before = "before",
    }
}

string_enum! {
    /// What a gate compares.
    pub enum Measure {
        Failures = "failures",
        Sheds = "sheds",
        Rejections = "rejections",
        Fallbacks = "fallbacks",
        /// The retries and hedges for each original call.
        Amplification = "amplification",
        Latency = "latency",
    }
}

string_enum! {
    /// The result of a gate's comparison. The worst verdict is listed first.
    pub enum Verdict {
        /// The canaries are worse by at least the minimum effect, and the difference is
        /// statistically significant.
        Harm = "harm",
        /// Both groups are doing badly.
        Outage = "outage",
        /// The canaries may be harmed, but there is too little traffic to compare them with.
        Unknown = "unknown",
        /// The canaries are worse by at least the minimum effect, but no check has found the
        /// difference to be significant.
        Worse = "worse",
        /// The canaries have had none of this traffic.
        NoData = "no_data",
        Clear = "clear",
    }
}

wire! {
    /// How a rollout proceeds. Fields that are left out take their defaults.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Plan {
        /// The default is `1,25%,100%`.
        pub stages: Option<Stages>,
        /// How long each stage is watched. The default is `5m`.
        pub bake: Option<Period>,
        /// How many calls must go through a stage's canaries. The default is 300.
        pub min_calls: Option<u64>,
        /// The rollout pauses if a stage has not passed within this time. The default is `30m`, or
        /// three times `bake` if that is longer.
        pub deadline: Option<Period>,
    }

    /// A rollout in brief.
    pub struct RolloutSummary {
        /// The version of the candidate.
        pub version: u64,
        pub state: RolloutState,
        /// The number of instances that have been given the candidate.
        pub canaries: u32,
    }

    /// The rollout of one policy version, in full.
    pub struct Rollout {
        pub service: Name,
        pub version: u64,
        /// The stable version that the candidate is to replace.
        pub from: Option<u64>,
        pub state: RolloutState,
        /// What the rollout is waiting for, or why it paused or ended.
        pub why: String,
        pub source: Source,
        pub reason: String,
        pub changes: Vec<FieldChange>,
        /// The plan, or null if the version goes to every instance at once.
        pub plan: Option<Plan>,
        /// The number of instances in each stage. Stages of equal size are merged.
        pub stages: Vec<u32>,
        /// How many of those stages have passed.
        pub passed: u32,
        /// The names of up to 100 instances that have the candidate.
        pub canaries: Vec<Name>,
        /// The progress of the current stage, or of the last one that ran.
        pub progress: Option<StageProgress>,
        /// Up to 60 comparisons, worst first.
        pub gates: Vec<Gate>,
        /// What the canaries' traffic has not tested.
        pub unshown: Vec<String>,
        /// What has happened in the rollout, oldest first.
        pub events: Vec<Event>,
        /// The revision of the service that the rollout's last step made. It is also the number of
        /// that step's receipt.
        pub revision: Option<u64>,
    }

    /// What someone should read before they approve a version, besides its changed settings.
    pub struct Review {
        /// The lines that differ from the version that it is to replace, including comments, as a
        /// unified diff.
        pub text_diff: String,
        /// What lint finds now. It is null unless the version awaits approval.
        pub findings: Option<Vec<Finding>>,
        /// True if you count as the version's author, and so may not approve it.
        pub is_own_change: bool,
    }

    /// How near one stage is to passing.
    pub struct StageProgress {
        /// How long the stage has been watched. Time counts only while every canary reports that it
        /// runs the candidate.
        pub baked_ms: u64,
        pub bake_ms: u64,
        pub waited_ms: u64,
        pub deadline_ms: u64,
        pub calls: u64,
        pub min_calls: u64,
        /// How many of the stage's four statistical tests have been made.
        pub looks: u32,
        pub basis: Basis,
    }

    /// One comparison between the canaries and the reference traffic.
    pub struct Gate {
        /// The dependency whose calls are compared, or null for inbound requests.
        pub dependency: Option<String>,
        pub measure: Measure,
        /// For the latency measure, the time above which a result counts as slow.
        pub slow_ms: Option<f64>,
        pub canary: Sample,
        pub reference: Sample,
        pub verdict: Verdict,
    }

    /// A number of events, and how many of them were bad.
    #[derive(Copy, Default)]
    pub struct Sample {
        pub bad: u64,
        pub all: u64,
    }

    /// A request to move a rollout on without waiting for its gates.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Promote {
        pub reason: Option<Reason>,
        /// Go to every instance, and not only to the next stage.
        #[serde(default)]
        pub all: bool,
        /// How many stages had passed when you looked. If more have passed since, the response is
        /// 409 `stale_version`.
        pub passed: Option<u32>,
    }
}

impl RolloutState {
    /// Whether the rollout has not ended yet.
    pub fn is_open(self) -> bool {
        self <= Self::Paused
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::AwaitingApproval => "Awaiting approval",
            Self::Running => "Rolling out",
            Self::Paused => "Paused",
            Self::Complete => "Complete",
            Self::RolledBack => "Rolled back",
            Self::Withdrawn => "Withdrawn",
        }
    }
}

impl RolloutSummary {
    /// Describes the rollout, as in "v4 paused on 1 instance".
    pub fn sentence(&self) -> String {
        let reach = if self.canaries == 0 {
            String::new()
        } else {
            format!(" on {}", count(self.canaries, "instance"))
        };
        format!(
            "v{} {}{reach}",
            self.version,
            self.state.title().to_lowercase()
        )
    }
}

impl Rollout {
    /// Returns the number of instances in the current stage, or in the stage that the rollout ended
    /// in.
    pub fn on(&self) -> u32 {
        let size = self.stages.get(self.passed as usize).or(self.stages.last());
        self.progress.as_ref().and(size).copied().unwrap_or(0)
    }

    /// Describes the stage, as in "stage 2 of 3, on 5 instances". Returns `None` if the rollout is
    /// not in a stage.
    pub fn stage(&self) -> Option<String> {
        let of = if self.state.is_open() {
            format!(" of {}", self.stages.len())
        } else {
            String::new()
        };
        (self.on() > 0 && (self.passed as usize) < self.stages.len()).then(|| {
            format!(
                "stage {}{of}, on {}",
                self.passed + 1,
                count(self.on(), "instance")
            )
        })
    }

    /// Describes the plan in whole sentences.
    pub fn terms(&self) -> String {
        match &self.plan {
            Some(Plan {
                stages: Some(stages),
                bake: Some(bake),
                min_calls: Some(calls),
                deadline: Some(deadline),
            }) => {
                let stages = stages.to_string().replace(',', ", then ");
                format!(
                    "It goes out in stages of {stages} of the instances. Each stage is watched for \
                     {bake} and needs {}. One that takes over {deadline} pauses the rollout.",
                    count(*calls, "call")
                )
            }
            _ => "It goes to every instance at once, with no automatic rollback.".into(),
        }
    }
}

impl StageProgress {
    /// Describes the progress, as in "Watched for 2 min of 5 min, with 412 calls (300 needed) and
    /// 2 of 4 checks made".
    pub fn sentence(&self) -> String {
        let [baked, bake] =
            [self.baked_ms, self.bake_ms].map(|ms| humanize(Duration::from_millis(ms)));
        let calls = count(self.calls, "call");
        let min_calls = grouped(self.min_calls);
        format!(
            "Watched for {baked} of {bake}, with {calls} ({min_calls} needed) and {} of 4 checks made",
            self.looks
        )
    }
}

impl Basis {
    pub fn words(self) -> &'static str {
        match self {
            Self::Control => {
                "The canaries are compared with the other instances, over the same minutes."
            }
            Self::Before => {
                "No other instance has traffic, so the canaries are compared with the stable \
                 version's earlier traffic."
            }
        }
    }
}

impl Sample {
    pub fn share(self) -> f64 {
        self.bad as f64 / self.all.max(1) as f64
    }

    /// Formats the sample, as in "4.5% of 1,204".
    pub fn words(self) -> String {
        match self.all {
            0 => "no data".into(),
            all => format!("{}% of {}", figure(100.0 * self.share()), grouped(all)),
        }
    }
}

impl Gate {
    /// Names what is compared, as in "pricing: attempts that failed".
    pub fn title(&self) -> String {
        let noun = if self.dependency.is_some() {
            "attempts"
        } else {
            "requests"
        };
        let what = match (self.measure, self.slow_ms) {
            (Measure::Failures, _) => format!("{noun} that failed"),
            (Measure::Sheds, _) => "requests shed".into(),
            (Measure::Rejections, _) => "calls rejected".into(),
            (Measure::Fallbacks, _) => "calls that fell back".into(),
            (Measure::Amplification, _) => "retries and hedges, as a share of calls".into(),
            (Measure::Latency, Some(ms)) => format!("{noun} over {} ms", figure(ms)),
            (Measure::Latency, None) => "latency".into(),
        };
        format!(
            "{}: {what}",
            self.dependency.as_deref().unwrap_or("inbound")
        )
    }
}

impl Verdict {
    pub fn title(self) -> &'static str {
        match self {
            Self::Harm => "Harm",
            Self::Outage => "Bad on all instances",
            Self::Unknown => "Cannot compare",
            Self::Worse => "Worse so far",
            Self::NoData => "No data",
            Self::Clear => "No harm seen",
        }
    }
}
