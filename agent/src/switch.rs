//! A service asks a switch whether a feature may run. This is the public face of the engine's table
//! of switches.

use std::fmt;

use fusebox_engine::SwitchTable;
use fusebox_shared::{
    control::{ControlMode, ControlState},
    switch::Percent,
};

use crate::scope;

/// A brownout or a kill switch. Checks take no lock and do no I/O.
#[derive(Clone, Copy)]
pub struct Switch<'a> {
    table: &'a SwitchTable,
    name: &'a str,
}

/// Where a switch stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SwitchState {
    /// The feature runs for all traffic.
    Normal,
    /// A brownout leaves the feature out for some or all traffic.
    Degraded,
    /// A kill switch stops the feature.
    Killed,
}

impl<'a> Switch<'a> {
    #[inline]
    pub(crate) fn new(table: &'a SwitchTable, name: &'a str) -> Self {
        Self { table, name }
    }

    /// Returns whether the feature may run for this call. A partial brownout chooses calls at
    /// random.
    #[must_use]
    #[inline]
    pub fn allows(self) -> bool {
        self.check(None)
    }

    /// Returns whether the feature may run for this user, basket or other key. A partial brownout
    /// chooses the same keys on every instance, and lowering its share never degrades a key that
    /// was normal. An override can also name the keys that it degrades.
    #[must_use]
    pub fn allows_for(self, key: impl AsRef<[u8]>) -> bool {
        self.check(Some(key.as_ref()))
    }

    #[inline]
    fn check(self, key: Option<&[u8]>) -> bool {
        let allowed = self.table.check(self.name, key, fastrand::f64);
        if !allowed {
            scope::mark_degraded();
        }
        allowed
    }

    /// Returns the share of traffic, from 0 to 100, for which the feature may not run. This is not
    /// counted as a check.
    pub fn percent(self) -> u8 {
        self.table.position(self.name).percent
    }

    /// Returns whether the policy, an override, the emergency file or a default in code names this
    /// switch.
    pub fn is_known(self) -> bool {
        self.table.known().contains_key(self.name)
    }

    /// Returns where the switch stands, for a banner or a log line. This is not counted as a check.
    pub fn state(self) -> SwitchState {
        SwitchState::of(self.table.position(self.name))
    }

    /// Returns the state that an override gives to this key by name, if one does. This is not
    /// counted as a check.
    pub fn state_of_key(self, key: impl AsRef<[u8]>) -> Option<SwitchState> {
        let position = self.table.position_of_key(self.name, key.as_ref());
        position.map(SwitchState::of)
    }
}

impl SwitchState {
    fn of(position: ControlState) -> Self {
        match position.state {
            ControlMode::Degraded => Self::Degraded,
            ControlMode::Killed => Self::Killed,
            _ => Self::Normal,
        }
    }

    pub(crate) fn for_all_traffic(self) -> ControlState {
        match self {
            Self::Normal => ControlState::NORMAL,
            Self::Degraded => ControlState::degraded(Percent::ALL),
            Self::Killed => ControlState::KILLED,
        }
    }
}

impl fmt::Debug for Switch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.table.position(self.name))
    }
}
