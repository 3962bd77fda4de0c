//! Defines the records that are part of several formats. A change to one changes all of those.

use fusebox_api::{Event, Sample, Source, SourceKind};
use fusebox_shared::Time;
use serde::{Deserialize, Serialize};

use super::Storable;

#[derive(Serialize, Deserialize)]
pub struct SourceRecord {
    kind: SourceKind,
    id: String,
    name: String,
}

impl Storable for Source {
    type Record = SourceRecord;

    fn to_record(&self) -> SourceRecord {
        SourceRecord {
            kind: self.kind,
            id: self.id.clone(),
            name: self.name.clone(),
        }
    }

    fn from_record(record: SourceRecord) -> Self {
        Self {
            kind: record.kind,
            id: record.id,
            name: record.name,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct EventRecord {
    at: Time,
    words: String,
}

impl Storable for Event {
    type Record = EventRecord;

    fn to_record(&self) -> EventRecord {
        EventRecord {
            at: self.at,
            words: self.words.clone(),
        }
    }

    fn from_record(record: EventRecord) -> Self {
        Self {
            at: record.at,
            words: record.words,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SampleRecord {
    bad: u64,
    all: u64,
}

impl Storable for Sample {
    type Record = SampleRecord;

    fn to_record(&self) -> SampleRecord {
        SampleRecord {
            bad: self.bad,
            all: self.all,
        }
    }

    fn from_record(record: SampleRecord) -> Self {
        Self {
            bad: record.bad,
            all: record.all,
        }
    }
}
