//! Starting and stopping the server.

use std::{io::IsTerminal, sync::Arc, time::Duration};

use anyhow::anyhow;
use axum::Router;
use clap::Args;
use futures_util::future::join_all;
use reqwest::Url;
use tokio::time::timeout;
use tracing_subscriber::EnvFilter;

use crate::{
    access::{Gate, oidc},
    app::App,
    http::{self, listener::Listener, tls},
    notices::sender,
    replicas::{self, relay},
    rollouts::driver,
    scrape::{fetch, scrapers},
    steward,
    store::{Place, Store},
    telemetry::keeper,
    upkeep,
};

const DRAIN_WAIT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Settings {
    /// Where people reach the dashboard, for links and single sign-on [default: the address that it listens on]
    #[arg(long, value_name = "URL", env = "FUSEBOX_PUBLIC_URL", value_parser = parse_public_url)]
    public_url: Option<Url>,
    #[command(flatten)]
    tls: tls::Files,
    #[command(flatten)]
    oidc: oidc::Flags,
}

/// The dashboard, the API and the session's cookie are all at the root of a host, so links cannot hold more than that.
fn parse_public_url(text: &str) -> Result<Url, String> {
    let url = fetch::parse_url(text)?;
    let origin = url.origin().ascii_serialization();
    if url.as_str().trim_end_matches('/') != origin {
        return Err(format!(
            "Fusebox is served at the root of its host, so this cannot have a path, a query or a user: write {origin}"
        ));
    }
    Ok(url)
}

pub async fn serve(
    listen: &str,
    database: Place,
    Settings { public_url, tls, oidc }: Settings,
) -> anyhow::Result<()> {
    start_logging("info")?;
    let gate = Gate::new(std::env::var("FUSEBOX_ADMIN_TOKEN").ok().as_deref(), oidc.provider())?;
    let listener = Listener::new(listen, tls.open()?).await?;
    let public_url = public_url.map_or(listener.url.clone(), |it| it.origin().ascii_serialization());
    let app = open(database, gate, public_url, false).await?;
    let stopped = stop_signal()?;
    println!("Fusebox is listening on {}", listener.url);
    if !app.directory().has_local_users() {
        println!("Create the first admin at {}/setup#{}", app.url, app.gate.setup_secret);
    }
    run(&app, listener, http::routes(&app).finish(), stopped).await
}

/// Logs go to standard error: as text for a person, and as JSON lines for anything else.
pub fn start_logging(level: &str) -> anyhow::Result<()> {
    let filter = std::env::var("FUSEBOX_LOG").unwrap_or_else(|_| format!("{level},sqlx=warn"));
    let filter = EnvFilter::try_new(filter)
        .map_err(|error| anyhow!("FUSEBOX_LOG is not a filter ({error}): try debug"))?;
    // It would report a log on a full disk to that same log, by a call that panics.
    let logs = tracing_subscriber::fmt()
        .log_internal_errors(false)
        .with_env_filter(filter)
        .with_writer(std::io::stderr);
    match std::io::stderr().is_terminal() {
        true => logs.init(),
        false => logs.json().flatten_event(true).init(),
    }
    Ok(())
}

pub async fn open(database: Place, gate: Gate, url: String, demo: bool) -> anyhow::Result<Arc<App>> {
    let claim = database.claim()?;
    App::load(Store::open(database, claim).await?, gate, url, demo).await
}

/// Ends at Ctrl-C or SIGTERM, either of which is caught from this call on.
#[cfg(unix)]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Serves until `stopped`. Then streams end, writes in flight finish, and receipts and history are saved.
pub async fn run(
    app: &Arc<App>,
    listener: Listener,
    routes: Router<Arc<App>>,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let capacity = &app.capacity;
    let tasks = [
        tokio::spawn(listener.serve(app.clone(), http::router(app, routes))),
        capacity.spawn_urgent(replicas::run(app.clone())),
        capacity.spawn_urgent(upkeep::run(app.clone())),
        capacity.spawn_urgent(driver::run(app.clone())),
        capacity.spawn_urgent(steward::run(app.clone())),
        capacity.spawn_urgent(sender::run(app.clone())),
        capacity.spawn_telemetry(relay::run(app.clone())),
        capacity.spawn_telemetry(keeper::run(app.clone())),
        capacity.spawn_telemetry(scrapers::run(app.clone())),
    ];
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    stopped.await;
    app.shutdown.cancel();
    app.writes.close();
    let _ = timeout(DRAIN_WAIT, async { tokio::join!(join_all(tasks), app.writes.wait()) }).await;
    let _ = timeout(DRAIN_WAIT, async {
        let _ = upkeep::save_answers(app).await;
        let _ = replicas::leave(app).await;
        keeper::settle(app).await;
        let _ = keeper::save(app).await;
        app.history.close().await;
        app.store.close().await;
    })
    .await;
    tracing::info!("stopped");
    Ok(())
}
