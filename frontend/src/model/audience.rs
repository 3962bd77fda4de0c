//! A dialog must say whom a change affects before it is made. This module counts the instances
//! that have each label, and words the choice among them.

use fusebox_api::{LabelCount, ServiceSummary};
use fusebox_shared::{
    audience::{Audience, Keys},
    labels::{Label, Labels},
    text::count,
};
use serde_json::{Value, json};

use super::order::sorted;

/// The instances of one service, or of several.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instances {
    pub total: u32,
    labels: Vec<LabelCount>,
}

impl Instances {
    pub fn of<'a>(services: impl IntoIterator<Item = &'a ServiceSummary>) -> Self {
        let mut all = Self::default();
        for service in services {
            all.total += service.agents.total;
            for own in &service.labels {
                match all.labels.iter_mut().find(|known| known.label == own.label) {
                    Some(known) => known.instances += own.instances,
                    None => all.labels.push(own.clone()),
                }
            }
        }
        all
    }

    /// Returns the labels that tell some instances from others, each with its short name.
    pub fn choices(&self) -> Vec<(Label, String)> {
        let telling = self.labels.iter().filter(|own| own.instances < self.total);
        let labels = sorted(telling.map(|own| own.label.clone()), Label::clone);
        let has_one_name = labels.iter().all(|label| label.name == labels[0].name);
        let named = |label: &Label| {
            if has_one_name {
                label.value.to_string()
            } else {
                label.to_string()
            }
        };
        labels
            .iter()
            .map(|label| (label.clone(), named(label)))
            .collect()
    }

    /// Says which instances `selector` affects, as in "eu only: 4 of 12 instances".
    pub fn affected(&self, selector: &Labels) -> String {
        let all = count(self.total, "instance");
        let mut labels = selector.iter();
        match (labels.next(), labels.next()) {
            (None, _) => all,
            (Some(label), None) => {
                let found = self.labels.iter().find(|own| own.label == *label);
                let mut choices = self.choices().into_iter();
                let name = choices
                    .find(|(own, _)| own == label)
                    .map_or(label.to_string(), |(_, name)| name);
                match found {
                    Some(own) => format!("{name} only: {} of {all}", own.instances),
                    None => format!("{name} only"),
                }
            }
            _ => format!("{selector} only"),
        }
    }
}

/// Reads keys that have commas between them.
pub fn typed_keys(text: &str) -> Result<Keys, String> {
    let keys = text.split(',').filter(|key| !key.trim().is_empty());
    Keys::try_from(Vec::from_iter(keys.map(String::from)))
        .map_err(|why| format!("Check the keys: {why}."))
}

/// Adds the labels and the keys to the body of a request, if it has any.
pub fn limited(mut body: Value, audience: &Audience) -> Value {
    if !audience.selector.is_empty() {
        body["where"] = json!(audience.selector);
    }
    if !audience.keys.is_empty() {
        body["keys"] = json!(audience.keys);
    }
    body
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub fn instances(total: u32, labels: &[(&str, u32)]) -> Instances {
        let count = |(label, instances): &(&str, u32)| LabelCount {
            label: label.parse().unwrap(),
            instances: *instances,
        };
        Instances {
            total,
            labels: labels.iter().map(count).collect(),
        }
    }

    #[test]
    fn a_label_is_offered_only_if_it_tells_instances_apart() {
        let fleet = instances(12, &[("app=shop", 12), ("region=us", 8), ("region=eu", 4)]);
        assert_eq!(
            Vec::from_iter(fleet.choices().into_iter().map(|(_, name)| name)),
            ["eu", "us"]
        );
        assert_eq!(
            fleet.affected(&"region=eu".parse().unwrap()),
            "eu only: 4 of 12 instances"
        );
        assert_eq!(fleet.affected(&Labels::default()), "12 instances");

        let fleet = instances(2, &[("region=eu", 1), ("zone=a", 1)]);
        assert_eq!(
            fleet.affected(&"zone=a".parse().unwrap()),
            "zone=a only: 1 of 2 instances"
        );
    }
}
