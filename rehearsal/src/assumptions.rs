//! The model needs figures that no policy gives, such as rates and latencies. Each of them is
//! parsed from the text that is shown for it, so nothing is assumed that a person cannot see and
//! change.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use fusebox_shared::{
    name::{one_of, suggestion},
    quantity::{self, Ratio},
    text::quoted,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assumption {
    /// A key looks like `rate`, `SERVICE/latency` or `SERVICE/DEPENDENCY/calls`.
    pub key: String,
    pub value: String,
    pub basis: Basis,
    pub about: String,
    /// The words that the value may be. This is empty if the value is not a choice.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// Why the given value cannot be used. The value is then the one that would hold without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mistake: Option<String>,
}

impl Assumption {
    /// Returns the service that the assumption is about, or `None` for a general one.
    pub fn service(&self) -> Option<&str> {
        self.key.split_once('/').map(|(service, _)| service)
    }

    /// Returns the assumption's name in plain words, without its service.
    pub fn label(&self) -> String {
        let parts: Vec<&str> = self.key.split('/').collect();
        let label = match parts.as_slice() {
            ["entry"] => "Entry service",
            ["target"] => "Target",
            ["rate"] => "Request rate",
            ["patience"] => "Client timeout",
            ["before"] => "Time before the outage",
            ["trouble"] => "Length of the outage",
            ["after"] => "Time after the outage",
            ["delay"] => "Added latency",
            ["spike"] => "Size of the spike",
            ["contention"] => "Slowdown under load",
            ["brownout"] => "Brownout",
            ["brownout_share"] => "Brownout share",
            ["brownout_after"] => "Brownout delay",
            ["seed"] => "Random seed",
            ["seeds"] => "Number of seeds",
            [_, "instances"] => "Instances",
            [_, "latency"] => "Median latency",
            [_, "p99"] => "p99 latency",
            [_, "workers"] => "Workers",
            [_, "queue"] => "Queue length",
            [_, "abandoned"] => "Abandoned requests",
            [_, dependency, "calls"] => return format!("Calls to {dependency} for each request"),
            // A key that the model does not know is shown as it was given.
            _ => self.key.as_str(),
        };
        label.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Basis {
    Default,
    Observed,
    Given,
}

impl Basis {
    pub fn word(self) -> &'static str {
        ["default", "observed", "given"][self as usize]
    }
}

/// The value that holds unless a person gives another.
pub struct Guess {
    text: String,
    basis: Basis,
}

impl Guess {
    pub fn new(observed: Option<impl Display>, default: impl Display) -> Self {
        match observed {
            Some(observed) => Self {
                text: observed.to_string(),
                basis: Basis::Observed,
            },
            None => Self::of(default),
        }
    }

    pub fn of(default: impl Display) -> Self {
        Self {
            text: default.to_string(),
            basis: Basis::Default,
        }
    }
}

/// Collects the assumptions as the model asks for them.
pub struct Assumptions<'a> {
    /// The keys and values that a person gave, and that the model has not asked for yet.
    given: Vec<(&'a str, &'a str)>,
    shown: Vec<Assumption>,
    /// The keys of the assumptions that do not matter to this scenario.
    hidden: Vec<String>,
}

impl<'a> Assumptions<'a> {
    pub fn new(given: &'a BTreeMap<String, String>) -> Self {
        let given = given
            .iter()
            .map(|(key, value)| (key.trim(), value.trim()))
            .collect();
        Self {
            given,
            shown: Vec::new(),
            hidden: Vec::new(),
        }
    }

