//! Says whom an override affects. By default that is all the traffic of every instance, but it can
//! be limited to the instances that have some labels, and to some keys, such as tenants.

use std::fmt;

use crate::{
    labels::Labels,
    limits::{KEY_BYTES, OVERRIDE_KEYS},
    text::{count, listed, quoted},
    wire,
};

wire! {
    /// Up to 100 keys, each of up to 256 bytes. A key must be exactly what the service passes when
    /// it checks a switch.
    #[derive(Default, Eq, PartialOrd, Ord)]
    #[serde(try_from = "Vec<String>")]
    pub struct Keys(Vec<String>);

    /// The instances and the keys that an override is limited to.
    #[derive(Default, Eq, PartialOrd, Ord)]
    pub struct Audience {
        /// Only the agents that have all these labels are affected.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// Only the checks that are made with one of these keys are affected.
        #[serde(default, skip_serializing_if = "Keys::is_empty")]
        pub keys: Keys,
    }
}

impl TryFrom<Vec<String>> for Keys {
    type Error = String;

    fn try_from(typed: Vec<String>) -> Result<Self, String> {
        if typed.len() > OVERRIDE_KEYS {
            return Err(format!("an override takes at most {OVERRIDE_KEYS} keys"));
        }
        let mut keys = Vec::new();
        for key in &typed {
            let key = key.trim_start_matches('\u{feff}').trim().to_owned();
            if !(1..=KEY_BYTES).contains(&key.len()) || key.contains(char::is_control) {
                return Err(format!(
                    "{} is not a key: a key has 1 to {KEY_BYTES} bytes, and no control characters",
                    quoted(&key)
                ));
            }
            if let Err(position) = keys.binary_search(&key) {
                keys.insert(position, key);
            }
        }
        Ok(Self(keys))
    }
}

impl Keys {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }

    fn contains(&self, key: &String) -> bool {
        self.0.binary_search(key).is_ok()
    }
}

impl From<Labels> for Audience {
    fn from(selector: Labels) -> Self {
        Self {
            selector,
            keys: Keys::default(),
        }
    }
}

impl Audience {
    pub const EVERYONE: &'static Self = &Self {
        selector: Labels::EMPTY,
        keys: Keys(Vec::new()),
    };

    pub fn is_everyone(&self) -> bool {
        self.selector.is_empty() && self.keys.is_empty()
    }

    /// Whether everyone in `other` is in this audience too.
    pub fn covers(&self, other: &Self) -> bool {
        let has_its_keys =
            !other.keys.is_empty() && other.keys.iter().all(|key| self.keys.contains(key));
        self.selector.matches(&other.selector) && (self.keys.is_empty() || has_its_keys)
    }

    /// Whether all the traffic of an agent with these labels is in the audience.
    pub fn covers_agent(&self, labels: &Labels) -> bool {
        self.keys.is_empty() && self.selector.matches(labels)
    }

    /// Returns those who are in both audiences, unless nobody can be.
    pub fn and(&self, other: &Self) -> Option<Self> {
        let selector = self.selector.and(&other.selector)?;
        let keys = if self.keys.is_empty() {
            other.keys.clone()
        } else if other.keys.is_empty() {
            self.keys.clone()
        } else {
            let mut shared = self.keys.clone();
            shared.0.retain(|key| other.keys.contains(key));
            Some(shared).filter(|shared| !shared.is_empty())?
        };
        Some(Self { selector, keys })
    }

    /// Returns an audience that covers both. It keeps the labels that they share, and their keys if
    /// those are the same.
    pub fn widened_to(self, other: &Self) -> Self {
        Self {
            selector: self.selector.shared_with(&other.selector),
            keys: if self.keys == other.keys {
                self.keys
            } else {
                Keys::default()
            },
        }
    }

    /// Returns the same phrase as `Display`, but with the first few keys named.
    pub fn with_keys_named(&self) -> String {
        let place = Self::from(self.selector.clone());
        match self.keys.0.len() {
            0 => place.to_string(),
            1 => format!(" for the key {}{place}", listed(self.keys.iter())),
            _ => format!(" for the keys {}{place}", listed(self.keys.iter())),
        }
    }
}

/// Writes a phrase to put after a state, with a space before it, as in " for 2 keys where
/// region=eu". It is empty for everyone. Keys may name customers and the phrase goes into notices,
/// so they are only counted.
impl fmt::Display for Audience {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.keys.is_empty() {
            write!(f, " for {}", count(self.keys.0.len() as u64, "key"))?;
        }
        if !self.selector.is_empty() {
            write!(f, " where {}", self.selector)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const KEYS: [&str; 3] = ["acme", "globex", "initech"];

    fn audience() -> impl Strategy<Value = Audience> {
        let region = prop::sample::select(vec!["", "region=eu", "region=us"]);
        let zone = prop::sample::select(vec!["", "zone=a", "zone=b"]);
        let keys = prop::sample::subsequence(KEYS.map(String::from).to_vec(), 0..=3);
        (region, zone, keys).prop_map(|(region, zone, keys)| Audience {
            selector: format!("{region},{zone}").parse().unwrap(),
            keys: keys.try_into().unwrap(),
        })
    }

    /// Lists every check that is in the audience, in a world that has some of everything else too.
    fn members(audience: &Audience) -> Vec<String> {
        let mut members = Vec::new();
        for region in ["eu", "us", "ap"] {
            for zone in ["a", "b", "c"] {
                let labels = format!("region={region},zone={zone}").parse().unwrap();
                for key in KEYS.into_iter().chain(["other"]).map(String::from) {
                    let has_key = audience.keys.is_empty() || audience.keys.contains(&key);
                    if has_key && audience.selector.matches(&labels) {
                        members.push(format!("{labels} {key}"));
                    }
                }
            }
        }
        members
    }

    proptest! {
            #[test]
            fn audiences_combine_as_the_sets_of_their_members_do(
                first in audience(),
                second in audience(),
            ) {
                let mut shared = members(&first);
                shared.retain(|member| members(&second).contains(member));
                prop_assert_eq!(first.covers(&second), shared == members(&second));
                let either = first.clone().widened_to(&second);
    prop_assert!(either.covers(&first) && either.covers(&second));
    let both = first.and(&second);
                prop_assert_eq!(both.is_none(), shared.is_empty());
                prop_assert_eq!(both.as_ref().map(members).unwrap_or_default(), shared);
            }
        }

    #[test]
    fn keys_past_a_limit_are_refused() {
        let too_many = (0..101).map(|number| number.to_string()).collect();
        for bad in [
            too_many,
            vec![" ".into()],
            vec!["k".repeat(257)],
            vec!["a\nb".into()],
        ] {
            assert!(Keys::try_from(bad).is_err());
        }
    }
}
