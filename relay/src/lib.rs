//! A relay serves the agents of one cluster or region from a cache on disk, so that a new pod gets its
//! kill switches while the server is down. This crate is internal to Fusebox. `docs/relay.md`
//! describes the relay for its users.
//!
//! - `upstream` follows the server's stream, and fills the `cache`. `disk` keeps a copy of that.
//! - `served` turns one cached service, and the `emergency` file, into the events that agents get.
//! - `listener` and `routes` answer agents. Each stream is a `subscription`.
//! - `outbox` sends what agents say to the server, in batches.

mod cache;
mod disk;
mod emergency;
mod listener;
mod outbox;
mod routes;
mod served;
mod subscription;
mod upstream;

use std::{path::PathBuf, sync::Arc};

use anyhow::Context;
use clap::Args;
use fusebox_client::EmergencyFile;
use fusebox_host::{
    logging,
    signals::stop_signal,
    socket,
    tls::{Files, Tls},
};
use fusebox_shared::Name;
use tokio::net::TcpListener;

pub use crate::upstream::Upstream;
use crate::{cache::Cache, disk::DiskCopy, outbox::Outbox};

#[derive(Args)]
pub struct Settings {
    /// The address and port on which agents reach the relay
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7430")]
    listen: String,
    /// The folder for the cache. It must outlive the process, so that the relay can restart while
    /// the server is down
    #[arg(long, value_name = "DIR", env = "FUSEBOX_STATE_DIR")]
    state_dir: PathBuf,
    /// A file that sets switches for every agent of this relay, and takes precedence over the server
    #[arg(long, value_name = "FILE", env = "FUSEBOX_EMERGENCY")]
    emergency: Option<PathBuf>,
    /// The name that is shown beside this relay's agents [default: the host name]
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    tls: Files,
}

pub struct Relay {
    cache: Arc<Cache>,
    disk: Arc<DiskCopy>,
    upstream: Upstream,
    outbox: Outbox,
}

/// Runs a relay until the process is told to stop.
pub async fn run(upstream: Upstream, settings: Settings) -> anyhow::Result<()> {
    logging::start("info")?;
    rlimit::increase_nofile_limit(1 << 20)?;
    let name = match settings.name {
        Some(name) => name,
        None => gethostname::gethostname()
            .to_string_lossy()
            .parse()
            .ok()
            .context("the host name cannot be a relay's name: pass --name")?,
    };
    let stopped = stop_signal()?;
    let tls = settings.tls.open()?;
    let relay = Relay::open(upstream, name, settings.state_dir)?;
    let socket = socket::bind(&settings.listen).await?;
    let url = socket::local_url(if tls.is_some() { "https" } else { "http" }, &socket)?;
    logging::announce(&format!("The relay is listening on {url}"));
    tokio::select! {
        () = relay.clone().serve(socket, tls, settings.emergency) => {}
        () = stopped => {}
    }
    relay.disk.wait_until_saved(&relay.cache).await;
    Ok(())
}

impl Relay {
    /// Reads the cache, if there is a sound one. It fails if the folder cannot be made.
    pub fn open(upstream: Upstream, name: Name, state_dir: PathBuf) -> anyhow::Result<Arc<Self>> {
        std::fs::create_dir_all(&state_dir)
            .with_context(|| format!("cannot use {} for the cache", state_dir.display()))?;
        let cache = Arc::new(Cache::default());
        let disk = Arc::new(DiskCopy::new(&state_dir, &upstream.environment));
        disk.load_into(&cache);
        Ok(Arc::new(Self {
            cache,
            disk,
            upstream,
            outbox: Outbox::new(name),
        }))
    }

    /// Follows the server and serves agents, for as long as the future is polled.
    pub async fn serve(
        self: Arc<Self>,
        socket: TcpListener,
        tls: Option<Tls>,
        emergency: Option<PathBuf>,
    ) {
        let mut emergency = emergency.map(|path| EmergencyFile::new(path, Some(&self.disk.path)));
        // No agent may get a snapshot before the emergency file has been read.
        if let Some(file) = &mut emergency {
            self.cache.set_emergency(file.poll().0);
        }
        // Each loop has its own task, so that none waits for another's work.
        let mut loops = tokio::task::JoinSet::new();
        loops.spawn(listener::accept(socket, tls, routes::router(self.clone())));
        loops.spawn(self.disk.clone().keep_saving(self.cache.clone()));
        loops.spawn(outbox::keep_sending(self.clone()));
        if let Some(file) = emergency {
            loops.spawn(emergency::watch(file, self.cache.clone()));
        }
        tokio::select! {
            () = self.upstream.follow(&self.cache) => {}
            ended = loops.join_next() => panic!("a loop of the relay has ended: {ended:?}"),
        }
    }

    /// Returns when the relay has something to give to agents.
    pub async fn until_filled(&self) {
        let _ = self
            .cache
            .version
            .subscribe()
            .wait_for(|_| self.cache.is_filled())
            .await;
    }
}
