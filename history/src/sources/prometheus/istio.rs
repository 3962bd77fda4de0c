//! Reads Istio's standard metrics, which are all that its proxies export by default.
//!
//! A proxy reports its own service's calls with `reporter="source"`, and the requests that its
//! service answered with `reporter="destination"`. A waypoint reports the calls that pass through
//! it.

use std::collections::BTreeMap;

use fusebox_api::BlindSpot;

use super::{
    Exposition, Kind, ObservedDependency, ObservedInbound, Source,
    inbound::{Histogram, Verdict},
    line::Line,
    mesh_names,
    series::Series,
    status::{Direction, is_grpc_failure, is_http_failure},
    sum::Sum,
};

const REQUESTS: &str = "istio_requests_total";
const CONNECTIONS: &str = "istio_tcp_connections_opened_total";
/// The bytes that the client sent. They show that a connection which was opened long ago is still
/// in use.
const BYTES: &str = "istio_tcp_received_bytes_total";
const DURATIONS: Histogram = Histogram {
    name: "istio_request_duration_milliseconds",
    microseconds_per_unit: 1e3,
};

/// What Istio writes for a destination that it cannot name.
const UNKNOWN: &str = "unknown";

/// Envoy's flags for a connection that never reached the dependency. They mean that the attempt
/// failed, that all attempts failed, that there was no healthy host, that a connection limit was
/// reached, or that there was no route or no cluster.
const CONNECT_FAILURES: [&str; 6] = ["UF", "URX", "UH", "UO", "NR", "NC"];

pub(super) fn kind(name: &str) -> Option<Kind> {
    (matches!(name, REQUESTS | CONNECTIONS | BYTES) || DURATIONS.has(name)).then_some(Kind::Counter)
}

/// Returns whether a line can be skipped. The latency of outbound calls is not used, and it makes
/// up much of a proxy's response.
pub(super) fn is_unused(line: &Line<'_>) -> bool {
    DURATIONS.has(line.name) && !line.has_label("reporter", "destination")
}

#[derive(Default)]
struct Calls {
    all: Sum,
    succeeded: Sum,
    failed: Sum,
    /// Connections that never reached the dependency. Each connection counts as a call.
    failed_connections: Sum,
    has_tcp_traffic: bool,
}

impl Calls {
    fn add_requests(&mut self, series: &Series, count: Option<u64>) {
        self.all += count;
        match verdict(series, Direction::Outbound) {
            Some(Verdict::Answered) => self.succeeded += count,
            Some(Verdict::Failed) => self.failed += count,
            Some(Verdict::LeftOut) | None => {}
        }
    }

    fn add_tcp(&mut self, series: &Series, count: Option<u64>) {
        let flags = series.label("response_flags").unwrap_or_default();
        let has_failed = flags
            .split(',')
            .any(|flag| CONNECT_FAILURES.contains(&flag));
        self.has_tcp_traffic |= !has_failed && count > Some(0);
        if series.name() == CONNECTIONS {
            self.all += count;
            self.failed_connections += if has_failed { count } else { Some(0) };
        }
    }
}

/// Reads the calls to each destination, under the name that Istio gives it.
pub fn dependencies(exposition: &Exposition) -> Vec<ObservedDependency> {
    let mut destinations = BTreeMap::<&str, Calls>::new();
    for (series, count) in exposition.counts() {
        let is_read = matches!(series.name(), REQUESTS | CONNECTIONS | BYTES);
        if !is_read || !matches!(series.label("reporter"), Some("source" | "waypoint")) {
            continue;
        }
        let calls = destinations.entry(destination(series)).or_default();
        if series.name() == REQUESTS {
            calls.add_requests(series, count);
        } else {
            calls.add_tcp(series, count);
        }
    }

    let mut dependencies = Vec::new();
    for (name, calls) in destinations {
        let ended = calls.succeeded + calls.failed;
        dependencies.push(ObservedDependency {
            originals: calls.all.get(),
            succeeded: calls.succeeded.part_of(ended),
            failed: (calls.failed + calls.failed_connections)
                .part_of(ended + calls.failed_connections),
            blind_spot: calls.has_tcp_traffic.then_some(BlindSpot::Tcp),
            ..ObservedDependency::unreported(Source::Envoy, name.to_owned())
        });
    }
    dependencies
}

/// Returns the name of a series' destination. A mesh can be configured to drop any label, so
/// several are tried.
fn destination(series: &Series) -> &str {
    [
        "destination_service",
        "destination_service_name",
        "destination_canonical_service",
        "destination_workload",
    ]
    .into_iter()
    .filter_map(|label| series.label(label))
    .find(|name| *name != UNKNOWN)
    .map_or(UNKNOWN, |name| mesh_names::catch_all(name).unwrap_or(name))
}

pub fn inbound(exposition: &Exposition) -> Option<ObservedInbound> {
    let inbound_verdict = |series: &Series| {
        if series.label("reporter") == Some("destination") {
            verdict(series, Direction::Inbound)
        } else {
            None
        }
    };
    let mut inbound = None;
    for (series, count) in exposition
        .counts()
        .filter(|(series, _)| series.name() == REQUESTS)
    {
        let (Some(verdict), Some(count)) = (inbound_verdict(series), count) else {
            continue;
        };
        let inbound = inbound.get_or_insert_with(|| ObservedInbound::empty(Source::Envoy));
        if verdict != Verdict::LeftOut {
            inbound.add(count, verdict == Verdict::Failed);
        }
    }
    let mut inbound = inbound?;
    // Envoy updates histograms a few seconds after counters, so latency is judged by the
    // histogram's own count.
    if let Some(latency) = DURATIONS.read(exposition, Source::Envoy, inbound_verdict) {
        inbound.timed = latency.timed;
        inbound.good_within = latency.good_within;
    }
    Some(inbound)
}

/// Returns `None` if the series does not say how its requests ended.
fn verdict(series: &Series, direction: Direction) -> Option<Verdict> {
    let http_status = series.label("response_code");
    let grpc_code = series.label("grpc_response_status");
    match (http_status, grpc_code) {
        // No answer came before the caller gave up. A dependency that hangs looks like this, but so
        // does a user who closes a page.
        (Some("0"), _) if direction == Direction::Inbound => Some(Verdict::LeftOut),
        (Some("0"), _) => Some(Verdict::Failed),
        (Some(status), _) if is_http_failure(status, direction) => Some(Verdict::Failed),
        (_, Some(code)) if is_grpc_failure(code, direction) => Some(Verdict::Failed),
        (_, Some(_)) => Some(Verdict::Answered),
        // A gRPC call that failed has HTTP status 200 too.
        (Some(_), None) if series.label("request_protocol") == Some("grpc") => None,
        (Some(_), None) => Some(Verdict::Answered),
        (None, None) => None,
    }
}
