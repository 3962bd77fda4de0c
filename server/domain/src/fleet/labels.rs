//! Counts the labels of live agents, and checks a selector against them. An override for a label
//! that nobody has would be saved, and stop nothing.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Instant,
};

use fusebox_api::Problem;
use fusebox_shared::{
    Name,
    labels::{Label, Labels},
    name::suggestion,
    text::{as_sentence, count},
};
use fusebox_telemetry::label_groups::MAX_VALUES;

use super::Fleet;
use crate::{Error, Result};

/// How many live agents have each set of labels, in one service or in several.
#[derive(Default)]
pub struct LiveLabels(BTreeMap<Labels, u32>);

impl Fleet {
    pub fn live_labels(&self, now: Instant) -> LiveLabels {
        let mut all = LiveLabels::default();
        all.add(self, now);
        all
    }
}

impl LiveLabels {
    pub fn add(&mut self, fleet: &Fleet, now: Instant) {
        for agent in fleet.agents().values().filter(|agent| agent.is_live(now)) {
            let Some(labels) = agent.labels() else {
                continue;
            };
            match self.0.get_mut(labels) {
                Some(number) => *number += 1,
                None => {
                    self.0.insert(labels.clone(), 1);
                }
            }
        }
    }

    fn count(&self, is_wanted: impl Fn(&Labels) -> bool) -> u32 {
        let wanted = self.0.iter().filter(|(labels, _)| is_wanted(labels));
        wanted.map(|(_, number)| number).sum()
    }

    /// Counts the agents that have each label, except for labels that have too many values to list.
    pub fn by_label(&self) -> BTreeMap<Label, u32> {
        let mut counts = BTreeMap::<Label, u32>::new();
        for (labels, number) in &self.0 {
            for label in labels.iter() {
                *counts.entry(label.clone()).or_default() += number;
            }
        }
        let mut values = BTreeMap::<Name, usize>::new();
        for label in counts.keys() {
            *values.entry(label.name.clone()).or_default() += 1;
        }
        counts.retain(|label, _| values[&label.name] <= MAX_VALUES);
        counts
    }

    /// Fails unless a live agent matches `selector`. `whose` names the services that were looked at.
    pub fn require_match(&self, selector: &Labels, whose: &str) -> Result<()> {
        if selector.is_empty() || self.count(|labels| selector.matches(labels)) > 0 {
            return Ok(());
        }
        let hint = selector.iter().find_map(|label| self.hint_for(label));
        let hint = hint.unwrap_or("Some have each of those labels, but none has them all.".into());
        let detail = format!(
            "No live agent of {whose} has {selector}. {hint} You can force it, for agents that start later."
        );
        Err(Error::conflict(Problem::NO_MATCHING_AGENT, detail))
    }

    /// Suggests a name or a value, unless some agent has `label`.
    fn hint_for(&self, label: &Label) -> Option<String> {
        let all = || self.0.keys().flat_map(Labels::iter);
        let same_name = all().filter(|other| other.name == label.name);
        let values: BTreeSet<&str> = same_name.map(|other| other.value.as_str()).collect();
        if values.contains(label.value.as_str()) {
            return None;
        }
        let (what, wrong, known) = if values.is_empty() {
            (
                "label",
                &label.name,
                all().map(|other| other.name.as_str()).collect(),
            )
        } else {
            ("value", &label.value, values)
        };
        let hint = suggestion(wrong, &Vec::from_iter(known));
        Some(as_sentence(&format!(
            "The {what} {wrong} is not known: {hint}"
        )))
    }

    /// Warns of agents that lack a label of `selector` altogether. They may run in the place that it
    /// means, and were perhaps only never labelled.
    pub fn unlabelled_warning(&self, selector: &Labels) -> Option<String> {
        selector.iter().find_map(|Label { name, .. }| {
            let lacking = self.count(|labels| labels.get(name).is_none());
            (lacking > 0).then(|| {
                format!(
                    "This does not reach {} without the label {name}.",
                    count(lacking, "instance")
                )
            })
        })
    }
}
