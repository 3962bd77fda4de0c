//! Follows the emergency file, without ever lifting a switch because the file was caught in the middle of a rewrite.
//!
//! `command > emergency.yaml` empties the file and then fills it line by line, and an editor may move it away for a
//! moment. So what the file says is obeyed at once, but what it does not say is treated with care:
//!
//! - A file that is empty or has a mistake keeps the last values.
//! - A switch that the file no longer names keeps its value, unless the file shows that it is complete. Waiting cannot
//!   tell that: a writer may stall for any time, or die, and what it leaves is the same as a file that was edited.
//! - A file must be missing at two reads in a row to count as removed.
//!
//! The values are also kept beside the disk copy, for an instance that restarts during a rewrite.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use fusebox_shared::{Name, emergency, limits::POLICY_BYTES};
use serde::{Deserialize, Serialize};

use crate::{
    board::Positions,
    saved,
    state::{State, Topic},
};

pub struct EmergencyFile {
    path: PathBuf,
    /// Where the values in force are kept for a restart.
    copy_path: Option<PathBuf>,
    in_force: Positions,
    /// Whether it was missing at the last read. That is assumed before the first.
    was_missing: bool,
}

#[derive(Serialize, Deserialize)]
struct SavedValues {
    file: PathBuf,
    switches: Positions,
}

impl EmergencyFile {
    pub fn new(path: PathBuf, disk_copy: Option<&Path>) -> Self {
        let copy_path = disk_copy.map(|disk_copy| disk_copy.with_extension("emergency"));
        let saved = copy_path.as_deref().and_then(read_saved).filter(|saved| saved.file == path);
        let in_force = saved.map(|saved| saved.switches).unwrap_or_default();
        Self { path, copy_path, in_force, was_missing: true }
    }

    /// Reads the file once. Tells whether any switch moved.
    pub fn load(&mut self, state: &State) -> bool {
        let read = read(&self.path);
        let is_missing = matches!(read, Ok(None));
        let mut next = self.in_force.clone();
        let mut warning = None;
        match read {
            Ok(None) if self.was_missing => next.clear(),
            Ok(None) => {}
            Ok(Some(contents)) if contents.is_complete => next = contents.switches,
            Ok(Some(contents)) => {
                warning = self.warning_about_omitted(&contents.switches);
                next.extend(contents.switches);
            }
            Err(why) => warning = Some(format!("The emergency file keeps its last good values: {why}")),
        }
        self.was_missing = is_missing;

        let has_moved = state.set_emergency(next.clone());
        if next != self.in_force {
            self.in_force = next;
            if let Err(error) = self.save() {
                tracing::warn!(%error, "the emergency file's values cannot be kept for a restart");
            }
        }
        state.warn(Topic::Emergency, warning);
        has_moved
    }

    fn warning_about_omitted(&self, named: &Positions) -> Option<String> {
        let omitted = self.in_force.keys().filter(|switch| !named.contains_key(*switch));
        let omitted = Vec::from_iter(omitted.map(Name::as_str)).join(", ");
        if omitted.is_empty() {
            return None;
        }
        let path = self.path.display();
        if named.is_empty() {
            return Some(format!(
                "The emergency file {path} is empty, so it keeps its last values. To end them, remove it or write \"switches: {{}}\""
            ));
        }
        Some(format!(
            "The emergency file {path} may be half written. If it is complete, end it with the line \"...\". Until then, \
             these keep their last values: {omitted}"
        ))
    }

    fn save(&self) -> io::Result<()> {
        let Some(copy_path) = &self.copy_path else { return Ok(()) };
        if self.in_force.is_empty() {
            return fs::remove_file(copy_path);
        }
        saved::write_json(
            copy_path,
            &SavedValues { file: self.path.clone(), switches: self.in_force.clone() },
        )
    }
}

/// Gives None if there is no such file.
fn read(path: &Path) -> Result<Option<emergency::Contents>, String> {
    let text = match saved::read_text(path, POLICY_BYTES) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("{}: {error}", path.display())),
    };
    match emergency::parse(&path.display().to_string(), &text) {
        Ok(contents) => Ok(Some(contents)),
        Err(mistakes) => Err(mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")),
    }
}

fn read_saved(copy_path: &Path) -> Option<SavedValues> {
    serde_json::from_slice(&fs::read(copy_path).ok()?).ok()
}

#[cfg(test)]
mod tests {
    use fusebox_shared::limits::SWITCHES;
    use tempfile::TempDir;

    use super::*;
    use crate::running::Running;

    const BOTH: &str = "# An outage.\nswitches:\n  a: killed\n  b: 25%\n...\n";

    /// An agent that has read [`BOTH`]. Each call of `read` stands for a second.
    struct Rig {
        state: State,
        file: EmergencyFile,
        path: PathBuf,
        _folder: TempDir,
    }

    impl Rig {
        fn new() -> Self {
            let folder = TempDir::new().unwrap();
            let path = folder.path().join("emergency.yaml");
            let running = Running::new(Name::production(), "checkout".parse().unwrap());
            let state = State::new(running, "boot".parse().unwrap(), Positions::new());
            let mut rig = Self { state, file: EmergencyFile::new(path.clone(), None), path, _folder: folder };
            fs::write(&rig.path, BOTH).unwrap();
            assert_eq!(rig.read(1), [100, 25]);
            rig
        }

        fn read(&mut self, times: u32) -> [u8; 2] {
            for _ in 0..times {
                self.file.load(&self.state);
            }
            ["a", "b"].map(|switch| self.state.board.position(switch).percent)
        }
    }

    #[test]
    fn a_file_that_is_cut_short_at_any_byte_lifts_nothing() {
        for length in 0..BOTH.len() {
            let mut rig = Rig::new();
            fs::write(&rig.path, &BOTH[..length]).unwrap();
            assert_eq!(rig.read(30), [100, 25], "{:?}", &BOTH[..length]);
        }
    }

    #[test]
    fn a_new_value_applies_at_once_and_an_omitted_switch_ends_only_when_the_file_is_complete() {
        let mut rig = Rig::new();
        fs::write(&rig.path, "switches:\n  b: killed\n").unwrap();
        assert_eq!(rig.read(1), [100, 100]);
        assert_eq!(rig.read(30), [100, 100]);
        assert!(rig.state.status().warnings[0].ends_with("keep their last values: a"));

        fs::write(&rig.path, "switches:\n  b: killed\n...\n").unwrap();
        assert_eq!(rig.read(1), [0, 100]);
        assert!(rig.state.status().warnings.is_empty());
    }

    #[test]
    fn kept_values_do_not_take_a_report_over_the_limit() {
        let mut rig = Rig::new();
        let mut text = String::from("switches:\n");
        for number in 0..SWITCHES {
            text += &format!("  other-{number}: killed\n");
        }
        fs::write(&rig.path, text).unwrap();
        assert_eq!(rig.read(1), [100, 25]);
        assert_eq!(rig.state.status().emergency.len(), SWITCHES);
    }

    #[test]
    fn removing_the_file_or_writing_no_switches_hands_control_back() {
        let mut rig = Rig::new();
        fs::remove_file(&rig.path).unwrap();
        assert_eq!(rig.read(1), [100, 25], "an editor may be about to put it back");
        assert_eq!(rig.read(1), [0, 0]);

        let mut rig = Rig::new();
        fs::write(&rig.path, "switches: {}").unwrap();
        assert_eq!(rig.read(1), [0, 0]);
    }
}
