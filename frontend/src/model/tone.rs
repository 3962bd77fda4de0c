//! Each state must look the same on every page. This module maps each one to its word, colour and
//! shape.

use fusebox_api::{
    Alert, AlertState, Edge, Fault, Harm, Incident, InstanceState, ItemKind, Level, LikelyCause,
    Override, ReceiptState, RolloutState, ServiceState, Severity, StragglerState, Switch,
    TargetState, Verdict, VersionStatus,
};
use fusebox_authoring::editor::Annotation;
use fusebox_shared::{
    audience::Audience,
    control::{ControlMode, ControlState},
    protocol::BreakerState,
};

/// The kind of a state. `style/components.css` gives each its colour and its shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Quiet,
    /// Something is not in use, which is neither good nor bad.
    Idle,
    Failing,
    Degraded,
    /// A person has overridden the normal behaviour.
    Human,
    Progress,
    Unknown,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Quiet => "tone-quiet",
            Self::Idle => "tone-idle",
            Self::Failing => "tone-failing",
            Self::Degraded => "tone-degraded",
            Self::Human => "tone-human",
            Self::Progress => "tone-progress",
            Self::Unknown => "tone-unknown",
        }
    }

    pub fn label(self, words: impl Into<String>) -> StatusLabel {
        StatusLabel {
            tone: self,
            words: words.into(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct StatusLabel {
    pub tone: Tone,
    pub words: String,
}

impl From<ServiceState> for StatusLabel {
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
        tone.label(state.title())
    }
}

/// If an override forces the breaker, the label shows that in place of the measured state.
impl From<&Edge> for StatusLabel {
    fn from(edge: &Edge) -> Self {
        let strained = edge.calls.filter(|calls| calls.strain().is_some());
        let strain = strained.map(|calls| calls.bad_shares());
        match (edge.forced, edge.breakers.keys().next(), strain) {
            (Some(position), ..) => position.into(),
            (_, Some(BreakerState::Open), _) => Tone::Failing.label(edge.breakers_sentence()),
            _ if edge.is_tripped() => Tone::Degraded.label(edge.breakers_sentence()),
            (_, Some(_), Some(strain)) => Tone::Degraded.label(format!("closed, {strain}")),
            (_, None, Some(strain)) => Tone::Degraded.label(strain),
            _ if edge.doubt().is_some() => Tone::Unknown.label(edge.doubt().unwrap_or_default()),
            (_, None, None) if edge.calls.is_none() => Tone::Unknown.label("no data"),
            (_, None, None) if edge.hosts.is_none() => Tone::Quiet.label("no breaker"),
            _ => Tone::Quiet.label(edge.breakers_sentence()),
        }
    }
}

impl From<&Incident> for StatusLabel {
    fn from(incident: &Incident) -> Self {
        let tone = match (incident.cause, incident.harm) {
            (LikelyCause::Recovered, _) => Tone::Quiet,
            (LikelyCause::Relieved, _) => Tone::Progress,
            (LikelyCause::Override, _) => Tone::Human,
            (_, Harm::Failing | Harm::Slow) => Tone::Failing,
            (_, Harm::Degraded | Harm::NotSeen) => Tone::Degraded,
        };
        tone.label(incident.cause.title())
    }
}

impl From<Alert> for StatusLabel {
    fn from(alert: Alert) -> Self {
        match alert.state {
            AlertState::Firing if alert.severity == Severity::Page => Tone::Failing.label("Firing"),
            AlertState::Firing => Tone::Degraded.label("Firing"),
            AlertState::NoData => Tone::Unknown.label("No data"),
            AlertState::TooFew => Tone::Unknown.label("Too few"),
            AlertState::Quiet => Tone::Quiet.label("Quiet"),
        }
    }
}

impl From<TargetState> for StatusLabel {
    fn from(state: TargetState) -> Self {
        use TargetState::*;
        let tone = match state {
            Down | Slow | TooLarge | NotMetrics => Tone::Failing,
            NothingKnown => Tone::Unknown,
            Waiting => Tone::Progress,
            Up => Tone::Quiet,
        };
        tone.label(state.title())
    }
}

impl From<InstanceState> for StatusLabel {
    fn from(state: InstanceState) -> Self {
        match state {
            InstanceState::Rejecting => Tone::Failing.label("Rejecting"),
            InstanceState::Stale => Tone::Unknown.label("Stale"),
            InstanceState::Behind => Tone::Progress.label("Behind"),
            InstanceState::Current => Tone::Quiet.label("Up to date"),
        }
    }
}

impl From<RolloutState> for StatusLabel {
    fn from(state: RolloutState) -> Self {
        let tone = match state {
            RolloutState::AwaitingApproval | RolloutState::Running => Tone::Progress,
            RolloutState::Paused => Tone::Degraded,
            RolloutState::RolledBack => Tone::Failing,
            RolloutState::Complete => Tone::Quiet,
            RolloutState::Withdrawn => Tone::Unknown,
        };
        tone.label(state.title())
    }
}

impl From<VersionStatus> for StatusLabel {
    fn from(fate: VersionStatus) -> Self {
        let tone = match fate {
            VersionStatus::AwaitingApproval | VersionStatus::RollingOut => Tone::Progress,
            VersionStatus::RolledBack => Tone::Failing,
            VersionStatus::Stable => Tone::Quiet,
            VersionStatus::Replaced | VersionStatus::Withdrawn | VersionStatus::Unknown => {
                Tone::Unknown
            }
        };
        tone.label(fate.title())
    }
}

impl From<Verdict> for StatusLabel {
    fn from(verdict: Verdict) -> Self {
        let tone = match verdict {
            Verdict::Harm | Verdict::Outage => Tone::Failing,
            Verdict::Worse => Tone::Degraded,
            Verdict::Unknown | Verdict::NoData => Tone::Unknown,
            Verdict::Clear => Tone::Quiet,
        };
        tone.label(verdict.title())
    }
}

impl From<ItemKind> for StatusLabel {
    fn from(matter: ItemKind) -> Self {
        use ItemKind::*;
        let tone = match matter {
            Overdue | Trouble | Rollback | Burn | Notices | Target => Tone::Failing,
            Breaker | Budget | Retries | Fallbacks | Agents => Tone::Degraded,
            BreakGlass | Override | Emergency => Tone::Human,
            Rollout | Expiry | Steps => Tone::Progress,
            NoData => Tone::Unknown,
            Change => Tone::Quiet,
        };
        tone.label(matter.title())
    }
}

impl From<&Annotation> for StatusLabel {
    fn from(annotation: &Annotation) -> Self {
        match annotation.level {
            _ if annotation.waived => Tone::Human.label("Waived"),
            Level::Error => Tone::Failing.label("Error"),
            Level::Warning => Tone::Degraded.label("Warning"),
            Level::NotChecked => Tone::Unknown.label("Not checked"),
        }
    }
}

impl From<ControlState> for StatusLabel {
    fn from(position: ControlState) -> Self {
        let tone = match position.state {
            ControlMode::Normal => Tone::Quiet,
            ControlMode::Degraded => Tone::Degraded,
            ControlMode::Killed => Tone::Failing,
            ControlMode::ForcedClosed
            | ControlMode::ForcedOpen
            | ControlMode::Stopped
            | ControlMode::Shed => Tone::Human,
        };
        tone.label(position.to_string())
    }
}

/// Labels a state that may hold for only some labels or keys.
pub fn state_label(position: ControlState, audience: &Audience) -> StatusLabel {
    StatusLabel {
        words: format!("{position}{}", audience.with_keys_named()),
        ..position.into()
    }
}

/// A switch often has the name of a service. Its label must not read as that service's health.
impl From<&Switch> for StatusLabel {
    fn from(switch: &Switch) -> Self {
        match switch.position {
            ControlState::NORMAL => Tone::Idle.label("NORMAL, not engaged"),
            position => Self {
                words: switch.state(),
                ..position.into()
            },
        }
    }
}

impl From<Fault> for StatusLabel {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::None => Tone::Quiet.label("No fault"),
            Fault::Slow => Tone::Degraded.label("Slow"),
            Fault::Overloaded => Tone::Degraded.label("Overloaded"),
            Fault::Failing => Tone::Failing.label("Failing"),
        }
    }
}

impl From<&Override> for Tone {
    fn from(active: &Override) -> Self {
        if active.overdue {
            Self::Failing
        } else {
            Self::Human
        }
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
