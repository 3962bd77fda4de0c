//! The one map from state to word, colour and shape.

use fusebox_shared::{
    api::{Fault, InstanceState, Override, ReceiptState, ServiceState, StragglerState},
    lever::{Position, Stance},
};

/// `style/kit.css` gives each its colour and its shape.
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
        match state {
            ServiceState::Overdue => Tone::Failing.saying("Overdue"),
            ServiceState::Killed => Tone::Failing.saying("Killed"),
            ServiceState::Rejecting => Tone::Failing.saying("Rejecting"),
            ServiceState::Degraded => Tone::Degraded.saying("Degraded"),
            ServiceState::Overridden => Tone::Human.saying("Overridden"),
            ServiceState::Emergency => Tone::Human.saying("Emergency file"),
            ServiceState::Stale => Tone::Unknown.saying("Stale"),
            ServiceState::NoAgents => Tone::Unknown.saying("No agents"),
            ServiceState::Behind => Tone::Progress.saying("Behind"),
            ServiceState::Normal => Tone::Quiet.saying("Normal"),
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
