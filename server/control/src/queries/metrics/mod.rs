//! Exports the fleet's figures and the server's own state to Prometheus.
//!
//! Only memory is read, so this works while the store is down. Counters start from zero when the
//! server does.

mod catalog;

use std::{collections::BTreeMap, sync::Arc};

use fusebox_api::{AlertState, Figure, Override, SloStatus, TargetState};
use fusebox_domain::{Error, Result};
use fusebox_host::{
    logging,
    metrics::{Labels, Metric, Samples, Value},
};
use fusebox_shared::{counters::Counter, protocol::BreakerState};
use fusebox_store::replicas::VERSION;
use fusebox_telemetry::{MetricValues, Subject};
use tokio::task::spawn_blocking;

use super::troubles::{TroubleCache, Troubles};
use crate::{auth::Caller, registry::ServiceHandle, writer::Writer};

/// Returns the server's metrics, and those of every service that `caller` may see.
pub async fn render(
    writer: Arc<Writer>,
    troubles: Arc<TroubleCache>,
    caller: Caller,
) -> Result<String> {
    let rendering = spawn_blocking(move || {
        let mut samples = Samples::default();
        for service in writer.registry.all() {
            if service.is_listed() && caller.reaches(Some(&service.id.environment)) {
                let troubles = troubles.get(&writer.registry, &service.id.environment);
                add_service(&mut samples, &service, &troubles);
            }
        }
        add_server(&mut samples, &writer);
        samples.into_text()
    });
    rendering
        .await
        .map_err(Error::internal)?
        .map_err(Error::internal)
}

