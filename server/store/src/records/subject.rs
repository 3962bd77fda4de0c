//! Defines how the subject of a receipt is stored in `revisions.subject`.

use fusebox_api::Subject;
use fusebox_shared::{
    Name,
    audience::Audience,
    control::{Control, ControlKind, ControlState},
};
use serde::{Deserialize, Serialize};

use super::Storable;

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum SubjectRecord {
    Service,
    Policy {
        version: u64,
    },
    Rollout {
        version: u64,
        canaries: u32,
    },
    Override {
        control: ControlRecord,
        position: ControlState,
        #[serde(default, skip_serializing_if = "Audience::is_everyone")]
        audience: Audience,
        overrides: Vec<String>,
    },
}

impl Storable for Subject {
    type Record = SubjectRecord;

    fn to_record(&self) -> SubjectRecord {
        match self.clone() {
            Self::Service => SubjectRecord::Service,
            Self::Policy { version } => SubjectRecord::Policy { version },
            Self::Rollout { version, canaries } => SubjectRecord::Rollout { version, canaries },
            Self::Override {
                control,
                position,
                audience,
                overrides,
            } => SubjectRecord::Override {
                control: control.to_record(),
                position,
                audience,
                overrides,
            },
        }
    }

    fn from_record(record: SubjectRecord) -> Self {
        match record {
            SubjectRecord::Service => Self::Service,
            SubjectRecord::Policy { version } => Self::Policy { version },
            SubjectRecord::Rollout { version, canaries } => Self::Rollout { version, canaries },
            SubjectRecord::Override {
                control,
                position,
                audience,
                overrides,
            } => Self::Override {
                control: Storable::from_record(control),
                position,
                audience,
                overrides,
            },
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ControlRecord {
    lever: ControlKind,
    name: Name,
}

impl Storable for Control {
    type Record = ControlRecord;

    fn to_record(&self) -> ControlRecord {
        ControlRecord {
            lever: self.lever,
            name: self.name.clone(),
        }
    }

    fn from_record(record: ControlRecord) -> Self {
        Self {
            lever: record.lever,
            name: record.name,
        }
    }
}
