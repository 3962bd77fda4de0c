//! Defines the kinds of switch, and decides which keys a brownout degrades. The choice is made by
//! hashing, so a user gets the same answer from every instance and on every request.

use std::str::FromStr;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{string_enum, text::quoted, wire};

string_enum! {
    /// Whether a switch degrades a share of traffic or stops a feature for all of it.
    pub enum SwitchKind {
        /// Degrades a share of traffic.
        Brownout = "brownout",
        /// Stops a feature for all traffic.
        Kill = "kill",
    }
}

wire! {
    /// The percentage of traffic that an override applies to, from 1 to 100.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[serde(try_from = "u64")]
    pub struct Percent(u8);
}

impl Percent {
    pub const ALL: Self = Self(100);

    pub fn get(self) -> u8 {
        self.0
    }
}

impl TryFrom<u64> for Percent {
    type Error = String;

    fn try_from(percent: u64) -> Result<Self, String> {
        match u8::try_from(percent) {
            Ok(percent @ 1..=100) => Ok(Self(percent)),
            _ => Err(format!(
                "{percent} is out of range: a share is from 1 to 100 percent"
            )),
        }
    }
}

impl FromStr for Percent {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = text.trim().trim_end_matches('%').trim_end().parse::<u64>();
        number
            .map_err(|_| format!("{} is not a whole percentage, such as 25%", quoted(text)))?
            .try_into()
    }
}

/// Assigns each key to a bucket from 0 to 99, for one switch. A brownout at n% degrades the buckets
/// below n, so lowering the percentage never degrades a key that was normal.
///
/// The formula is part of the agent protocol, because agents of different releases must agree on
/// it.
#[derive(Clone, Copy, Debug)]
pub struct Bucketer(u64);

impl Bucketer {
    pub fn of(switch: &str) -> Self {
        Self(xxh3_64(switch.as_bytes()))
    }

    /// Returns the bucket of `key`.
    #[inline]
    pub fn bucket(self, key: &[u8]) -> u8 {
        ((u128::from(xxh3_64_with_seed(key, self.0)) * 100) >> 64) as u8
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_placement_of_a_key_never_changes() {
        // These values were computed with the reference C implementation of XXH3.
        let bucketer = Bucketer::of("recommendations");
        assert_eq!(
            ["user-1", "user-2", "user-3", ""].map(|key| bucketer.bucket(key.as_bytes())),
            [7, 32, 31, 26]
        );
    }

    #[test]
    fn two_brownouts_choose_their_keys_independently() {
        let (a, b) = (Bucketer::of("a"), Bucketer::of("b"));
        let keys = (0..10_000).map(|n| format!("user-{n}"));
        let both = keys
            .filter(|key| a.bucket(key.as_bytes()) < 50 && b.bucket(key.as_bytes()) < 50)
            .count();
        assert!((2300..=2700).contains(&both), "{both}");
    }
}
