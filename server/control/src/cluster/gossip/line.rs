//! The format of what replicas gossip: one JSON object on each line.
//!
//! Two releases exchange these lines during a rolling upgrade, so no key may change. When a newer
//! release wrote a line, the items that this one cannot read are skipped, and so is a line of an
//! unknown kind.

use fusebox_domain::{fleet::unknown, ids::ServiceId};
use fusebox_shared::Time;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::cluster::message::FleetEvent;

pub enum Line {
    Event(EventLine<ServiceId, FleetEvent>),
    Announcement(Announcement),
}

/// An event of one service. It is generic so that it can be written from references.
#[derive(Serialize, Deserialize)]
pub struct EventLine<S, E> {
    pub service: S,
    /// When the event happened, by the sender's clock.
    pub at: Time,
    #[serde(rename = "word")]
    pub event: E,
}

/// Says how far a replica has read the store's changes.
#[derive(Serialize, Deserialize)]
pub struct Announcement {
    pub replica: String,
    /// The number of the last change that the replica has read.
    pub generation: u64,
}

impl Line {
    pub fn parse(text: &[u8]) -> Option<Self> {
        if let Ok(line) = serde_json::from_slice(text) {
            return Some(Self::Event(line));
        }
        let mut line: Value = serde_json::from_slice(text).ok()?;
        let Some(event) = line.get_mut("word") else {
            return serde_json::from_value(line).ok().map(Self::Announcement);
        };
        unknown::strip_gossip(event);
        serde_json::from_value(line).ok().map(Self::Event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOLDEN: &str = include_str!("../../../../../tests/formats/relay-1.jsonl");

    /// Where each kind is in the golden file. A new kind must be added here, and so to the file.
    fn line_number(line: &Line) -> usize {
        let Line::Event(line) = line else { return 10 };
        match line.event {
            FleetEvent::Status { .. } => 0,
            FleetEvent::Alive(_) => 1,
            FleetEvent::Connected { .. } => 2,
            FleetEvent::StillConnected(_) => 3,
            FleetEvent::Disconnected(_) => 4,
            FleetEvent::SignedOff(_) => 5,
            FleetEvent::Retired(_) => 6,
            FleetEvent::Scraped(_) => 7,
            FleetEvent::Target { .. } => 8,
            FleetEvent::Unscraped(_) => 9,
            FleetEvent::Quotas { .. } => 11,
        }
    }

    #[test]
    fn every_kind_of_line_is_read_and_written_back_unchanged() {
        assert_eq!(GOLDEN.lines().count(), 12);
        for (number, text) in GOLDEN.lines().enumerate() {
            let line = Line::parse(text.as_bytes()).unwrap_or_else(|| panic!("cannot read {text}"));

            assert_eq!(line_number(&line), number);
            let written = match &line {
                Line::Event(event) => serde_json::to_string(event),
                Line::Announcement(announcement) => serde_json::to_string(announcement),
            };
            assert_eq!(written.unwrap(), text);
        }
    }
}
