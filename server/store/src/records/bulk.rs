//! Defines how a bulk change is stored in `bulk_changes.body`.

use fusebox_api::{Bulk, BulkPart, CallersOf};
use fusebox_shared::{Name, Time, control::OverrideKind, labels::Labels, switch::Percent};
use serde::{Deserialize, Serialize};

use super::{Storable, common::SourceRecord};

#[derive(Serialize, Deserialize)]
pub struct BulkRecord {
    id: String,
    at: Time,
    source: SourceRecord,
    reason: String,
    tier: u32,
    percent: Percent,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    callers_of: Option<CallersOfRecord>,
    #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
    selector: Labels,
    skipped: Vec<Name>,
    released_by: Option<SourceRecord>,
    parts: Vec<BulkPartRecord>,
}

impl Storable for Bulk {
    type Record = BulkRecord;

    fn to_record(&self) -> BulkRecord {
        BulkRecord {
            id: self.id.clone(),
            at: self.at,
            source: self.source.to_record(),
            reason: self.reason.clone(),
            tier: self.tier,
            percent: self.percent,
            callers_of: self.callers_of.to_record(),
            selector: self.selector.clone(),
            skipped: self.skipped.clone(),
            released_by: self.released_by.to_record(),
            parts: self.parts.to_record(),
        }
    }

    fn from_record(record: BulkRecord) -> Self {
        Self {
            id: record.id,
            at: record.at,
            source: Storable::from_record(record.source),
            reason: record.reason,
            tier: record.tier,
            percent: record.percent,
            callers_of: Storable::from_record(record.callers_of),
            selector: record.selector,
            skipped: record.skipped,
            released_by: Storable::from_record(record.released_by),
            parts: Storable::from_record(record.parts),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct BulkPartRecord {
    service: Name,
    switches: Vec<Name>,
    revision: u64,
}

impl Storable for BulkPart {
    type Record = BulkPartRecord;

    fn to_record(&self) -> BulkPartRecord {
        BulkPartRecord {
            service: self.service.clone(),
            switches: self.switches.clone(),
            revision: self.revision,
        }
    }

    fn from_record(record: BulkPartRecord) -> Self {
        Self {
            service: record.service,
            switches: record.switches,
            revision: record.revision,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct CallersOfRecord {
    service: Name,
    kind: OverrideKind,
}

impl Storable for CallersOf {
    type Record = CallersOfRecord;

    fn to_record(&self) -> CallersOfRecord {
        CallersOfRecord {
            service: self.service.clone(),
            kind: self.kind,
        }
    }

    fn from_record(record: CallersOfRecord) -> Self {
        Self {
            service: record.service,
            kind: record.kind,
        }
    }
}
