//! Rollouts: moving a service from its stable version to a candidate, in stages.

use std::time::Duration;

use fusebox_shared::{
    Name,
    policy::settings::FieldChange,
    text::{Reason, count, figure, grouped},
    time::spoken,
    wire, words,
};

use crate::{
    Event, Source,
    plan::{Period, Stages},
};

words! {
    pub enum RolloutState {
        AwaitingApproval = "awaiting_approval",
        Running = "running",
        /// Canaries keep the candidate until a person acts, or a gate finds harm.
        Paused = "paused",
        Complete = "complete",
        RolledBack = "rolled_back",
        /// It ended before it reached any instance.
        Withdrawn = "withdrawn",
    }
}

words! {
    /// What the canaries are compared with.
    pub enum Basis {
        /// The instances on the stable version, over the same minutes.
        Control = "control",
        /// The stable version's traffic from before.
        Before = "before",
    }
}

words! {
    pub enum Measure {
        Failures = "failures",
        Sheds = "sheds",
        Rejections = "rejections",
        Fallbacks = "fallbacks",
        /// Retries and hedges, for each call.
        Amplification = "amplification",
        Latency = "latency",
    }
}

words! {
    /// Worst first.
    pub enum Verdict {
        /// Worse by the minimum effect, and beyond chance.
        Harm = "harm",
        /// Bad in both groups.
        Outage = "outage",
        /// It could be harm, and there is too little to compare it with.
        Unknown = "unknown",
        /// Worse by the minimum effect, but no look has found that to be beyond chance.
        Worse = "worse",
        /// The canaries have had none of this traffic.
        NoData = "no_data",
        Clear = "clear",
    }
}

wire! {
    /// What is left out takes its default.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Plan {
        /// `1,25%,100%` by default.
        pub stages: Option<Stages>,
        /// How long each stage is watched: 5m by default.
        pub bake: Option<Period>,
        /// The calls that must go through a stage's canaries: 300 by default.
        pub min_calls: Option<u64>,
        /// A stage that has not passed by then pauses. By default 30m, or three times the bake if that is longer.
        pub deadline: Option<Period>,
    }

    pub struct RolloutSummary {
        /// The candidate.
        pub version: u64,
        pub state: RolloutState,
        /// The instances that have been given the candidate.
        pub canaries: u32,
    }

    pub struct Rollout {
        pub service: Name,
        pub version: u64,
        /// The stable version that it is to replace.
        pub from: Option<u64>,
        pub state: RolloutState,
        /// What it waits for, or why it paused or ended.
        pub why: String,
        pub source: Source,
        pub reason: String,
        pub changes: Vec<FieldChange>,
        /// Null if it goes to every instance at once.
        pub plan: Option<Plan>,
        /// The instances in each stage, with equal stages merged.
        pub stages: Vec<u32>,
        /// How many of those have passed.
        pub passed: u32,
        /// By name, 100 at most.
        pub canaries: Vec<Name>,
        /// Of the current stage, or of the last one that ran.
        pub progress: Option<StageProgress>,
        /// Worst first, 60 at most.
        pub gates: Vec<Gate>,
        /// What the canaries' traffic has not tested.
        pub unshown: Vec<String>,
        /// Oldest first.
        pub events: Vec<Event>,
        /// The service's revision at its last step, which is also that step's receipt.
        pub revision: Option<u64>,
    }

    pub struct StageProgress {
        /// Counted only while every canary reports that it runs the candidate.
        pub baked_ms: u64,
        pub bake_ms: u64,
        pub waited_ms: u64,
        pub deadline_ms: u64,
        pub calls: u64,
        pub min_calls: u64,
        /// Of four.
        pub looks: u32,
        pub basis: Basis,
    }

    pub struct Gate {
        /// Null for inbound requests.
        pub dependency: Option<String>,
        pub measure: Measure,
        /// For latency: what counts as slow.
        pub slow_ms: Option<f64>,
        pub canary: Sample,
        pub reference: Sample,
        pub verdict: Verdict,
    }

    #[derive(Copy, Default)]
    pub struct Sample {
        pub bad: u64,
        pub all: u64,
    }

    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct Promote {
        pub reason: Option<Reason>,
        /// To every instance, and not only to the next stage.
        #[serde(default)]
        pub all: bool,
        /// The stages that the caller saw had passed. If more have, the answer is 409 `stale_version`.
        pub passed: Option<u32>,
    }
}

