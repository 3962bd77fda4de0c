//! Moves readings from each service's inbox into its figures in memory, and from there into the
//! store.
//!
//! These are two jobs, so that a store that hangs does not stop the live figures. A panic, or a row
//! that cannot be decoded, affects only the service that it belongs to.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use fusebox_domain::{Result, ids::ServiceId};
use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_store::history;
use fusebox_telemetry::{
    ALWAYS, MINUTE, Part, STEP, SeriesSet, Subject, TIERS,
    service_telemetry::ServiceTelemetry,
    window::{RollingWindows, SPARK_REACH},
};
use tokio::{
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::{Context, Job, Runtime};
use crate::{
    cluster::{Cluster, version, version::Feature},
    readiness::Readiness,
    registry::Registry,
    telemetry::Telemetry,
};

/// This keeps commits few, and each of them short.
const MAX_SERVICES_PER_TRANSACTION: usize = 50;
const STORE_TIMEOUT: Duration = Duration::from_secs(30);
const ROLL_UP_INTERVAL: Duration = Duration::from_secs(300);

/// Adds new readings to each service's figures in memory, and assesses its health.
pub struct Aggregate {
    registry: Arc<Registry>,
    readiness: Arc<Readiness>,
    telemetry: Arc<Telemetry>,
}

impl Job for Aggregate {
    const NAME: &'static str = "aggregate";
    const INTERVAL: Duration = Duration::from_millis(STEP.unsigned_abs());
    const RUNTIME: Runtime = Runtime::Telemetry;
    const RUNS_AT_START: bool = true;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            registry: context.writer.registry.clone(),
            readiness: context.writer.readiness.clone(),
            telemetry: context.telemetry.clone(),
        }
    }

    /// Rounds start when a step of history ends, which is at a whole multiple of the interval.
    async fn wait(&mut self) {
        let into_step = Duration::from_millis(now().0.rem_euclid(STEP).unsigned_abs());
        sleep(Self::INTERVAL - into_step).await;
    }

    async fn run(&mut self) -> Result<()> {
        let services = self.registry.all();
        let readiness = self.readiness.clone();
        let aggregation = spawn_blocking(move || {
            for service in services {
                readiness
                    .jobs
                    .for_service_blocking(Self::NAME, &service.id, || {
                        service.telemetry.aggregate(service.current().info(), now());
                    });
            }
        });
        if let Err(error) = aggregation.await {
            tracing::error!(%error, "services could not be assessed");
        }
        self.registry.activity.send_replace(());
        self.telemetry.aggregated.notify_one();
        Ok(())
    }
}

/// Stores the readings after each round of [`Aggregate`]. It also loads the stored history of
/// services that lack it in memory, and rolls old history up into coarser steps.
pub struct History {
    registry: Arc<Registry>,
    cluster: Arc<Cluster>,
    readiness: Arc<Readiness>,
    telemetry: Arc<Telemetry>,
    is_failing: bool,
    roll_up_at: Instant,
}

impl Job for History {
    const NAME: &'static str = "history";
    const INTERVAL: Duration = Aggregate::INTERVAL;
    const RUNTIME: Runtime = Runtime::Telemetry;
    const CANCEL_ON_SHUTDOWN: bool = true;

    fn new(context: &Context) -> Self {
        Self {
            registry: context.writer.registry.clone(),
            cluster: context.writer.cluster.clone(),
            readiness: context.writer.readiness.clone(),
            telemetry: context.telemetry.clone(),
            is_failing: false,
            roll_up_at: Instant::now(),
        }
    }

    async fn wait(&mut self) {
        self.telemetry.aggregated.notified().await;
    }

    async fn run(&mut self) -> Result<()> {
        let outcome = self.update_store().await;
        match &outcome {
            Err(error) if !self.is_failing => {
                tracing::error!(%error, "history cannot be saved: only live figures go on");
            }
            Ok(()) if self.is_failing => tracing::info!("history is being saved again"),
            _ => {}
        }
        self.is_failing = outcome.is_err();
        Ok(())
    }
}

async fn with_timeout<T>(work: impl Future<Output = store::Result<T>>) -> store::Result<T> {
    store::within(STORE_TIMEOUT, work).await
}

/// The figures of a service or of one of its label groups, with the id that they are stored under.
type Figures = (ServiceId, Arc<ServiceTelemetry>);

impl History {
    fn all_figures(&self) -> Vec<Figures> {
        self.registry
            .all()
            .iter()
            .flat_map(|service| service.histories())
            .collect()
    }

