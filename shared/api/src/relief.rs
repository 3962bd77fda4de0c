//! Describes what engaging a switch did to the traffic, so that an operator can see whether it
//! helped, and whether it is worth using next time.

use fusebox_shared::{
    Name, Time,
    audience::Audience,
    control::ControlState,
    text::{figure, share, times},
    wire,
};

use crate::Sample;

wire! {
    /// The traffic before and after someone engaged a switch or raised its percentage. Other things
    /// change at the same time, so a difference does not prove that the switch caused it.
    pub struct SwitchUse {
        pub switch: Name,
        pub revision: u64,
        pub at: Time,
        pub by: String,
        pub position: ControlState,
        /// Whom the switch had that state for. For a label that the service's figures are split by,
        /// the traffic is that of the instances with the label.
        #[serde(default, skip_serializing_if = "Audience::is_everyone")]
        pub audience: Audience,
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
            (format!("Load on {relieved}"), |measured| {
                Some(format!("{}/s", figure(measured.load?)))
            }),
            ("Failed or rejected".into(), |measured| {
                measured.trouble.map(|sample| share(sample.bad, sample.all))
            }),
            ("95% of requests within".into(), |measured| {
                Some(format!("{} ms", figure(measured.p95_ms?)))
            }),
            ("Error budget burn".into(), |measured| {
                measured.burn.map(times)
            }),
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
        let periods = match (self.figures().is_empty(), self.complete) {
            (true, true) => "No traffic was measured after it.".into(),
            (true, false) => "Measuring the traffic before and after.".into(),
            (false, complete) => format!(
                "Before ({}) and after ({}{}). This is not proof of cause.",
                length(&self.before),
                length(&self.after),
                if complete { "" } else { " so far" }
            ),
        };
        if self.audience.is_everyone() {
            periods
        } else {
            format!("It was engaged only{}. {periods}", self.audience)
        }
    }
}
