//! Starting and stopping the server.

use std::{
    io::{ErrorKind, IsTerminal},
    net::SocketAddr,
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, anyhow};
use axum::{Router, serve::ListenerExt};
use reqwest::Url;
use tokio::{net::TcpListener, time::timeout};
use tracing_subscriber::EnvFilter;

use crate::{
    access::Gate, app::App, http, notices::sender, rollouts::driver, scrape::scrapers, steward, store::Store,
    telemetry::keeper, upkeep,
};

const OPEN_WAIT: Duration = Duration::from_secs(30);
const DRAIN_WAIT: Duration = Duration::from_secs(5);

pub async fn serve(listen: &str, database: &str, public_url: Option<Url>) -> anyhow::Result<()> {
    start_logging("info")?;
    let gate = Gate::new(std::env::var("FUSEBOX_ADMIN_TOKEN").ok().as_deref())?;
    let (listener, url) = bind(listen).await?;
    let public_url = public_url.map_or(url.clone(), |it| it.origin().ascii_serialization());
    let app = open(database, gate, public_url, false).await?;
    let stopped = stop_signal()?;
    println!("Fusebox is listening on {url}");
    if app.directory().users.is_empty() {
        println!("Create the first admin at {}/setup#{}", app.url, app.gate.setup_secret);
    }
    run(&app, listener, http::routes(&app).finish(), stopped).await
}

/// Logs go to standard error: as text for a person, and as JSON lines for anything else.
pub fn start_logging(level: &str) -> anyhow::Result<()> {
    let filter = std::env::var("FUSEBOX_LOG").unwrap_or_else(|_| format!("{level},sqlx=warn"));
    let filter = EnvFilter::try_new(filter)
        .map_err(|error| anyhow!("FUSEBOX_LOG is not a filter ({error}): try debug"))?;
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    match std::io::stderr().is_terminal() {
        true => logs.init(),
        false => logs.json().flatten_event(true).init(),
    }
    Ok(())
}

/// The listener, and its address as a browser on this machine would reach it.
pub async fn bind(listen: &str) -> anyhow::Result<(TcpListener, String)> {
    let listener = TcpListener::bind(listen).await.map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!("{listen} is in use: stop what is listening there, or pass another --listen")
        }
        _ => anyhow!("cannot listen on {listen} ({error}): pass an address such as --listen 127.0.0.1:7420"),
    })?;
    let url = match listener.local_addr()? {
        address if address.ip().is_unspecified() => format!("http://localhost:{}", address.port()),
        address => format!("http://{address}"),
    };
    Ok((listener, url))
}

pub async fn open(database: &str, gate: Gate, url: String, demo: bool) -> anyhow::Result<Arc<App>> {
    let store = timeout(OPEN_WAIT, Store::open(database))
        .await
        .map_err(|_| anyhow!("the database did not answer in 30 s"))??;
    App::load(store, gate, url, demo)
        .await
        .map_err(|error| anyhow!("{error}"))
        .context("cannot load the database")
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
    listener: TcpListener,
    routes: Router<Arc<App>>,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let service = http::router(app, routes).into_make_service_with_connect_info::<SocketAddr>();
    let serving =
        axum::serve(listener, service).with_graceful_shutdown(app.shutdown.clone().cancelled_owned());
    let (serving, upkeep) = (tokio::spawn(serving.into_future()), tokio::spawn(upkeep::run(app.clone())));
    let keeping = tokio::spawn(keeper::run(app.clone()));
    tokio::spawn(scrapers::run(app.clone()));
    tokio::spawn(sender::run(app.clone()));
    let stewarding = tokio::spawn(steward::run(app.clone()));
    let driving = tokio::spawn(driver::run(app.clone()));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    stopped.await;
    app.shutdown.cancel();
    app.writes.close();
    let _ = timeout(DRAIN_WAIT, async {
        tokio::join!(serving, upkeep, keeping, driving, stewarding, app.writes.wait())
    })
    .await;
    let _ = timeout(DRAIN_WAIT, async {
        let _ = upkeep::save_answers(app).await;
        keeper::settle(app).await;
        let _ = keeper::save(app).await;
        app.history.close().await;
        app.store.close().await;
    })
    .await;
    tracing::info!("stopped");
    Ok(())
}
