//! Alerts that come in from Alertmanager, and the rules that turn one into a brownout.

use std::collections::BTreeMap;

use fusebox_shared::{Name, Time, switch::Percent, text::Reason, time::Lifetime, wire, words};

words! {
    pub enum AlertStatus {
        Firing = "firing",
        Resolved = "resolved",
    }
}

wire! {
    #[serde(deny_unknown_fields)]
    pub struct NewAlertRule {
        pub name: Name,
        /// At least one. An alert matches if it has them all, with these very values.
        pub labels: BTreeMap<String, String>,
        pub service: Name,
        /// A brownout that the service's policy declares.
        pub switch: Name,
        pub percent: Percent,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        pub reason: Option<Reason>,
    }

    pub struct AlertRule {
        pub id: String,
        pub name: Name,
        pub labels: BTreeMap<String, String>,
        pub service: Name,
        pub switch: Name,
        pub percent: Percent,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        /// When an alert last set it off.
        pub matched_at: Option<Time>,
        /// Why it would do nothing now.
        pub problem: Option<String>,
    }

    /// What Alertmanager's webhook sends. Its other fields are passed over.
    pub struct Alerts {
        pub alerts: Vec<IncomingAlert>,
    }

    pub struct IncomingAlert {
        pub status: AlertStatus,
        pub labels: BTreeMap<String, String>,
        #[serde(rename = "startsAt")]
        pub starts_at: Time,
    }

    pub struct AlertsTaken {
        /// One for each rule that a firing alert matched, and for each that the server cannot read.
        pub rules: Vec<RuleOutcome>,
    }

    pub struct RuleOutcome {
        pub rule: Name,
        pub engaged: bool,
        pub why: String,
    }
}

/// Reads `name=value`, with or without quotes around the value.
pub fn label(text: &str) -> Result<(String, String), String> {
    let pair =
        text.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().trim_matches('"').into()));
    pair.ok_or_else(|| {
        format!(
            "{} is not a label: write it like alertname=HighBurn",
            fusebox_shared::text::quoted(text.trim())
        )
    })
}

impl AlertRule {
    /// "alertname=HighBurn, service=checkout".
    pub fn matcher(&self) -> String {
        Vec::from_iter(self.labels.iter().map(|(name, value)| format!("{name}={value}"))).join(", ")
    }

    /// "checkout / recommendations at 50% for 30 min".
    pub fn effect(&self) -> String {
        let lasts = fusebox_shared::time::spoken(self.lasts.duration());
        format!("{} / {} at {}% for {lasts}", self.service, self.switch, self.percent.get())
    }
}
