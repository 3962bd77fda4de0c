//! Starts the server, and stops it without losing work.
//!
//! The server listens before it has read its database, so that its probes can say why it is not
//! ready. When it stops, it finishes the writes in progress and saves what is only in memory.

use std::time::Duration;

use axum::Router;
use clap::Args;
use fusebox_control::{
    auth::{Authenticator, oidc},
    jobs, startup,
};
use fusebox_host::{logging, signals::stop_signal, tls};
use fusebox_http as http;
use fusebox_http::{App, listener::Listener};
use fusebox_store::{DatabaseUrl, Store};
use futures_util::future::join_all;
use reqwest::Url;
use tokio::time::timeout;

/// The time allowed for each of the two phases of shutdown: finishing work, and saving it.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct Settings {
    /// The URL at which people open the dashboard. It is used in links and for single sign-on. The
    /// default is the address that the server listens on
    #[arg(long, value_name = "URL", env = "FUSEBOX_PUBLIC_URL", value_parser = parse_public_url)]
    public_url: Option<Url>,
    #[command(flatten)]
    tls: tls::Files,
    #[command(flatten)]
    oidc: oidc::Flags,
}

/// Accepts only an origin, because the dashboard, the API and the session cookie all assume that
/// they are at the root of their host.
fn parse_public_url(text: &str) -> Result<Url, String> {
    let url = fusebox_host::egress::parse_url(text)?;
    let origin = url.origin().ascii_serialization();
    if url.as_str().trim_end_matches('/') != origin {
        return Err(format!(
            "Fusebox is served at the root of its host, so this cannot have a path, a query or a user: write {origin}"
        ));
    }
    Ok(url)
}

/// Runs the server until the process is told to stop.
pub async fn serve(
    listen: &str,
    database: DatabaseUrl,
    Settings {
        public_url,
        tls,
        oidc,
    }: Settings,
) -> anyhow::Result<()> {
    logging::start("info")?;
    let auth = Authenticator::new(
        std::env::var("FUSEBOX_ADMIN_TOKEN").ok().as_deref(),
        oidc.provider(),
    )?;
    let listener = Listener::new(listen, tls.open()?).await?;
    let public_url = public_url.map_or(listener.url.clone(), |url| {
        url.origin().ascii_serialization()
    });
    let app = App::new(Store::at(database), auth, public_url, false)?;
    let stopped = stop_signal()?;
    let url = listener.url.clone();
    let loaded = async {
        let announce = || logging::announce(&format!("Fusebox is listening on {url}"));
        startup::load_when_possible(&app.writer, announce).await?;
        if !app.registry.directory().has_local_users() {
            logging::announce(&format!(
                "Create the first admin at {}/setup#{}",
                app.url, app.auth.setup_secret
            ));
        }
        anyhow::Ok(())
    };
    run_once_loaded(&app, listener, http::routes(&app).finish(), loaded, stopped).await
}

/// Creates a server and reads its store. Unlike [`serve`], this fails if the database is down.
pub async fn open(
    database: DatabaseUrl,
    auth: Authenticator,
    url: String,
    demo: bool,
) -> anyhow::Result<App> {
    let app = App::new(Store::at(database), auth, url, demo)?;
    startup::load(&app.writer)
        .await
        .map_err(|error| app.store.place.with_context(error))?;
    Ok(app)
}

/// Runs a server that came from [`open`] until `stopped` completes.
pub async fn run(
    app: &App,
    listener: Listener,
    routes: Router<App>,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    run_once_loaded(app, listener, routes, async { Ok(()) }, stopped).await
}

/// Answers probes until `loaded` completes, and then starts the jobs and serves until `stopped`
/// does.
async fn run_once_loaded(
    app: &App,
    listener: Listener,
    routes: Router<App>,
    loaded: impl Future<Output = anyhow::Result<()>>,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let serving = tokio::spawn(listener.serve(app.clone(), http::router(app, routes)));
    tokio::pin!(stopped);
    tokio::select! {
        loaded = loaded => loaded?,
        () = &mut stopped => return Ok(()),
    }
    let jobs = jobs::start(&app.job_context());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    stopped.await;
    app.shutdown.cancel();
    app.writer.tasks.close();
    let _ = timeout(DRAIN_TIMEOUT, async {
        tokio::join!(serving, join_all(jobs), app.writer.tasks.wait())
    })
    .await;
    let _ = timeout(DRAIN_TIMEOUT, save_and_close(app)).await;
    tracing::info!("stopped");
    Ok(())
}

/// Saves what is only in memory. A step that fails does not keep the later ones from being tried.
async fn save_and_close(app: &App) {
    let _ = jobs::flush_receipts::flush(&app.writer).await;
    let _ = app.cluster.leave(&app.store).await;
    let _ = jobs::history::flush(&app.job_context()).await;
    app.telemetry.history.close().await;
    app.store.close().await;
}
