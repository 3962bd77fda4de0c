//! The two loops that move readings on: into the ledgers, and from there into the store.
//!
//! They are apart so that a store which hangs does not stop the first screen. A panic, or a row that cannot be decoded,
//! affects only the service that it belongs to.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use fusebox_host::clock::now;
use fusebox_store as store;
use fusebox_store::history;
use fusebox_telemetry::{
    ALWAYS, MINUTE, Part, STEP, Sheet, Subject, TIERS,
    window::{Ledger, SPARK_REACH},
};
use tokio::{
    sync::Notify,
    task::spawn_blocking,
    time::{Instant, sleep},
};

use crate::{
    app::App,
    cluster::{version, version::Feature},
    registry::Live,
};

pub const JOB: &str = "history";
/// To a transaction, so that commits are few and none is long.
const SERVICES_AT_ONCE: usize = 50;
const LONGEST_WRITE: Duration = Duration::from_secs(30);
const ROLL_UP_EVERY: Duration = Duration::from_secs(300);

pub async fn run(app: Arc<App>) {
    let settled = Notify::new();
    let settling = async {
        loop {
            settle(&app).await;
            settled.notify_one();
            sleep(Duration::from_millis((STEP - now().0.rem_euclid(STEP)).unsigned_abs())).await;
        }
    };
    let storing = async {
        let (mut failing, mut roll_up_at) = (false, Instant::now());
        loop {
            settled.notified().await;
            let round = async {
                save(&app).await?;
                load(&app).await?;
                if Instant::now() >= roll_up_at {
                    roll_up_at = Instant::now() + ROLL_UP_EVERY;
                    roll_up(&app).await?;
                }
                store::Result::Ok(())
            };
            let outcome = round.await;
            match (&outcome, std::mem::replace(&mut failing, outcome.is_err())) {
                (Err(error), false) => {
                    tracing::error!(%error, "history cannot be saved: only live figures go on")
                }
                (Ok(()), true) => tracing::info!("history is being saved again"),
                _ => {}
            }
        }
    };
    app.shutdown.run_until_cancelled(async { tokio::join!(settling, storing) }).await;
}

pub async fn settle(app: &Arc<App>) {
    let services = app.registry.all();
    let shared = app.clone();
    let settled = spawn_blocking(move || {
        for live in services {
            shared
                .readiness
                .jobs
                .for_service_blocking(JOB, &live.id, || live.watch.settle(live.current().info(), now()));
        }
    });
    if let Err(error) = settled.await {
        tracing::error!(%error, "services could not be assessed");
    }
    app.registry.activity.send_replace(());
}

async fn in_time<T>(work: impl Future<Output = store::Result<T>>) -> store::Result<T> {
    store::within(LONGEST_WRITE, work).await
}

pub async fn save(app: &App) -> store::Result<()> {
    // This also shows that the history can be reached when there is nothing to save.
    let may_add_pages = in_time(async {
        version::allows(&mut *app.telemetry.history.reader().await?, &app.cluster, Feature::CursorPages).await
    })
    .await?;
    for services in app.registry.all().chunks(SERVICES_AT_ONCE) {
        in_time(save_together(app, services, may_add_pages)).await?;
    }
    app.telemetry.saved_at.store(now().0, SeqCst);
    app.registry.activity.send_replace(());
    Ok(())
}

async fn save_together(app: &App, services: &[Arc<Live>], may_add_pages: bool) -> store::Result<()> {
    let mut waiting = Vec::new();
    for live in services {
        let batch = live.watch.unsaved();
        if batch.readings.is_empty() {
            live.watch.saved(&batch);
        } else {
            waiting.push((live, batch));
        }
    }
    if waiting.is_empty() {
        return Ok(());
    }

    let mut written = Vec::new();
    let mut transaction = app.telemetry.history.begin().await?;
    for (live, batch) in waiting {
        // It decodes and counts before it writes, so a panic there leaves the transaction fit for the other services.
        let adding = history::add(&mut transaction, &live.id, &batch.readings, may_add_pages);
        if app.readiness.jobs.for_service(JOB, &live.id, adding).await.unwrap_or(Ok(false))? {
            written.push((live, batch));
        } else if live.watch.save_failed() {
            tracing::error!(
                environment = %live.id.environment,
                service = %live.id.name,
                "this service's stored history cannot be read, so nothing is added to it: only live figures go on"
            );
        }
    }
    transaction.commit().await?;
    for (live, batch) in written {
        live.watch.saved(&batch);
    }
    Ok(())
}

/// Gives ledgers their past, for no more than a step at a time so that saving keeps up meanwhile.
async fn load(app: &App) -> store::Result<()> {
    let began = now().0;
    for live in app.registry.all().into_iter().filter(|live| !live.watch.is_loaded()) {
        if now().0 - began > STEP / 2 {
            break;
        }
        let stored = in_time(stored_ledger(app, &live)).await?;
        live.watch.load(stored);
    }
    Ok(())
}

/// None if the stored history cannot be read.
async fn stored_ledger(app: &App, live: &Live) -> store::Result<Option<Ledger>> {
    // The blocks and the cursors must be from one moment, or what another replica saves in between is miscounted.
    let mut db = app.telemetry.history.snapshot().await?;
    let Some(pages) = history::cursor_pages(&mut db, &live.id).await? else { return Ok(None) };
    let now = now().0;
    let mut rows = history::rows(&mut db, &live.id, Part::Own, now - TIERS[2].kept..i64::MAX).await?;
    let recent = now - SPARK_REACH - MINUTE..i64::MAX;
    rows.extend(history::rows_of(&mut db, &live.id, Part::Dependencies, TIERS[0], recent).await?);
    let fill = move || {
        let mut ledger = Ledger::default();
        ledger.cursors = pages.cursors;
        for row in rows {
            let mut sheet = Sheet::new(row.width());
            row.add_to(&mut sheet, |it| row.width() == STEP || matches!(it, Subject::Slo(_)), ALWAYS);
            ledger.absorb(&sheet, now);
        }
        ledger
    };
    Ok(spawn_blocking(fill).await.ok())
}

async fn roll_up(app: &App) -> store::Result<()> {
    let due =
        in_time(async { history::due(&mut *app.telemetry.history.reader().await?, now()).await }).await?;
    for id in due {
        let write = async {
            let mut transaction = app.telemetry.history.begin().await?;
            history::roll_up(&mut transaction, &id, now()).await?;
            transaction.commit().await
        };
        app.readiness.jobs.for_service(JOB, &id, in_time(write)).await.transpose()?;
    }
    Ok(())
}
