//! Finds the instances that behaved differently from their peers over the last 30 to 60 seconds.
//!
//! Each instance is compared with the sum of the others, of which there must be at least two. It is
//! an outlier if its failure rate is three times theirs and ten percentage points higher, or if its
//! mean latency is three times theirs and 20 ms higher.

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{Figure, Outlier, slo::MIN_SAMPLE_SIZE};
use fusebox_shared::{
    counters::Counter,
    text::{count, figure, share},
};

use crate::{
    CumulativeSample, Instance, Key, MetricValues, Subject, traffic_totals::answered_and_failed,
};

const CHECKPOINT_INTERVAL: i64 = 30_000;
const MAX_OUTLIERS: usize = 20;

#[derive(Clone, Copy, Default)]
struct Totals {
    ended: u64,
    failed: u64,
    timed: u64,
    latency_sum_ms: u64,
}

type Checkpoint = (i64, BTreeMap<Key, Totals>);

/// Remembers each instance's totals at two earlier times, the older first.
#[derive(Default)]
pub struct OutlierDetector(BTreeMap<Instance, [Checkpoint; 2]>);

impl Totals {
    fn of(subject: &Subject, values: &MetricValues) -> Option<Self> {
        let (succeeded, failed) = match subject {
            Subject::Requests => answered_and_failed(values),
            Subject::Dependency(_) => (
                values
                    .get(Counter::Successes)?
                    .saturating_add(values.or_zero(Counter::BusinessErrors)),
                values.sum(Counter::FAILURES, Figure::OtherFailures)?,
            ),
            Subject::Presence | Subject::Slo(_) | Subject::Slice(_) => return None,
        };
        let timed = values
            .latency()
            .iter()
            .copied()
            .fold(0, u64::saturating_add);
        Some(Self {
            ended: succeeded.saturating_add(failed),
            failed,
            timed,
            latency_sum_ms: values.or_zero(Figure::LatencySumMs),
        })
    }

    fn combine(self, other: Self, by: fn(u64, u64) -> u64) -> Self {
        Self {
            ended: by(self.ended, other.ended),
            failed: by(self.failed, other.failed),
            timed: by(self.timed, other.timed),
            latency_sum_ms: by(self.latency_sum_ms, other.latency_sum_ms),
        }
    }

    fn compare_with(self, peers: Self, noun: &str) -> Option<String> {
        let stands_out =
            |own: f64, theirs: f64, margin| own >= 3.0 * theirs && own >= theirs + margin;
        let ratio =
            |part: u64, whole: u64| (whole >= MIN_SAMPLE_SIZE).then(|| part as f64 / whole as f64);
        if stands_out(
            ratio(self.failed, self.ended)?,
            ratio(peers.failed, peers.ended)?,
            0.1,
        ) {
            let (own, theirs) = (
                share(self.failed, self.ended),
                share(peers.failed, peers.ended),
            );
            return Some(format!(
                "{own} of its {} failed, and {theirs} of its peers'",
                count(self.ended, noun)
            ));
        }
        let (own, theirs) = (
            ratio(self.latency_sum_ms, self.timed)?,
            ratio(peers.latency_sum_ms, peers.timed)?,
        );
        stands_out(own, theirs, 20.0).then(|| {
            format!(
                "its {noun}s took {} ms on average, and its peers' {} ms",
                figure(own),
                figure(theirs)
            )
        })
    }
}

fn totals_by_series(reading: &CumulativeSample) -> impl Iterator<Item = (&Key, Totals)> {
    reading
        .series
        .iter()
        .filter_map(|(key, values)| Some((key, Totals::of(&key.0, values)?)))
}

impl OutlierDetector {
    pub fn follow(&mut self, live: &BTreeMap<Instance, Arc<CumulativeSample>>) {
        self.0.retain(|instance, _| live.contains_key(instance));
        for (instance, reading) in live {
            let checkpoint = || {
                (
                    reading.at,
                    totals_by_series(reading)
                        .map(|(key, totals)| (key.clone(), totals))
                        .collect(),
                )
            };
            let [older, newer] = self
                .0
                .entry(instance.clone())
                .or_insert_with(|| [checkpoint(), checkpoint()]);
            if reading.at - newer.0 >= CHECKPOINT_INTERVAL {
                *older = std::mem::replace(newer, checkpoint());
            }
        }
    }

    pub fn outliers(&self, live: &BTreeMap<Instance, Arc<CumulativeSample>>) -> Vec<Outlier> {
        let mut groups = BTreeMap::<&Key, Vec<(&Instance, Totals)>>::new();
        for ((instance, reading), [(_, before), _]) in live.iter().zip(self.0.values()) {
            for (key, totals) in totals_by_series(reading) {
                let since = totals.combine(
                    before.get(key).copied().unwrap_or_default(),
                    u64::saturating_sub,
                );
                groups.entry(key).or_default().push((instance, since));
            }
        }
        let groups = groups.into_iter().filter(|(_, group)| group.len() >= 3);
        let outliers = groups.flat_map(|((subject, _), group)| {
            let all = group.iter().fold(Totals::default(), |sum, (_, totals)| {
                sum.combine(*totals, u64::saturating_add)
            });
            let noun = if subject.dependency().is_some() {
                "attempt"
            } else {
                "request"
            };
            group.into_iter().filter_map(move |(instance, totals)| {
                let why = totals.compare_with(all.combine(totals, u64::saturating_sub), noun)?;
                let dependency = subject.dependency().map(Into::into);
                Some(Outlier {
                    instance: instance.name.clone(),
                    dependency,
                    why,
                })
            })
        });
        outliers.take(MAX_OUTLIERS).collect()
    }
}
