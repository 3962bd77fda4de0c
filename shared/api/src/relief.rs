//! Describes what engaging a switch did to the traffic, so that an operator can see whether it
//! helped, and whether it is worth using next time.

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
    /// The traffic before and after someone engaged a switch or raised its percentage. Other things
    /// change at the same time, so a difference does not prove that the switch caused it.
    pub struct SwitchUse {
        pub switch: Name,
        pub revision: u64,
        pub at: Time,
        pub by: String,
        pub position: Position,
        pub relieves: Vec<Name>,
        /// The 30 s before the change. It is null if there is no data, or until the data has been
        /// read.
        pub before: Option<Measured>,
        /// Up to 30 s after the change. It begins when reports first show the change, and ends
        /// early if the switch changes again.
        pub after: Option<Measured>,
        pub moved_again_at: Option<Time>,
        /// Whether the figures are final.
        pub complete: bool,
    }

    /// The traffic during one period. A null figure was not reported.
    pub struct Measured {
        pub seconds: f64,
        /// The attempts per second to the dependencies that the switch relieves.
        pub load: Option<f64>,
        /// How many of those attempts failed or were rejected.
        pub trouble: Option<Sample>,
        /// The 95th percentile latency of the service's own requests.
        pub p95_ms: Option<f64>,
        /// The burn rate of the SLO that did worst.
        pub burn: Option<f64>,
    }

    /// Releases a brownout through 75, 50, 25 and 0%.
    #[serde(deny_unknown_fields)]
    pub struct StepDown {
        /// How long each step is watched, from `15s` to `30m`.
        pub every: Period,
        pub reason: Option<Reason>,
        /// The overrides that you saw. If the switch now has different ones, the response is 409.
        pub seen: Option<Vec<Seen>>,
    }

    /// A stepped release that is in progress or on hold.
    pub struct Stepping {
        pub by: String,
        pub every_ms: u64,
        /// The percentage that is degraded now. It is 0 in the last step.
        pub percent: u8,
        pub since: Time,
        /// True if the release has gone back a step. It will not move again until a person acts.
        pub gone_back: bool,
        /// Why the release has gone back, or why it is waiting.
        pub why: Option<String>,
    }
}

impl SwitchUse {
    /// Returns a row for each figure that was measured: its name, its value before and its value
    /// after.
    pub fn figures(&self) -> Vec<[String; 3]> {
        if self.complete && self.after.is_none() {
            return Vec::new();
        }
        let relieved = match &self.relieves[..] {
            [one] => one.as_str(),
            _ => "what it relieves",
        };
        type Format = fn(&Measured) -> Option<String>;
        let formats: [(String, Format); 4] = [
            (format!("Load on {relieved}"), |measured| Some(format!("{}/s", figure(measured.load?)))),
            ("Failed or rejected".into(), |measured| {
                measured.trouble.map(|sample| share(sample.bad, sample.all))
            }),
            ("Latency, p95".into(), |measured| Some(format!("{} ms", figure(measured.p95_ms?)))),
            ("Burn".into(), |measured| measured.burn.map(times)),
        ];
        let or_dash = |value: Option<String>| value.unwrap_or("–".into());
        let mut rows = Vec::new();
        for (name, format) in formats {
            let before = self.before.as_ref().and_then(format);
            let after = self.after.as_ref().and_then(format);
            if before.is_some() || after.is_some() {
                rows.push([name, or_dash(before), or_dash(after)]);
            }
        }
        rows
    }

    /// Says which periods the figures cover, or why there are no figures.
    pub fn caption(&self) -> String {
        let length = |period: &Option<Measured>| match period {
            Some(measured) => format!("{:.0} s", measured.seconds),
            None => "no data".into(),
        };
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
    /// Describes the last use, as in "Last used 3 d ago by ana, at DEGRADED 50%."
    pub fn history(&self, now: Time) -> String {
        self.last_use.as_ref().map_or("It has never been used.".into(), |used| {
            format!("Last used {} ago by {}, at {}.", spoken(now.since(used.at)), used.by, used.position)
        })
    }
}

impl Stepping {
    /// Describes the progress of the stepped release.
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
    /// Returns the dependencies that are tripped, or to which a tenth or more of the attempts go
    /// wrong.
    pub fn failing_calls(&self) -> impl Iterator<Item = &Edge> {
        self.calls.iter().filter(|edge| edge.is_tripped() || edge.strain().is_some())
    }

    pub fn is_in_trouble(&self) -> bool {
        use ServiceState::{Burning, Failing, Strained, Tripped};
        matches!(self.summary.health.condition, Burning | Failing | Tripped | Strained)
    }

    /// If the service is in trouble, returns the switches that relieve a failing dependency, least
    /// harmful first.
    pub fn suggestions(&self) -> impl Iterator<Item = &Switch> {
        let is_failing = |name: &Name| self.failing_calls().any(|edge| edge.dependency == name.as_str());
        self.switches
            .iter()
            .filter(move |switch| self.is_in_trouble() && switch.relieves.iter().any(is_failing))
    }

    /// Returns the sentence that introduces the suggestions, or `None` if the service is not in
    /// trouble.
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
