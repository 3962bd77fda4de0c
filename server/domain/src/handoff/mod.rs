//! Writes the report that hands a shift over.

pub mod quiet;
pub mod standing;
pub mod timeline;

use fusebox_api::{Item, Matter, links};

use crate::ids::ServiceId;

/// One about a service, which links to its page.
fn item(id: &ServiceId, matter: Matter, words: String) -> Item {
    let link = links::service(&id.environment, &id.name);
    Item { service: Some(id.name.clone()), ..bare(matter, words, link) }
}

pub fn bare(matter: Matter, words: String, link: String) -> Item {
    let (key, service, at, reason, events, sketch) = Default::default();
    Item { key, matter, service, at, words, reason, events, link, sketch }
}
