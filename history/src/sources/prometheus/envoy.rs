//! Reads Envoy's statistics for each of its clusters.
//!
//! Envoy has no breaker: what it calls circuit breakers are bulkheads, and the nearest thing to a
//! breaker is its ejection of hosts.
//!
//! # Tags
//! Which parts of a statistic's name become labels depends on the tag rules. A 503 is
//! `upstream_rq_xx{envoy_response_code_class="5"}` by default,
//! `upstream_rq{response_code_class="5xx"}` under Istio's rules, and `upstream_rq_5xx` with none.
//!
//! # Dots in a cluster's name
//! By default Envoy puts the name up to its first dot in the label, and the rest leaks into the
//! metric's name: `envoy_cluster_eu_test_upstream_rq_retry{envoy_cluster_name="stock"}`. Breakdowns
//! of a cluster's responses (`external`, `retry`, `canary`, zones) look just the same, and a
//! cluster may well be called `api.internal`. So a name is taken for a breakdown if it extends
//! another, and has no statistic that breakdowns lack.

use std::{
    collections::{BTreeMap, HashMap},
    iter,
};

use fusebox_api::BlindSpot;

use super::{
    Exposition, Hosts, Kind, ObservedDependency, ObservedInbound, Range, Source,
    connections::{ConnectionStatistic, Connections},
    mesh_names::without_punctuation,
    outcomes::{Ended, HostCounts, Outcomes},
    series::Series,
    status::Direction,
    sum::Sum,
};

#[derive(Clone, Copy)]
enum Statistic {
    Completed,
    Responses,
    /// The attempts that reached a host, whether or not it answered. Refused connections are not
    /// included.
    Sent,
    Retries,
    RetriesSkipped,
    Overflow,
    Active,
    Pending,
    Ejected,
    Members,
    Connection(ConnectionStatistic),
}

const STATISTICS: &[(&str, Statistic, Kind)] = &[
    (
        "_upstream_rq_completed",
        Statistic::Completed,
        Kind::Counter,
    ),
    ("_upstream_rq", Statistic::Responses, Kind::Counter),
    ("_upstream_rq_xx", Statistic::Responses, Kind::Counter),
    ("_upstream_rq_total", Statistic::Sent, Kind::Counter),
    ("_upstream_rq_retry", Statistic::Retries, Kind::Counter),
    (
        "_upstream_rq_retry_overflow",
        Statistic::RetriesSkipped,
        Kind::Counter,
    ),
    (
        "_upstream_rq_pending_overflow",
        Statistic::Overflow,
        Kind::Counter,
    ),
    (
        "_upstream_rq_active_overflow",
        Statistic::Overflow,
        Kind::Counter,
    ),
    ("_upstream_rq_active", Statistic::Active, Kind::Gauge),
    (
        "_upstream_rq_pending_active",
        Statistic::Pending,
        Kind::Gauge,
    ),
    (
        "_outlier_detection_ejections_active",
        Statistic::Ejected,
        Kind::Gauge,
    ),
    ("_membership_total", Statistic::Members, Kind::Gauge),
    (
        "_upstream_cx_total",
        Statistic::Connection(ConnectionStatistic::Attempted),
        Kind::Counter,
    ),
    (
        "_upstream_cx_connect_fail",
        Statistic::Connection(ConnectionStatistic::Failed),
        Kind::Counter,
    ),
    (
        "_upstream_cx_none_healthy",
        Statistic::Connection(ConnectionStatistic::NoHost),
        Kind::Counter,
    ),
    (
        "_upstream_cx_overflow",
        Statistic::Connection(ConnectionStatistic::Overflow),
        Kind::Counter,
    ),
    (
        "_upstream_cx_connect_attempts_exceeded",
        Statistic::Connection(ConnectionStatistic::GivenUp),
        Kind::Counter,
    ),
    (
        "_upstream_cx_tx_bytes_total",
        Statistic::Connection(ConnectionStatistic::BytesSent),
        Kind::Counter,
    ),
    // These three counters are read as gauges, because their totals are wanted and not their
    // deltas.
    (
        "_upstream_cx_http1_total",
        Statistic::Connection(ConnectionStatistic::Http1),
        Kind::Gauge,
    ),
    (
        "_upstream_cx_http2_total",
        Statistic::Connection(ConnectionStatistic::Multiplexed),
        Kind::Gauge,
    ),
    (
        "_upstream_cx_http3_total",
        Statistic::Connection(ConnectionStatistic::Multiplexed),
        Kind::Gauge,
    ),
];

/// The counters that `per_endpoint_stats` adds for each host. Their label has the cluster's whole
/// name, under any tag rules.
const HOST_SUCCESSES: &str = "envoy_cluster_endpoint_rq_success";
const HOST_ERRORS: &str = "envoy_cluster_endpoint_rq_error";

const STATUS_LABELS: [&str; 4] = [
    "envoy_response_code",
    "response_code",
    "envoy_response_code_class",
    "response_code_class",
];

fn without_prefix(name: &str) -> Option<&str> {
    name.strip_prefix("envoy_cluster")
        .filter(|rest| rest.starts_with('_'))
}

