//! Sums up a shift's breaker transitions in one item for each dependency, because a breaker that
//! flaps makes hundreds of them.

use std::collections::BTreeSet;

use fusebox_api::{Event, Item, ItemKind};
use fusebox_shared::{
    Time,
    protocol::BreakerState,
    text::{as_sentence, capitalized, count},
    time::humanize,
};
use fusebox_telemetry::{
    BreakerInterval, MINUTE,
    breaker_timeline::{UNKNOWN_REASON, is_seen_again},
};

use super::{item, timeline::abridged};
use crate::ids::ServiceId;

/// A breaker that opens again within this time is still in the same episode.
const EPISODE_GAP: i64 = 5 * MINUTE;

/// Returns one item for each dependency whose breakers opened, with its episodes.
pub fn items(id: &ServiceId, mut spans: Vec<BreakerInterval>) -> Vec<Item> {
    spans.sort_by(|a, b| {
        (&a.dependency, &a.instance, a.from).cmp(&(&b.dependency, &b.instance, b.from))
    });
    spans.dedup_by(|next, last| {
        let is_same = is_seen_again(last, next);
        if is_same {
            last.until = last.until.max(next.until);
        }
        is_same
    });
    spans.retain(|span| span.state != BreakerState::Closed);
    spans.sort_by(|a, b| (&a.dependency, a.from).cmp(&(&b.dependency, b.from)));
    spans
        .chunk_by(|a, b| a.dependency == b.dependency)
        .map(|spans| of_dependency(id, spans))
        .collect()
}

/// `spans` are those of one dependency, oldest first. There is at least one.
fn of_dependency(id: &ServiceId, spans: &[BreakerInterval]) -> Item {
    let mut reached = i64::MIN;
    let episodes: Vec<_> = spans
        .chunk_by(|last, next| {
            reached = reached.max(last.until);
            next.from - reached < EPISODE_GAP
        })
        .collect();
    let event = |episode: &&[BreakerInterval]| Event {
        at: Time(episode[0].from),
        words: format!("It {}, {}.", opened(episode), duration(episode)),
    };
    let (when, events) = match episodes.len() as u64 {
        1 => (duration(spans), Vec::new()),
        many => (
            format!("in {}", count(many, "separate episode")),
            abridged(episodes.iter().map(event).collect()),
        ),
    };
    let words = format!(
        "The breaker for {} {}, {when}.{}",
        spans[0].dependency,
        opened(spans),
        cause(spans)
    );
    Item {
        at: Some(Time(spans[0].from)),
        events,
        ..item(id, ItemKind::Breaker, words)
    }
}

fn openings(spans: &[BreakerInterval]) -> impl Iterator<Item = &BreakerInterval> {
    spans.iter().filter(|span| span.state == BreakerState::Open)
}

fn opened(spans: &[BreakerInterval]) -> String {
    let times = match openings(spans).count() as u64 {
        0 | 1 => "once".into(),
        many => count(many, "time"),
    };
    let instances: BTreeSet<_> = spans.iter().map(|span| &span.instance).collect();
    let instances = count(instances.len() as u64, "instance");
    format!("opened {times} on {instances}")
}

fn duration(spans: &[BreakerInterval]) -> String {
    let until = spans.iter().map(|span| span.until).max().unwrap_or(0);
    let length = humanize(Time(until).since(Time(spans[0].from)));
    format!("in an episode of {length}")
}

/// Returns a sentence about why the breaker first opened, with a space before it, or else nothing.
fn cause(spans: &[BreakerInterval]) -> String {
    match openings(spans).next().and_then(|span| span.why.as_deref()) {
        None => String::new(),
        Some(UNKNOWN_REASON) => format!(" {}.", capitalized(UNKNOWN_REASON)),
        Some(why) => format!(" It first opened because {}", as_sentence(why)),
    }
}

#[cfg(test)]
mod tests {
    use BreakerState::{Closed, HalfOpen, Open};
    use fusebox_shared::Name;

    use super::*;

    fn only_item(spans: impl IntoIterator<Item = BreakerInterval>) -> Item {
        let id = ServiceId {
            environment: Name::production(),
            name: Name::literal("checkout"),
        };
        let [item] = items(&id, spans.into_iter().collect()).try_into().unwrap();
        item
    }

    #[test]
    fn four_hundred_transitions_are_one_item() {
        let span = |number: i64| BreakerInterval {
            dependency: "db".into(),
            instance: format!("i{}", number / 2 % 4),
            from: number * 1000 + number / 200 * 60 * MINUTE,
            until: number * 1000 + number / 200 * 60 * MINUTE + 1000,
            state: if number % 2 == 0 { Open } else { HalfOpen },
            why: Some("all 20 calls failed".into()),
        };

        let item = only_item((0..400).rev().map(span));

        assert_eq!(
            item.words,
            "The breaker for db opened 200 times on 4 instances, in 2 separate episodes. It first opened because all 20 calls failed."
        );
        assert_eq!(
            item.events[1].words,
            "It opened 100 times on 4 instances, in an episode of 3 min."
        );
    }

    #[test]
    fn a_scraped_breaker_has_opened_again_only_if_it_was_seen_in_another_state() {
        // Each state is seen for a minute, and then nothing is seen for a minute.
        let words = |instance: &str, states: &[BreakerState]| {
            let span = |(number, state): (i64, &BreakerState)| BreakerInterval {
                dependency: "db".into(),
                instance: instance.into(),
                from: 2 * number * MINUTE,
                until: (2 * number + 1) * MINUTE,
                state: *state,
                why: Some(UNKNOWN_REASON.into()),
            };
            only_item((0..).zip(states).map(span)).words
        };

        assert_eq!(
            words("orders:8080", &[Open, Open]),
            "The breaker for db opened once on 1 instance, in an episode of 3 min. Its metrics do not say why."
        );
        assert!(words("orders:8080", &[Open, Closed, Open]).contains("opened 2 times"));
        assert!(words("an-agent", &[Open, Open]).contains("opened 2 times"));
    }
}
