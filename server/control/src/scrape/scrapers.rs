//! One task for each target, so that none delays another.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_api::{Reporter, TargetHealth, TargetState, UnreadableLine};
use fusebox_domain::{model::endpoint::Endpoint, secret};
use fusebox_host::clock::now;
use fusebox_shared::text::count;
use fusebox_telemetry::{
    Instance,
    sources::{
        prometheus,
        prometheus::{
            Context, Previous, Unreadable, meter,
            meter::{Meter, printable},
        },
    },
};
use tokio::{
    sync::Semaphore,
    task::spawn_blocking,
    time::{MissedTickBehavior, timeout},
};
use tokio_util::task::AbortOnDropHandle;

use super::{body::LARGE_BYTES, fetch, fetch::Failure};
use crate::{
    app::App,
    cluster::{message::Word, relay},
    registry::Live,
};

const PAUSE: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Large bodies are parsed one at a time, since their series take more memory than their text. Smaller ones never
/// wait for them.
static READING_LARGE: Semaphore = Semaphore::const_new(1);

/// A target, which every replica lists and one scrapes.
struct Listed {
    endpoint: Endpoint,
    live: Arc<Live>,
    scraper: Option<AbortOnDropHandle<()>>,
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.live.watch.remove_target(&self.endpoint.id);
    }
}

/// Starts and stops scrapers as targets come and go, and as the lead does.
pub async fn run(app: Arc<App>) {
    let (mut targets, mut listed) = (app.registry.targets.subscribe(), BTreeMap::<String, Listed>::new());
    loop {
        let (wanted, scrapes) = (targets.borrow_and_update().clone(), app.cluster.scrapes());
        let mut before = std::mem::take(&mut listed);
        for endpoint in wanted.iter() {
            let Some(live) = app.registry.find(&endpoint.service.environment, &endpoint.service.name) else {
                continue;
            };
            let mut it = before.remove(&endpoint.id).unwrap_or_else(|| {
                live.watch.add_target(&endpoint.id, endpoint.unscraped());
                Listed { endpoint: endpoint.clone(), live: live.clone(), scraper: None }
            });
            let start = || AbortOnDropHandle::new(tokio::spawn(Scraper::new(&app, endpoint, live).run()));
            // A scraper ends only if it panics, and is then started again.
            let running = it.scraper.take().filter(|task| !task.is_finished());
            it.scraper = scrapes.then(|| running.unwrap_or_else(start));
            listed.insert(endpoint.id.clone(), it);
        }
        drop(before);
        if app.shutdown.run_until_cancelled(timeout(PAUSE, targets.changed())).await.is_none() {
            return;
        }
    }
}

struct Scraper {
    app: Arc<App>,
    endpoint: Endpoint,
    live: Arc<Live>,
    instance: Instance,
    memory: Memory,
}

#[derive(Default)]
struct Memory {
    previous: Previous,
    meter: Option<Meter>,
    /// The most names that one scrape has left out. Each scrape leaves out much the same ones.
    dropped_names: u64,
}

/// What a scrape that could be read found.
struct Found {
    reporters: Vec<Reporter>,
    detail: String,
    unreadable: u64,
    lines: Vec<UnreadableLine>,
}

impl Drop for Scraper {
    fn drop(&mut self) {
        self.tell(Word::Unscraped(self.instance.clone()));
    }
}

impl Scraper {
    fn new(app: &Arc<App>, endpoint: &Endpoint, live: Arc<Live>) -> Self {
        let instance = Instance { name: endpoint.instance(), boot: secret::id() };
        Self { app: app.clone(), endpoint: endpoint.clone(), live, instance, memory: Memory::default() }
    }

    fn tell(&self, word: Word) {
        relay::tell(&self.app, &self.live, word);
    }

