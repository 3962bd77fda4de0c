//! What the server does each second: watches the store, expires overrides, and saves what agents have said.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout};

use crate::{
    app::{App, now},
    change::{Change, fusebox},
    delivery::Unsaved,
    http::{Error, Result},
    mirror,
    overrides::expiry,
    services::Live,
    store,
};

const PAUSE: Duration = Duration::from_secs(1);
/// A store that takes longer than this over a round is as good as down.
const LONGEST_ROUND: Duration = Duration::from_secs(10);
/// A gap this long between two good rounds means that nobody could have extended an override in it.
const OUTAGE: Duration = Duration::from_secs(5);

pub async fn run(app: Arc<App>) {
    let (mut watching_since, mut last_good, mut tidied) = (now(), now(), Instant::now());
    loop {
        if now().since(last_good) > OUTAGE {
            watching_since = now();
        }
        let was_down = !app.is_store_available();
        let round = async {
            catch_up(&app, was_down).await?;
            if app.replicas.leads() {
                expiry::sweep(&app, watching_since).await?;
            }
            save_answers(&app).await
        };
        let outcome = timeout(LONGEST_ROUND, round).await.unwrap_or_else(|_| Err(Error::store_unavailable()));
        match &outcome {
            Err(error) if app.set_store_available(false) => {
                tracing::error!(%error, "the store is down: writes are refused, agents are served")
            }
            Ok(()) if was_down => {
                app.set_store_available(true);
                tracing::info!("the store is back");
            }
            _ => {}
        }
        if outcome.is_ok() {
            last_good = now();
        }
        if tidied.elapsed() > Duration::from_secs(60) {
            app.gate.forget_old_tries();
            tidied = Instant::now();
        }
        if app.shutdown.run_until_cancelled(sleep(PAUSE)).await.is_none() {
            return;
        }
    }
}

/// A store that was down must take a write before it is called well.
async fn catch_up(app: &Arc<App>, was_down: bool) -> Result<()> {
    app.registry.all().iter().for_each(|live| live.fleet.lock().tidy(std::time::Instant::now()));
    match was_down {
        true => Change::begin(app, fusebox(), None).await?.commit(()).await.map(drop),
        false => Ok(mirror::catch_up(app).await?),
    }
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
        let _turn = app.writing.lock().await;
        let mut transaction = app.store.begin().await?;
        store::changes::take_turn(&mut transaction).await?;
        store::services::save_unsaved(&mut transaction, &pending.0[rest..]).await?;
        transaction.commit().await?;
        pending.0.truncate(rest);
    }
    Ok(())
}
