//! Someone who takes over a shift may follow many links before they accept it. This module holds
//! what they have chosen so far, in a form that the browser can store, and says what accepting will
//! do.

use std::collections::BTreeMap;

use fusebox_api::{Choice, HandedOverride, Handoff};
use serde::Deserialize;
use serde_json::{Value, json};

use super::json::from_json;

pub const DEFAULT_SHIFT: &str = "12h";

#[derive(Clone, Debug, Default, Deserialize, PartialEq)]
pub struct Choices {
    /// The number of the handoff that began the shift which these choices are about.
    pub follows: Option<u64>,
    /// The length of the next shift, if one was chosen.
    pub shift: Option<String>,
    /// The choices, by the key of each override's item. That key changes with the override's terms,
    /// so a choice stops counting if they change.
    by_key: BTreeMap<String, Choice>,
}

impl Choices {
    /// Returns no choices if the text cannot be read.
    pub fn parse(text: &str) -> Self {
        from_json(text).unwrap_or_default()
    }

    pub fn text(&self) -> String {
        json!({ "follows": self.follows, "shift": self.shift, "by_key": self.by_key }).to_string()
    }

    pub fn of(&self, handed: &HandedOverride) -> Option<Choice> {
        self.by_key.get(&handed.item.key).copied()
    }

    pub fn choose(&mut self, handed: &HandedOverride, choice: Choice) {
        self.by_key.insert(handed.item.key.clone(), choice);
    }

    /// Counts the overrides that have no choice yet.
    pub fn missing(&self, overrides: &[HandedOverride]) -> u64 {
        let undecided = overrides.iter().filter(|handed| self.of(handed).is_none());
        undecided.count() as u64
    }

    /// Says what accepting will do to each override. Releases come first, because only they change
    /// what services do.
    pub fn consequences(&self, overrides: &[HandedOverride], shift: &str) -> Vec<String> {
        let mut sentences = Vec::new();
        for choice in [Choice::Release, Choice::Extend, Choice::TakeOver] {
            for handed in overrides {
                if self.of(handed) != Some(choice) {
                    continue;
                }
                let label = handed.label();
                sentences.push(match choice {
                    Choice::Release => format!("Release {label} at once."),
                    Choice::Extend => {
                        format!("Take over {label}, and keep it for at least {shift}.")
                    }
                    Choice::TakeOver => format!("Take over {label}."),
                });
            }
        }
        sentences
    }

    /// Returns the body of the request that accepts `handoff`.
    pub fn acceptance(&self, handoff: &Handoff, shift: &str) -> Value {
        let decision =
            |handed: &HandedOverride| json!({ "id": handed.id, "choice": self.of(handed) });
        let decisions = Vec::from_iter(handoff.overrides.iter().map(decision));
        json!({ "mark": handoff.mark, "decisions": decisions, "shift": shift, "team": handoff.team })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn handed(name: &str, version: u64) -> HandedOverride {
        let key = format!("override/{name} {version}");
        let item = json!({ "key": key, "matter": "override", "service": "checkout", "words": "", "events": [], "link": "" });
        serde_json::from_value(json!({ "id": name, "name": name, "item": item })).unwrap()
    }

    #[test]
    fn stored_choices_name_each_override_and_releases_come_first() {
        let overrides = [handed("the brownout a", 1), handed("the kill switch b", 1)];
        let mut choices = Choices::parse("");
        choices.choose(&overrides[0], Choice::Extend);
        choices.choose(&overrides[1], Choice::Release);

        assert_eq!(
            Choices::parse(&choices.text()).consequences(&overrides, "8h"),
            [
                "Release the kill switch b in checkout at once.",
                "Take over the brownout a in checkout, and keep it for at least 8h."
            ]
        );
    }

    #[test]
    fn a_choice_stops_counting_when_its_override_is_changed() {
        let mut choices = Choices::default();
        choices.choose(&handed("a", 1), Choice::Release);

        assert_eq!(choices.missing(&[handed("a", 1)]), 0);
        assert_eq!(choices.missing(&[handed("a", 2)]), 1);
    }
}
