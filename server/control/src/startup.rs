//! Reads the store for the first time, and waits for one that is down.
//!
//! A server is often restarted in the very outage that has taken its database. If it exited, its supervisor would back
//! off, and it would come back minutes after the database. So it stays up, says why it is not ready, and keeps trying.
//! It exits only for what waiting cannot cure, such as a wrong password or a file that is no database.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::{Request, State},
    middleware::Next,
    response::Response,
};
use fusebox_store as store;
use tokio::time::{Instant, sleep, timeout};

use crate::app::App;

const PAUSE: Duration = Duration::from_secs(1);
/// How often a wait is logged while it lasts.
const REMINDER: Duration = Duration::from_secs(5);
/// A migration may have to index a large table. It waits for any one lock for much less than this.
const LONGEST_MIGRATION: Duration = Duration::from_secs(600);
const LONGEST_LOAD: Duration = Duration::from_secs(120);

/// One attempt to claim the store, migrate it and fill memory from it.
pub async fn load(app: &Arc<App>) -> store::Result<()> {
    app.store.claim()?;
    store::within(LONGEST_MIGRATION, app.store.migrate()).await?;
    store::within(LONGEST_LOAD, app.writer.load()).await?;
    app.readiness.start_succeeded();
    Ok(())
}

/// Tries until it succeeds. `announce` is called after the first attempt, unless the server must exit.
pub async fn load_when_possible(app: &Arc<App>, announce: impl FnOnce()) -> anyhow::Result<()> {
    let mut is_loaded = attempt(app, true).await?;
    announce();
    let mut logged_at = Instant::now();
    while !is_loaded {
        sleep(PAUSE).await;
        let should_log = logged_at.elapsed() >= REMINDER;
        if should_log {
            logged_at = Instant::now();
        }
        is_loaded = attempt(app, should_log).await?;
    }
    Ok(())
}

/// Tells whether the store is loaded. It fails only if another attempt would be of no use.
async fn attempt(app: &Arc<App>, should_log: bool) -> anyhow::Result<bool> {
    let database = &app.store.place;
    let began = Instant::now();
    let mut loading = Box::pin(load(app));
    let outcome = loop {
        if let Ok(outcome) = timeout(REMINDER, &mut loading).await {
            break outcome;
        }
        tracing::warn!(%database, seconds = began.elapsed().as_secs(), "still waiting for the database to answer");
    };
    let Err(error) = outcome else { return Ok(true) };
    if !error.is_temporary(database.is_sqlite()) {
        return Err(database.blame(error));
    }
    let why = error.explain();
    if should_log {
        tracing::error!(%database, %why, "the database cannot be used: the server will start when it can");
    }
    app.readiness.start_failed(why);
    app.store.reconnect();
    Ok(false)
}

/// Keeps requests away from memory while it is empty, or every token would be refused and every service unknown.
/// The probes and the dashboard's files need no store.
pub async fn guard(
    State(app): State<Arc<App>>,
    request: Request,
    next: Next,
) -> fusebox_domain::Result<Response> {
    let needs_store = request.uri().path().starts_with("/api/") || request.uri().path() == "/metrics";
    if needs_store && app.readiness.check_started().is_err() {
        app.readiness.first_attempt().await;
        app.readiness.check_started()?;
    }
    Ok(next.run(request).await)
}
