//! What the server does each second: follows the store and expires overrides.

use std::{sync::Arc, time::Duration};

use fusebox_domain::Result;
use fusebox_host::clock::now;
use fusebox_shared::Time;
use tokio::time::{Instant, sleep, timeout};

use crate::{app::App, jobs::expiry};

pub const JOB: &str = "upkeep";

const PAUSE: Duration = Duration::from_secs(1);
/// A round that has waited this long for a busy store is given up, and begun again.
const LONGEST_ROUND: Duration = Duration::from_secs(10);
/// A gap this long between two good rounds means that nobody could have extended an override in it.
const OUTAGE: Duration = Duration::from_secs(5);
/// With no good round for this long while the store is well, the job counts as failing.
const STUCK: Duration = Duration::from_secs(30);

pub async fn run(app: Arc<App>) {
    let (mut watching_since, mut last_good) = (now(), now());
    let mut stuck_at = Instant::now() + STUCK;
    loop {
        if now().since(last_good) > OUTAGE {
            watching_since = now();
        }
        if !app.readiness.is_store_available() {
            stuck_at = Instant::now() + STUCK;
        } else if try_round(&app, watching_since).await {
            last_good = now();
            stuck_at = Instant::now() + STUCK;
        } else if Instant::now() > stuck_at {
            app.readiness.jobs.report_failure(JOB);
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
        Result::Ok(())
    };
    match timeout(LONGEST_ROUND, round).await {
        Ok(Ok(())) => return true,
        Ok(Err(error)) if error.code != "store_busy" => app.readiness.doubt_store(),
        Ok(Err(_)) | Err(_) => tracing::warn!("the store is busy, so expiry and receipts are held up"),
    }
    false
}