impl RolloutState {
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
    /// "v4 paused on 1 instance".
    pub fn sentence(&self) -> String {
        let reach = if self.canaries == 0 {
            String::new()
        } else {
            format!(" on {}", count(self.canaries, "instance"))
        };
        format!("v{} {}{reach}", self.version, self.state.title().to_lowercase())
    }
}

impl Rollout {
    /// The size of the stage that it is in, or that it ended in.
    pub fn on(&self) -> u32 {
        let size = self.stages.get(self.passed as usize).or(self.stages.last());
        self.progress.as_ref().and(size).copied().unwrap_or(0)
    }

    /// "stage 2 of 3, on 5 instances". None outside a stage.
    pub fn stage(&self) -> Option<String> {
        let of = if self.state.is_open() { format!(" of {}", self.stages.len()) } else { String::new() };
        (self.on() > 0 && (self.passed as usize) < self.stages.len())
            .then(|| format!("stage {}{of}, on {}", self.passed + 1, count(self.on(), "instance")))
    }

    /// "Stages 1,25%,100%, each baked for 5m with 300 calls, within 30m."
    pub fn terms(&self) -> String {
        match &self.plan {
            Some(Plan {
                stages: Some(stages),
                bake: Some(bake),
                min_calls: Some(calls),
                deadline: Some(deadline),
            }) => {
                format!(
                    "Stages {stages}, each baked for {bake} with {}, within {deadline}.",
                    count(*calls, "call")
                )
            }
            _ => "Every instance at once, with no gates.".into(),
        }
    }
}

impl StageProgress {
    /// "Baked 90 s of 5 min, with 412 calls (300 needed) and 2 of 4 looks".
    pub fn sentence(&self) -> String {
        let [baked, bake] = [self.baked_ms, self.bake_ms].map(|ms| spoken(Duration::from_millis(ms)));
        let (calls, least) = (count(self.calls, "call"), grouped(self.min_calls));
        format!("Baked {baked} of {bake}, with {calls} ({least} needed) and {} of 4 looks", self.looks)
    }
}

impl Basis {
    pub fn words(self) -> &'static str {
        match self {
            Self::Control => "Compared with the instances on the stable version, over the same minutes.",
            Self::Before => "There is no control group, so this is compared with the time before.",
        }
    }
}

impl Sample {
    pub fn share(self) -> f64 {
        self.bad as f64 / self.all.max(1) as f64
    }

    /// "4.5% of 1,204".
    pub fn words(self) -> String {
        match self.all {
            0 => "no data".into(),
            all => format!("{}% of {}", figure(100.0 * self.share()), grouped(all)),
        }
    }
}

impl Gate {
    /// "pricing: attempts that failed".
    pub fn title(&self) -> String {
        let noun = if self.dependency.is_some() { "attempts" } else { "requests" };
        let what = match (self.measure, self.slow_ms) {
            (Measure::Failures, _) => format!("{noun} that failed"),
            (Measure::Sheds, _) => "requests shed".into(),
            (Measure::Rejections, _) => "calls rejected".into(),
            (Measure::Fallbacks, _) => "calls that fell back".into(),
            (Measure::Amplification, _) => "retries and hedges, against calls".into(),
            (Measure::Latency, Some(ms)) => format!("{noun} over {} ms", figure(ms)),
            (Measure::Latency, None) => "latency".into(),
        };
        format!("{}: {what}", self.dependency.as_deref().unwrap_or("inbound"))
    }
}

impl Verdict {
    pub fn title(self) -> &'static str {
        match self {
            Self::Harm => "Harm",
            Self::Outage => "Bad in both",
            Self::Unknown => "Cannot compare",
            Self::Worse => "Worse so far",
            Self::NoData => "No data",
            Self::Clear => "Clear",
        }
    }
}
