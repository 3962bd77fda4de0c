//! Arranges breaker intervals into a timeline with one row for each dependency and instance.

use std::{cmp::Reverse, collections::BTreeMap};

use fusebox_api::{BreakerSpan, BreakerTimeline};
use fusebox_shared::{Time, protocol::BreakerState};

use crate::BreakerInterval;

const MAX_LANES: usize = 24;

/// Returns the rows with the most activity, sorted by name, and the number of rows left out. An
/// instance keeps its row when it restarts.
pub fn lanes(mut spans: Vec<BreakerInterval>) -> (Vec<BreakerTimeline>, u32) {
    spans.sort_by_key(|span| span.from);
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