fn with(labels: &Labels, more: &[(&'static str, &str)]) -> Labels {
    let mut labels = labels.clone();
    for (name, value) in more {
        labels.push((name, (*value).into()));
    }
    labels
}

fn add_server(samples: &mut Samples, writer: &Writer) {
    let Writer {
        cluster,
        readiness,
        capacity,
        ..
    } = writer;
    samples.gauge(catalog::REPLICAS, Vec::new(), cluster.peers() as f64 + 1.0);
    samples.gauge(catalog::LEADS, Vec::new(), cluster.leads());
    samples.gauge(catalog::STORE, Vec::new(), readiness.is_store_available());
    samples.gauge(catalog::READY, Vec::new(), readiness.check().is_ok());
    samples.gauge(catalog::OWN_VERSION, Vec::new(), VERSION as f64);
    samples.gauge(
        catalog::CLUSTER_VERSION,
        Vec::new(),
        cluster.cluster_version() as f64,
    );
    samples.counter(catalog::LOG_DROPPED, Vec::new(), logging::dropped_lines());
    for (job, failures) in readiness.jobs.failures() {
        samples.counter(
            catalog::JOB_FAILURES,
            vec![("job_name", job.into())],
            failures,
        );
    }
    for limit in capacity.limits() {
        samples.gauge(
            catalog::IN_USE,
            vec![("kind", limit.name.into())],
            limit.in_use() as f64,
        );
        samples.counter(
            catalog::SHED,
            vec![("kind", limit.name.into())],
            limit.refused(),
        );
    }
}

fn add_service(samples: &mut Samples, service: &ServiceHandle, troubles: &Troubles) {
    let labels = &vec![
        ("environment", service.id.environment.to_string()),
        ("service", service.id.name.to_string()),
    ];
    let (mut summary, edges, losses) =
        service.view(|view| (view.summary(), view.edges(), view.telemetry.losses()));
    troubles.apply(&mut summary);
    samples.gauge(
        catalog::STATE,
        with(labels, &[("state", summary.state.as_str())]),
        1,
    );
    let agents = summary.agents;
    for (state, count) in [
        ("current", agents.current),
        ("behind", agents.behind),
        ("stale", agents.stale),
        ("rejecting", agents.rejecting),
    ] {
        samples.gauge(catalog::AGENTS, with(labels, &[("state", state)]), count);
    }
    add_overrides(samples, labels, &service.current().overrides);
    samples.counter(catalog::REFUSED, labels.clone(), losses.refused_reports);
    samples.counter(catalog::DROPPED, labels.clone(), losses.dropped_names);
    for edge in edges.iter().filter(|edge| !edge.breakers.is_empty()) {
        for state in BreakerState::ALL {
            let labels = with(
                labels,
                &[("dependency", &edge.dependency), ("state", state.as_str())],
            );
            samples.gauge(
                catalog::BREAKERS,
                labels,
                edge.breakers.get(state).copied().unwrap_or(0),
            );
        }
    }
    add_targets(samples, labels, service);
    for slo in &service.telemetry.assessment().slos {
        add_slo(samples, labels, slo);
    }
    for ((subject, reporter), values) in service.telemetry.totals() {
        add_totals(
            samples,
            with(labels, &[("reported_by", reporter.as_str())]),
            subject,
            values,
        );
    }
}

/// Targets that share a host and port share a series, which is up only if all of them are.
fn add_targets(samples: &mut Samples, labels: &Labels, service: &ServiceHandle) {
    let mut instances = BTreeMap::new();
    for target in service.telemetry.targets() {
        if target.state != TargetState::Waiting {
            *instances.entry(target.instance).or_insert(true) &= target.state == TargetState::Up;
        }
    }
    for (instance, is_up) in instances {
        samples.gauge(
            catalog::TARGET,
            with(labels, &[("target", &instance)]),
            is_up,
        );
    }
}

/// A service with no override has one series at 0, so that a sum for the service is never absent.
fn add_overrides(samples: &mut Samples, labels: &Labels, overrides: &[Override]) {
    let mut counts = BTreeMap::<_, u32>::new();
    for active in overrides {
        *counts
            .entry((active.kind.as_str(), active.target.as_str()))
            .or_default() += 1;
    }
    if counts.is_empty() {
        samples.gauge(catalog::OVERRIDES, labels.clone(), 0);
    }
    for ((kind, target), count) in counts {
        samples.gauge(
            catalog::OVERRIDES,
            with(labels, &[("kind", kind), ("target", target)]),
            count,
        );
    }
}

fn add_slo(samples: &mut Samples, labels: &Labels, slo: &SloStatus) {
    let labels = &with(labels, &[("slo", &slo.name)]);
    // Two alerts can share a window, which must still have only one series.
    let windows = slo
        .alerts
        .iter()
        .flat_map(|alert| [alert.long, alert.short])
        .chain([slo.last_minute]);
    let burn_rates: BTreeMap<_, _> = windows
        .filter_map(|window| Some((window.length(), window.burn?)))
        .collect();
    for (length, rate) in burn_rates {
        samples.gauge(
            catalog::BURN,
            with(labels, &[("window", &window_label(&length))]),
            rate,
        );
    }
    if let Some(left) = slo.budget_left {
        samples.gauge(catalog::BUDGET, labels.clone(), left);
    }
    for alert in &slo.alerts {
        if matches!(alert.state, AlertState::Firing | AlertState::Quiet) {
            let window = window_label(&alert.long.length());
            let labels = with(
                labels,
                &[("severity", alert.severity.as_str()), ("window", &window)],
            );
            samples.gauge(catalog::ALERT, labels, alert.state == AlertState::Firing);
        }
    }
}

/// Writes a length such as "5 min" in the way that Prometheus does, as "5m".
fn window_label(length: &str) -> String {
    length.replace(" min", "m").replace(' ', "")
}

fn add_totals(samples: &mut Samples, labels: Labels, subject: Subject, values: MetricValues) {
    match subject {
        // Each sidecar exports its own slices.
        Subject::Presence | Subject::Slice(_) => {}
        Subject::Requests => {
            let outcomes = [Figure::Full, Figure::Degraded, Figure::Failed, Figure::Shed];
            add_figures(
                samples,
                catalog::REQUESTS,
                &labels,
                "served",
                &outcomes,
                &values,
            );
            add_latency(samples, catalog::REQUEST_TIME, labels, values);
        }
        Subject::Slo(name) => {
            let labels = with(&labels, &[("slo", &name)]);
            add_figures(
                samples,
                catalog::SLO_REQUESTS,
                &labels,
                "result",
                &[Figure::Good, Figure::Bad],
                &values,
            );
        }
        Subject::Dependency(name) => {
            let labels = with(&labels, &[("dependency", &name)]);
            let events = [
                Figure::PossibleRetries,
                Figure::OtherFailures,
                Figure::OtherRejections,
                Figure::OtherFallbacks,
            ];
            add_figures(samples, catalog::EVENTS, &labels, "event", &events, &values);
            for counter in Counter::ALL {
                if let Some(count) = values.get(*counter) {
                    samples.counter(
                        catalog::EVENTS,
                        with(&labels, &[("event", counter.as_str())]),
                        count,
                    );
                }
            }
            add_latency(samples, catalog::ATTEMPT_TIME, labels, values);
        }
    }
}

/// Adds a counter for each of `figures` that was reported, with the figure's name as `label`.
fn add_figures(
    samples: &mut Samples,
    metric: Metric,
    labels: &Labels,
    label: &'static str,
    figures: &[Figure],
    values: &MetricValues,
) {
    for figure in figures {
        if let Some(count) = values.get(*figure) {
            samples.counter(metric, with(labels, &[(label, figure.as_str())]), count);
        }
    }
}

fn add_latency(samples: &mut Samples, metric: Metric, labels: Labels, values: MetricValues) {
    if let Some(millis) = values.get(Figure::LatencySumMs) {
        let histogram = Value::Histogram {
            counts: values.latency().to_vec(),
            seconds: millis as f64 / 1000.0,
        };
        samples.add(metric, labels, histogram);
    }
}
