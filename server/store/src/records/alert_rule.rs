//! Defines how an alert rule is stored in `alert_rules.body`.

use std::collections::BTreeMap;

use fusebox_api::AlertRule;
use fusebox_shared::{Name, Time, labels::Labels, switch::Percent, time::Lifetime};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Storable;

#[derive(Serialize, Deserialize)]
pub struct AlertRuleRecord {
    id: String,
    name: Name,
    labels: BTreeMap<String, String>,
    service: Name,
    switch: Name,
    percent: Percent,
    #[serde(rename = "for")]
    lasts: Lifetime,
    #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
    selector: Labels,
    matched_at: Option<Time>,
    problem: Option<String>,
}

impl Storable for AlertRule {
    type Record = AlertRuleRecord;

    fn to_record(&self) -> AlertRuleRecord {
        AlertRuleRecord {
            id: self.id.clone(),
            name: self.name.clone(),
            labels: self.labels.clone(),
            service: self.service.clone(),
            switch: self.switch.clone(),
            percent: self.percent,
            lasts: self.lasts,
            selector: self.selector.clone(),
            matched_at: self.matched_at,
            problem: self.problem.clone(),
        }
    }

    fn from_record(record: AlertRuleRecord) -> Self {
        Self {
            id: record.id,
            name: record.name,
            labels: record.labels,
            service: record.service,
            switch: record.switch,
            percent: record.percent,
            lasts: record.lasts,
            selector: record.selector,
            matched_at: record.matched_at,
            problem: record.problem,
        }
    }
}

/// Sets `matched_at` in a rule's stored JSON without decoding it, so that the fields that a later
/// release added are kept. Returns false, and changes nothing, if the rule has another id.
pub fn set_matched_at(stored: &mut Map<String, Value>, id: &str, now: Time) -> bool {
    if stored.get("id").and_then(Value::as_str) != Some(id) {
        return false;
    }
    stored.insert("matched_at".into(), json!(now));
    true
}
