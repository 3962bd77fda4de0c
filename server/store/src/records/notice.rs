//! Defines how a notice that waits to be sent is stored in `outbox.body`.

use fusebox_api::Notice;
use fusebox_shared::{Name, Time};
use serde::{Deserialize, Serialize};

use super::Storable;

#[derive(Serialize, Deserialize)]
pub struct NoticeRecord {
    id: String,
    #[serde(rename = "type")]
    kind: String,
    at: Time,
    environment: Name,
    service: Option<Name>,
    text: String,
    reason: Option<String>,
    link: String,
}

impl Storable for Notice {
    type Record = NoticeRecord;

    fn to_record(&self) -> NoticeRecord {
        NoticeRecord {
            id: self.id.clone(),
            kind: self.kind.clone(),
            at: self.at,
            environment: self.environment.clone(),
            service: self.service.clone(),
            text: self.text.clone(),
            reason: self.reason.clone(),
            link: self.link.clone(),
        }
    }

    fn from_record(record: NoticeRecord) -> Self {
        Self {
            id: record.id,
            kind: record.kind,
            at: record.at,
            environment: record.environment,
            service: record.service,
            text: record.text,
            reason: record.reason,
            link: record.link,
        }
    }
}
