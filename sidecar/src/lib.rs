//! `fusebox sidecar` runs an agent as a separate process, so that a service in any language can use
//! it over HTTP. `docs/sidecar.md` describes its behaviour. This crate is internal to Fusebox.
//!
//! The sidecar has up to two listeners:
//!
//! - On `--listen`, the service checks switches (`ofrep`) and calls its dependencies (`outbound`).
//! - On `--inbound`, the service's own callers reach it through admission control (`inbound`).
//!
//! On either of them, `listener` accepts a connection and `connection` serves it. A request that is
//! forwarded is rewritten by `hop`, and sent to its upstream by `client`.

mod activity;
mod caller_socket;
mod capacity;
mod client;
mod connection;
mod expect;
mod hop;
mod inbound;
mod listener;
mod ofrep;
mod outbound;
mod priorities;
mod problem;
mod request_body;
mod routes;
mod settings;
mod upstream;
mod upstream_socket;

use capacity::ForwardLimit;
use fusebox_agent::{Agent, Builder, StartError};
use fusebox_host::{
    logging,
    signals::stop_signal,
    socket::{bind, local_url},
};
use outbound::OutboundProxy;
pub use settings::Settings;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

/// Why the sidecar could not run.
pub enum Error {
    /// A flag or an environment variable is wrong.
    Usage(String),
    /// Something else went wrong, such as an address that is already in use.
    Failed(anyhow::Error),
}

/// Runs the sidecar until the process is told to stop.
pub async fn run(agent: Builder, settings: Settings) -> Result<(), Error> {
    settings.validate().map_err(Error::Usage)?;
    logging::start("info").map_err(Error::Failed)?;
    let agent = settings
        .configure(agent)
        .start()
        .await
        .map_err(|error| match error {
            StartError::Setting(message) => Error::Usage(message),
            other => Error::Failed(other.into()),
        })?;
    let result = serve(&agent, &settings).await;
    agent.sign_off().await;
    result.map_err(Error::Failed)
}

async fn serve(agent: &Agent, settings: &Settings) -> anyhow::Result<()> {
    let stop_requested = stop_signal()?;
    let stop = CancellationToken::new();
    let listeners = TaskTracker::new();
    let limit = capacity::connections_per_listener(if settings.inbound.is_some() { 2 } else { 1 });

    let outbound = OutboundProxy::new(agent, &settings.upstream, ForwardLimit::new(limit))?;
    let socket = bind(&settings.listen).await?;
    let url = local_url("http", &socket)?;
    if let Some(flag) = &settings.inbound {
        let socket = bind(&flag.listen).await?;
        let url = local_url("http", &socket)?;
        let handler = inbound::handler(agent, settings, &flag.url, ForwardLimit::new(limit))?;
        listeners.spawn(listener::serve(socket, handler, limit, stop.clone()));
        logging::announce(&format!(
            "Requests for {} are taken on {url}",
            settings.service
        ));
    }
    listeners.spawn(listener::serve(
        socket,
        routes::handler(agent, outbound),
        limit,
        stop.clone(),
    ));
    logging::announce(&format!("The sidecar is listening on {url}"));

    stop_requested.await;
    stop.cancel();
    listeners.close();
    listeners.wait().await;
    Ok(())
}
