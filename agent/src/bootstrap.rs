//! The bootstrap file: a snapshot for an instance that cannot reach the server, such as a new container in an outage.
//!
//! A job may refresh the file at any time, so it is read again every second. It is taken whenever its revision is
//! newer than the one that the agent runs.

use std::path::PathBuf;

use fusebox_shared::{limits::SNAPSHOT_BYTES, protocol::Origin};

use crate::{
    saved,
    state::{State, Topic},
};

pub struct BootstrapFile {
    path: PathBuf,
    /// What it held at the last read, so that a file which has not changed is not parsed again.
    last_text: Option<String>,
}

impl BootstrapFile {
    pub fn new(path: PathBuf) -> Self {
        Self { path, last_text: None }
    }

    /// Reads the file once, and tells whether the agent took it. A bad one is reported and passed over.
    pub fn load(&mut self, state: &State) -> bool {
        let last_text = self.last_text.take();
        let taken = match saved::read_text(&self.path, SNAPSHOT_BYTES) {
            Ok(text) if last_text.as_ref() == Some(&text) => {
                self.last_text = last_text;
                return false;
            }
            Ok(text) => serde_json::from_str(self.last_text.insert(text))
                .map_err(|error| format!("it is not a snapshot ({error})"))
                .and_then(|snapshot| state.restore(&snapshot, Origin::Bootstrap)),
            Err(error) => Err(error.to_string()),
        };
        let passed_over = |why| format!("The bootstrap file {} was passed over: {why}", self.path.display());
        state.warn(Topic::Bootstrap, taken.as_ref().err().map(passed_over));
        taken.unwrap_or(false)
    }
}
