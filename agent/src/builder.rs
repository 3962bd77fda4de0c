//! A service sets up its agent once, when it starts. The builder collects the settings, and starts
//! the client that keeps the agent up to date.

use std::{fmt, path::PathBuf, sync::Arc};

use fusebox_client::{ControlPlaneClient, Settings, StartError};
use fusebox_engine::Tick;

use crate::{Agent, clock::Clock, switch::SwitchState, unblock::unblock};

/// An agent's settings. One that is not set here is read from its environment variable.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    settings: Settings,
}

impl Builder {
    pub(crate) fn new(service: String) -> Self {
        Self {
            settings: Settings::from_env(service),
        }
    }

    /// Sets the server's address, or those of several replicas with commas between them. This or
    /// `FUSEBOX_URL` is required.
    pub fn url(mut self, url: impl Into<String>) -> Self {
        self.settings.url = Some(url.into());
        self
    }

    /// Sets the token, which needs the role `agent`. This or `FUSEBOX_TOKEN` is required.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.settings.token = Some(token.into());
        self
    }

    /// Sets the environment. The default is `FUSEBOX_ENV`, or else `production`.
    pub fn environment(mut self, environment: impl Into<String>) -> Self {
        self.settings.environment = Some(environment.into());
        self
    }

    /// Sets this instance's name on receipts. The default is `FUSEBOX_INSTANCE`, or else the host
    /// name.
    pub fn instance(mut self, instance: impl Into<String>) -> Self {
        self.settings.instance = Some(instance.into());
        self
    }

    /// Gives this instance a label, such as `region` with the value `eu`, so that an override or a
    /// stage of a rollout can be aimed at it. Labels also come from `FUSEBOX_LABELS`, which is
    /// written like `region=eu,zone=a`. One that is set here wins over one of the same name there.
    pub fn label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.labels.push((name.into(), value.into()));
        self
    }

    /// Sets the folder for the disk copy. The default is `FUSEBOX_STATE_DIR`. Without one, an
    /// instance that restarts while the server is down forgets its kill switches. Several instances
    /// may share one.
    pub fn state_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.settings.state_dir = Some(folder.into());
        self
    }

    /// Sets a file that `fusebox snapshot` wrote. The default is `FUSEBOX_BOOTSTRAP`. The file is
    /// read every second, and taken whenever it is newer than what the agent has.
    pub fn bootstrap_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.bootstrap = Some(file.into());
        self
    }

    /// Sets a file whose switches override anything that the server says. The default is
    /// `FUSEBOX_EMERGENCY`. The file is read every second and need not exist. The last line, `...`,
    /// tells a complete file from a half-written one.
    ///
    /// ```yaml
    /// switches:
    ///   new-orders: killed
    ///   recommendations: 25%
    /// ...
    /// ```
    pub fn emergency_file(mut self, file: impl Into<PathBuf>) -> Self {
        self.settings.emergency = Some(file.into());
        self
    }

    /// Sets the state of `switch`, for all traffic, while the agent has no snapshot. The default is
    /// normal. Give a kill switch [`SwitchState::Killed`], because the agent cannot know that it
    /// has not been thrown.
    pub fn default_state(mut self, switch: impl Into<String>, state: SwitchState) -> Self {
        self.settings
            .defaults
            .push((switch.into(), state.for_all_traffic()));
        self
    }

    /// Says that this process runs each keyed write only once. This is for the sidecar, and is not
    /// supported API.
    #[doc(hidden)]
    pub fn with_dedup_store(mut self) -> Self {
        self.settings.has_dedup_store = true;
        self
    }

    /// Reads the agent's files, connects, and waits up to a second for the first snapshot. This
    /// works on any executor.
    pub async fn start(self) -> Result<Agent, StartError> {
        let clock = Clock::start();
        let clock_start = clock.instant(Tick::START).into_std();
        let client =
            unblock(move || ControlPlaneClient::start(self.settings, clock_start)).await??;
        Ok(Agent {
            state: client.state().clone(),
            clock,
            client: Some(Arc::new(client)),
        })
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("service", &self.settings.service)
            .finish_non_exhaustive()
    }
}
