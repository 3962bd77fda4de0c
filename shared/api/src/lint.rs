//! Describes what lint reads and produces: the recent traffic that some rules need, the findings,
//! and the chart of how a request's calls use up its deadline. The rules themselves are in
//! `fusebox-authoring`.

use std::{collections::BTreeMap, fmt, time::Duration};

use fusebox_shared::{
    Name, histogram,
    histogram::{BOUNDS, BUCKETS},
    policy::Rule,
    string_enum, wire,
};

string_enum! {
    /// How serious a finding is. The worst level is listed first.
    pub enum Level {
        Error = "error",
        Warning = "warning",
        /// The rule could not be checked, because one of its inputs was missing.
        NotChecked = "not_checked",
    }
}

string_enum! {
    /// What a call is doing during part of its time.
    pub enum Phase {
        Queue = "queue",
        Attempt = "attempt",
        Backoff = "backoff",
    }
}

wire! {
    /// One problem that lint found in a policy.
    pub struct Finding {
        pub rule: Rule,
        pub level: Level,
        pub service: Name,
        /// The dependency that the finding is about, or null if it is about the whole service.
        pub dependency: Option<Name>,
        pub message: String,
        /// The reason that the policy gives for accepting the finding, if it waives it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub waived: Option<String>,
        /// True if the live versions already have this finding, at the same severity or worse.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub inherited: bool,
    }

    /// A service's traffic over the last 10 minutes. Anything that had no traffic is left out.
    #[derive(Default)]
    pub struct Observed {
        /// The number of agents that are live now.
        pub instances: u32,
        pub requests: Option<Flow>,
        /// The attempts that were sent to each dependency.
        pub dependencies: BTreeMap<String, Flow>,
    }

    /// The rate and latency of some traffic.
    pub struct Flow {
        /// The number per second on one instance.
        pub per_instance: f64,
        pub mean_ms: f64,
        /// The number of results in each latency bucket, keyed by its upper bound in microseconds.
        /// Counts are not cumulative.
        #[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, u64>))]
        pub buckets: BTreeMap<u64, u64>,
    }

    /// The worst-case timeline of a request that calls every dependency.
    pub struct Waterfall {
        pub deadline_ms: Option<f64>,
        pub total_ms: f64,
        pub bars: Vec<Bar>,
    }

    /// The worst case of the call to one dependency.
    pub struct Bar {
        pub dependency: Name,
        pub stretches: Vec<Segment>,
        /// How the time was calculated, such as "3 × 500 + 100 + 200 = 1,800 ms".
        pub arithmetic: String,
    }

    /// One phase of a call. Times count from the start of the request.
    #[cfg_attr(feature = "openapi", schema(as = Stretch))]
    pub struct Segment {
        pub phase: Phase,
        pub from_ms: f64,
        pub until_ms: f64,
    }
}

impl Finding {
    /// Whether the finding calls for action, which means that it was checked and is not waived.
    pub fn needs_action(&self) -> bool {
        self.level != Level::NotChecked && self.waived.is_none()
    }

    /// Whether the finding stops a policy from being applied.
    pub fn blocks(&self) -> bool {
        self.level == Level::Error && self.waived.is_none() && !self.inherited
    }

    /// Names where the finding is, as in "checkout → pricing".
    pub fn place(&self) -> String {
        match &self.dependency {
            Some(dependency) => format!("{} → {dependency}", self.service),
            None => self.service.to_string(),
        }
    }

    /// Returns the text that follows the message, which says whether the finding is waived or
    /// inherited.
    pub fn note(&self) -> String {
        match &self.waived {
            Some(reason) => format!(" Waived: {reason}"),
            None if self.inherited && self.needs_action() => " Not caused by this change.".into(),
            None => String::new(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = if self.waived.is_some() {
            "waived"
        } else {
            self.level.as_str()
        };
        write!(
            f,
            "{level}[{}] {}: {}{}",
            self.rule,
            self.place(),
            self.message,
            self.note()
        )
    }
}

/// Groups the findings that were not checked by rule and reason. Each group has the rule, the
/// reason and a short list of the places.
pub fn not_checked(findings: &[Finding]) -> Vec<(Rule, &str, String)> {
    const MAX_NAMED: usize = 3;
    let mut groups = Vec::<(Rule, &str, Vec<String>)>::new();
    for finding in findings
        .iter()
        .filter(|finding| finding.level == Level::NotChecked)
    {
        match groups
            .iter_mut()
            .find(|(rule, why, _)| (*rule, *why) == (finding.rule, &finding.message))
        {
            Some((.., places)) => places.push(finding.place()),
            None => groups.push((finding.rule, &finding.message, vec![finding.place()])),
        }
    }
    let short = |places: Vec<String>| match places.len() {
        ..=MAX_NAMED => places.join(", "),
        all => format!(
            "{} and {} more",
            places[..MAX_NAMED].join(", "),
            all - MAX_NAMED
        ),
    };
    groups
        .into_iter()
        .map(|(rule, why, places)| (rule, why, short(places)))
        .collect()
}

impl Flow {
    /// Returns the number of results whose latency was measured.
    pub fn sample_count(&self) -> u64 {
        self.buckets
            .values()
            .fold(0, |sum, count| sum.saturating_add(*count))
    }

    /// Returns the average number in flight on one instance, by Little's law.
    pub fn in_flight(&self) -> f64 {
        self.per_instance * self.mean_ms / 1000.0
    }

    pub fn percentile(&self, share: f64) -> Option<f64> {
        let mut counts = [0; BUCKETS];
        for (bound, count) in &self.buckets {
            counts[histogram::bucket(*bound)] = *count;
        }
        histogram::percentile(&counts, share)
    }

    /// Estimates how many results took longer than `limit`. Results are assumed to be spread evenly
    /// within each bucket.
    pub fn slower_than(&self, limit: Duration) -> u64 {
        let above = |(high, count): (&u64, &u64)| {
            let low = histogram::bucket(*high)
                .checked_sub(1)
                .map_or(0, |below| BOUNDS[below]);
            let part =
                (*high as f64 - limit.as_micros() as f64) / high.saturating_sub(low).max(1) as f64;
            *count as f64 * part.clamp(0.0, 1.0)
        };
        self.buckets.iter().map(above).sum::<f64>().round() as u64
    }
}
