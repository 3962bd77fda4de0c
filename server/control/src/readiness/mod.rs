//! Tracks whether this server can do its whole job, and if not, why.
//!
//! `/readyz`, `/metrics` and the dashboard all ask here, so that they cannot disagree.

mod jobs;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use fusebox_domain::{Error, Result};
use fusebox_store as store;
use parking_lot::Mutex;
use tokio::sync::watch;

use self::jobs::JobHealth;
use crate::cluster::Cluster;

pub struct Readiness {
    cluster: Arc<Cluster>,
    pub jobs: JobHealth,
    start: watch::Sender<Start>,
    store: Mutex<StoreFaults>,
    is_store_doubted: AtomicBool,
}

#[derive(Default)]
enum Start {
    #[default]
    FirstAttempt,
    /// The store could not be read, for this reason.
    Waiting(String),
    Done,
}

#[derive(Default)]
struct StoreFaults {
    /// Why the last probe failed. The next probe that passes clears it.
    probe: Option<String>,
    /// Why the store counts as down. Only a write that succeeds clears it.
    outage: Option<String>,
}

impl Readiness {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            jobs: JobHealth::new(cluster.clone()),
            cluster,
            start: watch::Sender::default(),
            store: Mutex::default(),
            is_store_doubted: AtomicBool::new(false),
        }
    }

    pub fn start_failed(&self, why: String) {
        self.start.send_replace(Start::Waiting(why));
    }

    pub fn start_succeeded(&self) {
        self.start.send_replace(Start::Done);
    }

    /// Ends when the first attempt to read the store has, whether or not it succeeded.
    pub async fn first_attempt(&self) {
        let mut start = self.start.subscribe();
        let _ = start
            .wait_for(|start| !matches!(start, Start::FirstAttempt))
            .await;
    }

    /// Refuses until the store has been read.
    pub fn check_started(&self) -> Result<()> {
        let detail = match &*self.start.borrow() {
            Start::Done => return Ok(()),
            Start::FirstAttempt => "Fusebox is starting, and has not read its database yet.".into(),
            Start::Waiting(why) => format!(
                "Fusebox is waiting for its database: {why}. It will start by itself. Agents keep what they have."
            ),
        };
        Err(Error::unavailable("store_unavailable", detail))
    }

    pub fn is_store_available(&self) -> bool {
        self.store.lock().outage.is_none()
    }

    /// Counts the store as down until it has taken a write again.
    pub fn store_failed(&self, error: &store::Error) {
        let was_available = self.store.lock().outage.replace(error.explain()).is_none();
        if was_available {
            tracing::error!(%error, "the store is down: writes are refused, agents are served");
        }
    }

    pub fn store_recovered(&self) {
        let mut faults = self.store.lock();
        if faults.probe.is_none() && faults.outage.take().is_some() {
            tracing::info!("the store is back");
        }
    }

    pub fn probe_failed(&self, error: &store::Error) {
        self.store.lock().probe = Some(error.explain());
        self.store_failed(error);
    }

    pub fn clear_probe_failure(&self) {
        self.store.lock().probe = None;
    }

    /// Asks for a trial write, which will tell a store that is down from one that is busy.
    pub fn doubt_store(&self) {
        self.is_store_doubted.store(true, SeqCst);
    }

    /// Returns whether a trial write is due. None is due while the probe fails, because it would
    /// only hold up other writes.
    pub fn take_trial_write(&self) -> bool {
        let is_doubted = self.is_store_doubted.swap(false, SeqCst);
        let faults = self.store.lock();
        faults.probe.is_none() && (is_doubted || faults.outage.is_some())
    }

    fn why_store_is_down(&self) -> Option<String> {
        let faults = self.store.lock();
        faults.probe.as_ref().or(faults.outage.as_ref()).cloned()
    }

    /// Refuses with the gravest reason for which the server is not ready, in words for an operator.
    pub fn check(&self) -> Result<()> {
        self.check_started()?;
        if let Some(why) = self.why_store_is_down() {
            let consequence = if self.cluster.is_shared {
                "Nothing can be changed through this server, and what it shows may be out of date."
            } else {
                "Nothing can be changed. Agents keep what they have."
            };
            let detail = format!("Fusebox cannot use its database: {why}. {consequence}");
            return Err(Error::unavailable("store_unavailable", detail));
        }
        if !self.cluster.has_lease() {
            let detail = "This server cannot renew its lease in the database. Unless another server can, overrides do \
                      not expire and rollouts are not watched.";
            return Err(Error::unavailable("lease_lost", detail));
        }
        let failing = self.jobs.failing();
        if !failing.is_empty() {
            let detail = format!(
                "Background work is failing on this server: {}. It is being tried again, and the log has the cause.",
                failing.join(", ")
            );
            return Err(Error::unavailable("job_failing", detail));
        }
        Ok(())
    }
}
