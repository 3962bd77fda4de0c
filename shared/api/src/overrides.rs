//! Describes overrides, and the requests that engage, change and release them. An override is an
//! immediate, time-limited change that takes precedence over the policy.

use fusebox_shared::{
    Name, Time,
    audience::{Audience, Keys},
    control::{Control, ControlState, OverrideKind},
    labels::Labels,
    string_enum,
    switch::Percent,
    text::{Reason, count},
    time::{Lifetime, humanize},
    wire,
};

use crate::{Receipt, Source, Stepping, plan::Period};

string_enum! {
    /// What happens to an override when its time is up.
    pub enum AtExpiry {
        Release = "release",
        /// The override stays engaged, and is shown as overdue.
        Hold = "hold",
    }
}

impl AtExpiry {
    /// What to tell whoever chooses `Release` for a protective override.
    pub const PAGING_NOTE: &str = "It stays on past its time only while the service has a paging alert that its overrides did not cause.";

    pub fn default_for(kind: OverrideKind) -> Self {
        if kind == OverrideKind::Kill {
            Self::Hold
        } else {
            Self::Release
        }
    }
}

wire! {
    /// An immediate, time-limited change that takes precedence over a service's policy.
    pub struct Override {
        pub id: String,
        /// A number that rises each time someone changes the override.
        pub version: u64,
        pub environment: Name,
        pub service: Name,
        pub kind: OverrideKind,
        /// The name of the switch, the dependency or the priority.
        pub target: Name,
        pub percent: Percent,
        #[serde(flatten)]
        pub audience: Audience,
        /// The owner of the override.
        pub source: Source,
        pub reason: String,
        pub engaged_at: Time,
        pub until: Time,
        pub at_expiry: AtExpiry,
        /// True if the override is past `until` and still engaged.
        pub overdue: bool,
        /// When the override will be released, if it expired while the server was down.
        pub release_at: Option<Time>,
        /// The revision of the service that the last change to this override made.
        pub revision: u64,
    }

    /// An override in force, and how many agents have applied it.
    pub struct ActiveOverride {
        #[serde(flatten)]
        pub engaged: Override,
        /// The number of live agents that have applied it.
        pub applied: u32,
        /// The number of the service's agents that it is for, including stale ones.
        pub agents: u32,
        pub stepping: Option<Stepping>,
    }

    /// An override in force that a newer release stored, and that this server can only list and
    /// release.
    pub struct UnknownOverride {
        pub id: String,
        pub service: Name,
        pub kind: String,
        pub target: String,
        /// Says who owns the override, why it was engaged, and how to release it.
        pub sentence: String,
    }

    /// One page of the overrides in force.
    pub struct OverridePage {
        pub items: Vec<ActiveOverride>,
        /// Pass this as `cursor` to get the next page. It is null on the last page.
        pub next: Option<String>,
        /// Every override whose kind this server does not know. They are repeated on each page, and
        /// are not among `items`.
        #[serde(default)]
        pub unknown: Vec<UnknownOverride>,
    }

    /// Engages an override, in place of any that the caller already has on the same control for
    /// the same labels and keys.
    #[serde(deny_unknown_fields)]
    pub struct Engage {
        /// The percentage of traffic to degrade. The default is 100, and only a brownout accepts
        /// another value.
        pub percent: Option<Percent>,
        #[serde(rename = "for")]
        pub lasts: Lifetime,
        /// The default is `hold` for a kill switch, and `release` for every other kind.
        pub at_expiry: Option<AtExpiry>,
        pub reason: Reason,
        /// Limits it to the agents that have all these labels.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// Limits a switch's override to these keys, which it degrades wholly.
        #[serde(default, skip_serializing_if = "Keys::is_empty")]
        pub keys: Keys,
        /// Go ahead even if no live agent has the labels, or if a guard of the policy refuses.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub force: bool,
        /// Act on a service of another team. Its owners are told, and must acknowledge it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        pub break_glass: bool,
    }

    /// Changes one override, whoever owns it. Fields that are left out keep their values.
    #[serde(deny_unknown_fields)]
    pub struct ChangeOverride {
        pub percent: Option<Percent>,
        /// How long the override lasts from now.
        #[serde(rename = "for")]
        pub lasts: Option<Lifetime>,
        pub at_expiry: Option<AtExpiry>,
        /// The reason goes to the audit log. The override keeps the reason for which it was
        /// engaged.
        pub reason: Option<Reason>,
        /// The version that you saw. If the override has changed since, the response is 409.
        pub version: Option<u64>,
    }

    /// Ends one override.
    #[serde(deny_unknown_fields)]
    pub struct ReleaseOverride {
        pub reason: Option<Reason>,
        /// The version that you saw. If the override has changed since, the response is 409.
        pub version: Option<u64>,
    }

    /// Ends every override on a control.
    #[derive(Default)]
    #[serde(deny_unknown_fields)]
    pub struct ReleaseAll {
        pub reason: Option<Reason>,
        /// End only the overrides that are limited to at least these labels.
        #[serde(rename = "where", default, skip_serializing_if = "Labels::is_empty")]
        pub selector: Labels,
        /// End only the overrides that are limited to some or all of these keys.
        #[serde(default, skip_serializing_if = "Keys::is_empty")]
        pub keys: Keys,
        /// The overrides that you saw. If the control now has different ones, the response is 409.
        pub seen: Option<Vec<Seen>>,
    }

    /// Releases a brownout through 75, 50, 25 and 0%.
    #[serde(deny_unknown_fields)]
    pub struct StepDown {
        /// How long each step is watched, from `15s` to `30m`.
        pub every: Period,
        pub reason: Option<Reason>,
        /// The overrides that you saw. If the switch now has different ones, the response is 409.
        pub seen: Option<Vec<Seen>>,
    }

    /// One override, at the version that the caller saw.
    #[serde(deny_unknown_fields)]
    pub struct Seen {
        pub id: String,
        pub version: u64,
    }

    /// The result of engaging, changing or releasing overrides on a control.
    #[cfg_attr(feature = "openapi", schema(as = Flip))]
    pub struct OverrideResult {
        /// The state that the control has now for the labels and keys that the change was about.
        pub position: ControlState,
        #[serde(flatten)]
        pub audience: Audience,
        /// The override that was engaged or changed.
        pub engaged: Option<Override>,
        /// That override as it was before, if it existed.
        pub replaced: Option<Override>,
        pub released: Vec<Override>,
        /// The receipt of the change, or null if there was nothing to change.
        pub receipt: Option<Receipt>,
        pub warnings: Vec<String>,
    }
}

