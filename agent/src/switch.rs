//! The check that a service author writes.

use std::fmt;

use fusebox_shared::switch::{self, Percent, Position, SwitchKind};

use crate::board::Board;

/// A brownout or a kill switch. Checks take no lock and do no I/O.
#[derive(Clone, Copy)]
pub struct Switch<'a> {
    board: &'a Board,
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
    pub(crate) fn new(board: &'a Board, name: &'a str) -> Self {
        Self { board, name }
    }

    /// Whether the feature may run for this call. A partial brownout chooses calls at random.
    #[must_use]
    pub fn allows(self) -> bool {
        self.board.check(self.name, None)
    }

    /// Whether the feature may run for this user, basket or other key. A partial brownout chooses the same keys
    /// on every instance, and lowering its share never degrades a key that was normal.
    #[must_use]
    pub fn allows_for(self, key: impl AsRef<[u8]>) -> bool {
        self.board.check(self.name, Some(key.as_ref()))
    }

    /// Where the switch stands, for a banner or a log line. This is not counted as a check.
    pub fn state(self) -> SwitchState {
        match self.board.position(self.name).state {
            switch::SwitchState::Normal => SwitchState::Normal,
            switch::SwitchState::Degraded => SwitchState::Degraded,
            switch::SwitchState::Killed => SwitchState::Killed,
        }
    }
}

impl SwitchState {
    pub(crate) fn for_all_traffic(self) -> Position {
        match self {
            Self::Normal => Position::NORMAL,
            Self::Degraded => Position::engaged(SwitchKind::Brownout, Percent::ALL),
            Self::Killed => Position::KILLED,
        }
    }
}

impl fmt::Debug for Switch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.name, self.board.position(self.name))
    }
}
