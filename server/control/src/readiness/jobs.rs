//! Remembers which background jobs have failed, so that a server whose jobs keep failing is not
//! ready.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use fusebox_domain::ids::ServiceId;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::cluster::Cluster;

/// A job counts as failing until it has run this long without a failure. Every job does a full
/// round in less.
const PROBATION: Duration = Duration::from_secs(15);

/// The failures of each job, by its name.
pub struct JobHealth {
    cluster: Arc<Cluster>,
    records: Mutex<BTreeMap<&'static str, Record>>,
}

#[derive(Default)]
struct Record {
    failures: u64,
    last_failure: Option<Instant>,
    stepped_back_at: Option<Instant>,
}

impl JobHealth {
    pub fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            records: Mutex::default(),
        }
    }

    /// Makes the job appear in the metrics before its first failure.
    pub fn register(&self, name: &'static str) {
        self.records.lock().entry(name).or_default();
    }

    /// Records that a job has panicked, or that it is not getting its work done.
    pub fn report_failure(&self, name: &'static str) {
        tracing::error!(
            job = name,
            "a background job has failed, and will be tried again"
        );
        let mut jobs = self.records.lock();
        let record = jobs.entry(name).or_default();
        record.failures += 1;
        record.last_failure = Some(Instant::now());
        // If every replica stepped back at every failure, a job that fails on all of them would
        // leave none to lead.
        if record
            .stepped_back_at
            .is_none_or(|at| at.elapsed() >= PROBATION)
        {
            record.stepped_back_at = Some(Instant::now());
            self.cluster.step_back();
        }
    }

    /// Does a job's work for one service. A panic counts as the job's failure, but the job goes on
    /// to the other services.
    pub async fn for_service<T>(
        &self,
        name: &'static str,
        service: &ServiceId,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let outcome = AssertUnwindSafe(work).catch_unwind().await.ok();
        if outcome.is_none() {
            self.report_service_failure(name, service);
        }
        outcome
    }

    /// The same as [`Self::for_service`], for work that never waits.
    pub fn for_service_blocking(
        &self,
        name: &'static str,
        service: &ServiceId,
        work: impl FnOnce(),
    ) {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            self.report_service_failure(name, service);
        }
    }

    fn report_service_failure(&self, name: &'static str, service: &ServiceId) {
        tracing::error!(job = name, environment = %service.environment, service = %service.name, "a service was skipped");
        self.report_failure(name);
    }

    pub fn failing(&self) -> Vec<&'static str> {
        let mut failing = Vec::new();
        for (name, record) in self.records.lock().iter() {
            if record
                .last_failure
                .is_some_and(|failed_at| failed_at.elapsed() < PROBATION)
            {
                failing.push(*name);
            }
        }
        failing
    }

    /// How often each job has failed since the server started.
    pub fn failures(&self) -> Vec<(&'static str, u64)> {
        self.records
            .lock()
            .iter()
            .map(|(name, record)| (*name, record.failures))
            .collect()
    }
}
