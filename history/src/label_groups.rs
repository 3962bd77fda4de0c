//! Keeps separate figures for the instances that share a label, so that a region which is failing
//! is not hidden by the others.
//!
//! Each group has a whole set of figures of its own, which costs as much as the service's. So
//! a label is split only while it has a few values. One value would repeat the service's figures,
//! and a label with many, such as a pod's name, is no use for this.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{Health, ServiceState};
use fusebox_shared::{
    Name,
    labels::{Label, Labels},
};

use crate::HOUR;

/// A label with more values than this is not split.
pub const MAX_VALUES: usize = 12;
const MAX_GROUPS: usize = 24;
const MAX_LABEL_NAMES: usize = 32;

#[derive(Default)]
pub(crate) struct LabelGroups<Figures> {
    /// When each value of each label was last reported. One value past the limit is kept, to show
    /// that the label has too many.
    values: BTreeMap<Name, BTreeMap<Name, i64>>,
    groups: BTreeMap<Label, Arc<Figures>>,
}

impl<Figures: Default> LabelGroups<Figures> {
    /// Notes that an agent with these labels has reported, and returns the groups that it is in.
    pub fn record(&mut self, labels: &Labels, now: i64) -> Vec<Arc<Figures>> {
        let mut groups = Vec::new();
        for label in labels.iter() {
            if self.values.len() >= MAX_LABEL_NAMES && !self.values.contains_key(&label.name) {
                continue;
            }
            let values = self.values.entry(label.name.clone()).or_default();
            if values.len() <= MAX_VALUES || values.contains_key(&label.value) {
                values.insert(label.value.clone(), now);
            }
            if values.len() > MAX_VALUES {
                self.groups.retain(|other, _| other.name != label.name);
            } else if values.len() > 1 && self.groups.len() < MAX_GROUPS {
                self.groups.entry(label.clone()).or_default();
            }
            groups.extend(self.groups.get(label).cloned());
        }
        groups
    }

    /// Drops the values that no agent has reported for an hour, with their groups.
    pub fn forget_unused(&mut self, now: i64) {
        let Self { values, groups } = self;
        values.retain(|_, values| {
            values.retain(|_, last| now - *last < HOUR);
            !values.is_empty()
        });
        groups.retain(|label, _| {
            let values = values.get(&label.name);
            values.is_some_and(|values| values.contains_key(&label.value))
        });
    }

    pub fn all(&self) -> Vec<(Label, Arc<Figures>)> {
        self.groups.clone().into_iter().collect()
    }

    pub fn get(&self, label: &Label) -> Option<Arc<Figures>> {
        self.groups.get(label).cloned()
    }
}

/// Gives a service the condition of one of its groups, if that group is in worse trouble.
pub(crate) fn take_if_worse(service: &mut Health, label: &Label, group: &Health) {
    use ServiceState::{Burning, Failing, SlowBurn, Strained, Tripped};
    let is_in_trouble = matches!(
        group.condition,
        Burning | Failing | Tripped | Strained | SlowBurn
    );
    if is_in_trouble && group.condition < service.condition {
        service.condition = group.condition;
        service.why = format!("Where {label}: {}", group.why);
        service.since = group.since;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(groups: &mut LabelGroups<()>, labels: &str, now: i64) -> usize {
        groups.record(&labels.parse().unwrap(), now).len()
    }

    #[test]
    fn only_a_label_with_a_few_values_is_split() {
        let mut groups = LabelGroups::default();
        for pod in 0..20 {
            let labels = format!("app=shop,pod=p{pod},region=r{}", pod % 2);
            record(&mut groups, &labels, 0);
        }
        let split: Vec<String> = groups
            .all()
            .iter()
            .map(|(label, _)| label.to_string())
            .collect();
        assert_eq!(split, ["region=r0", "region=r1"]);

        assert_eq!(record(&mut groups, "region=r1", HOUR), 1);
        groups.forget_unused(HOUR);
        assert_eq!(groups.all().len(), 1);
    }
}
