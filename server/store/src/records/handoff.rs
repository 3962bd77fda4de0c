//! Defines how an accepted handoff is stored in `handoffs.body`, and a note for the next one in
//! `handoff_notes.body`.

use fusebox_api::{
    Acceptance, HandedOverride, Handoff, Item, ItemKind, MiniChart, Note, Sparkline,
};
use fusebox_shared::{Name, Time};
use serde::{Deserialize, Serialize};

use super::{
    Storable,
    common::{EventRecord, SourceRecord},
};

#[derive(Serialize, Deserialize)]
pub struct HandoffRecord {
    environment: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    team: Option<Name>,
    follows: Option<u64>,
    from: Time,
    until: Time,
    horizon: Time,
    mark: String,
    overrides: Vec<HandedOverrideRecord>,
    abnormal: Vec<ItemRecord>,
    ahead: Vec<ItemRecord>,
    timeline: Vec<ItemRecord>,
    quiet: Vec<ItemRecord>,
    notes: Vec<NoteRecord>,
    gaps: Vec<String>,
    accepted: Option<AcceptanceRecord>,
}

impl Storable for Handoff {
    type Record = HandoffRecord;

    fn to_record(&self) -> HandoffRecord {
        HandoffRecord {
            environment: self.environment.clone(),
            team: self.team.clone(),
            follows: self.follows,
            from: self.from,
            until: self.until,
            horizon: self.horizon,
            mark: self.mark.clone(),
            overrides: self.overrides.to_record(),
            abnormal: self.abnormal.to_record(),
            ahead: self.ahead.to_record(),
            timeline: self.timeline.to_record(),
            quiet: self.quiet.to_record(),
            notes: self.notes.to_record(),
            gaps: self.gaps.clone(),
            accepted: self.accepted.to_record(),
        }
    }

    fn from_record(record: HandoffRecord) -> Self {
        Self {
            environment: record.environment,
            team: record.team,
            follows: record.follows,
            from: record.from,
            until: record.until,
            horizon: record.horizon,
            mark: record.mark,
            overrides: Storable::from_record(record.overrides),
            abnormal: Storable::from_record(record.abnormal),
            ahead: Storable::from_record(record.ahead),
            timeline: Storable::from_record(record.timeline),
            quiet: Storable::from_record(record.quiet),
            notes: Storable::from_record(record.notes),
            gaps: record.gaps,
            accepted: Storable::from_record(record.accepted),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct HandedOverrideRecord {
    id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    item: ItemRecord,
    outcome: Option<String>,
}

impl Storable for HandedOverride {
    type Record = HandedOverrideRecord;

    fn to_record(&self) -> HandedOverrideRecord {
        HandedOverrideRecord {
            id: self.id.clone(),
            name: self.name.clone(),
            item: self.item.to_record(),
            outcome: self.outcome.clone(),
        }
    }

    fn from_record(record: HandedOverrideRecord) -> Self {
        Self {
            id: record.id,
            name: record.name,
            item: Storable::from_record(record.item),
            outcome: record.outcome,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct ItemRecord {
    key: String,
    matter: ItemKind,
    service: Option<Name>,
    at: Option<Time>,
    words: String,
    reason: Option<String>,
    events: Vec<EventRecord>,
    link: String,
    sketch: Option<MiniChartRecord>,
}

impl Storable for Item {
    type Record = ItemRecord;

    fn to_record(&self) -> ItemRecord {
        ItemRecord {
            key: self.key.clone(),
            matter: self.matter,
            service: self.service.clone(),
            at: self.at,
            words: self.words.clone(),
            reason: self.reason.clone(),
            events: self.events.to_record(),
            link: self.link.clone(),
            sketch: self.sketch.to_record(),
        }
    }

    fn from_record(record: ItemRecord) -> Self {
        Self {
            key: record.key,
            matter: record.matter,
            service: record.service,
            at: record.at,
            words: record.words,
            reason: record.reason,
            events: Storable::from_record(record.events),
            link: record.link,
            sketch: Storable::from_record(record.sketch),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct MiniChartRecord {
    title: String,
    line: SparklineRecord,
}

impl Storable for MiniChart {
    type Record = MiniChartRecord;

    fn to_record(&self) -> MiniChartRecord {
        MiniChartRecord {
            title: self.title.clone(),
            line: self.line.to_record(),
        }
    }

    fn from_record(record: MiniChartRecord) -> Self {
        Self {
            title: record.title,
            line: Storable::from_record(record.line),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct SparklineRecord {
    all: Vec<Option<f32>>,
    bad: Vec<Option<f32>>,
}

impl Storable for Sparkline {
    type Record = SparklineRecord;

    fn to_record(&self) -> SparklineRecord {
        SparklineRecord {
            all: self.all.clone(),
            bad: self.bad.clone(),
        }
    }

    fn from_record(record: SparklineRecord) -> Self {
        Self {
            all: record.all,
            bad: record.bad,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct NoteRecord {
    id: String,
    at: Time,
    source: SourceRecord,
    text: String,
}

impl Storable for Note {
    type Record = NoteRecord;

    fn to_record(&self) -> NoteRecord {
        NoteRecord {
            id: self.id.clone(),
            at: self.at,
            source: self.source.to_record(),
            text: self.text.clone(),
        }
    }

    fn from_record(record: NoteRecord) -> Self {
        Self {
            id: record.id,
            at: record.at,
            source: Storable::from_record(record.source),
            text: record.text,
        }
    }
}

#[derive(Serialize, Deserialize)]
pub struct AcceptanceRecord {
    number: u64,
    at: Time,
    source: SourceRecord,
}

impl Storable for Acceptance {
    type Record = AcceptanceRecord;

    fn to_record(&self) -> AcceptanceRecord {
        AcceptanceRecord {
            number: self.number,
            at: self.at,
            source: self.source.to_record(),
        }
    }

    fn from_record(record: AcceptanceRecord) -> Self {
        Self {
            number: record.number,
            at: record.at,
            source: Storable::from_record(record.source),
        }
    }
}
