//! Defines how a stepped release is stored in `stepped_releases.body`.

use fusebox_api::{AtExpiry, Override, Stepping};
use fusebox_domain::model::ramp_down::RampDown;
use fusebox_shared::{Name, Time, audience::Audience, control::OverrideKind, switch::Percent};
use serde::{Deserialize, Serialize};

use super::{Storable, common::SourceRecord};

#[derive(Serialize, Deserialize)]
pub struct RampDownRecord {
    stepping: SteppingRecord,
    /// The override as it was at the last good step.
    held: OverrideRecord,
}

impl Storable for RampDown {
    type Record = RampDownRecord;

    fn to_record(&self) -> RampDownRecord {
        RampDownRecord {
            stepping: self.stepping.to_record(),
            held: self.last_good.to_record(),
        }
    }

    fn from_record(record: RampDownRecord) -> Self {
        Self {
            stepping: Storable::from_record(record.stepping),
            last_good: Storable::from_record(record.held),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SteppingRecord {
    by: String,
    every_ms: u64,
    percent: u8,
    since: Time,
    gone_back: bool,
    why: Option<String>,
}

impl Storable for Stepping {
    type Record = SteppingRecord;

    fn to_record(&self) -> SteppingRecord {
        SteppingRecord {
            by: self.by.clone(),
            every_ms: self.every_ms,
            percent: self.percent,
            since: self.since,
            gone_back: self.gone_back,
            why: self.why.clone(),
        }
    }

    fn from_record(record: SteppingRecord) -> Self {
        Self {
            by: record.by,
            every_ms: record.every_ms,
            percent: record.percent,
            since: record.since,
            gone_back: record.gone_back,
            why: record.why,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct OverrideRecord {
    id: String,
    version: u64,
    environment: Name,
    service: Name,
    kind: OverrideKind,
    target: Name,
    percent: Percent,
    #[serde(default, skip_serializing_if = "Audience::is_everyone")]
    audience: Audience,
    source: SourceRecord,
    reason: String,
    engaged_at: Time,
    until: Time,
    at_expiry: AtExpiry,
    overdue: bool,
    release_at: Option<Time>,
    revision: u64,
}

impl Storable for Override {
    type Record = OverrideRecord;

    fn to_record(&self) -> OverrideRecord {
        OverrideRecord {
            id: self.id.clone(),
            version: self.version,
            environment: self.environment.clone(),
            service: self.service.clone(),
            kind: self.kind,
            audience: self.audience.clone(),
            target: self.target.clone(),
            percent: self.percent,
            source: self.source.to_record(),
            reason: self.reason.clone(),
            engaged_at: self.engaged_at,
            until: self.until,
            at_expiry: self.at_expiry,
            overdue: self.overdue,
            release_at: self.release_at,
            revision: self.revision,
        }
    }

    fn from_record(record: OverrideRecord) -> Self {
        Self {
            id: record.id,
            version: record.version,
            environment: record.environment,
            service: record.service,
            kind: record.kind,
            audience: record.audience,
            target: record.target,
            percent: record.percent,
            source: Storable::from_record(record.source),
            reason: record.reason,
            engaged_at: record.engaged_at,
            until: record.until,
            at_expiry: record.at_expiry,
            overdue: record.overdue,
            release_at: record.release_at,
            revision: record.revision,
        }
    }
}
