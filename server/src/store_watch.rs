//! Decides when the store is down, and when it is back.
//!
//! It is down when a probe or a write fails, and back when it has taken a write. Having to wait behind other work is
//! neither, so a store that is only busy is never reported as down.

use std::{sync::Arc, time::Duration};

use tokio::time::{sleep, timeout};

use crate::{
    app::App,
    mirror,
    store::{self, Probe, changes::Touched},
};

const PROBE_PAUSE: Duration = Duration::from_secs(1);
const RECOVERY_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_TRIAL: Duration = Duration::from_secs(10);

/// Checks each second that the database is still there.
pub async fn probe(app: Arc<App>) {
    let probing = async {
        let mut probe = Probe::default();
        loop {
            match app.store.check(&mut probe).await {
                Ok(()) => app.readiness.clear_probe_failure(),
                // The server is there, and has refused one more connection. Those in the pools may still work.
                Err(sqlx::Error::Database(_)) => {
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

/// Commits an empty change, and brings memory up to date.
async fn trial_write(app: &Arc<App>) -> store::Result<()> {
    let turn = app.writing.lock().await;
    let mut transaction = app.store.begin().await?;
    let mark = store::changes::next(&mut transaction).await?;
    store::changes::add(&mut transaction, &mark, &Touched::default()).await?;
    transaction.commit().await?;
    drop(turn);
    mirror::catch_up(app).await
}
