//! Breakers' spans, as the lanes of a timeline.

use std::{cmp::Reverse, collections::BTreeMap};

use fusebox_api::{BreakerLane, BreakerSpan};
use fusebox_shared::{Time, protocol::BreakerState};

use crate::Span;

const MOST_LANES: usize = 24;

/// The lanes in which most happened, by name, and how many were left out. An instance keeps its lane if it restarts.
pub fn lanes(mut spans: Vec<Span>) -> (Vec<BreakerLane>, u32) {
    spans.sort_by_key(|span| span.from);
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for Span { dependency, instance, from, until, state, why } in spans {
        let span = BreakerSpan { from: Time(from), until: Time(until), state, why };
        lanes.entry((dependency, instance)).or_default().push(span);
    }
    let lane = |((dependency, instance), spans)| BreakerLane { dependency, instance, spans };
    let mut lanes: Vec<_> = lanes.into_iter().map(lane).collect();
    lanes.sort_by_cached_key(|it| {
        Reverse(it.spans.iter().filter(|it| it.state != BreakerState::Closed).count())
    });
    let left_out = lanes.drain(MOST_LANES.min(lanes.len())..).count() as u32;
    lanes.sort_by(|a, b| (&a.dependency, &a.instance).cmp(&(&b.dependency, &b.instance)));
    (lanes, left_out)
}