    async fn update_store(&mut self) -> store::Result<()> {
        self.save().await?;
        self.load().await?;
        if Instant::now() >= self.roll_up_at {
            self.roll_up_at = Instant::now() + ROLL_UP_INTERVAL;
            self.roll_up().await?;
        }
        Ok(())
    }

    async fn save(&self) -> store::Result<()> {
        // This also shows that the history can be reached when there is nothing to save.
        let may_add_pages = with_timeout(async {
            version::allows(
                &mut *self.telemetry.history.reader().await?,
                &self.cluster,
                Feature::CursorPages,
            )
            .await
        })
        .await?;
        for services in self.all_figures().chunks(MAX_SERVICES_PER_TRANSACTION) {
            with_timeout(self.save_together(services, may_add_pages)).await?;
        }
        self.telemetry.saved_at.store(now().0, SeqCst);
        self.registry.activity.send_replace(());
        Ok(())
    }

    async fn save_together(&self, services: &[Figures], may_add_pages: bool) -> store::Result<()> {
        let mut waiting = Vec::new();
        for (id, telemetry) in services {
            let batch = telemetry.unsaved();
            if batch.readings.is_empty() {
                telemetry.saved(&batch);
            } else {
                waiting.push((id, telemetry, batch));
            }
        }
        if waiting.is_empty() {
            return Ok(());
        }

        let mut written = Vec::new();
        let mut transaction = self.telemetry.history.begin().await?;
        for (id, telemetry, batch) in waiting {
            // This decodes and counts before it writes, so a panic leaves the transaction usable
            // for the other services.
            let adding = history::add(&mut transaction, id, &batch.readings, may_add_pages);
            if self
                .readiness
                .jobs
                .for_service(Self::NAME, id, adding)
                .await
                .unwrap_or(Ok(false))?
            {
                written.push((telemetry, batch));
            } else if telemetry.save_failed() {
                tracing::error!(
                    environment = %id.environment,
                    service = %id.name,
                    "this service's stored history cannot be read, so nothing is added to it: only live figures go on"
                );
            }
        }
        transaction.commit().await?;
        for (telemetry, batch) in written {
            telemetry.saved(&batch);
        }
        Ok(())
    }

    /// Loads stored history into memory, for at most 2.5 s a call, so that saving is not delayed.
    async fn load(&self) -> store::Result<()> {
        let began = now().0;
        for (id, telemetry) in self.all_figures() {
            if telemetry.is_loaded() {
                continue;
            }
            if now().0 - began > STEP / 2 {
                break;
            }
            let stored = with_timeout(self.read_stored(&id)).await?;
            telemetry.load(stored);
        }
        Ok(())
    }

    /// Returns `None` if the service's stored history cannot be decoded.
    async fn read_stored(&self, id: &ServiceId) -> store::Result<Option<RollingWindows>> {
        // The rows and the cursors must be from one moment. Otherwise, what another replica saves
        // in between would be miscounted.
        let mut db = self.telemetry.history.snapshot().await?;
        let Some(pages) = history::cursor_pages(&mut db, id).await? else {
            return Ok(None);
        };
        let now = now().0;
        let mut rows = history::rows(&mut db, id, Part::Own, now - TIERS[2].kept..i64::MAX).await?;
        let recent = now - SPARK_REACH - MINUTE..i64::MAX;
        rows.extend(history::rows_of(&mut db, id, Part::Dependencies, TIERS[0], recent).await?);
        let fill = move || {
            let mut windows = RollingWindows::default();
            windows.cursors = pages.cursors;
            for row in rows {
                let mut series_set = SeriesSet::new(row.width());
                row.add_to(
                    &mut series_set,
                    |subject| row.width() == STEP || matches!(subject, Subject::Slo(_)),
                    ALWAYS,
                );
                windows.absorb(&series_set, now);
            }
            windows
        };
        Ok(spawn_blocking(fill).await.ok())
    }

    async fn roll_up(&self) -> store::Result<()> {
        let due = with_timeout(async {
            history::due(&mut *self.telemetry.history.reader().await?, now()).await
        })
        .await?;
        for id in due {
            let write = async {
                let mut transaction = self.telemetry.history.begin().await?;
                history::roll_up(&mut transaction, &id, now()).await?;
                transaction.commit().await
            };
            self.readiness
                .jobs
                .for_service(Self::NAME, &id, with_timeout(write))
                .await
                .transpose()?;
        }
        Ok(())
    }
}

/// Aggregates and stores the last readings, as the server stops.
pub async fn flush(context: &Context) -> Result<()> {
    Aggregate::new(context).run().await?;
    Ok(History::new(context).save().await?)
}
