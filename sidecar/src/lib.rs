//! `fusebox sidecar` runs an agent as a separate process, so that a service in any language can use
//! it over HTTP. `docs/sidecar.md` describes its behaviour. This crate is internal to Fusebox.
//!
//! The sidecar has three kinds of listener:
//!
//! - On `--listen`, the service checks switches (`ofrep`), calls its dependencies (`outbound`), and
//!   asks for `permits` for the calls that it makes itself.
//! - On each `--outbound`, the service calls one dependency.
//! - On `--inbound`, the service's own callers reach it through admission control (`inbound`).
//!
//! On any of them, `listener` accepts a connection and `connection` serves it. A request that is
//! forwarded is rewritten by `hop`, and sent to its upstream by `client`.

mod activity;
mod caller_socket;
mod capacity;
mod client;
mod connection;
mod dedup;
mod expect;
mod hop;
mod http2_pool;
mod inbound;
mod listener;
mod metrics;
mod ofrep;
mod outbound;
mod permits;
mod priorities;
mod problem;
mod request_body;
mod routes;
mod settings;
mod traces;
mod tunnel;
mod unsupported;
mod upstream;
mod upstream_socket;

use std::{sync::Arc, time::Duration};

use capacity::ForwardLimit;
use dedup::{Dedup, StoreUrl};
use fusebox_agent::{Agent, Builder, StartError};
use fusebox_host::{
    logging,
    signals::stop_signal,
    socket::{bind, local_url},
    tls::Tls,
};
use outbound::OutboundProxy;
pub use settings::Settings;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use traces::Traces;

/// How long requests in progress have to finish when the sidecar stops.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

/// Why the sidecar could not run.
pub enum Error {
    /// A flag or an environment variable is wrong.
    Usage(String),
    /// Something else went wrong, such as an address that is already in use.
    Failed(anyhow::Error),
}

/// Runs the sidecar until the process is told to stop.
pub async fn run(agent: Builder, environment: &str, settings: Settings) -> Result<(), Error> {
    settings.validate().map_err(Error::Usage)?;
    let store = settings.dedup_store().map_err(Error::Usage)?;
    let traces = Traces::from_environment(&settings.service).map_err(Error::Usage)?;
    logging::start_with("info", traces.as_ref().map(Traces::layer)).map_err(Error::Failed)?;
    let agent = settings
        .configure(agent.environment(environment))
        .start()
        .await
        .map_err(|error| match error {
            StartError::Setting(message) => Error::Usage(message),
            other => Error::Failed(other.into()),
        })?;
    let dedup = |url: StoreUrl| {
        Dedup::new(
            url,
            environment,
            &settings.service,
            settings.key_header.clone(),
        )
    };
    let result = match store.map(dedup).transpose() {
        Ok(dedup) => serve(&agent, &settings, dedup).await,
        Err(error) => Err(error),
    };
    agent.sign_off().await;
    if let Some(traces) = traces {
        traces.flush().await;
    }
    result.map_err(Error::Failed)
}

async fn serve(agent: &Agent, settings: &Settings, dedup: Option<Dedup>) -> anyhow::Result<()> {
    let stop_requested = stop_signal()?;
    let stop = CancellationToken::new();
    let tasks = TaskTracker::new();
    let calling_listeners = 1 + settings.outbound.len();
    let limit = capacity::connections_per_listener(
        calling_listeners + usize::from(settings.inbound.is_some()),
    );

    let outbound = Arc::new(OutboundProxy::new(
        agent,
        &settings.upstream,
        ForwardLimit::new(limit * calling_listeners),
    )?);
    let socket = bind(&settings.listen).await?;
    let url = local_url("http", &socket)?;
    if let Some(flag) = &settings.inbound {
        let tls = settings
            .tls_cert
            .clone()
            .zip(settings.tls_key.clone())
            .map(Tls::open)
            .transpose()?;
        let socket = bind(&flag.listen).await?;
        let url = local_url(if tls.is_some() { "https" } else { "http" }, &socket)?;
        let dedup = dedup.map(|dedup| (dedup, tasks.clone()));
        let handler =
            inbound::handler(agent, settings, &flag.url, ForwardLimit::new(limit), dedup)?;
        tasks.spawn(listener::serve(socket, tls, handler, limit, stop.clone()));
        logging::announce(&format!(
            "Requests for {} are taken on {url}",
            settings.service
        ));
    }
    for flag in &settings.outbound {
        let socket = bind(&flag.listen).await?;
        let url = local_url("http", &socket)?;
        let handler = routes::handler(agent, outbound.clone(), Some(flag.dependency.clone()));
        tasks.spawn(listener::serve(socket, None, handler, limit, stop.clone()));
        logging::announce(&format!(
            "Calls to {} are accepted on {url}",
            flag.dependency
        ));
    }
    let handler = routes::handler(agent, outbound, None);
    tasks.spawn(listener::serve(socket, None, handler, limit, stop.clone()));
    logging::announce(&format!("The sidecar is listening on {url}"));

    stop_requested.await;
    stop.cancel();
    tasks.close();
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, tasks.wait()).await;
    Ok(())
}
