//! Runs a job's rounds, and keeps the job alive.
//!
//! A job that has panicked would otherwise be gone for good, and overrides would never expire on a
//! server that looks healthy. The runner starts it again. While a job keeps failing, the server is
//! not ready and lets another replica lead.

use std::{panic::AssertUnwindSafe, time::Duration};

use fusebox_domain::Error;
use futures_util::FutureExt;
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tracing::Instrument;

use super::{Context, Job, Runtime};

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// Starts the job on the runtime that it asks for. The task ends when the server shuts down.
pub fn spawn<J: Job>(context: &Context) -> JoinHandle<()> {
    let task =
        supervise::<J>(context.clone()).instrument(tracing::info_span!("job", job = J::NAME));
    match J::RUNTIME {
        Runtime::Main => tokio::spawn(task),
        Runtime::Writes => context.writer.capacity.spawn_write(task),
        Runtime::Telemetry => context.writer.capacity.spawn_telemetry(task),
    }
}

async fn supervise<J: Job>(context: Context) {
    let health = &context.writer.readiness.jobs;
    health.register(J::NAME);
    if !J::is_needed(&context) {
        return;
    }
    while AssertUnwindSafe(run_until_shutdown::<J>(&context))
        .catch_unwind()
        .await
        .is_err()
    {
        health.report_failure(J::NAME);
        if context
            .shutdown
            .run_until_cancelled(sleep(RESTART_DELAY))
            .await
            .is_none()
        {
            return;
        }
    }
}

async fn run_until_shutdown<J: Job>(context: &Context) {
    let mut job = J::new(context);
    if J::RUNS_AT_START {
        run_round(&mut job, context).await;
    }
    while context
        .shutdown
        .run_until_cancelled(job.wait())
        .await
        .is_some()
    {
        run_round(&mut job, context).await;
    }
}

