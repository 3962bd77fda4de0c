//! The two loops that move readings on: into the ledgers, and from there into the store.
//!
//! They are apart so that a store which hangs does not stop the first screen.

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use fusebox_history::{ALWAYS, MINUTE, Part, STEP, Sheet, Subject, TIERS};
use tokio::{
    sync::Notify,
    task::spawn_blocking,
    time::{Instant, sleep},
};

use super::ledger::{Ledger, SPARK_REACH};
use crate::{
    app::{App, now},
    services::Live,
    store::{self, history},
};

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
    let settled =
        spawn_blocking(move || services.iter().for_each(|it| it.watch.settle(&it.current(), now())));
    if let Err(error) = settled.await {
        tracing::error!(%error, "services could not be assessed");
    }
    app.activity.send_replace(());
}

async fn in_time<T>(work: impl Future<Output = store::Result<T>>) -> store::Result<T> {
    store::within(LONGEST_WRITE, work).await
}

pub async fn save(app: &App) -> store::Result<()> {
    for services in app.registry.all().chunks(SERVICES_AT_ONCE) {
        let batches: Vec<_> = services.iter().map(|live| (live, live.watch.unsaved())).collect();
        let write = async {
            let mut transaction = app.history.begin().await?;
            for (live, batch) in batches.iter().filter(|(_, batch)| !batch.readings.is_empty()) {
                history::add(&mut transaction, &live.id, &batch.readings).await?;
            }
            transaction.commit().await
        };
        in_time(write).await?;
        batches.iter().for_each(|(live, batch)| live.watch.saved(batch));
    }
    app.history_saved.store(now().0, SeqCst);
    app.activity.send_replace(());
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

async fn stored_ledger(app: &App, live: &Live) -> store::Result<Ledger> {
    let (mut db, now) = (app.history.reader().await?, now().0);
    let mut rows = history::rows(&mut db, &live.id, Part::Own, now - TIERS[2].kept..i64::MAX).await?;
    let recent = now - SPARK_REACH - MINUTE..i64::MAX;
    rows.extend(history::rows_of(&mut db, &live.id, Part::Dependencies, TIERS[0], recent).await?);
    let cursors = history::cursors(&mut db, &live.id).await?;
    let fill = move || {
        let mut ledger = Ledger::default();
        ledger.cursors = cursors;
        for row in rows {
            let mut sheet = Sheet::new(row.width());
            row.add_to(&mut sheet, |it| row.width() == STEP || matches!(it, Subject::Slo(_)), ALWAYS);
            ledger.absorb(&sheet, now);
        }
        ledger
    };
    spawn_blocking(fill).await.map_err(|_| sqlx::Error::WorkerCrashed)
}

async fn roll_up(app: &App) -> store::Result<()> {
    let due = in_time(async { history::due(&mut *app.history.reader().await?, now()).await }).await?;
    for id in due {
        let write = async {
            let mut transaction = app.history.begin().await?;
            history::roll_up(&mut transaction, &id, now()).await?;
            transaction.commit().await
        };
        in_time(write).await?;
    }
    Ok(())
}
