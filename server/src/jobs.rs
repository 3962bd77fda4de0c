//! Keeps the background jobs running.
//!
//! A job that has panicked would otherwise be gone for good, and overrides would never expire on a server that looks
//! well. Here it is started again. While it keeps failing the server is not ready, and it lets another replica lead.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::{app::App, services::ServiceId};

const RESTART_PAUSE: Duration = Duration::from_secs(1);
/// A job counts as failing until it has run this long without a failure. Each does a full round in less.
const PROBATION: Duration = Duration::from_secs(15);

/// The failures of each job, by its name.
#[derive(Default)]
pub struct Jobs(Mutex<BTreeMap<&'static str, Record>>);

#[derive(Default)]
struct Record {
    failures: u64,
    last_failure: Option<Instant>,
    stepped_back_at: Option<Instant>,
}

impl Jobs {
    pub fn failing(&self) -> Vec<&'static str> {
        let mut failing = Vec::new();
        for (name, record) in self.0.lock().iter() {
            if record.last_failure.is_some_and(|failed_at| failed_at.elapsed() < PROBATION) {
                failing.push(*name);
            }
        }
        failing
    }

    /// How often each job has failed since the server started.
    pub fn failures(&self) -> Vec<(&'static str, u64)> {
        self.0.lock().iter().map(|(name, record)| (*name, record.failures)).collect()
    }
}

/// Runs `job` until it returns, which it does when the server stops or has no use for it.
pub async fn supervise<F: Future<Output = ()>>(
    app: Arc<App>,
    name: &'static str,
    job: impl Fn(Arc<App>) -> F,
) {
    app.jobs.0.lock().entry(name).or_default();
    loop {
        let running = AssertUnwindSafe(job(app.clone())).catch_unwind();
        if running.await.is_ok() {
            return;
        }
        report_failure(&app, name);
        if app.shutdown.run_until_cancelled(sleep(RESTART_PAUSE)).await.is_none() {
            return;
        }
    }
}

/// For a job that has panicked, or that knows it is not getting its work done.
pub fn report_failure(app: &App, name: &'static str) {
    tracing::error!(job = name, "a background job has failed, and will be tried again");
    let mut jobs = app.jobs.0.lock();
    let record = jobs.entry(name).or_default();
    record.failures += 1;
    record.last_failure = Some(Instant::now());
    // If every replica stepped back at every failure, a job that fails on all of them would leave none to lead.
    if record.stepped_back_at.is_none_or(|at| at.elapsed() >= PROBATION) {
        record.stepped_back_at = Some(Instant::now());
        app.replicas.step_back();
    }
}

/// Does a job's work for one service. A panic counts as the job's failure, but the job goes on to the other services.
pub async fn for_service<T>(
    app: &App,
    name: &'static str,
    service: &ServiceId,
    work: impl Future<Output = T>,
) -> Option<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await.ok();
    if outcome.is_none() {
        report_service_failure(app, name, service);
    }
    outcome
}

/// The same as [`for_service`], for work that never waits.
pub fn for_service_blocking(app: &App, name: &'static str, service: &ServiceId, work: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(work)).is_err() {
        report_service_failure(app, name, service);
    }
}

fn report_service_failure(app: &App, name: &'static str, service: &ServiceId) {
    tracing::error!(job = name, environment = %service.environment, service = %service.name, "a service was skipped");
    report_failure(app, name);
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

    use super::*;
    use crate::{access::Gate, readiness, replicas, serve};

    async fn open(url: &str) -> Arc<App> {
        serve::open(url.parse().unwrap(), Gate::new(None, None).unwrap(), String::new(), false).await.unwrap()
    }

    async fn until(is_met: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_met() {
            assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting");
            sleep(Duration::from_millis(20)).await;
        }
    }

    #[tokio::test]
    async fn a_job_that_panics_is_started_again_and_the_server_is_not_ready_until_it_has_settled() {
        let folder = tempfile::tempdir().unwrap();
        let app = open(&format!("sqlite://{}/fusebox.db", folder.path().display())).await;
        readiness::check(&app).unwrap();
        let starts = Arc::new(AtomicU64::new(0));
        let counted = starts.clone();
        let job = move |app: Arc<App>| {
            let start = counted.fetch_add(1, SeqCst) + 1;
            async move {
                assert!(start > 2, "this job panics twice");
                app.shutdown.cancelled().await;
            }
        };

        let supervised = tokio::spawn(supervise(app.clone(), "expiry", job));

        until(|| starts.load(SeqCst) == 3).await;
        let refusal = readiness::check(&app).unwrap_err().problem;
        assert!(refusal.code == "job_failing" && refusal.detail.contains("expiry"), "{refusal:?}");
        assert_eq!(app.pulse().trouble, Some(refusal.detail));
        assert_eq!(app.jobs.failures(), [("expiry", 2)]);

        until(|| readiness::check(&app).is_ok()).await;
        app.shutdown.cancel();
        supervised.await.unwrap();
        assert_eq!(starts.load(SeqCst), 3);
    }

    #[tokio::test]
    async fn a_panic_for_one_service_is_the_jobs_failure_and_skips_no_other_service() {
        let folder = tempfile::tempdir().unwrap();
        let app = open(&format!("sqlite://{}/fusebox.db", folder.path().display())).await;

        let mut outcomes = Vec::new();
        for name in ["cart", "checkout", "search"] {
            let service =
                ServiceId { environment: "production".parse().unwrap(), name: name.parse().unwrap() };
            let work = async { assert_ne!(name, "checkout") };
            outcomes.push(for_service(&app, "rollouts", &service, work).await);
            for_service_blocking(&app, "history", &service, || assert_ne!(name, "cart"));
        }

        assert_eq!(outcomes, [Some(()), None, Some(())]);
        assert_eq!(app.jobs.failing(), ["history", "rollouts"]);
    }

    #[tokio::test]
    #[ignore = "needs the PostgreSQL server that FUSEBOX_TEST_POSTGRES names"]
    async fn on_postgresql_a_leader_whose_job_panics_lets_the_other_replica_lead() {
        let server = std::env::var("FUSEBOX_TEST_POSTGRES").unwrap();
        let name = format!("test_{:x}", fastrand::u64(..));
        let mut admin = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
        admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        let first = open(&format!("{server}/{name}")).await;
        tokio::spawn(replicas::run(first.clone()));
        let second = open(&format!("{server}/{name}")).await;
        tokio::spawn(replicas::run(second.clone()));
        until(|| first.replicas.has_peers() && first.replicas.leads() && !second.replicas.leads()).await;

        tokio::spawn(supervise(first.clone(), "expiry", |_| async { panic!("this job always panics") }));

        until(|| second.replicas.leads() && !first.replicas.leads() && first.replicas.has_lease()).await;
        assert_eq!(second.replicas.peers(), 1, "the first is still a replica");
    }
}
