//! Keeps an agent's state up to date, from a thread of its own. That thread follows the server's
//! stream of snapshots, acknowledges them, sends reports, writes the disk copy, and watches the
//! bootstrap file and the emergency file.
//!
//! The thread has a private async runtime, so a kill switch still arrives while the service's own
//! runtime is overloaded. Starting and stopping block, and need no runtime from the caller.

mod bootstrap;
mod connection;
mod disk_cache;
mod emergency;
mod files;
mod log;
mod random;
mod servers;
mod settings;

use std::{
    sync::{Arc, mpsc},
    thread,
    time::Instant,
};

pub use emergency::EmergencyFile;
pub use files::write_json;
use fusebox_engine::{AgentState, Identity, Positions, Tick};
pub use log::log_transition;
use parking_lot::Mutex;
pub use random::system_random;
pub use settings::{Settings, StartError};
use tokio::sync::watch;

use crate::{
    bootstrap::BootstrapFile, connection::Connection, disk_cache::DiskCache, servers::Servers,
    settings::parse_name,
};

/// A running client. If it is dropped, its thread signs off in the background.
pub struct ControlPlaneClient {
    state: Arc<AgentState>,
    /// The thread ends when this is set or dropped.
    stop: watch::Sender<bool>,
    /// The thread drops the sender when it has signed off.
    stopped: Mutex<mpsc::Receiver<()>>,
}

impl ControlPlaneClient {
    /// Reads the agent's files, connects, and waits up to a second for the first snapshot.
    ///
    /// `clock_start` is the moment from which the caller counts its [`Tick`]s.
    pub fn start(settings: Settings, clock_start: Instant) -> Result<Self, StartError> {
        let now = || Tick::START + clock_start.elapsed();
        let service = parse_name("service", &settings.service)?;
        let environment = parse_name(
            "environment",
            settings.environment.as_deref().unwrap_or("production"),
        )?;
        let instance = settings.instance_name()?;
        let mut defaults = Positions::new();
        for (switch, position) in &settings.defaults {
            defaults.insert(parse_name("switch", switch)?, *position);
        }
        let path = format!("/api/v1/envs/{environment}/services/{service}/instances/{instance}");
        let servers = Servers::new(settings.url.as_deref(), settings.token.as_deref(), path)?;

        let boot = parse_name("boot", &format!("{:016x}", system_random()))?;
        let identity = Identity {
            environment: environment.clone(),
            service: service.clone(),
            boot,
        };
        let state = Arc::new(AgentState::new(identity, defaults));
        state.set_labels(settings.all_labels()?);
        if settings.has_dedup_store {
            state.accept_idempotency();
        }

        let disk_cache = settings.state_dir.map(|folder| {
            Arc::new(DiskCache::open(
                &state,
                &folder,
                &environment,
                &service,
                &instance,
                now(),
            ))
        });
        let mut bootstrap = settings.bootstrap.map(BootstrapFile::new);
        if let Some(file) = &mut bootstrap {
            file.load(&state, now());
        }
        let cache_path = disk_cache.as_ref().map(|cache| cache.path.as_path());
        let mut emergency = settings
            .emergency
            .map(|path| EmergencyFile::new(path, cache_path));
        if let Some(file) = &mut emergency {
            file.load(&state);
        }
        log::log_events(&state);

        let connection = Connection::new(state.clone(), clock_start, servers, disk_cache);
        let (report_started, started) = mpsc::sync_channel(1);
        let (report_stopped, stopped) = mpsc::sync_channel(1);
        let (stop, should_stop) = watch::channel(false);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        thread::Builder::new()
            .name("fusebox-agent".into())
            .spawn(move || {
                runtime.block_on(connection.run(bootstrap, emergency, report_started, should_stop));
                // This comes before the runtime is dropped, which would wait for a disk that is
                // stuck.
                drop(report_stopped);
            })?;
        // An error means that the thread has ended, so there is nothing to wait for.
        let _ = started.recv();

        state.start_serving(now());
        tracing::info!(%service, %environment, %instance, origin = %state.origin(), "the Fusebox agent has started");
        Ok(Self {
            state,
            stop,
            stopped: Mutex::new(stopped),
        })
    }

    pub fn state(&self) -> &Arc<AgentState> {
        &self.state
    }

    /// Tells the server that this instance is stopping, and waits up to a second for its answer.
    /// The state keeps its values afterwards.
    pub fn stop(&self) {
        self.stop.send_replace(true);
        let _ = self.stopped.lock().recv();
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use fusebox_shared::{control::ControlState, protocol::Origin};

    use super::*;

    #[test]
    fn it_starts_and_stops_with_no_runtime_although_the_server_is_silent() {
        let silent_server = TcpListener::bind("127.0.0.1:0").unwrap();
        let settings = Settings {
            service: "checkout".into(),
            url: Some(format!("http://{}", silent_server.local_addr().unwrap())),
            token: Some("token".into()),
            instance: Some("one".into()),
            defaults: vec![("orders".into(), ControlState::KILLED)],
            ..Settings::default()
        };

        let client = ControlPlaneClient::start(settings, Instant::now()).unwrap();
        client.stop();
        client.stop();

        assert_eq!(client.state().origin(), Origin::Defaults);
        assert_eq!(
            client.state().switches.position("orders"),
            ControlState::KILLED
        );
    }
}
