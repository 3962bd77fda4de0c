//! An agent's settings come from the service's code or from environment variables. A wrong setting
//! is a mistake in the deployment, so it stops the agent from starting.

use std::{env, path::PathBuf};

use fusebox_shared::{
    Name,
    control::ControlState,
    labels::{Label, Labels},
};

/// `fusebox_agent::Builder` documents each of these.
#[derive(Clone, Default)]
pub struct Settings {
    pub service: String,
    pub url: Option<String>,
    pub token: Option<String>,
    pub environment: Option<String>,
    pub instance: Option<String>,
    /// The text of `FUSEBOX_LABELS`.
    pub inherited_labels: Option<String>,
    /// Names and values, which win over the inherited labels of the same names.
    pub labels: Vec<(String, String)>,
    pub state_dir: Option<PathBuf>,
    pub bootstrap: Option<PathBuf>,
    pub emergency: Option<PathBuf>,
    /// The position of each switch until the agent has a snapshot.
    pub defaults: Vec<(String, ControlState)>,
    pub has_dedup_store: bool,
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

impl Settings {
    /// Reads the `FUSEBOX_*` environment variables.
    pub fn from_env(service: String) -> Self {
        Self {
            service,
            url: variable("FUSEBOX_URL"),
            token: variable("FUSEBOX_TOKEN"),
            environment: variable("FUSEBOX_ENV"),
            instance: variable("FUSEBOX_INSTANCE"),
            inherited_labels: variable("FUSEBOX_LABELS"),
            labels: Vec::new(),
            state_dir: variable("FUSEBOX_STATE_DIR").map(Into::into),
            bootstrap: variable("FUSEBOX_BOOTSTRAP").map(Into::into),
            emergency: variable("FUSEBOX_EMERGENCY").map(Into::into),
            defaults: Vec::new(),
            has_dedup_store: false,
        }
    }

    pub(crate) fn all_labels(&self) -> Result<Labels, StartError> {
        let inherited = self
            .inherited_labels
            .as_deref()
            .unwrap_or_default()
            .parse::<Labels>();
        let inherited =
            inherited.map_err(|why| StartError::Setting(format!("in FUSEBOX_LABELS, {why}")))?;
        let mut labels = Vec::new();
        for (name, value) in &self.labels {
            labels.push(Label::new(name, value).map_err(StartError::Setting)?);
        }
        let own = Labels::new(labels).map_err(StartError::Setting)?;
        let kept = inherited
            .iter()
            .filter(|label| own.get(&label.name).is_none());
        Labels::new(kept.chain(own.iter()).cloned()).map_err(StartError::Setting)
    }

    pub(crate) fn instance_name(&self) -> Result<Name, StartError> {
        match &self.instance {
            Some(instance) => parse_name("instance", instance),
            None => {
                let host_name = gethostname::gethostname();
                parse_name(
                    "host name (set FUSEBOX_INSTANCE instead)",
                    &host_name.to_string_lossy(),
                )
            }
        }
    }
}

/// A variable that is blank counts as not set.
fn variable(name: &str) -> Option<String> {
    env::var(name)
        .ok()
        .map(|value| value.trim().to_owned())
        .filter(|value| !value.is_empty())
}

pub fn parse_name(what: &str, text: &str) -> Result<Name, StartError> {
    text.parse()
        .map_err(|why| StartError::Setting(format!("the {what} {why}")))
}
