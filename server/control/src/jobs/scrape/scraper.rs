//! Scrapes one target at its interval, and broadcasts its figures and its health.

use std::{sync::Arc, time::Duration};

use fusebox_api::{NO_SUPPORTED_METRICS, Reporter, TargetHealth, TargetState, UnreadableLine};
use fusebox_domain::{model::scrape_target::ScrapeTarget, secret};
use fusebox_host::clock::now;
use fusebox_shared::text::count;
use fusebox_telemetry::{
    Instance,
    sources::{
        prometheus,
        prometheus::{
            Context, CounterDeltas, Unreadable, accumulator,
            accumulator::{Accumulator, printable},
        },
    },
};
use tokio::{sync::Semaphore, task::spawn_blocking, time::MissedTickBehavior};

use crate::{
    cluster::{Cluster, message::FleetEvent},
    registry::ServiceHandle,
    scrape::{LARGE_BYTES, fetch, fetch::Failure},
};

/// A target whose interval is shorter than this must answer within its interval.
const FETCH_TIMEOUT: Duration = Duration::from_secs(10);
/// Large bodies are parsed one at a time, since their series take more memory than their text.
/// Smaller bodies never wait for them.
static LARGE_BODY_PERMIT: Semaphore = Semaphore::const_new(1);

pub struct Scraper {
    cluster: Arc<Cluster>,
    endpoint: ScrapeTarget,
    service: Arc<ServiceHandle>,
    instance: Instance,
    state: ScrapeState,
}

/// What a scraper remembers from one scrape to the next.
#[derive(Default)]
struct ScrapeState {
    previous: CounterDeltas,
    accumulator: Option<Accumulator>,
    /// The most names that one scrape has left out. Each scrape leaves out much the same ones.
    dropped_names: u64,
}

/// The result of a scrape that could be read.
struct Summary {
    reporters: Vec<Reporter>,
    detail: String,
    unreadable: u64,
    lines: Vec<UnreadableLine>,
}

impl Drop for Scraper {
    fn drop(&mut self) {
        self.cluster
            .broadcast(&self.service, FleetEvent::Unscraped(self.instance.clone()));
    }
}

impl Scraper {
    pub fn new(cluster: Arc<Cluster>, endpoint: ScrapeTarget, service: Arc<ServiceHandle>) -> Self {
        let instance = Instance {
            name: endpoint.instance(),
            boot: secret::id(),
        };
        Self {
            cluster,
            endpoint,
            service,
            instance,
            state: ScrapeState::default(),
        }
    }

    /// Scrapes until it is dropped.
    pub async fn run(mut self) {
        let client = fetch::client(&self.endpoint.url);
        let mut interval = tokio::time::interval(self.endpoint.interval);
        interval.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            interval.tick().await;
            let outcome = match &client {
                Ok(client) => self.scrape(client).await,
                Err(failure) => Err(failure.clone()),
            };
            self.broadcast_health(outcome);
        }
    }

    fn broadcast_health(&self, outcome: Result<Summary, Failure>) {
        let mut health = TargetHealth {
            scraped_at: Some(now()),
            ..self.endpoint.initial_health()
        };
        let mut lines = Vec::new();
        match outcome {
            Ok(summary) => {
                health.state = if summary.reporters.is_empty() {
                    TargetState::NothingKnown
                } else {
                    TargetState::Up
                };
                health.detail = summary.detail;
                health.found = summary.reporters;
                health.unreadable = summary.unreadable;
                lines = summary.lines;
            }
            Err((state, detail)) => {
                // The service's other figures must not wait for this target's.
                self.cluster
                    .broadcast(&self.service, FleetEvent::Unscraped(self.instance.clone()));
                health.state = state;
                health.detail = printable(&detail);
            }
        }
        self.cluster.broadcast(
            &self.service,
            FleetEvent::Target {
                id: self.endpoint.id.clone(),
                health,
                lines,
            },
        );
    }

    async fn scrape(&mut self, client: &reqwest::Client) -> Result<Summary, Failure> {
        let ScrapeTarget {
            url, credentials, ..
        } = &self.endpoint;
        let interval = self.endpoint.interval;
        let body = fetch::fetch(
            client,
            url,
            credentials.as_deref(),
            FETCH_TIMEOUT.min(interval),
        )
        .await?;
        let at = now().0;
        let permit = if body.len() > LARGE_BYTES {
            Some(LARGE_BODY_PERMIT.acquire().await)
        } else {
            None
        };

        let mut state = std::mem::take(&mut self.state);
        let path = url.path().to_owned();
        let cluster = self.cluster.clone();
        let service = self.service.clone();
        let instance = self.instance.clone();
        let parsing = spawn_blocking(move || {
            let _permit = permit;
            let outcome = state.ingest(
                &body,
                &path,
                &cluster,
                &service,
                || Accumulator::new(instance, interval, at),
                at,
            );
            (state, outcome)
        });
        let (state, outcome) = parsing
            .await
            .map_err(|error| (TargetState::NotMetrics, error.to_string()))?;
        self.state = state;
        outcome
    }
}

