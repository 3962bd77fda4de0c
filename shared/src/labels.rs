//! Labels tell a service's instances apart, as in `region=eu`, so that an override, a stage of a
//! rollout or a chart can be about only some of them.
//!
//! Names and values are kept in lower case, so that `EU` and `eu` never become two regions.

use std::{collections::BTreeMap, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    Name,
    limits::{LABEL_CHARS, LABELS},
    string_form,
    text::quoted,
};

/// One name with its value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Label {
    pub name: Name,
    pub value: Name,
}

string_form!(
    Label,
    "A label of agents, written as `name=value`.",
    "region=eu"
);

/// The labels of an agent, or a selector. A selector matches the agents that have all its labels,
/// so an empty one matches every agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = BTreeMap<String, String>))]
pub struct Labels(Vec<Label>);

fn parse_part(text: &str, what: &str) -> Result<Name, String> {
    let text = text.trim().trim_matches(['"', '\'']);
    if text.len() > LABEL_CHARS {
        return Err(format!(
            "{} is too long: a label's {what} has at most {LABEL_CHARS} characters",
            quoted(text)
        ));
    }
    match text.parse::<Name>() {
        Ok(name) => Ok(name.to_lowercase()),
        Err(_) => Err(format!(
            "{} cannot be a label's {what}: use letters, digits, '.', '_' and '-'",
            quoted(text)
        )),
    }
}

impl Label {
    pub fn new(name: &str, value: &str) -> Result<Self, String> {
        Ok(Self {
            name: parse_part(name, "name")?,
            value: parse_part(value, "value")?,
        })
    }
}

impl FromStr for Label {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split_once('=') {
            Some((name, value)) => Self::new(name, value),
            None => Err(format!(
                "{} is not a label: write it like region=eu",
                quoted(text.trim())
            )),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name, self.value)
    }
}

impl Labels {
    pub const EMPTY: Self = Self(Vec::new());

    /// Fails if there are too many labels, or if one name has two values.
    pub fn new(labels: impl IntoIterator<Item = Label>) -> Result<Self, String> {
        let mut all = Self::default();
        for label in labels {
            if let Some(other) = all.get(&label.name).filter(|other| **other != label.value) {
                return Err(format!(
                    "the label {} is both {other} and {}: give it one value",
                    label.name, label.value
                ));
            }
            all.set(label);
            if all.0.len() > LABELS {
                return Err(format!("there can be at most {LABELS} labels"));
            }
        }
        Ok(all)
    }

    /// Adds a label, in place of any that has the same name.
    fn set(&mut self, label: Label) {
        match self.0.binary_search_by(|other| other.name.cmp(&label.name)) {
            Ok(position) => self.0[position] = label,
            Err(position) => self.0.insert(position, label),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the labels in order of name.
    pub fn iter(&self) -> impl Iterator<Item = &Label> {
        self.0.iter()
    }

    pub fn get(&self, name: &str) -> Option<&Name> {
        let mut labels = self.iter();
        let found = labels.find(|label| label.name.as_str() == name)?;
        Some(&found.value)
    }

    pub fn contains(&self, label: &Label) -> bool {
        self.0.contains(label)
    }

    /// Whether this selector matches an agent that has `labels`.
    pub fn matches(&self, labels: &Self) -> bool {
        self.iter().all(|label| labels.contains(label))
    }

    /// Returns the labels that both have.
    pub fn shared_with(mut self, other: &Self) -> Self {
        self.0.retain(|label| other.contains(label));
        self
    }

    /// Returns the selector for the agents that match both, unless no agent could.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let mut both = self.clone();
        for label in other.iter() {
            if self.get(&label.name).is_some_and(|own| *own != label.value) {
                return None;
            }
            both.set(label.clone());
        }
        Some(both)
    }
}

impl From<Label> for Labels {
    fn from(label: Label) -> Self {
        Self(vec![label])
    }
}

/// Reads labels that have commas or line breaks between them.
impl FromStr for Labels {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut labels = Vec::new();
        for part in text.trim_start_matches('\u{feff}').split([',', '\r', '\n']) {
            if !part.trim().is_empty() {
                labels.push(part.parse()?);
            }
        }
        Self::new(labels)
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let labels: Vec<String> = self.iter().map(Label::to_string).collect();
        f.write_str(&labels.join(","))
    }
}

impl Serialize for Labels {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter().map(|label| (&label.name, &label.value)))
    }
}

impl<'de> Deserialize<'de> for Labels {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut labels = Vec::new();
        for (name, value) in BTreeMap::<String, String>::deserialize(deserializer)? {
            labels.push(Label::new(&name, &value).map_err(serde::de::Error::custom)?);
        }
        Self::new(labels).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_are_the_same_however_they_are_typed() {
        let clean: Labels = "region=eu,zone=a".parse().unwrap();
        for typed in [
            "zone=a,region=eu",
            " Region = EU , zone=\"a\", ",
            "\u{feff}region=eu\r\nzone=a\r\n",
            "region=eu,region=eu,zone=a",
        ] {
            assert_eq!(typed.parse(), Ok(clean.clone()), "{typed:?}");
        }
        let json = serde_json::to_string(&clean).unwrap();
        assert_eq!(json, r#"{"region":"eu","zone":"a"}"#);
        assert_eq!(serde_json::from_str::<Labels>(&json).unwrap(), clean);
    }

    #[test]
    fn a_bad_label_is_refused_with_its_cause() {
        let nine: String = (0..9).map(|number| format!("l{number}=a,")).collect();
        for (typed, cause) in [
            ("eu", "write it like region=eu"),
            ("region=", "cannot be a label's value"),
            ("region!=eu", "cannot be a label's name"),
            ("region=eu zone=a", "cannot be a label's value"),
            ("region=eu,region=us", "both eu and us"),
            (&format!("region={}", "e".repeat(64)), "at most 63"),
            (&nine, "at most 8 labels"),
        ] {
            let refusal = typed.parse::<Labels>().unwrap_err();
            assert!(refusal.contains(cause), "{typed}: {refusal}");
        }
    }
}
