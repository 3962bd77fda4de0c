//! Writes the sections of the report that hands a shift over: what is still open, what happened,
//! and what got worse without an alert.

pub mod breakers;
pub mod open_items;
pub mod silent_regressions;
pub mod timeline;

use fusebox_api::{Item, ItemKind, links};

use crate::ids::ServiceId;

/// Builds an item about a service, which links to the service's page.
fn item(id: &ServiceId, matter: ItemKind, words: String) -> Item {
    let link = links::service(&id.environment, &id.name);
    Item {
        service: Some(id.name.clone()),
        ..bare(matter, words, link)
    }
}

/// Builds an item that has only a kind, a text and a link.
pub fn bare(matter: ItemKind, words: String, link: String) -> Item {
    Item {
        key: String::new(),
        matter,
        service: None,
        at: None,
        words,
        reason: None,
        events: Vec::new(),
        link,
        sketch: None,
    }
}
