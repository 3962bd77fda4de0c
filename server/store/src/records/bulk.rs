//! Defines how a bulk change is stored in `bulk_changes.body`.

use fusebox_api::{Bulk, BulkPart};
use fusebox_shared::{Name, Time, switch::Percent};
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
