//! Encodes a series' key for storage, in a way that lets this release carry along series that a
//! later release wrote.
//!
//! A stored key is the number of its subject, then the subject's name, then the number of its
//! reporter. Only subjects 0 and 1 have no name. A subject that a later release adds must have
//! exactly one name, which may be empty.

use std::{collections::BTreeMap, fmt};

use fusebox_api::Reporter;
use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{self, SeqAccess, Visitor},
    ser::SerializeTuple,
};

use crate::{Key, MetricValues, Subject};

const FIRST_NAMED_SUBJECT: u32 = 2;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct StoredKey {
    pub subject: u32,
    pub name: String,
    pub reporter: u32,
}

impl StoredKey {
    /// Returns `None` if this release does not know the subject or the reporter.
    pub fn known(&self) -> Option<Key> {
        let subject = match self.subject {
            0 => Subject::Presence,
            1 => Subject::Requests,
            2 => Subject::Slo(self.name.clone()),
            3 => Subject::Dependency(self.name.clone()),
            4 => Subject::Slice(self.name.clone()),
            _ => return None,
        };
        let reporter = Reporter::ALL.get(self.reporter as usize)?;
        Some((subject, *reporter))
    }
}

impl From<&Key> for StoredKey {
    fn from((subject, reporter): &Key) -> Self {
        let (subject, name) = match subject {
            Subject::Presence => (0, ""),
            Subject::Requests => (1, ""),
            Subject::Slo(name) => (2, name.as_str()),
            Subject::Dependency(name) => (3, name.as_str()),
            Subject::Slice(name) => (4, name.as_str()),
        };
        Self {
            subject,
            name: name.into(),
            reporter: *reporter as u32,
        }
    }
}

impl Serialize for StoredKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_named = self.subject >= FIRST_NAMED_SUBJECT;
        let mut fields = serializer.serialize_tuple(2 + usize::from(is_named))?;
        fields.serialize_element(&self.subject)?;
        if is_named {
            fields.serialize_element(&self.name)?;
        }
        fields.serialize_element(&self.reporter)?;
        fields.end()
    }
}

impl<'de> Deserialize<'de> for StoredKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_tuple(3, KeyVisitor)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = StoredKey;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the key of a series")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut fields: A) -> Result<StoredKey, A::Error> {
        let cut_short = || de::Error::custom("the key of a series is cut short");
        let subject: u32 = fields.next_element()?.ok_or_else(cut_short)?;
        let mut name = String::new();
        if subject >= FIRST_NAMED_SUBJECT {
            name = fields.next_element()?.ok_or_else(cut_short)?;
        }
        let reporter = fields.next_element()?.ok_or_else(cut_short)?;
        Ok(StoredKey {
            subject,
            name,
            reporter,
        })
    }
}

/// One boot's totals for each series. They are stored as one list of keys and values.
#[derive(Default)]
pub(crate) struct Totals {
    pub known: BTreeMap<Key, MetricValues>,
    pub unknown: Vec<(StoredKey, MetricValues)>,
}

impl Serialize for Totals {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let known = self
            .known
            .iter()
            .map(|(key, values)| (StoredKey::from(key), values));
        let unknown = self
            .unknown
            .iter()
            .map(|(key, values)| (key.clone(), values));
        serializer.collect_seq(known.chain(unknown))
    }
}

impl<'de> Deserialize<'de> for Totals {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut totals = Self::default();
        for (key, values) in Vec::<(StoredKey, MetricValues)>::deserialize(deserializer)? {
            match key.known() {
                Some(key) => {
                    totals.known.insert(key, values);
                }
                None => totals.unknown.push((key, values)),
            }
        }
        Ok(totals)
    }
}