/// Splits a metric's name into the leaked part of the cluster's name and the statistic. The leaked
/// part may be empty, or look like `_example_com`.
fn split(name: &str) -> Option<(&str, Statistic, Kind)> {
    let rest = without_prefix(name)?;
    if let Some((leaked, _)) = split_status(rest) {
        return Some((leaked, Statistic::Responses, Kind::Counter));
    }
    STATISTICS
        .iter()
        .find_map(|&(suffix, statistic, kind)| Some((rest.strip_suffix(suffix)?, statistic, kind)))
}

/// Splits a name that ends in a status or a class, such as `_upstream_rq_503` or
/// `_upstream_rq_5xx`.
fn split_status(name: &str) -> Option<(&str, &str)> {
    let (before, status) = name.rsplit_once("_upstream_rq_")?;
    let is_status = matches!(
        status.as_bytes(),
        [b'1'..=b'5', b'x', b'x'] | [b'1'..=b'5', b'0'..=b'9', b'0'..=b'9']
    );
    is_status.then_some((before, status))
}

/// Returns the code, `success`, `failure` or `total` that ends the name of a gRPC counter. The
/// service and the method may come between `grpc` and that ending.
fn grpc_ending(name: &str) -> Option<&str> {
    let (_, ending) = without_prefix(name)
        .filter(|rest| rest.contains("_grpc_"))?
        .rsplit_once('_')?;
    (matches!(ending, "success" | "failure" | "total") || ending.parse::<u8>().is_ok())
        .then_some(ending)
}

pub(super) fn kind(name: &str) -> Option<Kind> {
    if let Some((_, _, kind)) = split(name) {
        return Some(kind);
    }
    (grpc_ending(name).is_some() || matches!(name, HOST_SUCCESSES | HOST_ERRORS))
        .then_some(Kind::Counter)
}

/// Returns the label that names the cluster. It is empty if the whole name has leaked.
fn label(series: &Series) -> &str {
    // Under Consul, Envoy's own label may hold no more than a subset's name, such as `v2`.
    series
        .first_label(&[
            "consul_destination_service",
            "envoy_cluster_name",
            "cluster_name",
        ])
        .unwrap_or_default()
}

/// Lists the part of `name` before each underscore, longest first.
fn prefixes(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices('_')
        .map(move |(index, _)| &name[..index])
}

pub fn clusters(exposition: &Exposition) -> Vec<Cluster> {
    // The key is the cluster's label and the leaked part of its name.
    let mut found = BTreeMap::<(&str, &str), Cluster>::new();
    let mut grpc_counters = Vec::new();
    let mut host_counts = HashMap::<String, HostCounts>::new();
    for (series, count) in exposition.counts() {
        if let Some((leaked, statistic, _)) = split(series.name()) {
            found
                .entry((label(series), leaked))
                .or_default()
                .add(statistic, series, count);
        } else if let Some(ending) = grpc_ending(series.name()) {
            grpc_counters.push((series, ending, count));
        } else if matches!(series.name(), HOST_SUCCESSES | HOST_ERRORS) {
            let name = without_punctuation(label(series).trim_end_matches(';'));
            let counts = host_counts.entry(name).or_default();
            if series.name() == HOST_ERRORS {
                counts.errors += count;
            } else {
                counts.successes += count;
            }
        }
    }
    for (series, ending, count) in grpc_counters {
        // A cluster's own name may hold `grpc`, so the longest known name that fits is the
        // cluster's.
        let name = without_prefix(series.name()).unwrap_or_default();
        let leaked = prefixes(name)
            .find(|leaked| found.contains_key(&(label(series), *leaked)))
            .unwrap_or("");
        if name[leaked.len()..].starts_with("_grpc_") {
            found
                .entry((label(series), leaked))
                .or_default()
                .outcomes
                .add_grpc(ending, count);
        }
    }

    let is_breakdown = |(label, leaked): (&str, &str), cluster: &Cluster| {
        !cluster.has_own_statistic
            && prefixes(leaked).any(|shorter| found.contains_key(&(label, shorter)))
    };
    let breakdowns: Vec<bool> = found
        .iter()
        .map(|(key, cluster)| is_breakdown(*key, cluster))
        .collect();
    let mut clusters = Vec::new();
    for (((label, leaked), mut cluster), is_breakdown) in iter::zip(found, breakdowns) {
        // Dots, hyphens and underscores all leak as underscores, so this guesses dots, which are
        // the likeliest. Istio ends names with `;`.
        cluster.name = format!("{label}{}", leaked.replace('_', "."))
            .trim_matches(['.', ';'])
            .to_owned();
        cluster.has_leaked = !leaked.is_empty();
        if !is_breakdown && !cluster.name.is_empty() {
            if cluster.connections.can_carry_grpc() {
                cluster.outcomes.by_host = host_counts
                    .remove(&without_punctuation(&cluster.name))
                    .unwrap_or_default();
            }
            clusters.push(cluster);
        }
    }
    clusters
}

