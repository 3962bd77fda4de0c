//! Ranks inbound requests by importance, so that an overloaded service sheds the least important
//! ones first.

use crate::{Name, string_enum};

string_enum! {
    /// The priority of an inbound request. `p0` is the most important, and `p3` is shed first.
    pub enum Priority {
        P0 = "p0",
        P1 = "p1",
        P2 = "p2",
        P3 = "p3",
    }
}

impl Priority {
    /// Returns the name that an override uses to target this priority.
    pub fn name(self) -> Name {
        Name::literal(self.as_str())
    }
}
