//! Defines how one use of a switch, with the traffic before and after it, is stored in
//! `switch_uses.body`.

use fusebox_api::{Measured, SwitchUse};
use fusebox_shared::{Name, Time, audience::Audience, control::ControlState};
use serde::{Deserialize, Serialize};

use super::{Storable, common::SampleRecord};

#[derive(Serialize, Deserialize)]
pub struct SwitchUseRecord {
    switch: Name,
    revision: u64,
    at: Time,
    by: String,
    position: ControlState,
    #[serde(default, skip_serializing_if = "Audience::is_everyone")]
    audience: Audience,
    relieves: Vec<Name>,
    before: Option<MeasuredRecord>,
    after: Option<MeasuredRecord>,
    moved_again_at: Option<Time>,
    complete: bool,
}

impl Storable for SwitchUse {
    type Record = SwitchUseRecord;

    fn to_record(&self) -> SwitchUseRecord {
        SwitchUseRecord {
            switch: self.switch.clone(),
            revision: self.revision,
            at: self.at,
            by: self.by.clone(),
            position: self.position,
            audience: self.audience.clone(),
            relieves: self.relieves.clone(),
            before: self.before.to_record(),
            after: self.after.to_record(),
            moved_again_at: self.moved_again_at,
            complete: self.complete,
        }
    }

    fn from_record(record: SwitchUseRecord) -> Self {
        Self {
            switch: record.switch,
            revision: record.revision,
            at: record.at,
            by: record.by,
            position: record.position,
            audience: record.audience,
            relieves: record.relieves,
            before: Storable::from_record(record.before),
            after: Storable::from_record(record.after),
            moved_again_at: record.moved_again_at,
            complete: record.complete,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct MeasuredRecord {
    seconds: f64,
    load: Option<f64>,
    trouble: Option<SampleRecord>,
    p95_ms: Option<f64>,
    burn: Option<f64>,
}

impl Storable for Measured {
    type Record = MeasuredRecord;

    fn to_record(&self) -> MeasuredRecord {
        MeasuredRecord {
            seconds: self.seconds,
            load: self.load,
            trouble: self.trouble.to_record(),
            p95_ms: self.p95_ms,
            burn: self.burn,
        }
    }

    fn from_record(record: MeasuredRecord) -> Self {
        Self {
            seconds: record.seconds,
            load: record.load,
            trouble: Storable::from_record(record.trouble),
            p95_ms: record.p95_ms,
            burn: record.burn,
        }
    }
}