async fn run_round<J: Job>(job: &mut J, context: &Context) {
    if J::LEADER_ONLY && !context.writer.cluster.leads() {
        return;
    }
    if J::NEEDS_STORE && !context.writer.readiness.is_store_available() {
        return;
    }
    let round = async {
        let outcome = match J::TIMEOUT {
            Some(limit) => timeout(limit, job.run())
                .await
                .unwrap_or_else(|_| Err(Error::store_unavailable())),
            None => job.run().await,
        };
        if let Err(error) = outcome {
            tracing::warn!(%error, "a background job could not finish its round");
        }
    };
    if J::CANCEL_ON_SHUTDOWN {
        context.shutdown.run_until_cancelled(round).await;
    } else {
        round.await;
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    };

    use fusebox_domain::{Result, ids::ServiceId};
    use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};
    use tokio::time::Instant;

    use super::*;
    use crate::{
        auth::Authenticator, capacity::Capacity, cluster::Cluster, jobs::lease::Lease,
        readiness::Readiness, registry::Registry, telemetry::Telemetry, writer::Writer,
    };

    async fn open(url: &str) -> Context {
        let context = unloaded(url, url.starts_with("postgres"));
        crate::startup::load(&context.writer).await.unwrap();
        context
    }

    fn unloaded(url: &str, is_shared: bool) -> Context {
        let store = Arc::new(fusebox_store::Store::at(url.parse().unwrap()));
        let registry = Arc::new(Registry::default());
        let cluster = Arc::new(Cluster::new(is_shared, registry.clone()));
        let readiness = Arc::new(Readiness::new(cluster.clone()));
        let telemetry = Arc::new(Telemetry::new(&store));
        let writer = Arc::new(Writer::new(
            store,
            registry,
            cluster,
            readiness,
            Arc::new(Capacity::new().unwrap()),
        ));
        let auth = Arc::new(Authenticator::new(None, None).unwrap());
        Context {
            writer,
            telemetry,
            auth,
            public_url: String::new(),
            shutdown: Default::default(),
        }
    }

    async fn until(is_met: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_met() {
            assert!(began.elapsed() < Duration::from_secs(90), "gave up waiting");
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// How often [`PanicsTwice`] has been created.
    static STARTS: AtomicU64 = AtomicU64::new(0);

    struct PanicsTwice {
        start: u64,
    }

    impl Job for PanicsTwice {
        const NAME: &'static str = "expiry";
        const INTERVAL: Duration = Duration::from_millis(10);
        const RUNTIME: Runtime = Runtime::Main;

        fn new(_: &Context) -> Self {
            Self {
                start: STARTS.fetch_add(1, SeqCst) + 1,
            }
        }

        async fn run(&mut self) -> Result<()> {
            assert!(self.start > 2, "this job panics twice");
            Ok(())
        }
    }

    struct AlwaysPanics;

    impl Job for AlwaysPanics {
        const NAME: &'static str = "expiry";
        const INTERVAL: Duration = Duration::from_millis(10);
        const RUNTIME: Runtime = Runtime::Main;

        fn new(_: &Context) -> Self {
            Self
        }

        async fn run(&mut self) -> Result<()> {
            panic!("this job always panics")
        }
    }

    /// Counts its rounds, none of which ends by itself.
    #[derive(Default)]
    struct HangingLeaderJob {
        rounds: u32,
    }

    impl Job for HangingLeaderJob {
        const NAME: &'static str = "impact";
        const INTERVAL: Duration = Duration::from_millis(10);
        const RUNTIME: Runtime = Runtime::Main;
        const LEADER_ONLY: bool = true;
        const TIMEOUT: Option<Duration> = Some(Duration::from_millis(10));

        fn new(_: &Context) -> Self {
            Self::default()
        }

        async fn run(&mut self) -> Result<()> {
            self.rounds += 1;
            std::future::pending().await
        }
    }

    #[tokio::test]
    async fn only_the_leader_runs_a_leaders_round_and_its_timeout_ends_it() {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite://{}/fusebox.db", folder.path().display());
        let mut job = HangingLeaderJob::default();

        let replica_without_lease = unloaded(&url, true);
        run_round(&mut job, &replica_without_lease).await;
        assert_eq!(job.rounds, 0);

        let only_server = unloaded(&url, false);
        run_round(&mut job, &only_server).await;
        assert_eq!(job.rounds, 1);
    }

    #[tokio::test]
    async fn a_job_that_panics_is_restarted_and_fails_readiness_for_a_while() {
        let folder = tempfile::tempdir().unwrap();
        let context = open(&format!("sqlite://{}/fusebox.db", folder.path().display())).await;
        context.writer.readiness.check().unwrap();

        let task = spawn::<PanicsTwice>(&context);

        until(|| STARTS.load(SeqCst) == 3).await;
        let refusal = context.writer.readiness.check().unwrap_err();
        assert!(
            refusal.code == "job_failing" && refusal.detail.contains("expiry"),
            "{refusal:?}"
        );
        assert_eq!(context.writer.readiness.jobs.failures(), [("expiry", 2)]);

        until(|| context.writer.readiness.check().is_ok()).await;
        context.shutdown.cancel();
        task.await.unwrap();
        assert_eq!(STARTS.load(SeqCst), 3);
    }

    #[tokio::test]
    async fn a_panic_for_one_service_fails_the_job_but_skips_no_other_service() {
        let folder = tempfile::tempdir().unwrap();
        let context = open(&format!("sqlite://{}/fusebox.db", folder.path().display())).await;

        let mut outcomes = Vec::new();
        for name in ["cart", "checkout", "search"] {
            let service = ServiceId {
                environment: "production".parse().unwrap(),
                name: name.parse().unwrap(),
            };
            let work = async { assert_ne!(name, "checkout") };
            outcomes.push(
                context
                    .writer
                    .readiness
                    .jobs
                    .for_service("rollouts", &service, work)
                    .await,
            );
            context
                .writer
                .readiness
                .jobs
                .for_service_blocking("history", &service, || assert_ne!(name, "cart"));
        }

        assert_eq!(outcomes, [Some(()), None, Some(())]);
        assert_eq!(
            context.writer.readiness.jobs.failing(),
            ["history", "rollouts"]
        );
    }

    #[tokio::test]
    #[ignore = "needs the PostgreSQL server that FUSEBOX_TEST_POSTGRES names"]
    async fn on_postgresql_a_leader_whose_job_panics_lets_the_other_replica_lead() {
        let server = std::env::var("FUSEBOX_TEST_POSTGRES").unwrap();
        let name = format!("test_{:x}", fastrand::u64(..));
        let mut admin = PgConnection::connect(&format!("{server}/postgres"))
            .await
            .unwrap();
        admin
            .execute(AssertSqlSafe(format!("CREATE DATABASE {name}")))
            .await
            .unwrap();
        let first = open(&format!("{server}/{name}")).await;
        spawn::<Lease>(&first);
        let second = open(&format!("{server}/{name}")).await;
        spawn::<Lease>(&second);
        until(|| {
            first.writer.cluster.has_peers()
                && first.writer.cluster.leads()
                && !second.writer.cluster.leads()
        })
        .await;

        spawn::<AlwaysPanics>(&first);

        until(|| {
            second.writer.cluster.leads()
                && !first.writer.cluster.leads()
                && first.writer.cluster.has_lease()
        })
        .await;
        assert_eq!(
            second.writer.cluster.peers(),
            1,
            "the first is still a replica"
        );
    }
}
