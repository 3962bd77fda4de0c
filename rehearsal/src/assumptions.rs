//! Every figure that the model needs and no policy has. Each is read from the text that is shown for it, so nothing
//! is assumed that a person cannot see and change.

use std::{collections::BTreeMap, fmt::Display, ops::RangeInclusive, str::FromStr, time::Duration};

use fusebox_shared::{
    name::{one_of, suggestion},
    quantity::{self, Ratio},
    text::quoted,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assumption {
    /// `rate`, `SERVICE/latency` or `SERVICE/DEPENDENCY/calls`.
    pub key: String,
    pub value: String,
    pub basis: Basis,
    pub about: String,
    /// Empty unless it is one of a few words.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
    /// Why what was given cannot be used. The value is then the one that would hold without it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mistake: Option<String>,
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

/// What holds unless a person says otherwise.
pub struct Guess(String, Basis);

impl Guess {
    pub fn new(observed: Option<impl Display>, default: impl Display) -> Self {
        observed.map_or_else(
            || Self(default.to_string(), Basis::Default),
            |it| Self(it.to_string(), Basis::Observed),
        )
    }

    pub fn of(default: impl Display) -> Self {
        Self(default.to_string(), Basis::Default)
    }
}

pub struct Sheet<'a> {
    /// Those that have not been asked for yet.
    given: Vec<(&'a str, &'a str)>,
    shown: Vec<Assumption>,
    hidden: Vec<String>,
}

impl<'a> Sheet<'a> {
    pub fn new(given: &'a BTreeMap<String, String>) -> Self {
        let given = given.iter().map(|(key, value)| (key.trim(), value.trim())).collect();
        Self { given, shown: Vec::new(), hidden: Vec::new() }
    }

    /// `read` must take the guess.
    pub fn take<T>(
        &mut self,
        key: &str,
        Guess(guess, basis): Guess,
        about: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> T {
        let place = self.given.iter().position(|(given, _)| *given == key);
        let given = place.map(|place| self.given.remove(place).1).map(|text| (text, read(text)));
        let (taken, value, basis, mistake) = match given {
            Some((text, Ok(taken))) => (taken, text.into(), Basis::Given, None),
            other => {
                let taken = read(&guess).expect("a guess is within its own range");
                (taken, guess, basis, other.and_then(|(_, read)| read.err()))
            }
        };
        let (key, about) = (key.into(), about.into());
        self.shown.push(Assumption { key, value, basis, about, choices: Vec::new(), mistake });
        taken
    }

    /// Gives the place of the chosen word.
    pub fn choose(&mut self, key: &str, guess: &str, about: &str, words: &[&str]) -> usize {
        let exactly = |text: &str| words.iter().position(|word| *word == text);
        let chosen = self
            .take(key, Guess::of(guess), about, |text| exactly(text).map_or_else(|| one_of(text, words), Ok));
        if let Some(last) = self.shown.last_mut() {
            (last.value, last.choices) =
                (words[chosen].into(), words.iter().map(|word| (*word).into()).collect());
        }
        chosen
    }

    /// Leaves out the last that was taken, unless it matters to this scenario or is wrong.
    pub fn only_if(&mut self, matters: bool) {
        self.hidden.extend(self.shown.pop_if(|last| !matters && last.mistake.is_none()).map(|it| it.key));
    }

    /// The general ones first, and then each service's.
    pub fn finish(mut self) -> Vec<Assumption> {
        let keys =
            Vec::from_iter(self.shown.iter().map(|it| &*it.key).chain(self.hidden.iter().map(|key| &**key)));
        let unknown = Vec::from_iter(self.given.iter().map(|(key, value)| Assumption {
            key: (*key).into(),
            value: (*value).into(),
            basis: Basis::Given,
            about: String::new(),
            choices: Vec::new(),
            mistake: Some(format!("there is no such assumption here: {}", suggestion(key, &keys))),
        }));
        self.shown.sort_by_cached_key(|it| {
            it.key.split_once('/').map(|(service, rest)| (service.to_owned(), rest.contains('/')))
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
            format!("{} will not do: write a number from {} to {}", quoted(text), range.start(), range.end())
        };
        text.parse().ok().filter(|number| range.contains(number)).ok_or_else(wrong)
    }
}

pub fn duration(range: RangeInclusive<Duration>) -> impl Fn(&str) -> Result<Duration, String> {
    move |text| {
        let [least, most] = [*range.start(), *range.end()].map(quantity::written);
        let wrong = || format!("{} will not do: write a time from {least} to {most}", quoted(text));
        Some(quantity::duration(text)?).filter(|time| range.contains(time)).ok_or_else(wrong)
    }
}

/// Whole seconds, up to an hour.
pub fn seconds(least: u64) -> impl Fn(&str) -> Result<u32, String> {
    move |text| match duration(Duration::from_secs(least)..=Duration::from_secs(3600))(text)? {
        time if time.subsec_nanos() == 0 => Ok(time.as_secs() as u32),
        _ => Err(format!("{} will not do: write whole seconds", quoted(text))),
    }
}

pub fn share(text: &str) -> Result<f64, String> {
    text.parse().map(|ratio: Ratio| ratio.percent() / 100.0)
}

/// To two figures, or whole from 10 on.
pub fn rounded(number: f64) -> f64 {
    let scale = [1.0, 10.0, 100.0].into_iter().find(|scale| number * scale >= 10.0).unwrap_or(1000.0);
    (number * scale).round() / scale
}
