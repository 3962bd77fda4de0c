//! The report of a shift, and its acceptance. It is words and times, so an accepted one needs nothing else to be read.

use std::collections::HashSet;

use fusebox_shared::{Name, Time, time::Lifetime, wire, words};

use crate::{Source, Sparkline};

words! {
    /// What an item is about. In the timeline, the earlier of these are kept if not all can be.
    pub enum Matter {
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

words! {
    pub enum Choice {
        TakeOver = "take_over",
        /// Takes it over too.
        Extend = "extend",
        Release = "release",
    }
}

wire! {
    pub struct Handoff {
        pub environment: Name,
        /// The number of the handoff that began this shift. Without one, it covers the last day.
        pub follows: Option<u64>,
        pub from: Time,
        pub until: Time,
        /// The end of the next shift.
        pub horizon: Time,
        /// Changes when anything does that the incoming person must see.
        pub mark: String,
        /// Overdue ones first, then the oldest.
        pub overrides: Vec<HandedOverride>,
        /// All else that is abnormal at `until`, however old.
        pub abnormal: Vec<Item>,
        /// What will expire or advance before `horizon`, soonest first.
        pub ahead: Vec<Item>,
        /// Newest first.
        pub timeline: Vec<Item>,
        pub quiet: Vec<Item>,
        /// Oldest first.
        pub notes: Vec<Note>,
        /// What this report does not know, or leaves out.
        pub gaps: Vec<String>,
        pub accepted: Option<Acceptance>,
    }

    pub struct HandedOverride {
        pub id: String,
        pub item: Item,
        /// What the incoming person did with it.
        pub outcome: Option<String>,
    }

    pub struct Item {
        /// Up to the first space, what it is about, and then its state. Empty if it may change unreviewed.
        pub key: String,
        pub matter: Matter,
        pub service: Option<Name>,
        pub at: Option<Time>,
        pub words: String,
        /// As someone typed it.
        pub reason: Option<String>,
        /// The events of a group, oldest first.
        pub events: Vec<Event>,
        /// A path in the dashboard.
        pub link: String,
        pub sketch: Option<Sketch>,
    }

    pub struct Event {
        pub at: Time,
        pub words: String,
    }

    pub struct Sketch {
        pub title: String,
        pub line: Sparkline,
    }

    pub struct Note {
        pub id: String,
        pub at: Time,
        pub source: Source,
        pub text: String,
    }

    pub struct Acceptance {
        /// Counted from 1 in each environment.
        pub number: u64,
        pub at: Time,
        pub source: Source,
    }

    #[serde(deny_unknown_fields)]
    pub struct NewNote {
        /// Up to 10,000 characters.
        pub text: String,
    }

    #[serde(deny_unknown_fields)]
    pub struct Accept {
        /// Of the report that you read. If it has changed, the answer is 409 `stale_version`.
        pub mark: String,
        /// One for each override.
        pub decisions: Vec<Decision>,
        /// The next shift's length. `12h` if left out.
        pub shift: Option<Lifetime>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Decision {
        pub id: String,
        pub choice: Choice,
        /// For `extend`, counted from now. If left out, to the end of the next shift.
        #[serde(rename = "for")]
        pub lasts: Option<Lifetime>,
    }
}

impl Matter {
    pub fn title(self) -> &'static str {
        match self {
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
            Self::Burn => "Burn",
            Self::Change => "Change",
            Self::Breaker => "Breakers",
            Self::Budget => "Budget",
            Self::Retries => "Retries",
            Self::Fallbacks => "Fallbacks",
        }
    }
}

impl Item {
    fn subject(&self) -> &str {
        self.key.split(' ').next().unwrap_or_default()
    }

    fn line(&self) -> String {
        self.service.iter().fold(self.words.clone(), |words, service| format!("{service}: {words}"))
    }
}

impl Handoff {
    /// What to say if `overrides` is empty. One that the server cannot read is among the `abnormal` items.
    pub fn without_overrides(&self) -> &'static str {
        if self.abnormal.iter().any(|item| item.matter == Matter::Override) {
            "None can be handed over. See below for those that are engaged."
        } else {
            "None is engaged."
        }
    }

    /// After the overrides: each section's title, its items, and what to say if it has none.
    pub fn sections(&self) -> [(&'static str, &[Item], &'static str); 4] {
        [
            ("Also abnormal now", &self.abnormal, "Nothing else was found."),
            ("In the next shift", &self.ahead, "Nothing is due to expire or advance."),
            ("What happened", &self.timeline, "No change, burn alert or open breaker was recorded."),
            ("Quietly wrong", &self.quiet, "Nothing was found."),
        ]
    }

    fn standing(&self) -> impl Iterator<Item = &Item> {
        self.overrides.iter().map(|it| &it.item).chain(&self.abnormal)
    }

    /// Those that `mark` stands for, beside the notes.
    pub fn reviewed(&self) -> impl Iterator<Item = &Item> {
        self.standing().chain(&self.timeline).filter(|it| !it.key.is_empty())
    }

    /// What `reader` has not seen, having read `earlier`.
    pub fn news_since(&self, earlier: &Self, reader: &Source) -> Vec<String> {
        if earlier.follows != self.follows {
            return vec![
                "Someone else has accepted the handoff. This is the report of the shift since.".into(),
            ];
        }
        let (known, lasting): (HashSet<_>, HashSet<_>) =
            (earlier.reviewed().map(|it| &it.key).collect(), self.standing().map(Item::subject).collect());
        let new = self.reviewed().filter(|it| !known.contains(&it.key)).map(Item::line);
        let over = earlier.standing().filter(|it| !lasting.contains(it.subject()));
        let notes = self.notes.iter().filter(|it| it.source != *reader && !earlier.notes.contains(it));
        let unsaid = earlier.notes.iter().filter(|it| it.source != *reader && !self.notes.contains(it));
        new.chain(over.map(|it| format!("No longer so: {}", it.line())))
            .chain(notes.map(|it| format!("{} added a note.", it.source.name)))
            .chain(unsaid.map(|it| format!("A note by {} was removed.", it.source.name)))
            .collect()
    }
}
