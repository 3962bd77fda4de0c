//! Starting and stopping the server.

use std::{sync::Arc, time::Duration};

use axum::Router;
use clap::Args;
use fusebox_control::{
    access::{Gate, oidc},
    app::App,
    cluster,
    cluster::relay,
    http,
    http::{listener::Listener, tls},
    jobs,
    notices::sender,
    scrape::scrapers,
    startup,
    telemetry::keeper,
};
use fusebox_host::{logging, signals::stop_signal};
use fusebox_store::{Place, Store};
use futures_util::future::join_all;
use reqwest::Url;
use tokio::{task::JoinHandle, time::timeout};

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
    let url = fusebox_host::egress::parse_url(text)?;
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
    logging::start("info")?;
    let gate = Gate::new(std::env::var("FUSEBOX_ADMIN_TOKEN").ok().as_deref(), oidc.provider())?;
    let listener = Listener::new(listen, tls.open()?).await?;
    let public_url = public_url.map_or(listener.url.clone(), |it| it.origin().ascii_serialization());
    let app = App::new(Store::at(database), gate, public_url, false)?;
    let stopped = stop_signal()?;
    let url = listener.url.clone();
    let loaded = async {
        let announce = || logging::announce(&format!("Fusebox is listening on {url}"));
        startup::load_when_possible(&app, announce).await?;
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

/// A server that has read its store. Unlike [`serve`], it does not wait for a database that is down.
pub async fn open(database: Place, gate: Gate, url: String, demo: bool) -> anyhow::Result<Arc<App>> {
    let app = App::new(Store::at(database), gate, url, demo)?;
    startup::load(&app).await.map_err(|error| app.store.place.blame(error))?;
    Ok(app)
}

/// Serves until `stopped`. Then streams end, writes in flight finish, and receipts and history are saved.
pub async fn run(
    app: &Arc<App>,
    listener: Listener,
    routes: Router<Arc<App>>,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    run_once_loaded(app, listener, routes, async { Ok(()) }, stopped).await
}

/// The same for a server that has yet to read its store. It answers its probes meanwhile.
async fn run_once_loaded(
    app: &Arc<App>,
    listener: Listener,
    routes: Router<Arc<App>>,
    loaded: impl Future<Output = anyhow::Result<()>>,
    stopped: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let serving = tokio::spawn(listener.serve(app.clone(), http::router(app, routes)));
    tokio::pin!(stopped);
    tokio::select! {
        loaded = loaded => loaded?,
        () = &mut stopped => return Ok(()),
    }
    let jobs = start_jobs(app);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");

    stopped.await;
    app.shutdown.cancel();
    app.writer.tasks.close();
    let _ =
        timeout(DRAIN_WAIT, async { tokio::join!(serving, join_all(jobs), app.writer.tasks.wait()) }).await;
    let _ = timeout(DRAIN_WAIT, async {
        let _ = jobs::flush_receipts::flush(&app.writer).await;
        let _ = cluster::leave(app).await;
        keeper::settle(app).await;
        let _ = keeper::save(app).await;
        app.telemetry.history.close().await;
        app.store.close().await;
    })
    .await;
    tracing::info!("stopped");
    Ok(())
}

fn start_jobs(app: &Arc<App>) -> Vec<JoinHandle<()>> {
    let capacity = &app.capacity;
    let mut tasks = jobs::start(&app.job_context());
    tasks.extend([
        capacity.spawn_urgent(supervise(app.clone(), "lease", cluster::run)),
        capacity.spawn_urgent(supervise(app.clone(), "notices", sender::run)),
        capacity.spawn_telemetry(supervise(app.clone(), "relay", relay::run)),
        capacity.spawn_telemetry(supervise(app.clone(), keeper::JOB, keeper::run)),
        capacity.spawn_telemetry(supervise(app.clone(), "scraping", scrapers::run)),
    ]);
    tasks
}

/// Runs `job` until it returns, which it does when the server stops or has no use for it.
async fn supervise<F: Future<Output = ()>>(app: Arc<App>, name: &'static str, job: impl Fn(Arc<App>) -> F) {
    app.readiness.jobs.register(name);
    loop {
        let running = futures_util::FutureExt::catch_unwind(std::panic::AssertUnwindSafe(job(app.clone())));
        if running.await.is_ok() {
            return;
        }
        app.readiness.jobs.report_failure(name);
        if app.shutdown.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await.is_none() {
            return;
        }
    }
}
