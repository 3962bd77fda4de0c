//! Scrapes Prometheus targets, which gives figures for services that run no agent.
//!
//! Every replica lists every target, but only one scrapes them and gossips the results. Each target
//! has a task of its own, so a slow one delays no other.

mod scraper;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use fusebox_domain::{Result, model::scrape_target::ScrapeTarget};
use tokio::{sync::watch, time::timeout};
use tokio_util::task::AbortOnDropHandle;

use self::scraper::Scraper;
use super::{Context, Job, Runtime};
use crate::{
    cluster::Cluster,
    registry::{Registry, ServiceHandle},
};

/// Starts and stops scrapers as targets are added and removed, and as the lead changes.
pub struct Scrape {
    registry: Arc<Registry>,
    cluster: Arc<Cluster>,
    endpoints: watch::Receiver<Arc<Vec<ScrapeTarget>>>,
    /// The targets by their ids.
    targets: BTreeMap<String, Target>,
}

/// A target, which is listed in its service's telemetry for as long as this value lives.
struct Target {
    id: String,
    service: Arc<ServiceHandle>,
    scraper: Option<AbortOnDropHandle<()>>,
}

impl Target {
    fn new(endpoint: &ScrapeTarget, service: Arc<ServiceHandle>) -> Self {
        service
            .telemetry
            .add_target(&endpoint.id, endpoint.initial_health());
        Self {
            id: endpoint.id.clone(),
            service,
            scraper: None,
        }
    }
}

impl Drop for Target {
    fn drop(&mut self) {
        self.service.telemetry.remove_target(&self.id);
    }
}

impl Job for Scrape {
    const NAME: &'static str = "scrape";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Telemetry;
    const RUNS_AT_START: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            registry: context.writer.registry.clone(),
            cluster: context.writer.cluster.clone(),
            endpoints: context.writer.registry.targets.subscribe(),
            targets: BTreeMap::new(),
        }
    }

    async fn wait(&mut self) {
        let _ = timeout(Self::INTERVAL, self.endpoints.changed()).await;
    }

    async fn run(&mut self) -> Result<()> {
        let endpoints = self.endpoints.borrow_and_update().clone();
        let should_scrape = self.cluster.scrapes();
        // The targets that are left in this map at the end are dropped, which stops their scrapers.
        let mut previous = std::mem::take(&mut self.targets);
        for endpoint in endpoints.iter() {
            let Some(service) = self
                .registry
                .find(&endpoint.service.environment, &endpoint.service.name)
            else {
                continue;
            };
            let mut target = previous
                .remove(&endpoint.id)
                .unwrap_or_else(|| Target::new(endpoint, service.clone()));
            // A scraper ends only if it panics, and is then started again.
            let is_running = target
                .scraper
                .as_ref()
                .is_some_and(|task| !task.is_finished());
            if !should_scrape {
                target.scraper = None;
            } else if !is_running {
                let scraper = Scraper::new(self.cluster.clone(), endpoint.clone(), service);
                target.scraper = Some(AbortOnDropHandle::new(tokio::spawn(scraper.run())));
            }
            self.targets.insert(endpoint.id.clone(), target);
        }
        Ok(())
    }
}
