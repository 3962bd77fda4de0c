//! Arranges breaker intervals into a timeline with one row for each dependency and instance.

use std::{cmp::Reverse, collections::BTreeMap};

use fusebox_api::{BreakerSpan, BreakerTimeline};
use fusebox_shared::{Time, protocol::BreakerState};

use crate::BreakerInterval;

const MAX_LANES: usize = 24;
/// The reason that is recorded for a state that a scrape has found.
pub const UNKNOWN_REASON: &str = "its metrics do not say why";

/// Whether `next` is only a new sighting of the state that a breaker was last seen in.
///
/// An agent reports each transition, but a scrape sees only the present state. It begins a new
/// interval after a restart of the server or a gap, although nothing shows that the breaker moved.
pub fn is_seen_again(last: &BreakerInterval, next: &BreakerInterval) -> bool {
    // A target is named by its host and port, and the name of an agent cannot hold a colon.
    let is_scraped = next.instance.contains(':');
    is_scraped
        && (&last.dependency, &last.instance, last.state)
            == (&next.dependency, &next.instance, next.state)
}

/// Returns the rows with the most activity, sorted by name, and the number of rows left out. An
/// instance keeps its row when it restarts.
pub fn lanes(mut spans: Vec<BreakerInterval>) -> (Vec<BreakerTimeline>, u32) {
    spans.sort_by(|a, b| {
        (&a.dependency, &a.instance, a.from).cmp(&(&b.dependency, &b.instance, b.from))
    });
    // Only a change of state has a reason.
    for index in 1..spans.len() {
        if is_seen_again(&spans[index - 1], &spans[index]) {
            spans[index].why = None;
        }
    }
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for BreakerInterval {
        dependency,
        instance,
        from,
        until,
        state,
        why,
    } in spans
    {
        let span = BreakerSpan {
            from: Time(from),
            until: Time(until),
            state,
            why,
        };
        lanes.entry((dependency, instance)).or_default().push(span);
    }
    let lane = |((dependency, instance), spans)| BreakerTimeline {
        dependency,
        instance,
        spans,
    };
    let mut lanes: Vec<_> = lanes.into_iter().map(lane).collect();
    lanes.sort_by_cached_key(|lane| {
        Reverse(
            lane.spans
                .iter()
                .filter(|span| span.state != BreakerState::Closed)
                .count(),
        )
    });
    let left_out = lanes.drain(MAX_LANES.min(lanes.len())..).count() as u32;
    lanes.sort_by(|a, b| (&a.dependency, &a.instance).cmp(&(&b.dependency, &b.instance)));
    (lanes, left_out)
}
