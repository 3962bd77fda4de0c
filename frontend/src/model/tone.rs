//! The one map from state to word, colour and shape.

use fusebox_api::{
    Alert, AlertState, Edge, Fate, Fault, InstanceState, Level, Matter, Override, ReceiptState, RolloutState,
    ServiceState, Severity, StragglerState, TargetState, Verdict,
};
use fusebox_authoring::editor::Remark;
use fusebox_shared::{
    lever::{Position, Stance},
    protocol::BreakerState,
    text::share,
};

/// `style/components.css` gives each its colour and its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Quiet,
    Failing,
    Degraded,
    /// Someone has overridden the normal course.
    Human,
    Progress,
    Unknown,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Quiet => "tone-quiet",
            Self::Failing => "tone-failing",
            Self::Degraded => "tone-degraded",
            Self::Human => "tone-human",
            Self::Progress => "tone-progress",
            Self::Unknown => "tone-unknown",
        }
    }

    pub fn saying(self, words: impl Into<String>) -> Look {
        Look { tone: self, words: words.into() }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Look {
    pub tone: Tone,
    pub words: String,
}

impl From<ServiceState> for Look {
    fn from(state: ServiceState) -> Self {
        use ServiceState::*;
        let tone = match state {
            Overdue | Conflict | Burning | Killed | Failing | Rejecting => Tone::Failing,
            Degraded | Tripped | Strained | SlowBurn => Tone::Degraded,
            Overridden | Emergency => Tone::Human,
            NoData | Stale | NoAgents | NoTraffic | TooFew | Unknown => Tone::Unknown,
            Behind | Waiting => Tone::Progress,
            Normal => Tone::Quiet,
        };
        tone.saying(state.title())
    }
}

/// An override on the breaker outranks what it has measured.
impl From<&Edge> for Look {
    fn from(edge: &Edge) -> Self {
        let strain = edge.strain().map(|(bad, all)| format!("{} failing", share(bad, all)));
        match (edge.forced, edge.breakers.keys().next(), strain) {
            (Some(position), ..) => position.into(),
            (_, Some(BreakerState::Open), _) => Tone::Failing.saying(edge.breakers_sentence()),
            _ if edge.is_tripped() => Tone::Degraded.saying(edge.breakers_sentence()),
            (_, Some(_), Some(strain)) => Tone::Degraded.saying(format!("closed, {strain}")),
            (_, None, Some(strain)) => Tone::Degraded.saying(strain),
            _ if edge.doubt().is_some() => Tone::Unknown.saying(edge.doubt().unwrap_or_default()),
            (_, None, None) if edge.calls.is_none() => Tone::Unknown.saying("no data"),
            (_, None, None) if edge.hosts.is_none() => Tone::Quiet.saying("no breaker"),
            _ => Tone::Quiet.saying(edge.breakers_sentence()),
        }
    }
}

impl From<Alert> for Look {
    fn from(alert: Alert) -> Self {
        match alert.state {
            AlertState::Firing if alert.severity == Severity::Page => Tone::Failing.saying("Firing"),
            AlertState::Firing => Tone::Degraded.saying("Firing"),
            AlertState::NoData => Tone::Unknown.saying("No data"),
            AlertState::TooFew => Tone::Unknown.saying("Too few"),
            AlertState::Quiet => Tone::Quiet.saying("Quiet"),
        }
    }
}

impl From<TargetState> for Look {
    fn from(state: TargetState) -> Self {
        match state {
            TargetState::Down => Tone::Failing.saying("Down"),
            TargetState::Slow => Tone::Failing.saying("Slow"),
            TargetState::TooLarge => Tone::Failing.saying("Too large"),
            TargetState::NotMetrics => Tone::Failing.saying("Not metrics"),
            TargetState::NothingKnown => Tone::Unknown.saying("Nothing known"),
            TargetState::Waiting => Tone::Progress.saying("Waiting"),
            TargetState::Up => Tone::Quiet.saying("Up"),
        }
    }
}

impl From<InstanceState> for Look {
    fn from(state: InstanceState) -> Self {
        match state {
            InstanceState::Rejecting => Tone::Failing.saying("Rejecting"),
            InstanceState::Stale => Tone::Unknown.saying("Stale"),
            InstanceState::Behind => Tone::Progress.saying("Behind"),
            InstanceState::Current => Tone::Quiet.saying("Current"),
        }
    }
}

impl From<RolloutState> for Look {
    fn from(state: RolloutState) -> Self {
        let tone = match state {
            RolloutState::AwaitingApproval | RolloutState::Running => Tone::Progress,
            RolloutState::Paused => Tone::Degraded,
            RolloutState::RolledBack => Tone::Failing,
            RolloutState::Complete => Tone::Quiet,
            RolloutState::Withdrawn => Tone::Unknown,
        };
        tone.saying(state.title())
    }
}

impl From<Fate> for Look {
    fn from(fate: Fate) -> Self {
        let tone = match fate {
            Fate::AwaitingApproval | Fate::RollingOut => Tone::Progress,
            Fate::RolledBack => Tone::Failing,
            Fate::Stable => Tone::Quiet,
            Fate::Replaced | Fate::Withdrawn | Fate::Unknown => Tone::Unknown,
        };
        tone.saying(fate.title())
    }
}

impl From<Verdict> for Look {
    fn from(verdict: Verdict) -> Self {
        let tone = match verdict {
            Verdict::Harm | Verdict::Outage => Tone::Failing,
            Verdict::Worse => Tone::Degraded,
            Verdict::Unknown | Verdict::NoData => Tone::Unknown,
            Verdict::Clear => Tone::Quiet,
        };
        tone.saying(verdict.title())
    }
}

impl From<Matter> for Look {
    fn from(matter: Matter) -> Self {
        use Matter::*;
        let tone = match matter {
            Overdue | Trouble | Rollback | Burn | Notices | Target => Tone::Failing,
            Breaker | Budget | Retries | Fallbacks | Agents => Tone::Degraded,
            Override | Emergency => Tone::Human,
            Rollout | Expiry | Steps => Tone::Progress,
            NoData => Tone::Unknown,
            Change => Tone::Quiet,
        };
        tone.saying(matter.title())
    }
}

impl From<&Remark> for Look {
    fn from(remark: &Remark) -> Self {
        match remark.level {
            _ if remark.waived => Tone::Human.saying("Waived"),
            Level::Error => Tone::Failing.saying("Error"),
            Level::Warning => Tone::Degraded.saying("Warning"),
            Level::NotChecked => Tone::Unknown.saying("Not checked"),
        }
    }
}

impl From<Position> for Look {
    fn from(position: Position) -> Self {
        let tone = match position.state {
            Stance::Normal => Tone::Quiet,
            Stance::Degraded => Tone::Degraded,
            Stance::Killed => Tone::Failing,
            Stance::ForcedClosed | Stance::ForcedOpen | Stance::Stopped | Stance::Shed => Tone::Human,
        };
        tone.saying(position.to_string())
    }
}

impl From<Fault> for Look {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::None => Tone::Quiet.saying("No fault"),
            Fault::Slow => Tone::Degraded.saying("Slow"),
            Fault::Overloaded => Tone::Degraded.saying("Overloaded"),
            Fault::Failing => Tone::Failing.saying("Failing"),
        }
    }
}

impl From<&Override> for Tone {
    fn from(held: &Override) -> Self {
        if held.overdue { Self::Failing } else { Self::Human }
    }
}

impl From<ReceiptState> for Tone {
    fn from(state: ReceiptState) -> Self {
        match state {
            ReceiptState::Delivering => Self::Progress,
            ReceiptState::Complete => Self::Quiet,
            ReceiptState::Incomplete => Self::Failing,
            ReceiptState::NoAgents => Self::Unknown,
        }
    }
}

impl From<StragglerState> for Tone {
    fn from(state: StragglerState) -> Self {
        match state {
            StragglerState::Rejected => Self::Failing,
            StragglerState::NeverConfirmed | StragglerState::Stale => Self::Unknown,
            StragglerState::Waiting => Self::Progress,
        }
    }
}
