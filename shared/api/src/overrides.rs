//! Overrides, and the writes that engage, change and release them.

use fusebox_shared::{
    Name, Time,
    lever::{Control, OverrideKind, Position},
    switch::Percent,
    text::Reason,
    time::{Lifetime, spoken},
    wire, words,
};

use crate::{Receipt, Source, Stepping};

words! {
    pub enum AtExpiry {
        Release = "release",
        /// Stay engaged, and be shown as overdue.
        Hold = "hold",
    }
}

impl AtExpiry {
    /// What to tell whoever chooses `Release` for a protective override.
    pub const PAGING_NOTE: &str =
        "It is held past its time only while the service pages for a cause other than its overrides.";

    pub fn default_for(kind: OverrideKind) -> Self {
        if kind == OverrideKind::Kill { Self::Hold } else { Self::Release }
    }
}

wire! {
    pub struct Override {
        pub id: String,
        /// Rises each time someone changes it.
        pub version: u64,
        pub environment: Name,
        pub service: Name,
        pub kind: OverrideKind,
        /// The switch, the dependency or the priority.
        pub target: Name,
        pub percent: Percent,
        /// Its owner.
        pub source: Source,
        pub reason: String,
        pub engaged_at: Time,
        pub until: Time,
        pub at_expiry: AtExpiry,
        /// Past `until` and still engaged.
        pub overdue: bool,
        /// When it will be released, if it expired while the server was down.
        pub release_at: Option<Time>,
        /// The service's revision at its last change.
        pub revision: u64,
    }

    /// An override in force, and how far it has reached.
    pub struct ActiveOverride {
        #[serde(flatten)]
        pub held: Override,
        /// Live agents that obey it.
        pub applied: u32,
        /// All the service's agents, stale ones included.
        pub agents: u32,
        pub stepping: Option<Stepping>,
    }

    /// An override in force that a newer release stored, and that this server can only list and release.
    pub struct UnknownOverride {
        pub id: String,
        pub service: Name,
        pub kind: String,
        pub target: String,
        /// Who holds it and why, and how to release it.
        pub sentence: String,
    }

    /// One page of the overrides in force.
    pub struct OverridePage {
        pub items: Vec<ActiveOverride>,
        /// Pass as `cursor` for the next page. Null on the last.
        pub next: Option<String>,
        /// Every override of an unknown kind, on each page. They are not among `items`.
        #[serde(default)]
        pub unknown: Vec<UnknownOverride>,
    }

    /// Engages an override, in place of any that the caller already has on the same control.
    #[serde(deny_unknown_fields)]
    pub struct Engage {
        /// 100 if left out. Only a brownout takes another.
        pub percent: Option<Percent>,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        /// If left out, `hold` for a kill switch and `release` for the rest.
        pub at_expiry: Option<AtExpiry>,
        pub reason: Reason,
    }

    /// Changes one override, whoever owns it. What is left out stays as it is.
    #[serde(deny_unknown_fields)]
    pub struct ChangeOverride {
        pub percent: Option<Percent>,
        /// Counted from now.
        #[serde(rename = "for")]
        pub lasts: Option<Lifetime>,
        pub at_expiry: Option<AtExpiry>,
        /// Goes to the audit log. The override keeps the reason for which it was engaged.
        pub reason: Option<Reason>,
        /// The version that you saw. If it has moved on, the answer is 409.
        pub version: Option<u64>,
    }

    /// Ends one override.
    #[serde(deny_unknown_fields)]
    pub struct ReleaseOverride {
        pub reason: Option<Reason>,
        /// The version that you saw. If it has moved on, the answer is 409.
        pub version: Option<u64>,
    }

    /// Ends every override on a control.
    #[serde(deny_unknown_fields)]
    pub struct ReleaseAll {
        pub reason: Option<Reason>,
        /// The overrides that you saw. If it now has others, the answer is 409.
        pub seen: Option<Vec<Seen>>,
    }

    #[serde(deny_unknown_fields)]
    pub struct Seen {
        pub id: String,
        pub version: u64,
    }

    /// What a write did to a control.
    pub struct Flip {
        /// Where it stands now: the strongest of its overrides.
        pub position: Position,
        /// The override that was engaged or changed.
        pub engaged: Option<Override>,
        /// That override as it was before, if it existed.
        pub replaced: Option<Override>,
        pub released: Vec<Override>,
        /// Null if there was nothing to change.
        pub receipt: Option<Receipt>,
        pub warnings: Vec<String>,
    }
}

impl Override {
    pub fn control(&self) -> Control {
        self.kind.lever().on(&self.target)
    }

    pub fn is_on(&self, control: &Control) -> bool {
        self.kind.lever() == control.lever && self.target == control.name
    }

    pub fn position(&self) -> Position {
        Position::engaged(self.kind, self.percent)
    }

    /// "12 min left", "overdue by 2 h".
    pub fn time_left(&self, now: Time) -> String {
        match (self.release_at, self.at_expiry) {
            (Some(release_at), _) => {
                format!("expired while Fusebox was down, releases in {}", spoken(release_at.since(now)))
            }
            (None, AtExpiry::Hold) if now >= self.until => {
                format!("overdue by {}", spoken(now.since(self.until)))
            }
            (None, AtExpiry::Hold) => format!("{} left, then held", spoken(self.until.since(now))),
            (None, AtExpiry::Release) if self.overdue => {
                "overdue, held while it pages for another cause".into()
            }
            (None, AtExpiry::Release) if now >= self.until => "due for release".into(),
            (None, AtExpiry::Release) => format!("{} left", spoken(self.until.since(now))),
        }
    }
}

/// Where these overrides put `control`: the strongest wins.
pub fn strongest<'a>(overrides: impl IntoIterator<Item = &'a Override>, control: &Control) -> Position {
    overrides
        .into_iter()
        .filter(|held| held.is_on(control))
        .map(Override::position)
        .max()
        .unwrap_or(Position::NORMAL)
}
