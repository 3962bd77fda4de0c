//! How important an inbound request is, which decides what a service sheds first.

use crate::{Name, words};

words! {
    /// Most important first.
    pub enum Priority {
        P0 = "p0",
        P1 = "p1",
        P2 = "p2",
        P3 = "p3",
    }
}

impl Priority {
    /// As the target of an override.
    pub fn name(self) -> Name {
        Name::literal(self.as_str())
    }
}
