//! Decides when the store is down, and when it is back.
//!
//! It is down when a probe or a write fails, and back when it has taken a write. Having to wait behind other work is
//! neither, so a store that is only busy is never reported as down.

use std::{sync::Arc, time::Duration};

use fusebox_store as store;
use fusebox_store::{Probe, changes::Touched};
use tokio::time::{sleep, timeout};

use crate::app::App;

const PROBE_PAUSE: Duration = Duration::from_secs(1);
const RECOVERY_PAUSE: Duration = Duration::from_millis(500);
const IDENTITY_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_TRIAL: Duration = Duration::from_secs(10);

/// Checks each second that the database is still there.
pub async fn probe(app: Arc<App>) {
    let probing = async {
        let mut probe = Probe::default();
        loop {
            match app.store.check(&mut probe).await {
                Ok(()) => app.readiness.clear_probe_failure(),
                // The server is there, and has refused one more connection. Those in the pools may still work.
                Err(error) if error.is_from_database() => {
                    app.readiness.clear_probe_failure();
                    app.readiness.doubt_store();
                }
                Err(error) => {
                    app.readiness.probe_failed(&error);
                    app.store.reconnect();
                }
            }
            sleep(PROBE_PAUSE).await;
        }
    };
    app.shutdown.run_until_cancelled(probing).await;
}

/// Tries a write whenever the store is down or in doubt.
pub async fn recover(app: Arc<App>) {
    while app.shutdown.run_until_cancelled(sleep(RECOVERY_PAUSE)).await.is_some() {
        if !app.readiness.take_trial_write() {
            continue;
        }
        match timeout(LONGEST_TRIAL, trial_write(&app)).await {
            Ok(Ok(())) => app.readiness.store_recovered(),
            Ok(Err(error)) => {
                app.readiness.store_failed(&error);
                app.store.reconnect();
            }
            // It was waiting behind other work, which says nothing either way.
            Err(_) => {}
        }
    }
}

/// Keeps [the record of where the store is](store::identity) up to date through failovers. A running server knows from
/// its memory whether anything was lost, so the next one to start need not ask for a review.
pub async fn follow_identity(app: Arc<App>) {
    if app.store.place.is_sqlite() {
        return;
    }
    let following = async {
        loop {
            sleep(IDENTITY_PAUSE).await;
            if let Err(error) = store::within(LONGEST_TRIAL, record_identity(&app)).await {
                tracing::debug!(%error, "the store's identity cannot be recorded");
            }
        }
    };
    app.shutdown.run_until_cancelled(following).await;
}

async fn record_identity(app: &Arc<App>) -> store::Result<()> {
    // In this order, it records only a store that has been compared with memory.
    let identity = store::identity::of(&app.store).await?;
    app.writer.catch_up().await?;
    store::identity::record(&mut *app.store.urgent().await?, &identity).await.map(drop)
}

/// Commits an empty change, and brings memory up to date.
async fn trial_write(app: &Arc<App>) -> store::Result<()> {
    let turn = app.writer.lock().await;
    let mut transaction = app.store.begin().await?;
    let mark = store::changes::next(&mut transaction).await?;
    store::changes::add(&mut transaction, &mark, &Touched::default()).await?;
    transaction.commit().await?;
    drop(turn);
    app.writer.catch_up().await
}
