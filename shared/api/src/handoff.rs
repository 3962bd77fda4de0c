//! Describes the report that one on-call shift hands to the next, and its acceptance. A report
//! holds finished text and times, so an accepted one can be read later without any other data.

use fusebox_shared::{Name, Time, string_enum, time::Lifetime, wire};

use crate::{Event, Source, Sparkline};

string_enum! {
    /// What an item of a handoff is about. If the timeline is too long, items of the kinds listed
    /// first are kept.
    #[cfg_attr(feature = "openapi", schema(as = Matter))]
    pub enum ItemKind {
        /// Someone from another team engaged an override, and no owner has acknowledged that.
        BreakGlass = "break_glass",
        Overdue = "overdue",
        Override = "override",
        Trouble = "trouble",
        NoData = "no_data",
        Emergency = "emergency",
        Rollout = "rollout",
        Agents = "agents",
        Target = "target",
        Notices = "notices",
        Expiry = "expiry",
        Steps = "steps",
        Rollback = "rollback",
        Burn = "burn",
        Change = "change",
        Breaker = "breaker",
        Budget = "budget",
        Retries = "retries",
        Fallbacks = "fallbacks",
    }
}

string_enum! {
    /// What the incoming person does with an override.
    pub enum Choice {
        TakeOver = "take_over",
        /// Takes the override over, and extends it.
        Extend = "extend",
        Release = "release",
    }
}

wire! {
    /// The report of one shift in one environment.
    pub struct Handoff {
        pub environment: Name,
        /// The team whose services the report covers, or null if it covers them all.
        pub team: Option<Name>,
        /// The number of the handoff that began this shift. If there is none, the report covers the
        /// last day.
        pub follows: Option<u64>,
        pub from: Time,
        pub until: Time,
        /// The end of the next shift.
        pub horizon: Time,
        /// A value that changes whenever something changes that the incoming person must see. Send
        /// it back to accept the report.
        pub mark: String,
        /// The overrides in force. Overdue ones come first, and then the oldest.
        pub overrides: Vec<HandedOverride>,
        /// Everything else that is abnormal at `until`, however long ago it began.
        pub abnormal: Vec<Item>,
        /// What will expire or advance before `horizon`, soonest first.
        pub ahead: Vec<Item>,
        /// What happened in the shift, newest first.
        pub timeline: Vec<Item>,
        /// Regressions that have raised no alert.
        pub quiet: Vec<Item>,
        /// The notes that people added, oldest first.
        pub notes: Vec<Note>,
        /// What this report does not know, or leaves out.
        pub gaps: Vec<String>,
        pub accepted: Option<Acceptance>,
    }

    /// An override that is handed to the next shift.
    pub struct HandedOverride {
        pub id: String,
        /// What the override is, as in "the kill switch new-orders". It is null if an earlier
        /// release wrote the report.
        pub name: Option<String>,
        pub item: Item,
        /// What the incoming person did with it.
        pub outcome: Option<String>,
    }

    /// One line of a handoff report.
    pub struct Item {
        /// Identifies the item between reloads. The text before the first space names its subject,
        /// and the rest is its state. It is empty if the item may change without being reviewed
        /// again.
        pub key: String,
        pub matter: ItemKind,
        pub service: Option<Name>,
        pub at: Option<Time>,
        /// The text of the item.
        pub words: String,
        /// The reason for the change, exactly as someone typed it.
        pub reason: Option<String>,
        /// If the item groups several events, these are the events, oldest first.
        pub events: Vec<Event>,
        /// The path of the dashboard page that has the details.
        pub link: String,
        pub sketch: Option<MiniChart>,
    }

    /// A small chart that is shown beside an item.
    #[cfg_attr(feature = "openapi", schema(as = Sketch))]
    pub struct MiniChart {
        pub title: String,
        pub line: Sparkline,
    }

    /// A note that someone wrote for the next shift.
    pub struct Note {
        pub id: String,
        pub at: Time,
        pub source: Source,
        pub text: String,
    }

    /// Who accepted a handoff, and when.
    pub struct Acceptance {
        /// Handoffs are numbered from 1 in each environment. Its teams share the numbers.
        pub number: u64,
        pub at: Time,
        pub source: Source,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewNote {
        /// The note can have up to 10,000 characters.
        pub text: String,
        /// The team whose handoff this is for. Leave it out for that of the whole environment.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub team: Option<Name>,
    }

    /// A request to accept the handoff and begin a new shift.
    #[serde(deny_unknown_fields)]
    pub struct Accept {
        /// The `mark` of the report that you read. If the report has changed since, the response is
        /// 409 `stale_version`.
        pub mark: String,
        /// One decision for each override in the report.
        pub decisions: Vec<Decision>,
        /// The length of the next shift. The default is `12h`.
        pub shift: Option<Lifetime>,
        /// The team whose handoff this is for. Leave it out for that of the whole environment.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        pub team: Option<Name>,
    }

    /// What to do with one override.
    #[serde(deny_unknown_fields)]
    pub struct Decision {
        pub id: String,
        pub choice: Choice,
        /// For `extend`, how long the override lasts from now. By default it lasts to the end of
        /// the next shift.
        #[serde(rename = "for")]
        pub lasts: Option<Lifetime>,
    }
}

impl ItemKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::BreakGlass => "Broken glass",
            Self::Overdue => "Overdue",
            Self::Override => "Override",
            Self::Trouble => "In trouble",
            Self::NoData => "No data",
            Self::Emergency => "Emergency file",
            Self::Rollout => "Rollout",
            Self::Agents => "Agents",
            Self::Target => "Scrape target",
            Self::Notices => "Notices",
            Self::Expiry => "Expiry",
            Self::Steps => "Stepped release",
            Self::Rollback => "Rollback",
            Self::Burn => "SLO alert",
            Self::Change => "Change",
            Self::Breaker => "Breaker",
            Self::Budget => "Error budget",
            Self::Retries => "Retries",
            Self::Fallbacks => "Fallbacks",
        }
    }
}