impl ScrapeState {
    /// Parses a target's answer, and broadcasts what has been counted since the last one.
    fn ingest(
        &mut self,
        body: &[u8],
        path: &str,
        cluster: &Cluster,
        service: &ServiceHandle,
        new_accumulator: impl FnOnce() -> Accumulator,
        at: i64,
    ) -> Result<Summary, Failure> {
        let exposition = prometheus::read(body).map_err(|why| match why {
            // This error quotes the answer, which viewers of a target's health must not see.
            Unreadable::OtherText(_) => (
                TargetState::NotMetrics,
                "Its answer is not Prometheus text.".into(),
            ),
            why => (
                TargetState::NotMetrics,
                format!("Its answer cannot be read: {why}."),
            ),
        })?;
        if self.previous.notice_other_process(&exposition) {
            self.previous.advance(exposition);
            let why = "It answered from another process than last time. Add each instance, not a load balancer.";
            return Err((TargetState::Down, why.into()));
        }
        let unreadable = exposition.unreadable_count;
        let mut lines = Vec::new();
        for line in &exposition.unreadable {
            lines.push(UnreadableLine {
                number: line.number,
                text: printable(&line.text),
            });
        }

        let current = service.current();
        let context = Context {
            policy: current.stable_policy(),
            path,
        };
        let totals = exposition.observed(context);
        let mut deltas = self.previous.advance(exposition).observed(context);
        deltas.keep_busiest(&totals);
        let reading = self.accumulator.get_or_insert_with(new_accumulator).read(
            &deltas,
            current.stable_policy(),
            at,
        );
        let mut reporters: Vec<_> = reading
            .series
            .keys()
            .map(|(_, reporter)| *reporter)
            .collect();
        reporters.sort();
        reporters.dedup();
        let newly_dropped = deltas.dropped_names.saturating_sub(self.dropped_names);
        self.dropped_names += newly_dropped;
        service
            .telemetry
            .lose(|losses| losses.dropped_names += newly_dropped);
        if !reporters.is_empty() {
            cluster.broadcast(service, FleetEvent::Scraped(reading));
        }

        let names = deltas.dependencies.len() as u64;
        let mut detail = if reporters.is_empty() {
            NO_SUPPORTED_METRICS.into()
        } else if deltas.inbound.is_empty() {
            format!("It reports {}.", count(names, "dependency name"))
        } else {
            format!(
                "It reports inbound requests and {}.",
                count(names, "dependency name")
            )
        };
        for slo in accumulator::unjudged(&deltas, current.stable_policy()) {
            detail += &format!(" SLO {slo} needs a histogram bucket at its threshold.");
        }
        Ok(Summary {
            reporters,
            detail,
            unreadable,
            lines,
        })
    }
}
