//! Instances that differ from their peers, over the last 30 to 60 s.
//!
//! An instance is set against the sum of the others, of which there must be two. It differs if its share of failures
//! is three times theirs and ten points more, or its mean latency three times theirs and 20 ms more.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{Figure, Outlier, slo::ENOUGH};
use fusebox_shared::{
    counters::Counter,
    text::{count, figure, share},
};

use crate::{Cells, Instance, Key, Reading, Subject, figures::answered_and_failed};

const MARK_EVERY: i64 = 30_000;
const MOST_OUTLIERS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Work {
    ended: u64,
    failed: u64,
    timed: u64,
    took_ms: u64,
}

type Mark = (i64, BTreeMap<Key, Work>);

/// Each instance's totals at two earlier times, the older first.
#[derive(Default)]
pub struct Peers(BTreeMap<Instance, [Mark; 2]>);

impl Work {
    fn of(subject: &Subject, cells: &Cells) -> Option<Self> {
        let (well, failed) = match subject {
            Subject::Requests => answered_and_failed(cells),
            Subject::Dependency(_) => (
                cells.get(Counter::Successes)?.saturating_add(cells.or_zero(Counter::BusinessErrors)),
                cells.sum(Counter::FAILURES, Figure::OtherFailures)?,
            ),
            Subject::Presence | Subject::Slo(_) => return None,
        };
        let timed = cells.latency().iter().copied().fold(0, u64::saturating_add);
        Some(Self { ended: well.saturating_add(failed), failed, timed, took_ms: cells.or_zero(Figure::Took) })
    }

    fn joined(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            ended: by(self.ended, other.ended),
            failed: by(self.failed, other.failed),
            timed: by(self.timed, other.timed),
            took_ms: by(self.took_ms, other.took_ms),
        }
    }

    fn against(self, peers: Self, noun: &str) -> Option<String> {
        let stands_out = |own: f64, theirs: f64, margin| own >= 3.0 * theirs && own >= theirs + margin;
        let ratio = |part: u64, whole: u64| (whole >= ENOUGH).then(|| part as f64 / whole as f64);
        if stands_out(ratio(self.failed, self.ended)?, ratio(peers.failed, peers.ended)?, 0.1) {
            let (own, theirs) = (share(self.failed, self.ended), share(peers.failed, peers.ended));
            return Some(format!(
                "{own} of its {} failed, and {theirs} of its peers'",
                count(self.ended, noun)
            ));
        }
        let (own, theirs) = (ratio(self.took_ms, self.timed)?, ratio(peers.took_ms, peers.timed)?);
        stands_out(own, theirs, 20.0).then(|| {
            format!("its {noun}s took {} ms on average, and its peers' {} ms", figure(own), figure(theirs))
        })
    }
}

fn works(reading: &Reading) -> impl Iterator<Item = (&Key, Work)> {
    reading.series.iter().filter_map(|(key, cells)| Some((key, Work::of(&key.0, cells)?)))
}

impl Peers {
    pub fn follow(&mut self, live: &BTreeMap<Instance, Arc<Reading>>) {
        self.0.retain(|instance, _| live.contains_key(instance));
        for (instance, reading) in live {
            let mark = || (reading.at, works(reading).map(|(key, work)| (key.clone(), work)).collect());
            let [older, newer] = self.0.entry(instance.clone()).or_insert_with(|| [mark(), mark()]);
            if reading.at - newer.0 >= MARK_EVERY {
                *older = std::mem::replace(newer, mark());
            }
        }
    }

    pub fn outliers(&self, live: &BTreeMap<Instance, Arc<Reading>>) -> Vec<Outlier> {
        let mut groups = BTreeMap::<&Key, Vec<(&Instance, Work)>>::new();
        for ((instance, reading), [(_, before), _]) in live.iter().zip(self.0.values()) {
            for (key, work) in works(reading) {
                let since = work.joined(before.get(key).copied().unwrap_or_default(), u64::saturating_sub);
                groups.entry(key).or_default().push((instance, since));
            }
        }
        let groups = groups.into_iter().filter(|(_, group)| group.len() >= 3);
        let outliers = groups.flat_map(|((subject, _), group)| {
            let all =
                group.iter().fold(Work::default(), |sum, (_, work)| sum.joined(*work, u64::saturating_add));
            let noun = if subject.dependency().is_some() { "attempt" } else { "request" };
            group.into_iter().filter_map(move |(instance, work)| {
                let why = work.against(all.joined(work, u64::saturating_sub), noun)?;
                let dependency = subject.dependency().map(Into::into);
                Some(Outlier { instance: instance.name.clone(), dependency, why })
            })
        });
        outliers.take(MOST_OUTLIERS).collect()
    }
}
