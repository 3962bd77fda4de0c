//! What engaging a switch did to the traffic, which switch to engage, and releasing one in steps.

use std::time::Duration;

use fusebox_shared::{
    Name, Time,
    lever::Position,
    text::{Reason, figure, share, times},
    time::spoken,
    wire,
};

use crate::{Edge, Sample, Seen, Service, ServiceState, Switch, plan::Period};

wire! {
    /// One time that someone engaged a switch or raised its share. Other things change too, so it proves no cause.
    pub struct SwitchUse {
        pub switch: Name,
        pub revision: u64,
        pub at: Time,
        pub by: String,
        pub position: Position,
        pub relieves: Vec<Name>,
        /// The 30 s before. Null without data, or until that has been read.
        pub before: Option<Measured>,
        /// Up to 30 s, from when reports show the change until the switch moves again.
        pub after: Option<Measured>,
        pub moved_again_at: Option<Time>,
        /// Whether the figures are final.
        pub complete: bool,
    }

    /// Null is not reported.
    pub struct Measured {
        pub seconds: f64,
        /// Attempts each second at the relieved dependencies.
        pub load: Option<f64>,
        /// Those that failed or were rejected.
        pub trouble: Option<Sample>,
        /// Of the service's own requests.
        pub p95_ms: Option<f64>,
        /// Of the SLO that did worst.
        pub burn: Option<f64>,
    }

    /// Releases a brownout through 75, 50, 25 and 0%.
    #[serde(deny_unknown_fields)]
    pub struct StepDown {
        /// How long each step is watched, from `15s` to `30m`.
        pub every: Period,
        pub reason: Option<Reason>,
        /// The overrides that you saw. If it now has others, the answer is 409.
        pub seen: Option<Vec<Seen>>,
    }

    /// A stepped release that runs or holds.
    pub struct Stepping {
        pub by: String,
        pub every_ms: u64,
        /// The share now, which is 0 in the last step.
        pub percent: u8,
        pub since: Time,
        /// It has gone back, and will not move until a person acts.
        pub gone_back: bool,
        /// Why it has gone back, or why it waits.
        pub why: Option<String>,
    }
}

impl SwitchUse {
    /// Each figure that either side has: its name, before and after.
    pub fn figures(&self) -> Vec<[String; 3]> {
        if self.complete && self.after.is_none() {
            return Vec::new();
        }
        let whom = match &self.relieves[..] {
            [one] => one.as_str(),
            _ => "what it relieves",
        };
        type Pick = fn(&Measured) -> Option<String>;
        let picks: [(String, Pick); 4] = [
            (format!("Load on {whom}"), |it| Some(format!("{}/s", figure(it.load?)))),
            ("Failed or rejected".into(), |it| it.trouble.map(|it| share(it.bad, it.all))),
            ("Latency, p95".into(), |it| Some(format!("{} ms", figure(it.p95_ms?)))),
            ("Burn".into(), |it| it.burn.map(times)),
        ];
        let row = |(name, pick): (String, Pick)| {
            let [before, after] = [&self.before, &self.after].map(|it| it.as_ref().and_then(pick));
            let shown = |it: Option<String>| it.unwrap_or("–".into());
            (before.is_some() || after.is_some()).then(|| [name, shown(before), shown(after)])
        };
        picks.into_iter().filter_map(row).collect()
    }

    /// What the figures are of, or why there are none.
    pub fn caption(&self) -> String {
        let length =
            |it: &Option<Measured>| it.as_ref().map_or("no data".into(), |it| format!("{:.0} s", it.seconds));
        match (self.figures().is_empty(), self.complete) {
            (true, true) => "No traffic was measured after it.".into(),
            (true, false) => "Measuring the traffic before and after.".into(),
            (false, complete) => format!(
                "Before ({}) and after ({}{}). This is not proof of cause.",
                length(&self.before),
                length(&self.after),
                if complete { "" } else { " so far" }
            ),
        }
    }
}

impl Switch {
    /// "Last used 3 d ago by ana, at DEGRADED 50%."
    pub fn history(&self, now: Time) -> String {
        self.last_use.as_ref().map_or("It has never been used.".into(), |it| {
            format!("Last used {} ago by {}, at {}.", spoken(now.since(it.at)), it.by, it.position)
        })
    }
}

impl Stepping {
    pub fn sentence(&self, now: Time) -> String {
        let Self { percent, why, .. } = self;
        let left = (self.since + Duration::from_millis(self.every_ms)).since(now);
        match why {
            Some(why) if self.gone_back => {
                format!("The stepped release went back to {percent}% and holds. {why}")
            }
            Some(why) => format!("The stepped release holds at {percent}%. {why}"),
            None if left.as_secs() == 0 => {
                format!("Releasing in steps: at {percent}%, and reading the last reports.")
            }
            None => format!("Releasing in steps: watching {percent}% for {} more.", spoken(left)),
        }
    }
}

impl Service {
    /// The calls that have an open breaker, or that fail a tenth of the time.
    pub fn failing_calls(&self) -> impl Iterator<Item = &Edge> {
        self.calls.iter().filter(|edge| edge.is_tripped() || edge.strain().is_some())
    }

    pub fn is_in_trouble(&self) -> bool {
        use ServiceState::{Burning, Failing, Strained, Tripped};
        matches!(self.summary.health.condition, Burning | Failing | Tripped | Strained)
    }

    /// While it is in trouble, the switches that relieve a failing dependency, least harmful first.
    pub fn suggestions(&self) -> impl Iterator<Item = &Switch> {
        let is_failing = |name: &Name| self.failing_calls().any(|edge| edge.dependency == name.as_str());
        self.switches.iter().filter(move |it| self.is_in_trouble() && it.relieves.iter().any(is_failing))
    }

    /// What goes before the suggestions. None unless it is in trouble.
    pub fn advice(&self) -> Option<String> {
        let failing = Vec::from_iter(self.failing_calls().take(5).map(|edge| &*edge.dependency)).join(", ");
        self.is_in_trouble().then(|| match (failing.is_empty(), self.suggestions().count()) {
            (true, _) => "No dependency is seen to fail, so no switch is suggested.".into(),
            (_, 0) => format!("Calls to {failing} are failing, and no switch relieves them."),
            (_, 1) => format!("Calls to {failing} are failing. This switch takes load off them."),
            _ => format!(
                "Calls to {failing} are failing. These switches take load off them, least harmful first."
            ),
        })
    }
}
