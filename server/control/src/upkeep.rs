//! What the server does each second: follows the store, expires overrides, and saves what agents have said.

use std::{sync::Arc, time::Duration};

use fusebox_domain::{Result, fleet::Unsaved};
use fusebox_host::clock::now;
use fusebox_shared::Time;
use fusebox_store as store;
use tokio::time::{Instant, sleep, timeout};

use crate::{app::App, overrides::expiry, registry::Live};

pub const JOB: &str = "upkeep";

const PAUSE: Duration = Duration::from_secs(1);
/// A round that has waited this long for a busy store is given up, and begun again.
const LONGEST_ROUND: Duration = Duration::from_secs(10);
/// A gap this long between two good rounds means that nobody could have extended an override in it.
const OUTAGE: Duration = Duration::from_secs(5);
/// With no good round for this long while the store is well, the job counts as failing.
const STUCK: Duration = Duration::from_secs(30);

pub async fn run(app: Arc<App>) {
    let (mut watching_since, mut last_good, mut tidied) = (now(), now(), Instant::now());
    let mut stuck_at = Instant::now() + STUCK;
    loop {
        if now().since(last_good) > OUTAGE {
            watching_since = now();
        }
        for live in app.registry.all() {
            app.readiness.jobs.for_service_blocking(JOB, &live.id, || {
                live.fleet.lock().tidy(std::time::Instant::now());
            });
        }
        if !app.readiness.is_store_available() {
            stuck_at = Instant::now() + STUCK;
        } else if try_round(&app, watching_since).await {
            last_good = now();
            stuck_at = Instant::now() + STUCK;
        } else if Instant::now() > stuck_at {
            app.readiness.jobs.report_failure(JOB);
        }
        if tidied.elapsed() > Duration::from_secs(60) {
            app.auth.forget_old_tries();
            tidied = Instant::now();
        }
        if app.shutdown.run_until_cancelled(sleep(PAUSE)).await.is_none() {
            return;
        }
    }
}

/// Tells whether the round was done. One that was not does not make the store count as down: it may only be busy.
async fn try_round(app: &Arc<App>, watching_since: Time) -> bool {
    let round = async {
        app.writer.catch_up().await?;
        if app.cluster.leads() {
            expiry::sweep(app, watching_since).await?;
        }
        save_answers(app).await
    };
    match timeout(LONGEST_ROUND, round).await {
        Ok(Ok(())) => return true,
        Ok(Err(error)) if error.code != "store_busy" => app.readiness.doubt_store(),
        Ok(Err(_)) | Err(_) => tracing::warn!("the store is busy, so expiry and receipts are held up"),
    }
    false
}

/// Offers its contents again unless they were saved, even if the round is cut short.
struct Pending(Vec<(Arc<Live>, Unsaved)>);

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.iter().for_each(|(live, unsaved)| live.fleet.lock().still_unsaved(unsaved));
    }
}

/// Writes rosters and receipts behind the agents' messages. What a crash loses here, agents say again.
pub async fn save_answers(app: &App) -> Result<()> {
    let unsaved = |live: Arc<Live>| Some((live.clone(), live.fleet.lock().take_unsaved()?));
    let mut pending = Pending(app.registry.all().into_iter().filter_map(unsaved).collect());
    // A few services to a transaction, so that an operator's write never waits long for its turn.
    while !pending.0.is_empty() {
        let rest = pending.0.len().saturating_sub(16);
        let _turn = app.writer.lock().await;
        let mut transaction = app.store.begin().await?;
        store::changes::take_turn(&mut transaction).await?;
        let batch: Vec<_> = pending.0[rest..].iter().map(|(live, unsaved)| (&live.id, unsaved)).collect();
        store::services::save_unsaved(&mut transaction, &batch).await?;
        transaction.commit().await?;
        pending.0.truncate(rest);
    }
    Ok(())
}
