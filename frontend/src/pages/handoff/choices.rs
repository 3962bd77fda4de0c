//! The choices for a handoff are kept in the browser for their user, so that a link, a reload, a
//! second tab or a refused acceptance does not lose them.

use leptos::prelude::*;

use crate::{
    browser::{address::Address, unsent::UnsentText},
    derived::Derived,
    model::handoff::{Choices, DEFAULT_SHIFT},
};

#[derive(Clone, Copy)]
pub struct KeptChoices {
    unsent: UnsentText,
    pub current: Derived<Choices>,
    /// The length of the next shift. One that the address names comes before a stored one.
    pub shift: Derived<String>,
}

impl KeptChoices {
    pub fn new(key: &str, address: Address) -> Self {
        let unsent = UnsentText::new(&format!("handoff/{key}"));
        let current = Derived::new(move |_| Choices::parse(&unsent.text.read()));
        let shift = Derived::new(move |_| {
            let linked = Some(address.get("shift")).filter(|shift| !shift.is_empty());
            linked
                .or_else(|| current.read().shift.clone())
                .unwrap_or(DEFAULT_SHIFT.into())
        });
        Self {
            unsent,
            current,
            shift,
        }
    }

    /// `follows` is that of the report on the page, which another tab may be ahead of.
    pub fn change(self, follows: Option<u64>, change: impl FnOnce(&mut Choices)) {
        let mut choices = self.current.get_untracked();
        choices.follows = choices.follows.max(follows);
        change(&mut choices);
        self.unsent.set(choices.text());
    }

    pub fn clear(self) {
        self.unsent.set(String::new());
    }

    /// Forgets choices that were made for a handoff that someone has accepted since.
    pub fn clear_if_before(self, follows: Option<u64>) {
        if self.current.read_untracked().follows < follows {
            self.clear();
        }
    }
}
