//! Turns one target's counters into their growth since its last scrape.
//!
//! Each series is taken on its own, before any are added up, so that one that restarts does not hide in a
//! sum.
//! - The first scrape is the baseline: nothing grew.
//! - A counter that fell was reset, and its value is its growth.
//! - A series that is new counts from 0. Most exporters create one on its first event, such as the first 5xx.
//! - A series that has gone is forgotten. If the scrape had unreadable lines it may have been one of them, so
//!   it is kept for one more scrape: counting from 0 again would report its whole life as growth.

use std::collections::HashMap;

use super::{Exposition, Kind, kind, series::Series, sum::count};

/// What one target's counters were at its last scrape.
#[derive(Default)]
pub struct Previous {
    /// `None` before the first scrape.
    counters: Option<HashMap<Series, Last>>,
}

struct Last {
    /// `None` while the series has had no value that is a count.
    count: Option<u64>,
    was_missing: bool,
}

impl Previous {
    /// Gives `now` back with each counter replaced by its growth. Gauges are left as they are.
    pub fn advance(&mut self, mut now: Exposition) -> Exposition {
        let start_of_new_series = self.counters.is_some().then_some(0);
        let mut before = self.counters.take().unwrap_or_default();
        let mut after = HashMap::with_capacity(before.len());

        for (series, value) in &mut now.samples {
            if kind(series.name()) != Some(Kind::Counter) {
                continue;
            }
            let (series, last) = match before.remove_entry(series) {
                Some((series, last)) => (series, last.count),
                None => (series.clone(), start_of_new_series),
            };
            let current = count(*value);
            if let Some(current) = current {
                *value = last.map_or(0, |last| current.checked_sub(last).unwrap_or(current)) as f64;
            }
            after.insert(series, Last { count: current.or(last), was_missing: false });
        }

        if now.unreadable_count > 0 {
            let missing = before.into_iter().filter(|(_, last)| !last.was_missing);
            after.extend(missing.map(|(series, last)| (series, Last { was_missing: true, ..last })));
        }
        self.counters = Some(after);
        now
    }
}
