//! Describes what an override acts on, and the state that it puts that thing in.
//!
//! A *control* is anything that can be overridden: a switch, a dependency's breaker, a dependency's
//! retries, or an inbound priority. Several overrides can be engaged on one control at once, and
//! the strongest wins. States are therefore ordered by strength.

use std::fmt;

use crate::{
    Name, string_enum,
    switch::{Percent, SwitchKind},
    wire,
};

string_enum! {
    /// What an override does.
    pub enum OverrideKind {
        /// Degrades a share of the traffic through a switch.
        Brownout = "brownout",
        /// Stops a feature for all traffic.
        Kill = "kill",
        /// Refuses every call to a dependency.
        ForceOpen = "force_open",
        /// Lets calls through whatever the breaker has measured.
        ForceClosed = "force_closed",
        /// Stops a dependency's retries and hedges.
        StopRetries = "stop_retries",
        /// Refuses inbound requests of one priority and the less important ones.
        Shed = "shed",
    }
}

string_enum! {
    /// The kind of thing that an override acts on.
    #[cfg_attr(feature = "openapi", schema(as = Lever))]
    pub enum ControlKind {
        Switch = "switch",
        Breaker = "breaker",
        Retries = "retries",
        Priority = "priority",
    }
}

string_enum! {
    /// The mode that a control is in. Among the modes that one kind of control can have, a later
    /// one in this list is stronger than an earlier one.
    #[cfg_attr(feature = "openapi", schema(as = Stance))]
    pub enum ControlMode {
        Normal = "normal",
        Degraded = "degraded",
        Killed = "killed",
        ForcedClosed = "forced_closed",
        ForcedOpen = "forced_open",
        Stopped = "stopped",
        Shed = "shed",
    }
}

wire! {
    /// Something that an override can act on. The kind is part of its identity, because a switch
    /// and a dependency may have the same name.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Control {
        pub lever: ControlKind,
        /// The name of the switch, the dependency or the priority.
        pub name: Name,
    }

    /// The state of a control. If several overrides are engaged on it, the strongest state wins:
    /// first by mode, and then by percentage.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    #[cfg_attr(feature = "openapi", schema(as = Position))]
    pub struct ControlState {
        pub state: ControlMode,
        /// The percentage of traffic that the state applies to.
        pub percent: u8,
    }
}

impl From<SwitchKind> for OverrideKind {
    fn from(kind: SwitchKind) -> Self {
        match kind {
            SwitchKind::Brownout => Self::Brownout,
            SwitchKind::Kill => Self::Kill,
        }
    }
}

impl OverrideKind {
    /// Returns the kind of control that this kind of override acts on.
    pub fn control_kind(self) -> ControlKind {
        match self {
            Self::Brownout | Self::Kill => ControlKind::Switch,
            Self::ForceOpen | Self::ForceClosed => ControlKind::Breaker,
            Self::StopRetries => ControlKind::Retries,
            Self::Shed => ControlKind::Priority,
        }
    }

    /// Whether the override removes a safeguard. An agent ends such an override on time even if it
    /// cannot reach the server.
    pub fn is_permissive(self) -> bool {
        self == Self::ForceClosed
    }

    /// Returns the API path that engages this override on `name`, relative to the service's path.
    pub fn route(self, name: &Name) -> String {
        let verb = match self {
            Self::Brownout | Self::Kill => "engage",
            Self::ForceOpen => "open",
            Self::ForceClosed => "close",
            Self::StopRetries => "stop",
            Self::Shed => "shed",
        };
        self.control_kind().on(name).route(verb)
    }
}

impl ControlKind {
    /// Returns the control of this kind that has the given name.
    pub fn on(self, name: &Name) -> Control {
        Control {
            lever: self,
            name: name.clone(),
        }
    }
}

impl Control {
    /// Returns the API path that performs `verb` on this control, relative to the service's path.
    pub fn route(&self, verb: &str) -> String {
        let collection = match self.lever {
            ControlKind::Switch => "switches",
            ControlKind::Breaker => "breakers",
            ControlKind::Retries => "retries",
            ControlKind::Priority => "priorities",
        };
        format!("/{collection}/{}/{verb}", self.name)
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lever {
            ControlKind::Switch => self.name.fmt(f),
            ControlKind::Breaker | ControlKind::Retries => {
                write!(f, "{} {}", self.name, self.lever)
            }
            ControlKind::Priority if self.name.as_str() == "p3" => f.write_str("priority p3"),
            ControlKind::Priority => write!(f, "priorities {} to p3", self.name),
        }
    }
}

impl ControlMode {
    /// Returns the mode as it is written in a sentence, such as "forced open".
    pub fn words(self) -> String {
        self.as_str().replace('_', " ")
    }
}

impl ControlState {
    pub const NORMAL: Self = Self {
        state: ControlMode::Normal,
        percent: 0,
    };
    pub const KILLED: Self = Self {
        state: ControlMode::Killed,
        percent: 100,
    };

    pub fn degraded(percent: Percent) -> Self {
        Self {
            state: ControlMode::Degraded,
            percent: percent.get(),
        }
    }

    /// Returns the state that an override of this kind puts its control in. Only a brownout uses
    /// `percent`.
    pub fn engaged(kind: OverrideKind, percent: Percent) -> Self {
        let state = match kind {
            OverrideKind::Brownout => return Self::degraded(percent),
            OverrideKind::Kill => ControlMode::Killed,
            OverrideKind::ForceOpen => ControlMode::ForcedOpen,
            OverrideKind::ForceClosed => ControlMode::ForcedClosed,
            OverrideKind::StopRetries => ControlMode::Stopped,
            OverrideKind::Shed => ControlMode::Shed,
        };
        Self {
            state,
            percent: 100,
        }
    }
}

impl fmt::Display for ControlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.state {
            ControlMode::Degraded => write!(f, "DEGRADED {}%", self.percent),
            state => f.write_str(&state.words().to_uppercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_more_protective_position_is_the_stronger() {
        let whole = |kind| ControlState::engaged(kind, Percent::ALL);
        let quarter = ControlState::degraded("25%".parse().unwrap());
        assert!(
            [
                ControlState::NORMAL,
                quarter,
                whole(OverrideKind::Brownout),
                ControlState::KILLED
            ]
            .is_sorted()
        );
        assert!(whole(OverrideKind::ForceClosed) < whole(OverrideKind::ForceOpen));
    }
}
