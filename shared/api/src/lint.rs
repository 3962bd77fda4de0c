//! Lint's findings, the traffic that it reads, and its picture of a deadline.

use std::{collections::BTreeMap, fmt, time::Duration};

use fusebox_shared::{
    Name, histogram,
    histogram::{BOUNDS, BUCKETS},
    policy::Rule,
    wire, words,
};

words! {
    /// Worst first.
    pub enum Level {
        Error = "error",
        Warning = "warning",
        /// The rule lacked an input.
        NotChecked = "not_checked",
    }
}

words! {
    pub enum Phase {
        Queue = "queue",
        Attempt = "attempt",
        Backoff = "backoff",
    }
}

wire! {
    pub struct Finding {
        pub rule: Rule,
        pub level: Level,
        pub service: Name,
        /// Null for one about the service as a whole.
        pub dependency: Option<Name>,
        pub message: String,
        /// The reason that it is accepted.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub waived: Option<String>,
        /// Whether the live versions already have it, as bad or worse.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub inherited: bool,
    }

    /// A service's traffic over the last 10 minutes. What had none is left out.
    #[derive(Default)]
    pub struct Observed {
        /// The agents that are live now.
        pub instances: u32,
        pub requests: Option<Flow>,
        /// Attempts, by dependency.
        pub dependencies: BTreeMap<String, Flow>,
    }

    pub struct Flow {
        /// Each second, on one instance.
        pub per_instance: f64,
        pub mean_ms: f64,
        /// Results in each bucket alone, by its upper bound in microseconds.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
        pub buckets: BTreeMap<u64, u64>,
    }

    /// The worst case of a request that makes every call.
    pub struct Waterfall {
        pub deadline_ms: Option<f64>,
        pub total_ms: f64,
        pub bars: Vec<Bar>,
    }

    pub struct Bar {
        pub dependency: Name,
        pub stretches: Vec<Stretch>,
        pub arithmetic: String,
    }

    pub struct Stretch {
        pub phase: Phase,
        pub from_ms: f64,
        pub until_ms: f64,
    }
}

impl Finding {
    /// Whether it asks for anything to be done.
    pub fn stands(&self) -> bool {
        self.level != Level::NotChecked && self.waived.is_none()
    }

    pub fn blocks(&self) -> bool {
        self.level == Level::Error && self.waived.is_none() && !self.inherited
    }

    /// "checkout → pricing".
    pub fn place(&self) -> String {
        self.dependency.iter().fold(self.service.to_string(), |service, name| format!("{service} → {name}"))
    }

    /// What follows its message.
    pub fn note(&self) -> String {
        match &self.waived {
            Some(reason) => format!(" Waived: {reason}"),
            None if self.inherited && self.stands() => " The live versions already have this.".into(),
            None => String::new(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.waived.is_some() { "waived" } else { self.level.as_str() };
        write!(f, "{level}[{}] {}: {}{}", self.rule, self.place(), self.message, self.note())
    }
}

/// For each rule that was not checked, and why: the rule, the reason, and the places in short.
pub fn not_checked(findings: &[Finding]) -> Vec<(Rule, &str, String)> {
    const NAMED: usize = 3;
    let mut groups = Vec::<(Rule, &str, Vec<String>)>::new();
    for finding in findings.iter().filter(|it| it.level == Level::NotChecked) {
        match groups.iter_mut().find(|(rule, why, _)| (*rule, *why) == (finding.rule, &finding.message)) {
            Some((.., places)) => places.push(finding.place()),
            None => groups.push((finding.rule, &finding.message, vec![finding.place()])),
        }
    }
    let short = |places: Vec<String>| match places.len() {
        ..=NAMED => places.join(", "),
        all => format!("{} and {} more", places[..NAMED].join(", "), all - NAMED),
    };
    groups.into_iter().map(|(rule, why, places)| (rule, why, short(places))).collect()
}

impl Flow {
    pub fn timed(&self) -> u64 {
        self.buckets.values().fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// On one instance, on average.
    pub fn in_flight(&self) -> f64 {
        self.per_instance * self.mean_ms / 1000.0
    }

    pub fn percentile(&self, share: f64) -> Option<f64> {
        let mut counts = [0; BUCKETS];
        self.buckets.iter().for_each(|(bound, count)| counts[histogram::bucket(*bound)] = *count);
        histogram::percentile(&counts, share)
    }

    /// Taking results as spread evenly in their bucket.
    pub fn slower_than(&self, limit: Duration) -> u64 {
        let above = |(high, count): (&u64, &u64)| {
            let low = histogram::bucket(*high).checked_sub(1).map_or(0, |below| BOUNDS[below]);
            let part = (*high as f64 - limit.as_micros() as f64) / high.saturating_sub(low).max(1) as f64;
            *count as f64 * part.clamp(0.0, 1.0)
        };
        self.buckets.iter().map(above).sum::<f64>().round() as u64
    }
}