impl Item {
    /// How the key of an item about broken glass begins. Its id follows.
    pub const GLASS_KEY: &str = "glass/";

    /// Returns the id to acknowledge, if the item is about broken glass.
    pub fn glass_id(&self) -> Option<&str> {
        self.key.strip_prefix(Self::GLASS_KEY)
    }
}

impl HandedOverride {
    /// Names the override and its service, as in "the kill switch new-orders in checkout".
    pub fn label(&self) -> String {
        format!(
            "{} in {}",
            self.name.as_deref().unwrap_or("an override"),
            self.item.service.as_deref().unwrap_or_default()
        )
    }
}

impl Handoff {
    /// Returns what to say if `overrides` is empty. An override that the server cannot read is
    /// listed under `abnormal` instead.
    pub fn without_overrides(&self) -> &'static str {
        if self
            .abnormal
            .iter()
            .any(|item| item.matter == ItemKind::Override)
        {
            "No override can be handed over. Those that are engaged are listed below."
        } else {
            "No override is engaged."
        }
    }

    /// Returns the sections that follow the overrides. Each has a title, its items, and what to say
    /// if it has none.
    pub fn sections(&self) -> [(&'static str, &[Item], &'static str); 4] {
        [
            (
                "Also abnormal now",
                &self.abnormal,
                "No other problem was found.",
            ),
            (
                "In the next shift",
                &self.ahead,
                "Nothing is due to expire or advance.",
            ),
            (
                "What happened",
                &self.timeline,
                "No change, SLO alert or open breaker was recorded.",
            ),
            (
                "Quietly wrong",
                &self.quiet,
                "No spent error budget, rise in retries or failure hidden by fallbacks was found.",
            ),
        ]
    }

    /// Returns the items that describe the present: the overrides, and whatever else is abnormal.
    pub(crate) fn open_items(&self) -> impl Iterator<Item = &Item> {
        self.overrides
            .iter()
            .map(|handed| &handed.item)
            .chain(&self.abnormal)
    }

    /// Returns the items that the incoming person must review. `mark` covers these and the notes.
    pub fn reviewed(&self) -> impl Iterator<Item = &Item> {
        self.open_items()
            .chain(&self.timeline)
            .filter(|item| !item.key.is_empty())
    }
}