    async fn run(mut self) {
        let (client, mut beat) =
            (fetch::client(&self.endpoint.url), tokio::time::interval(self.endpoint.interval));
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            beat.tick().await;
            let scraped = match &client {
                Ok(client) => self.scrape(client).await,
                Err(failure) => Err(failure.clone()),
            };
            if scraped.is_err() {
                // So that the service's other figures do not wait for it.
                self.tell(Word::Unscraped(self.instance.clone()));
            }
            let health = TargetHealth { scraped_at: Some(now()), ..self.endpoint.unscraped() };
            let (health, lines) = match scraped {
                Err((state, detail)) => {
                    (TargetHealth { state, detail: printable(&detail), ..health }, Vec::new())
                }
                Ok(Found { reporters, detail, unreadable, lines }) => {
                    let state =
                        if reporters.is_empty() { TargetState::NothingKnown } else { TargetState::Up };
                    (TargetHealth { state, detail, found: reporters, unreadable, ..health }, lines)
                }
            };
            self.tell(Word::Target { id: self.endpoint.id.clone(), health, lines });
        }
    }

    async fn scrape(&mut self, client: &reqwest::Client) -> Result<Found, Failure> {
        let Endpoint { url, credentials, interval, .. } = &self.endpoint;
        let body = fetch::fetch(client, url, credentials.as_deref(), LONGEST_WAIT.min(*interval)).await?;
        let (at, interval, live, instance) = (now().0, *interval, self.live.clone(), self.instance.clone());
        let turn = if body.len() > LARGE_BYTES { Some(READING_LARGE.acquire().await) } else { None };
        let (mut memory, app) = (std::mem::take(&mut self.memory), self.app.clone());
        let path = url.path().to_owned();
        let read = spawn_blocking(move || {
            let _turn = turn;
            let found = memory.take(&body, &path, &app, &live, || Meter::new(instance, interval, at), at);
            (memory, found)
        });
        let found;
        (self.memory, found) = read.await.map_err(|error| (TargetState::NotMetrics, error.to_string()))?;
        found
    }
}

impl Memory {
    fn take(
        &mut self,
        body: &[u8],
        path: &str,
        app: &App,
        live: &Live,
        first: impl FnOnce() -> Meter,
        at: i64,
    ) -> Result<Found, Failure> {
        let exposition = prometheus::read(body).map_err(|why| match why {
            // Its own words quote the answer, which is not for everyone who may see a target's health.
            Unreadable::OtherText(_) => {
                (TargetState::NotMetrics, "Its answer is not Prometheus text.".into())
            }
            why => (TargetState::NotMetrics, format!("Its answer cannot be read: {why}.")),
        })?;
        if self.previous.notice_other_process(&exposition) {
            self.previous.advance(exposition);
            let why =
                "It answered from another process than last time. Add each instance, not a load balancer.";
            return Err((TargetState::Down, why.into()));
        }
        let line =
            |it: &prometheus::UnreadableLine| UnreadableLine { number: it.number, text: printable(&it.text) };
        let (unreadable, lines) =
            (exposition.unreadable_count, exposition.unreadable.iter().map(line).collect());

        let current = live.current();
        let context = Context { policy: current.rules(), path };
        let totals = exposition.observed(context);
        let mut grown = self.previous.advance(exposition).observed(context);
        grown.keep_busiest(&totals);
        let reading = self.meter.get_or_insert_with(first).read(&grown, current.rules(), at);
        let mut reporters: Vec<_> = reading.series.keys().map(|(_, reporter)| *reporter).collect();
        reporters.sort();
        reporters.dedup();
        let newly_dropped = grown.dropped_names.saturating_sub(self.dropped_names);
        self.dropped_names += newly_dropped;
        live.watch.lose(|losses| losses.dropped_names += newly_dropped);
        if !reporters.is_empty() {
            relay::tell(app, live, Word::Scraped(reading));
        }

        let names = grown.dependencies.len() as u64;
        let mut detail = match (&reporters[..], !grown.inbound.is_empty()) {
            ([], _) => "It has no metrics of Resilience4j, MicroProfile, Envoy, Istio or Spring.".into(),
            (_, true) => format!("It reports inbound requests and {}.", count(names, "dependency name")),
            (_, false) => format!("It reports {}.", count(names, "dependency name")),
        };
        for slo in meter::unjudged(&grown, current.rules()) {
            detail += &format!(" SLO {slo} needs a histogram bucket at its threshold.");
        }
        Ok(Found { reporters, detail, unreadable, lines })
    }
}
