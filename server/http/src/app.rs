//! Holds the parts of a running server, so that a handler can pass a use case the ones that it
//! needs.
//!
//! Nothing below the HTTP layer knows this type.

use std::{
    ops::Deref,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use fusebox_api::ChangeEvent;
use fusebox_control::{
    auth::Authenticator,
    capacity::Capacity,
    cluster::Cluster,
    jobs,
    queries::{handoff::ReportCache, troubles::TroubleCache},
    readiness::Readiness,
    registry::Registry,
    telemetry::Telemetry,
    writer::Writer,
};
use fusebox_host::clock::now;
use fusebox_shared::Time;
use fusebox_store::Store;
use tokio_util::sync::CancellationToken;

use crate::frames::FrameCache;

/// Cloning it is cheap.
#[derive(Clone)]
pub struct App(Arc<Parts>);

impl Deref for App {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

pub struct Parts {
    pub store: Arc<Store>,
    pub registry: Arc<Registry>,
    pub cluster: Arc<Cluster>,
    pub readiness: Arc<Readiness>,
    pub capacity: Arc<Capacity>,
    pub writer: Arc<Writer>,
    pub telemetry: Arc<Telemetry>,
    pub auth: Arc<Authenticator>,
    pub handoff_cache: ReportCache,
    pub troubles: Arc<TroubleCache>,
    pub frames: FrameCache,
    pub shutdown: CancellationToken,
    /// Where people reach the dashboard, with no slash at the end.
    pub url: String,
    pub demo: bool,
}

impl App {
    /// Its registry is empty until the store has been read.
    pub fn new(store: Store, auth: Authenticator, url: String, demo: bool) -> anyhow::Result<Self> {
        let store = Arc::new(store);
        let registry = Arc::new(Registry::default());
        let cluster = Arc::new(Cluster::new(!store.place.is_sqlite(), registry.clone()));
        let readiness = Arc::new(Readiness::new(cluster.clone()));
        let capacity = Arc::new(Capacity::new()?);
        let writer = Writer::new(
            store.clone(),
            registry.clone(),
            cluster.clone(),
            readiness.clone(),
            capacity.clone(),
        );
        let telemetry = Arc::new(Telemetry::new(&store));
        let handoff_cache = ReportCache::new(registry.clone(), telemetry.clone());
        Ok(Self(Arc::new(Parts {
            store,
            registry,
            cluster,
            readiness,
            capacity,
            writer: Arc::new(writer),
            telemetry,
            auth: Arc::new(auth),
            handoff_cache,
            troubles: Arc::default(),
            frames: FrameCache::default(),
            shutdown: CancellationToken::new(),
            url,
            demo,
        })))
    }

    pub fn job_context(&self) -> jobs::Context {
        jobs::Context {
            writer: self.writer.clone(),
            telemetry: self.telemetry.clone(),
            auth: self.auth.clone(),
            public_url: self.url.clone(),
            shutdown: self.shutdown.clone(),
        }
    }

    pub fn pulse(&self) -> ChangeEvent {
        ChangeEvent {
            now: now(),
            generation: self.writer.generation(),
            store_available: self.readiness.is_store_available(),
            trouble: self.readiness.check().err().map(|error| error.to_string()),
            history_saved: Time(self.telemetry.saved_at.load(SeqCst)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_pulse_says_why_the_server_is_not_ready() {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/fusebox.db", folder.path().display());
        let gate = Authenticator::new(None, None).unwrap();
        let app = App::new(Store::at(url.parse().unwrap()), gate, String::new(), false).unwrap();
        fusebox_control::startup::load(&app.writer).await.unwrap();
        assert_eq!(app.pulse().trouble, None);

        app.readiness.jobs.report_failure("expiry");

        assert_eq!(
            app.pulse().trouble,
            Some(app.readiness.check().unwrap_err().to_string())
        );
    }
}
