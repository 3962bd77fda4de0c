//! `/metrics`: the fleet's figures, for Prometheus. Counters begin with the server, and only memory is read.

use std::{collections::BTreeMap, fmt, sync::Arc};

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use fusebox_api::{AlertState, Figure, Override, SloStatus, TargetState};
use fusebox_domain::{Error, Result};
use fusebox_host::logging;
use fusebox_shared::{counters::Counter, histogram::BOUNDS, protocol::BreakerState};
use fusebox_store::replicas::VERSION;
use fusebox_telemetry::{Cells, Subject};
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, NoLabelSet, prometheus_text},
    metrics::MetricType,
    registry::Registry,
};

use crate::{access::Caller, app::App, registry::Live};

/// In microseconds. Each is a bound of our own buckets.
const EXPORTED_BOUNDS: [u64; 11] =
    [1000, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 2_500_000, 10_000_000];

type Labels = Vec<(&'static str, String)>;
/// Without its prefix, and with its help text.
type Metric = (&'static str, &'static str);

const STATE: Metric = ("service_state", "1 for the worst thing known about the service");
const AGENTS: Metric = ("agents", "Agents, by state");
const OVERRIDES: Metric = ("overrides", "Overrides in force, by kind and by switch, dependency or priority");
const REQUESTS: Metric = ("requests", "Inbound requests, by how they were served");
const REQUEST_TIME: Metric = ("request_duration_seconds", "Latency of inbound requests");
const EVENTS: Metric =
    ("dependency_events", "Calls to a dependency and what became of them, by the counter's name");
const ATTEMPT_TIME: Metric = ("attempt_duration_seconds", "Latency of attempts at a dependency");
const BREAKERS: Metric = ("breakers", "Instances, by the state of their breaker");
const SLO_REQUESTS: Metric = ("slo_requests", "Requests, as the SLO judges them");
const BURN: Metric = ("slo_burn_rate", "Burn rate over a window, absent with no requests");
const BUDGET: Metric = ("slo_budget_left_ratio", "The share of the error budget that is left");
const ALERT: Metric = ("slo_alert_firing", "Whether an alert pair fires, absent with no data or too little");
const TARGET: Metric = ("target_up", "Whether a target's last scrape gave figures");
const REFUSED: Metric = ("reports_refused", "Reports that were impossible, malformed or too large");
const DROPPED: Metric = ("names_dropped", "Names past the limit, each time that they were reported");
const REPLICAS: Metric = ("replicas", "Servers on this database, when this one last reached it");
const LEADS: Metric = ("leader", "Whether this server does what must happen once");
const STORE: Metric = ("store_available", "Whether this server can save changes");
const READY: Metric = ("ready", "Whether this server's /readyz passes");
const JOB_FAILURES: Metric = ("job_failures", "Times that a background job has panicked or been found stuck");
const LOG_DROPPED: Metric = ("log_lines_dropped", "Log lines that standard error did not take");
const OWN_VERSION: Metric = ("replica_version", "The version of stored data that this server can read");
const CLUSTER_VERSION: Metric = ("cluster_version", "The lowest version among the live replicas");
const IN_USE: Metric = ("capacity_in_use", "Places taken on this server, by kind of work; for reports, KiB");
const SHED: Metric = ("capacity_refused", "Requests for which this server had no room, by kind of work");

#[derive(Debug)]
enum Value {
    Counter(u64),
    Gauge(f64),
    Histogram(Cells),
}

#[derive(Debug, Default)]
struct Fleet(BTreeMap<Metric, Vec<(Labels, Value)>>);

/// The fleet's figures, in Prometheus's text format.
#[utoipa::path(get, path = "/metrics", responses((status = 200, content_type = "text/plain", body = String)))]
pub async fn get_metrics(State(app): State<Arc<App>>, caller: Caller) -> Result<impl IntoResponse> {
    let text = tokio::task::spawn_blocking(move || {
        let (mut fleet, mut registry, mut text) =
            (Fleet::default(), Registry::with_prefix("fusebox"), String::new());
        for live in app.registry.all() {
            if live.is_listed() && caller.reaches(Some(&live.id.environment)) {
                fleet.service(&live);
            }
        }
        fleet.server(&app);
        registry.register_collector(Box::new(fleet));
        prometheus_text::encode(&mut text, &registry).map(|()| text)
    });
    let text = text.await.map_err(Error::internal)?.map_err(Error::internal)?;
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn with(labels: &Labels, more: &[(&'static str, &str)]) -> Labels {
    labels.iter().cloned().chain(more.iter().map(|(name, value)| (*name, (*value).into()))).collect()
}

impl Fleet {
    fn put(&mut self, metric: Metric, labels: Labels, value: Value) {
        self.0.entry(metric).or_default().push((labels, value));
    }

    fn gauge(&mut self, metric: Metric, labels: Labels, value: impl Into<f64>) {
        self.put(metric, labels, Value::Gauge(value.into()));
    }

    fn service(&mut self, live: &Live) {
        let own =
            &vec![("environment", live.id.environment.to_string()), ("service", live.id.name.to_string())];
        let (summary, edges, losses) = live.view(|view| (view.summary(), view.edges(), view.watch.losses()));
        self.gauge(STATE, with(own, &[("state", summary.state.as_str())]), 1);
        let agents = summary.agents;
        let states = ["current", "behind", "stale", "rejecting"];
        for (state, number) in
            states.into_iter().zip([agents.current, agents.behind, agents.stale, agents.rejecting])
        {
            self.gauge(AGENTS, with(own, &[("state", state)]), number);
        }
        self.overrides(own, &live.current().overrides);
        self.put(REFUSED, own.clone(), Value::Counter(losses.refused_reports));
        self.put(DROPPED, own.clone(), Value::Counter(losses.dropped_names));
        for edge in edges.iter().filter(|edge| !edge.breakers.is_empty()) {
            for state in BreakerState::ALL {
                let labels = with(own, &[("dependency", &edge.dependency), ("state", state.as_str())]);
                self.gauge(BREAKERS, labels, edge.breakers.get(state).copied().unwrap_or(0));
            }
        }
        // Two targets can share a host and port.
        let mut targets = BTreeMap::new();
        for target in live.watch.targets().into_iter().filter(|it| it.state != TargetState::Waiting) {
            *targets.entry(target.instance).or_insert(true) &= target.state == TargetState::Up;
        }
        targets
            .into_iter()
            .for_each(|(target, up)| self.gauge(TARGET, with(own, &[("target", &target)]), up));
        live.watch.assessment().slos.iter().for_each(|slo| self.slo(own, slo));
        for ((subject, reporter), cells) in live.watch.totals() {
            self.totals(&with(own, &[("reported_by", reporter.as_str())]), subject, cells);
        }
    }

    fn server(&mut self, app: &App) {
        self.gauge(REPLICAS, Vec::new(), app.cluster.peers() as f64 + 1.0);
        self.gauge(LEADS, Vec::new(), app.cluster.leads());
        self.gauge(STORE, Vec::new(), app.readiness.is_store_available());
        self.gauge(READY, Vec::new(), app.readiness.check().is_ok());
        self.gauge(OWN_VERSION, Vec::new(), VERSION as f64);
        self.gauge(CLUSTER_VERSION, Vec::new(), app.cluster.cluster_version() as f64);
        self.put(LOG_DROPPED, Vec::new(), Value::Counter(logging::dropped_lines()));
        for (job, failures) in app.readiness.jobs.failures() {
            self.put(JOB_FAILURES, vec![("job", job.into())], Value::Counter(failures));
        }
        for room in app.capacity.rooms() {
            self.gauge(IN_USE, vec![("kind", room.name.into())], room.taken() as f64);
            self.put(SHED, vec![("kind", room.name.into())], Value::Counter(room.refused()));
        }
    }

    /// A service with none has one series at 0, so that a sum for the service is never absent.
    fn overrides(&mut self, own: &Labels, overrides: &[Override]) {
        let mut counts = BTreeMap::<_, u32>::new();
        for held in overrides {
            *counts.entry((held.kind.as_str(), held.target.as_str())).or_default() += 1;
        }
        if counts.is_empty() {
            self.gauge(OVERRIDES, own.clone(), 0);
        }
        for ((kind, target), count) in counts {
            self.gauge(OVERRIDES, with(own, &[("kind", kind), ("target", target)]), count);
        }
    }

    fn slo(&mut self, own: &Labels, slo: &SloStatus) {
        let own = &with(own, &[("slo", &slo.name)]);
        let windows = slo.alerts.iter().flat_map(|alert| [alert.long, alert.short]).chain([slo.last_minute]);
        let burns: BTreeMap<_, _> =
            windows.filter_map(|window| Some((window.length(), window.burn?))).collect();
        let label = |length: &str| length.replace(" min", "m").replace(' ', "");
        burns
            .iter()
            .for_each(|(length, burn)| self.gauge(BURN, with(own, &[("window", &label(length))]), *burn));
        slo.budget_left.into_iter().for_each(|left| self.gauge(BUDGET, own.clone(), left));
        for alert in slo.alerts.iter().filter(|it| matches!(it.state, AlertState::Firing | AlertState::Quiet))
        {
            let pair = [("severity", alert.severity.as_str()), ("window", &label(&alert.long.length()))];
            self.gauge(ALERT, with(own, &pair), alert.state == AlertState::Firing);
        }
    }

    fn totals(&mut self, own: &Labels, subject: Subject, cells: Cells) {
        let figures =
            |figures: &[Figure]| Vec::from_iter(figures.iter().map(|it| (it.as_str(), cells.get(*it))));
        let (metric, own, label, counts, time) = match &subject {
            Subject::Presence => return,
            Subject::Requests => {
                let served = figures(&[Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed]);
                (REQUESTS, own.clone(), "served", served, Some(REQUEST_TIME))
            }
            Subject::Slo(name) => (
                SLO_REQUESTS,
                with(own, &[("slo", name)]),
                "result",
                figures(&[Figure::Good, Figure::Bad]),
                None,
            ),
            Subject::Dependency(name) => {
                use Figure::{OtherFailures, OtherFallbacks, OtherRejections, PossibleRetries};
                let mut events = figures(&[PossibleRetries, OtherFailures, OtherRejections, OtherFallbacks]);
                events.extend(Counter::ALL.iter().map(|counter| (counter.as_str(), cells.get(*counter))));
                (EVENTS, with(own, &[("dependency", name)]), "event", events, Some(ATTEMPT_TIME))
            }
        };
        for (name, count) in counts.into_iter().filter_map(|(name, count)| Some((name, count?))) {
            self.put(metric, with(&own, &[(label, name)]), Value::Counter(count));
        }
        if let Some(metric) = time.filter(|_| cells.get(Figure::Took).is_some()) {
            self.put(metric, own, Value::Histogram(cells));
        }
    }
}

impl Collector for Fleet {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for ((name, help), samples) in &self.0 {
            let kind = match samples.first() {
                Some((_, Value::Counter(_))) => MetricType::Counter,
                Some((_, Value::Histogram(_))) => MetricType::Histogram,
                _ => MetricType::Gauge,
            };
            let mut family = encoder.encode_descriptor(name, help, None, kind)?;
            for (labels, value) in samples {
                let mut sample = family.encode_family(labels)?;
                match value {
                    Value::Counter(count) => sample.encode_counter::<NoLabelSet, _, u64>(count, None),
                    Value::Gauge(level) => sample.encode_gauge(level),
                    Value::Histogram(cells) => {
                        let mut buckets = EXPORTED_BOUNDS.map(|bound| (bound as f64 / 1e6, 0u64));
                        let mut all = 0u64;
                        for (bound, count) in BOUNDS.iter().zip(cells.latency()) {
                            let bucket = buckets.get_mut(EXPORTED_BOUNDS.partition_point(|it| it < bound));
                            let count = (*count).min(u64::MAX - all);
                            bucket.into_iter().for_each(|(_, sum)| *sum += count);
                            all += count;
                        }
                        let seconds = cells.or_zero(Figure::Took) as f64 / 1000.0;
                        sample.encode_histogram::<NoLabelSet>(seconds, all, &buckets, None)
                    }
                }?;
            }
        }
        Ok(())
    }
}