#[derive(Default)]
pub struct Cluster {
    pub name: String,
    /// Whether the punctuation in the name is partly a guess.
    pub has_leaked: bool,
    /// Whether its label is the one that Istio's tag rules give.
    pub is_istios: bool,
    /// Whether it has a statistic that breakdowns do not have.
    has_own_statistic: bool,
    completed: Sum,
    outcomes: Outcomes,
    sent: Sum,
    retries: Sum,
    retries_skipped: Sum,
    overflow: Sum,
    active: Sum,
    pending: Sum,
    ejected: Sum,
    members: Sum,
    connections: Connections,
}

impl Cluster {
    fn add(&mut self, statistic: Statistic, series: &Series, count: Option<u64>) {
        self.is_istios |= series.label("cluster_name").is_some();
        self.has_own_statistic |= !matches!(statistic, Statistic::Completed | Statistic::Responses);
        match statistic {
            Statistic::Completed => self.completed += count,
            Statistic::Responses => {
                let in_name = split_status(series.name()).map(|(_, status)| status);
                if let Some(status) = in_name.or_else(|| series.first_label(&STATUS_LABELS)) {
                    self.outcomes.add_http(status, count);
                }
            }
            Statistic::Sent => self.sent += count,
            Statistic::Retries => self.retries += count,
            Statistic::RetriesSkipped => self.retries_skipped += count,
            Statistic::Overflow => self.overflow += count,
            Statistic::Active => self.active += count,
            Statistic::Pending => self.pending += count,
            Statistic::Ejected => self.ejected += count,
            Statistic::Members => self.members += count,
            Statistic::Connection(statistic) => self.connections.add(statistic, count),
        }
    }

    /// Counts the original calls, normally by their responses. But if a dependency hangs until its
    /// callers give up, there are no responses, and only the requests that were sent show that it
    /// is being called.
    fn originals(&self) -> Option<u64> {
        let responses = self.completed.or(self.outcomes.total());
        let first_attempts_ended = self
            .sent
            .or_zero()
            .saturating_sub((self.retries + self.active).or_zero());
        let is_comparable = self.retries != Sum::Absent && self.active != Sum::Absent;
        match responses {
            Sum::Absent => Some(first_attempts_ended).filter(|calls| *calls > 0),
            Sum::Exactly(responses) if is_comparable => Some(responses.max(first_attempts_ended)),
            _ => responses.get(),
        }
    }

    /// Returns whether a response with status 200 may be a gRPC error that no counter shows.
    /// Without those counters, the statistics of a gRPC server that fails every call are the same
    /// as those of a healthy HTTP/2 server.
    fn hides_grpc_errors(&self) -> bool {
        self.connections.can_carry_grpc() && !self.outcomes.show_grpc_errors()
    }

    fn grpc_blind_spot(&self, ended: Ended) -> Option<BlindSpot> {
        (self.hides_grpc_errors() && ended.succeeded > 0).then_some(BlindSpot::Grpc)
    }

    /// Adds the requests of a cluster that leads to the service itself.
    pub fn add_to_inbound(&self, inbound: &mut Option<ObservedInbound>) {
        let Some(ended) = self.outcomes.ended(self.completed, Direction::Inbound) else {
            return;
        };
        let inbound = inbound.get_or_insert_with(|| ObservedInbound::empty(Source::Envoy));
        inbound.add(ended.succeeded, false);
        inbound.add(ended.failed, true);
        inbound.blind_spot = inbound.blind_spot.or(self.grpc_blind_spot(ended));
    }

    /// Returns the figures of a cluster that leads to a dependency.
    pub fn figures(&self) -> ObservedDependency {
        let ended = self.outcomes.ended(self.completed, Direction::Outbound);
        // One cluster can carry both HTTP and TCP, as Istio's `PassthroughCluster` does.
        let tcp_failures = self.connections.given_up.or_zero();
        let mut figures = ObservedDependency {
            originals: self
                .originals()
                .map(|calls| calls.saturating_add(tcp_failures)),
            retries: self.retries.get().map(Range::exactly),
            retries_skipped: self.retries_skipped.get(),
            rejected: self.overflow.get(),
            rejected_by_bulkhead: self.overflow.get(),
            succeeded: ended
                .filter(|_| !self.hides_grpc_errors())
                .map(|ended| ended.succeeded),
            failed: ended.map(|ended| ended.failed.saturating_add(tcp_failures)),
            blind_spot: ended.and_then(|ended| self.grpc_blind_spot(ended)),
            hosts: self
                .ejected
                .get()
                .zip(self.members.get())
                .map(|(ejected, total)| Hosts { ejected, total }),
            in_flight: self.active.get(),
            queued: self.pending.get(),
            ..ObservedDependency::unreported(Source::Envoy, self.name.clone())
        };
        // Envoy exports a count of responses even for a cluster that never speaks HTTP.
        if matches!(
            self.completed.or(self.outcomes.total()),
            Sum::Absent | Sum::ZERO
        ) {
            self.connections.fill_in_tcp(&mut figures);
        }
        figures
    }
}
