//! `fusebox sidecar`: an agent for a service in any language, reached over HTTP. `docs/sidecar.md` specifies it.

mod client;
mod connection;
mod expect;
mod hop;
mod inbound;
mod listener;
mod ofrep;
mod outbound;
mod problem;
mod request_body;
mod settings;
mod upstream;
mod upstream_socket;

use std::convert::Infallible;

use axum::{
    Router,
    http::Request,
    response::{IntoResponse, Response},
    routing::get,
};
use fusebox_agent::{Builder, StartError};
use fusebox_host::{
    logging,
    signals::stop_signal,
    socket::{bind, local_url},
};
use outbound::Outbound;
use problem::Problem;
use request_body::RequestBody;
pub use settings::Settings;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tower::{ServiceExt, service_fn};

/// Why the sidecar could not run.
pub enum Error {
    /// A flag or a variable is wrong.
    Usage(String),
    Failed(anyhow::Error),
}

/// Runs the sidecar until the process is told to stop.
pub async fn run(agent: Builder, settings: Settings) -> Result<(), Error> {
    settings.check().map_err(Error::Usage)?;
    logging::start("info").map_err(Error::Failed)?;
    let agent = settings.configure(agent).start().await.map_err(|error| match error {
        StartError::Setting(why) => Error::Usage(why),
        other => Error::Failed(other.into()),
    })?;
    let served = serve_with(&agent, settings).await;
    agent.sign_off().await;
    served.map_err(Error::Failed)
}

async fn serve_with(agent: &fusebox_agent::Agent, settings: Settings) -> anyhow::Result<()> {
    let (stop, tasks, stopped) = (CancellationToken::new(), TaskTracker::new(), stop_signal()?);
    let limit = listener::connection_limit(if settings.inbound.is_some() { 2 } else { 1 });
    let outbound = Outbound::new(agent, &settings.upstream)?;
    let listener = bind(&settings.listen).await?;
    let url = local_url("http", &listener)?;
    if let Some(front) = &settings.inbound {
        let listener = bind(&front.name).await?;
        let url = local_url("http", &listener)?;
        tasks.spawn(listener::serve(
            listener,
            inbound::service(agent, &settings, &front.origin)?,
            limit,
            stop.clone(),
        ));
        logging::announce(&format!("Requests for {} are taken on {url}", settings.service));
    }
    logging::announce(&format!("The sidecar is listening on {url}"));

    let unknown = async || {
        Problem::not_found("unknown_route", "The sidecar answers /call/, /ofrep/v1/, /livez and /readyz.")
    };
    let others: Router = ofrep::routes(agent.clone()).route("/livez", get("ok\n")).fallback(unknown);
    // Calls go around the router, which would cost each of them several allocations.
    let outbound = std::sync::Arc::new(outbound);
    let routes = service_fn(move |request: Request<RequestBody>| {
        let (outbound, others) = (outbound.clone(), others.clone());
        async move {
            Ok::<Response, Infallible>(match request.uri().path().starts_with(outbound::PREFIX) {
                true => outbound.forward(request).await.into_response(),
                false => others.oneshot(request).await?,
            })
        }
    });
    tasks.spawn(listener::serve(listener, routes, limit, stop.clone()));

    stopped.await;
    stop.cancel();
    tasks.close();
    tasks.wait().await;
    Ok(())
}
