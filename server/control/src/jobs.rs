//! Keeps the background jobs running.
//!
//! A job that has panicked would otherwise be gone for good, and overrides would never expire on a server that looks
//! well. Here it is started again. While it keeps failing the server is not ready, and it lets another replica lead.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;

use crate::app::App;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// Runs `job` until it returns, which it does when the server stops or has no use for it.
pub async fn supervise<F: Future<Output = ()>>(
    app: Arc<App>,
    name: &'static str,
    job: impl Fn(Arc<App>) -> F,
) {
    app.readiness.jobs.register(name);
    loop {
        let running = AssertUnwindSafe(job(app.clone())).catch_unwind();
        if running.await.is_ok() {
            return;
        }
        app.readiness.jobs.report_failure(name);
        if app.shutdown.run_until_cancelled(sleep(RESTART_PAUSE)).await.is_none() {
            return;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

    use super::*;
    use crate::{access::Gate, cluster};

    async fn open(url: &str) -> Arc<App> {
        let store = fusebox_store::Store::at(url.parse().unwrap());
        let app = App::new(store, Gate::new(None, None).unwrap(), String::new(), false).unwrap();
        crate::startup::load(&app).await.unwrap();
        app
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
        app.readiness.check().unwrap();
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
        let refusal = app.readiness.check().unwrap_err();
        assert!(refusal.code == "job_failing" && refusal.detail.contains("expiry"), "{refusal:?}");
        assert_eq!(app.pulse().trouble, Some(refusal.to_string()));
        assert_eq!(app.readiness.jobs.failures(), [("expiry", 2)]);

        until(|| app.readiness.check().is_ok()).await;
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
            outcomes.push(app.readiness.jobs.for_service("rollouts", &service, work).await);
            app.readiness.jobs.for_service_blocking("history", &service, || assert_ne!(name, "cart"));
        }

        assert_eq!(outcomes, [Some(()), None, Some(())]);
        assert_eq!(app.readiness.jobs.failing(), ["history", "rollouts"]);
    }

    #[tokio::test]
    #[ignore = "needs the PostgreSQL server that FUSEBOX_TEST_POSTGRES names"]
    async fn on_postgresql_a_leader_whose_job_panics_lets_the_other_replica_lead() {
        let server = std::env::var("FUSEBOX_TEST_POSTGRES").unwrap();
        let name = format!("test_{:x}", fastrand::u64(..));
        let mut admin = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
        admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        let first = open(&format!("{server}/{name}")).await;
        tokio::spawn(cluster::run(first.clone()));
        let second = open(&format!("{server}/{name}")).await;
        tokio::spawn(cluster::run(second.clone()));
        until(|| first.cluster.has_peers() && first.cluster.leads() && !second.cluster.leads()).await;

        tokio::spawn(supervise(first.clone(), "expiry", |_| async { panic!("this job always panics") }));

        until(|| second.cluster.leads() && !first.cluster.leads() && first.cluster.has_lease()).await;
        assert_eq!(second.cluster.peers(), 1, "the first is still a replica");
    }
}
