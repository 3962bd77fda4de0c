//! A handoff can be accepted only as it was read. This module tells its reader what has changed in
//! the meantime, so that they need not read it all again.

use std::collections::HashSet;

use fusebox_shared::{Name, text::capitalized};

use crate::{Handoff, Item, ItemKind, Source};

impl Item {
    fn subject(&self) -> &str {
        self.key.split(' ').next().unwrap_or_default()
    }

    /// Returns the item's text, after the name of its service if it has one.
    fn line(&self) -> String {
        match &self.service {
            Some(service) => format!("{service}: {}", self.words),
            None => self.words.clone(),
        }
    }

    /// Says that what this item reported has ended.
    fn ending(&self, is_healthy: &dyn Fn(&Name) -> bool) -> String {
        let Some(service) = &self.service else {
            return "A destination that notices did not reach works again, or was removed.".into();
        };
        let detail = self.subject().rsplit('/').next().unwrap_or_default();
        match (self.matter, detail) {
            (ItemKind::Trouble, _) if is_healthy(service) => format!("{service} has recovered."),
            // A service also leaves the list when its traffic or its reports stop.
            (ItemKind::Trouble, _) => {
                format!("{service} shows no trouble now, but has too little data to be sure.")
            }
            (ItemKind::NoData, _) => format!("The figures of {service} are no longer missing."),
            (ItemKind::Emergency, _) => {
                format!("No agent of {service} obeys an emergency file now.")
            }
            (ItemKind::Rollout, _) => {
                format!("The rollout that was waiting in {service} has moved on or ended.")
            }
            (ItemKind::Target, target) => {
                format!("The scrape target {target} of {service} works again, or was removed.")
            }
            (ItemKind::Agents, "conflict") => format!("The conflict in {service} is resolved."),
            (ItemKind::Agents, "rejecting") => {
                format!("No agent of {service} rejects a policy or an override now.")
            }
            (ItemKind::Agents, "unready") => {
                format!("No agent of {service} runs without its policy now.")
            }
            (ItemKind::Agents, "stale") => format!("No agent of {service} is stale now."),
            (ItemKind::Override, _) => format!("An override in {service} has been released."),
            _ => format!("This has ended. {}", self.line()),
        }
    }
}

impl Handoff {
    /// Describes what has changed since `reader` read the `earlier` report. `is_healthy` says
    /// whether a service's traffic shows that it is well now.
    pub fn changes_since(
        &self,
        earlier: &Self,
        reader: &Source,
        is_healthy: &dyn Fn(&Name) -> bool,
    ) -> Vec<String> {
        if earlier.follows != self.follows {
            return vec![
                "Someone else has accepted the handoff. This is the report of the shift since."
                    .into(),
            ];
        }
        let known_keys: HashSet<_> = earlier.reviewed().map(|item| &item.key).collect();
        let open_subjects: HashSet<_> = self.open_items().map(Item::subject).collect();
        let mut news = Vec::new();
        for item in self.reviewed() {
            if !known_keys.contains(&item.key) {
                news.push(item.line());
            }
        }
        for handed in &earlier.overrides {
            if !open_subjects.contains(handed.item.subject()) {
                let label = capitalized(&handed.label());
                news.push(format!("{label} has been released."));
            }
        }
        for item in &earlier.abnormal {
            if !open_subjects.contains(item.subject()) {
                news.push(item.ending(is_healthy));
            }
        }
        for note in &self.notes {
            if note.source != *reader && !earlier.notes.contains(note) {
                news.push(format!("{} added a note.", note.source.label()));
            }
        }
        for note in &earlier.notes {
            if note.source != *reader && !self.notes.contains(note) {
                news.push(format!("A note by {} was removed.", note.source.label()));
            }
        }
        news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_service_is_said_to_have_recovered_only_if_it_is_known_to_be_healthy() {
        let trouble = Item {
            key: "trouble/recommendations/ grave".into(),
            matter: ItemKind::Trouble,
            service: Some(Name::literal("recommendations")),
            at: None,
            words: "94% of requests failed.".into(),
            reason: None,
            events: Vec::new(),
            link: String::new(),
            sketch: None,
        };

        assert_eq!(trouble.ending(&|_| true), "recommendations has recovered.");
        assert!(!trouble.ending(&|_| false).contains("recovered"));
    }
}
