//! Envoy and Istio. Each cluster is one dependency.
//!
//! Envoy has no breaker: what it calls circuit breakers are bulkheads, and the nearest thing is ejecting
//! hosts.
//!
//! # Dots in a cluster's name
//! Envoy puts the name up to its first dot in the label, and the rest leaks into the metric's name:
//! `envoy_cluster_eu_test_upstream_rq_retry{envoy_cluster_name="stock"}`. Breakdowns of a cluster's
//! responses (`external`, `retry`, `canary`, zones) look just the same, and a cluster may well be called
//! `api.internal`. So a leaked part names a cluster only if it also comes with a statistic that breakdowns do
//! not have.

use std::collections::BTreeMap;

use super::{Exposition, Hosts, Kind, ObservedDependency, Range, Source, series::Series, sum::Sum};

/// Istio's connection to its own control plane.
const ISTIO_CONTROL_PLANE: &str = "xds-grpc";

#[derive(Clone, Copy)]
enum Statistic {
    Completed,
    ResponseClass,
    /// Shows only that a cluster exists. It misses refused connections, so taking away the retries does not
    /// give the original calls.
    Sent,
    Retries,
    RetriesSkipped,
    Overflow,
    Active,
    Pending,
    Ejected,
    Members,
}

const STATISTICS: [(&str, Statistic, Kind); 11] = [
    ("_upstream_rq_completed", Statistic::Completed, Kind::Counter),
    ("_upstream_rq_xx", Statistic::ResponseClass, Kind::Counter),
    ("_upstream_rq_total", Statistic::Sent, Kind::Counter),
    ("_upstream_rq_retry", Statistic::Retries, Kind::Counter),
    ("_upstream_rq_retry_overflow", Statistic::RetriesSkipped, Kind::Counter),
    ("_upstream_rq_pending_overflow", Statistic::Overflow, Kind::Counter),
    ("_upstream_rq_active_overflow", Statistic::Overflow, Kind::Counter),
    ("_upstream_rq_active", Statistic::Active, Kind::Gauge),
    ("_upstream_rq_pending_active", Statistic::Pending, Kind::Gauge),
    ("_outlier_detection_ejections_active", Statistic::Ejected, Kind::Gauge),
    ("_membership_total", Statistic::Members, Kind::Gauge),
];

/// The part that leaked, such as `_example_com` or nothing, and the statistic.
fn split(name: &str) -> Option<(&str, Statistic, Kind)> {
    let rest = name.strip_prefix("envoy_cluster").filter(|rest| rest.starts_with('_'))?;
    STATISTICS
        .iter()
        .find_map(|&(suffix, statistic, kind)| Some((rest.strip_suffix(suffix)?, statistic, kind)))
}

pub(super) fn kind(name: &str) -> Option<Kind> {
    split(name).map(|(_, _, kind)| kind)
}

pub fn dependencies(exposition: &Exposition) -> impl ExactSizeIterator<Item = ObservedDependency> {
    let mut clusters = BTreeMap::<String, Cluster>::new();
    for (series, count) in exposition.counts() {
        let Some((leaked, statistic, _)) = split(series.name()) else { continue };
        let label = series.label("envoy_cluster_name").or_else(|| series.label("cluster_name"));
        let Some(label) = label.filter(|&label| label != ISTIO_CONTROL_PLANE) else { continue };

        // Dots, hyphens and underscores all leak as underscores. Dots are the likeliest.
        let cluster = clusters.entry(format!("{label}{}", leaked.replace('_', "."))).or_default();
        let may_be_breakdown = matches!(statistic, Statistic::Completed | Statistic::ResponseClass);
        cluster.exists |= leaked.is_empty() || !may_be_breakdown;
        cluster.add(statistic, series, count);
    }
    clusters.retain(|_, cluster| cluster.exists);
    clusters.into_iter().map(|(name, cluster)| cluster.figures(name))
}

#[derive(Default)]
struct Cluster {
    exists: bool,
    completed: Sum,
    succeeded: Sum,
    failed: Sum,
    retries: Sum,
    retries_skipped: Sum,
    overflow: Sum,
    active: Sum,
    pending: Sum,
    ejected: Sum,
    members: Sum,
}

impl Cluster {
    fn add(&mut self, statistic: Statistic, series: &Series, count: Option<u64>) {
        match statistic {
            Statistic::Completed => self.completed += count,
            Statistic::ResponseClass => match series.label("envoy_response_code_class") {
                Some("5") => self.failed += count,
                Some(_) => self.succeeded += count,
                None => {}
            },
            Statistic::Sent => {}
            Statistic::Retries => self.retries += count,
            Statistic::RetriesSkipped => self.retries_skipped += count,
            Statistic::Overflow => self.overflow += count,
            Statistic::Active => self.active += count,
            Statistic::Pending => self.pending += count,
            Statistic::Ejected => self.ejected += count,
            Statistic::Members => self.members += count,
        }
    }

    fn figures(&self, name: String) -> ObservedDependency {
        let answered = self.succeeded + self.failed;
        ObservedDependency {
            originals: self.completed.get(),
            retries: self.retries.get().map(Range::exactly),
            retries_skipped: self.retries_skipped.get(),
            rejected: self.overflow.get(),
            rejected_by_bulkhead: self.overflow.get(),
            succeeded: self.succeeded.part_of(answered),
            failed: self.failed.part_of(answered),
            hosts: self
                .ejected
                .get()
                .zip(self.members.get())
                .map(|(ejected, total)| Hosts { ejected, total }),
            in_flight: self.active.get(),
            queued: self.pending.get(),
            ..ObservedDependency::unreported(Source::Envoy, name)
        }
    }
}
