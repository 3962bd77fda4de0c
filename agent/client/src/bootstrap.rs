//! A new container that starts during an outage has no disk copy and cannot reach the server. The
//! bootstrap file gives it a snapshot all the same.
//!
//! A job may refresh the file at any time, so it is read again every second. It is applied whenever
//! its revision is newer than the one that the agent runs.

use std::path::PathBuf;

use fusebox_engine::{AgentState, Tick, WarningTopic};
use fusebox_shared::{limits::SNAPSHOT_BYTES, protocol::Origin};

use crate::files::read_text;

pub struct BootstrapFile {
    path: PathBuf,
    /// What it held at the last read, so that a file which has not changed is not parsed again.
    last_text: Option<String>,
}

impl BootstrapFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            last_text: None,
        }
    }

    /// Reads the file once, and returns whether the agent applied it. A bad file causes a warning.
    pub fn load(&mut self, state: &AgentState, now: Tick) -> bool {
        let text = read_text(&self.path, SNAPSHOT_BYTES).map_err(|error| error.to_string());
        if text.is_ok() && text.as_ref().ok() == self.last_text.as_ref() {
            return false;
        }
        self.last_text = text.as_ref().ok().cloned();
        let applied = text.and_then(|text| {
            let snapshot = serde_json::from_str(&text)
                .map_err(|error| format!("it is not a snapshot ({error})"))?;
            state.restore(&snapshot, Origin::Bootstrap, now)
        });
        let warning = applied.as_ref().err().map(|why| {
            format!(
                "The bootstrap file {} was passed over: {why}",
                self.path.display()
            )
        });
        state.set_warning(WarningTopic::Bootstrap, warning);
        applied.unwrap_or(false)
    }
}
