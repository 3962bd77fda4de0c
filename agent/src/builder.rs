//! An agent's settings, and starting it.

use std::{env, fmt, path::PathBuf, sync::Arc, thread};

use fusebox_shared::Name;
use tokio::sync::{oneshot, watch};

use crate::{
    Agent, SwitchState, bootstrap::BootstrapFile, emergency::EmergencyFile, link::Link, running::Running,
    saved::DiskCopy, servers::Servers, state::State,
};

/// An agent's settings. One that is not set here is read from its environment variable.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    service: String,
    url: Option<String>,
    token: Option<String>,
    environment: Option<String>,
    instance: Option<String>,
    state_dir: Option<PathBuf>,
    bootstrap: Option<PathBuf>,
    emergency: Option<PathBuf>,
    defaults: Vec<(String, SwitchState)>,
}

/// Why an agent could not start. An absent server or a damaged file is never the reason.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// A setting is missing or malformed.
    #[error("{0}")]
    Setting(String),
    /// The system would not give the agent a thread, or its root certificates.
    #[error("the Fusebox agent cannot start: {0}")]
    System(#[from] std::io::Error),
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn name(what: &str, text: &str) -> Result<Name, StartError> {
    text.parse().map_err(|why| StartError::Setting(format!("the {what} {why}")))
}

impl Builder {
    pub(crate) fn new(service: String) -> Self {
        Self {
            service,
            url: variable("FUSEBOX_URL"),
            token: variable("FUSEBOX_TOKEN"),
            environment: variable("FUSEBOX_ENV"),
            instance: variable("FUSEBOX_INSTANCE"),
            state_dir: variable("FUSEBOX_STATE_DIR").map(Into::into),
            bootstrap: variable("FUSEBOX_BOOTSTRAP").map(Into::into),
            emergency: variable("FUSEBOX_EMERGENCY").map(Into::into),
            defaults: Vec::new(),
        }
    }

    /// The server's address, or several replicas' with commas between them; or `FUSEBOX_URL`. Required.
    pub fn url(self, url: impl Into<String>) -> Self {
        Self { url: Some(url.into()), ..self }
    }

    /// A token with the role `agent`, or `FUSEBOX_TOKEN`. Required.
    pub fn token(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// The environment, or `FUSEBOX_ENV`, or `production`.
    pub fn environment(self, environment: impl Into<String>) -> Self {
        Self { environment: Some(environment.into()), ..self }
    }

    /// This instance's name on receipts, or `FUSEBOX_INSTANCE`, or the host name.
    pub fn instance(self, instance: impl Into<String>) -> Self {
        Self { instance: Some(instance.into()), ..self }
    }

    /// The folder for the disk copy, or `FUSEBOX_STATE_DIR`. Without one, an instance that restarts while the
    /// server is down forgets its kill switches. Several instances may share one.
    pub fn state_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { state_dir: Some(folder.into()), ..self }
    }

    /// A file from `fusebox snapshot`, or `FUSEBOX_BOOTSTRAP`. It is read every second, and taken whenever it is
    /// newer than what the agent has.
    pub fn bootstrap_file(self, file: impl Into<PathBuf>) -> Self {
        Self { bootstrap: Some(file.into()), ..self }
    }

    /// A file that sets switches above anything that the server says, or `FUSEBOX_EMERGENCY`. It is read every
    /// second and need not exist. The last line, `...`, tells a complete file from a half-written one.
    ///
    /// ```yaml
    /// switches:
    ///   new-orders: killed
    ///   recommendations: 25%
    /// ...
    /// ```
    pub fn emergency_file(self, file: impl Into<PathBuf>) -> Self {
        Self { emergency: Some(file.into()), ..self }
    }

    /// Where `switch` stands, for all traffic, while the agent has no snapshot from anywhere. Otherwise normal.
    /// Give a kill switch [`SwitchState::Killed`], because the agent cannot know that it has not been thrown.
    pub fn default_state(mut self, switch: impl Into<String>, state: SwitchState) -> Self {
        self.defaults.push((switch.into(), state));
        self
    }

    /// Reads the agent's files, connects, and waits up to a second for the first snapshot. Works on any executor.
    pub async fn start(self) -> Result<Agent, StartError> {
        let service = name("service", &self.service)?;
        let environment = name("environment", self.environment.as_deref().unwrap_or("production"))?;
        let instance = match &self.instance {
            Some(instance) => name("instance", instance)?,
            None => name(
                "host name (set FUSEBOX_INSTANCE instead)",
                &gethostname::gethostname().to_string_lossy(),
            )?,
        };
        let defaults = self
            .defaults
            .iter()
            .map(|(switch, state)| Ok((name("switch", switch)?, state.for_all_traffic())));
        let defaults = defaults.collect::<Result<_, StartError>>()?;
        let path = format!("/api/v1/envs/{environment}/services/{service}/instances/{instance}");
        let servers = Servers::new(self.url.as_deref(), self.token.as_deref(), path)?;

        let boot = name("boot", &format!("{:016x}", random()))?;
        let state = Arc::new(State::new(Running::new(environment.clone(), service.clone()), boot, defaults));
        let disk_copy = self
            .state_dir
            .map(|folder| Arc::new(DiskCopy::open(&state, &folder, &environment, &service, &instance)));
        let mut bootstrap = self.bootstrap.map(BootstrapFile::new);
        if let Some(file) = &mut bootstrap {
            file.load(&state);
        }
        let copy_path = disk_copy.as_ref().map(|copy| copy.path.as_path());
        let mut emergency = self.emergency.map(|path| EmergencyFile::new(path, copy_path));
        if let Some(file) = &mut emergency {
            file.load(&state);
        }

        let link = Link { state: state.clone(), servers, disk_copy };
        let ((started, has_started), (stop, stopped)) = (oneshot::channel(), watch::channel(false));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::Builder::new()
            .name("fusebox-agent".into())
            .spawn(move || runtime.block_on(link.run(bootstrap, emergency, started, stopped)))?;
        let _ = has_started.await;
        state.start_serving();
        tracing::info!(%service, %environment, %instance, origin = %state.origin(), "the Fusebox agent has started");
        Ok(Agent { state, stop: Arc::new(stop) })
    }
}

/// From the system's randomness, so that containers started alike, or a host that seeds `fastrand`, still differ.
pub(crate) fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0)
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("service", &self.service).finish_non_exhaustive()
    }
}
