//! Describes the alerts that Alertmanager sends, and the rules that engage a brownout when one
//! fires, so that load is relieved before a person arrives.

use std::collections::BTreeMap;

use fusebox_shared::{
    Name, Time,
    audience::Audience,
    labels::Labels,
    string_enum,
    switch::Percent,
    text::{Reason, quoted},
    time::{Lifetime, humanize},
    wire,
};

string_enum! {
    pub enum AlertStatus {
        Firing = "firing",
        Resolved = "resolved",
    }
}

wire! {
    /// A request to add a rule that engages a brownout when a matching alert fires.
    #[serde(deny_unknown_fields)]
    pub struct NewAlertRule {
        pub name: Name,
        /// An alert matches if it has all these labels with exactly these values. Give at least
        /// one.
        pub labels: BTreeMap<String, String>,
        pub service: Name,
        /// A brownout that the service's policy declares.
        pub switch: Name,
        pub percent: Percent,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        /// Limits the brownout to the agents that have all these labels.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// Add the rule even if no live agent has the labels in `where`.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub force: bool,
        pub reason: Option<Reason>,
    }

    /// A rule that engages a brownout when a matching alert fires.
    pub struct AlertRule {
        pub id: String,
        pub name: Name,
        pub labels: BTreeMap<String, String>,
        pub service: Name,
        pub switch: Name,
        pub percent: Percent,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        /// Limits the brownout to the agents that have all these labels.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// When an alert last triggered the rule.
        pub matched_at: Option<Time>,
        /// Why the rule would do nothing if an alert matched it now.
        pub problem: Option<String>,
    }

    /// The body of Alertmanager's webhook. Its other fields are ignored.
    pub struct Alerts {
        pub alerts: Vec<IncomingAlert>,
    }

    pub struct IncomingAlert {
        pub status: AlertStatus,
        pub labels: BTreeMap<String, String>,
        #[serde(rename = "startsAt")]
        pub starts_at: Time,
    }

    /// What the server did with a batch of alerts.
    pub struct AlertsTaken {
        /// One outcome for each rule that a firing alert matched, and for each rule that the server
        /// cannot read.
        pub rules: Vec<RuleOutcome>,
    }

    pub struct RuleOutcome {
        pub rule: Name,
        pub engaged: bool,
        pub why: String,
    }
}

/// Parses a label written as `name=value`, with or without quotes around the value.
pub fn label(text: &str) -> Result<(String, String), String> {
    let Some((name, value)) = text.split_once('=') else {
        return Err(format!(
            "{} is not a label: write it like alertname=HighBurn",
            quoted(text.trim())
        ));
    };
    Ok((name.trim().into(), value.trim().trim_matches('"').into()))
}

impl AlertRule {
    /// Lists the labels that the rule matches, as in "alertname=HighBurn, service=checkout".
    pub fn matcher(&self) -> String {
        Vec::from_iter(
            self.labels
                .iter()
                .map(|(name, value)| format!("{name}={value}")),
        )
        .join(", ")
    }

    /// Describes what the rule engages, as in "checkout / recommendations at 50% for 30 min".
    pub fn effect(&self) -> String {
        let lasts = humanize(self.lasts.duration());
        format!(
            "{} / {} at {}%{} for {lasts}",
            self.service,
            self.switch,
            self.percent.get(),
            Audience::from(self.selector.clone())
        )
    }
}