    /// Returns the value that was given for `key`, or else the guess, which `parse` must accept.
    pub fn take<T>(
        &mut self,
        key: &str,
        guess: Guess,
        about: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> T {
        let mut assumption = Assumption {
            key: key.into(),
            value: guess.text,
            basis: guess.basis,
            about: about.into(),
            choices: Vec::new(),
            mistake: None,
        };
        if let Some(index) = self.given.iter().position(|(given, _)| *given == key) {
            let (_, text) = self.given.remove(index);
            match parse(text) {
                Ok(_) => {
                    assumption.value = text.into();
                    assumption.basis = Basis::Given;
                }
                Err(why) => assumption.mistake = Some(why),
            }
        }
        let value = parse(&assumption.value).expect("a guess is within its own range");
        self.shown.push(assumption);
        value
    }

    /// Takes an assumption that is one of several words, and returns the index of that word.
    pub fn choose(&mut self, key: &str, guess: &str, about: &str, words: &[&str]) -> usize {
        let parse = |text: &str| match words.iter().position(|word| *word == text) {
            Some(index) => Ok(index),
            None => one_of(text, words),
        };
        let chosen = self.take(key, Guess::of(guess), about, parse);
        if let Some(last) = self.shown.last_mut() {
            last.value = words[chosen].into();
            last.choices = words.iter().map(|word| (*word).into()).collect();
        }
        chosen
    }

    /// Hides the assumption that was taken last, unless it matters to this scenario or has a
    /// mistake.
    pub fn show_last_if(&mut self, matters: bool) {
        if let Some(last) = self.shown.pop_if(|last| !matters && last.mistake.is_none()) {
            self.hidden.push(last.key);
        }
    }

    /// Returns the general assumptions, then those of each service, and then any unknown keys.
    pub fn finish(mut self) -> Vec<Assumption> {
        let shown_keys = self.shown.iter().map(|assumption| &assumption.key);
        let keys: Vec<&str> = shown_keys.chain(&self.hidden).map(String::as_str).collect();
        let mut unknown = Vec::new();
        for (key, value) in self.given {
            unknown.push(Assumption {
                key: key.into(),
                value: value.into(),
                basis: Basis::Given,
                about: String::new(),
                choices: Vec::new(),
                mistake: Some(format!(
                    "there is no such assumption here: {}",
                    suggestion(key, &keys)
                )),
            });
        }
        self.shown.sort_by_cached_key(|assumption| {
            assumption
                .key
                .split_once('/')
                .map(|(service, rest)| (service.to_owned(), rest.contains('/')))
        });
        self.shown.extend(unknown);
        self.shown
    }
}

pub fn number<T: FromStr + PartialOrd + Display>(
    range: RangeInclusive<T>,
) -> impl Fn(&str) -> Result<T, String> {
    move |text| {
        let wrong = || {
            format!(
                "{} will not do: write a number from {} to {}",
                quoted(text),
                range.start(),
                range.end()
            )
        };
        text.parse()
            .ok()
            .filter(|number| range.contains(number))
            .ok_or_else(wrong)
    }
}

pub fn duration(range: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| {
        let [least, most] = [*range.start(), *range.end()].map(quantity::format_duration);
        let wrong = || {
            format!(
                "{} will not do: write a time from {least} to {most}",
                quoted(text)
            )
        };
        Some(quantity::duration(text)?)
            .filter(|time| range.contains(time))
            .ok_or_else(wrong)
    }
}

/// Parses whole seconds, up to an hour.
pub fn seconds(least: u64) -> impl Fn(&str) -> Result<u32, String> {
    move |text| match duration(Duration::from_secs(least)..=Duration::from_secs(3600))(text)? {
        time if time.subsec_nanos() == 0 => Ok(time.as_secs() as u32),
        _ => Err(format!("{} will not do: write whole seconds", quoted(text))),
    }
}

pub fn share(text: &str) -> Result<f64, String> {
    text.parse().map(|ratio: Ratio| ratio.percent() / 100.0)
}

/// Rounds to two significant figures, or to a whole number from 10 up.
pub fn rounded(number: f64) -> f64 {
    let scale = [1.0, 10.0, 100.0]
        .into_iter()
        .find(|scale| number * scale >= 10.0)
        .unwrap_or(1000.0);
    (number * scale).round() / scale
}
