//! What overrides act on, and where they put it.

use std::fmt;

use crate::{
    Name,
    switch::{Percent, SwitchKind},
    wire, words,
};

words! {
    pub enum OverrideKind {
        Brownout = "brownout",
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

words! {
    pub enum Lever {
        Switch = "switch",
        Breaker = "breaker",
        Retries = "retries",
        Priority = "priority",
    }
}

words! {
    /// Of those that one lever can take, the later is the stronger.
    pub enum Stance {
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
    /// What an override acts on. A switch and a dependency may share a name.
    #[derive(Eq, PartialOrd, Ord)]
    pub struct Control {
        pub lever: Lever,
        /// The switch, the dependency or the priority.
        pub name: Name,
    }

    /// Where a control stands. Of two positions the greater is the stronger.
    #[derive(Copy, Eq, PartialOrd, Ord)]
    pub struct Position {
        pub state: Stance,
        /// The share of traffic that it applies to.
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
    pub fn lever(self) -> Lever {
        match self {
            Self::Brownout | Self::Kill => Lever::Switch,
            Self::ForceOpen | Self::ForceClosed => Lever::Breaker,
            Self::StopRetries => Lever::Retries,
            Self::Shed => Lever::Priority,
        }
    }

    /// Whether it removes a safeguard. Such an override ends on time, whoever can reach whom.
    pub fn is_permissive(self) -> bool {
        self == Self::ForceClosed
    }

    /// The route that engages it, under its service.
    pub fn route(self, name: &Name) -> String {
        let verb = match self {
            Self::Brownout | Self::Kill => "engage",
            Self::ForceOpen => "open",
            Self::ForceClosed => "close",
            Self::StopRetries => "stop",
            Self::Shed => "shed",
        };
        self.lever().on(name).route(verb)
    }
}

impl Lever {
    pub fn on(self, name: &Name) -> Control {
        Control { lever: self, name: name.clone() }
    }
}

impl Control {
    /// The route that does `verb` to it, under its service.
    pub fn route(&self, verb: &str) -> String {
        let all = match self.lever {
            Lever::Switch => "switches",
            Lever::Breaker => "breakers",
            Lever::Retries => "retries",
            Lever::Priority => "priorities",
        };
        format!("/{all}/{}/{verb}", self.name)
    }
}

impl fmt::Display for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lever {
            Lever::Switch => self.name.fmt(f),
            Lever::Breaker | Lever::Retries => write!(f, "{} {}", self.name, self.lever),
            Lever::Priority if self.name.as_str() == "p3" => f.write_str("priority p3"),
            Lever::Priority => write!(f, "priorities {} to p3", self.name),
        }
    }
}

impl Stance {
    /// "forced open".
    pub fn words(self) -> String {
        self.as_str().replace('_', " ")
    }
}

impl Position {
    pub const NORMAL: Self = Self { state: Stance::Normal, percent: 0 };
    pub const KILLED: Self = Self { state: Stance::Killed, percent: 100 };

    pub fn degraded(percent: Percent) -> Self {
        Self { state: Stance::Degraded, percent: percent.get() }
    }

    pub fn engaged(kind: OverrideKind, percent: Percent) -> Self {
        let state = match kind {
            OverrideKind::Brownout => return Self::degraded(percent),
            OverrideKind::Kill => Stance::Killed,
            OverrideKind::ForceOpen => Stance::ForcedOpen,
            OverrideKind::ForceClosed => Stance::ForcedClosed,
            OverrideKind::StopRetries => Stance::Stopped,
            OverrideKind::Shed => Stance::Shed,
        };
        Self { state, percent: 100 }
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.state {
            Stance::Degraded => write!(f, "DEGRADED {}%", self.percent),
            state => f.write_str(&state.words().to_uppercase()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_more_protective_position_is_the_stronger() {
        let whole = |kind| Position::engaged(kind, Percent::ALL);
        let quarter = Position::degraded("25%".parse().unwrap());
        assert!([Position::NORMAL, quarter, whole(OverrideKind::Brownout), Position::KILLED].is_sorted());
        assert!(whole(OverrideKind::ForceClosed) < whole(OverrideKind::ForceOpen));
    }
}