impl Override {
    pub fn control(&self) -> Control {
        self.kind.control_kind().on(&self.target)
    }

    pub fn is_on(&self, control: &Control) -> bool {
        self.kind.control_kind() == control.lever && self.target == control.name
    }

    pub fn position(&self) -> ControlState {
        ControlState::engaged(self.kind, self.percent)
    }

    /// Describes its state and whom that is for, as in "KILLED where region=eu".
    pub fn state(&self) -> String {
        format!("{}{}", self.position(), self.audience)
    }

    /// Describes the time to expiry, as in "12 min left" or "overdue by 2 h".
    pub fn time_left(&self, now: Time) -> String {
        match (self.release_at, self.at_expiry) {
            (Some(release_at), _) => {
                format!(
                    "expired while Fusebox was down, releases in {}",
                    humanize(release_at.since(now))
                )
            }
            (None, AtExpiry::Hold) if now >= self.until => {
                format!("overdue by {}", humanize(now.since(self.until)))
            }
            (None, AtExpiry::Hold) => {
                let left = humanize(self.until.since(now));
                format!("stays on until released, overdue in {left}")
            }
            (None, AtExpiry::Release) if self.overdue => {
                "overdue, and stays on while a paging alert has another cause".into()
            }
            (None, AtExpiry::Release) if now >= self.until => "due for release".into(),
            (None, AtExpiry::Release) => format!("{} left", humanize(self.until.since(now))),
        }
    }
}

impl Engage {
    /// Returns a request for an override that affects everyone, with the defaults of its kind.
    pub fn new(lasts: Lifetime, reason: Reason) -> Self {
        Self {
            percent: None,
            lasts,
            at_expiry: None,
            reason,
            selector: Labels::default(),
            keys: Keys::default(),
            force: false,
            break_glass: false,
        }
    }

    pub fn audience(&self) -> Audience {
        Audience {
            selector: self.selector.clone(),
            keys: self.keys.clone(),
        }
    }
}

impl ActiveOverride {
    /// Says how many agents obey the override, as in "3 of 3 agents applied it".
    pub fn reach(&self) -> String {
        match self.agents {
            0 if !self.engaged.audience.selector.is_empty() => "no agent has these labels".into(),
            0 => "no agent is connected".into(),
            agents => format!("{} of {} applied it", self.applied, count(agents, "agent")),
        }
    }
}

/// Returns the strongest state that these overrides put `control` in for anyone.
pub fn strongest<'a>(
    overrides: impl IntoIterator<Item = &'a Override>,
    control: &Control,
) -> ControlState {
    overrides
        .into_iter()
        .filter(|engaged| engaged.is_on(control))
        .map(Override::position)
        .max()
        .unwrap_or(ControlState::NORMAL)
}

/// Returns the state that these overrides put `control` in for everyone in `audience`.
pub fn strongest_for<'a>(
    overrides: impl IntoIterator<Item = &'a Override>,
    control: &Control,
    audience: &Audience,
) -> ControlState {
    let covering = overrides
        .into_iter()
        .filter(|engaged| engaged.audience.covers(audience));
    strongest(covering, control)
}

/// Describes the state of a control that has these overrides, as in "DEGRADED 25%, and KILLED where
/// region=eu". A state that holds for only some is never shown as if it held for all.
pub fn state_in_words(overrides: &[ActiveOverride]) -> String {
    const MAX_NAMED: usize = 2;
    let all = || overrides.iter().map(|active| &active.engaged);
    let for_everyone = all().filter(|engaged| engaged.audience.is_everyone());
    let general = for_everyone.map(Override::position).max();
    let mut states = Vec::from_iter(general.map(|position| position.to_string()));
    for engaged in all().filter(|engaged| Some(engaged.position()) > general) {
        let state = format!(
            "{}{}",
            engaged.position(),
            engaged.audience.with_keys_named()
        );
        if !states.contains(&state) {
            states.push(state);
        }
    }
    match states.len() {
        0 => ControlState::NORMAL.to_string(),
        1..=MAX_NAMED => states.join(", and "),
        number => format!(
            "{}, and {} more",
            states[..MAX_NAMED].join(", "),
            number - MAX_NAMED
        ),
    }
}
