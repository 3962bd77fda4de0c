//! Follows the emergency file, without ever lifting a switch because the file was caught in the middle of a rewrite.
//!
//! `command > emergency.yaml` empties the file and then fills it line by line, and an editor may move it away for a
//! moment. So what the file says is obeyed at once, but what it does not say is treated with care:
//!
//! - A file that is empty or has a mistake keeps the last values.
//! - A switch that the file no longer names keeps its value until the file has settled.
//! - A file must be missing at two reads in a row to count as removed.
//!
//! The values are also kept beside the disk copy, for an instance that restarts during a rewrite.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use fusebox_shared::{emergency, limits::POLICY_BYTES};
use serde::{Deserialize, Serialize};

use crate::{
    board::Positions,
    saved,
    state::{State, Topic},
};

/// The file has settled when this many reads, a second apart, have found it unchanged.
const READS_TO_SETTLE: u32 = 10;

pub struct EmergencyFile {
    path: PathBuf,
    /// Where the values in force are kept for a restart.
    copy_path: Option<PathBuf>,
    in_force: Positions,
    last_read: Contents,
    /// How many reads in a row have found the same as the one before.
    unchanged_reads: u32,
}

#[derive(PartialEq)]
enum Contents {
    Missing,
    Empty,
    Broken(String),
    Switches(Positions),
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
        Self { path, copy_path, in_force, last_read: Contents::Missing, unchanged_reads: 0 }
    }

    /// Reads the file once. Tells whether any switch moved.
    pub fn load(&mut self, state: &State) -> bool {
        let contents = read(&self.path);
        self.unchanged_reads =
            if contents == self.last_read { self.unchanged_reads.saturating_add(1) } else { 0 };
        self.last_read = contents;

        let next = self.next_values();
        let has_moved = state.set_emergency(next.clone());
        if next != self.in_force {
            self.in_force = next;
            if let Err(error) = self.save() {
                tracing::warn!(%error, "the emergency file's values cannot be kept for a restart");
            }
        }
        state.warn(Topic::Emergency, self.warning());
        has_moved
    }

    fn next_values(&self) -> Positions {
        match &self.last_read {
            Contents::Missing if self.unchanged_reads > 0 => Positions::new(),
            Contents::Missing | Contents::Empty | Contents::Broken(_) => self.in_force.clone(),
            Contents::Switches(named) => {
                let mut with_omitted = self.in_force.clone();
                with_omitted.extend(named.clone());
                // Only a file that was finished can hold an explicit `switches: {}`.
                if with_omitted == *named || named.is_empty() || self.has_settled() {
                    named.clone()
                } else {
                    with_omitted
                }
            }
        }
    }

    fn has_settled(&self) -> bool {
        self.unchanged_reads >= READS_TO_SETTLE && !is_open_for_writing(&self.path)
    }

    fn warning(&self) -> Option<String> {
        match &self.last_read {
            Contents::Broken(why) => Some(format!("The emergency file keeps its last good values: {why}")),
            Contents::Empty if !self.in_force.is_empty() => Some(format!(
                "The emergency file {} is empty, so it keeps its last values. To end them, remove it or write \"switches: {{}}\"",
                self.path.display()
            )),
            Contents::Switches(named) if *named != self.in_force => Some(
                "The emergency file may still be being written, so the switches that it no longer names keep their values for now".into(),
            ),
            _ => None,
        }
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

fn read(path: &Path) -> Contents {
    let text = match saved::read_text(path, POLICY_BYTES) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => return Contents::Missing,
        Err(error) => return Contents::Broken(format!("{}: {error}", path.display())),
    };
    match emergency::parse(&path.display().to_string(), &text) {
        Ok(Some(switches)) => Contents::Switches(switches),
        Ok(None) => Contents::Empty,
        Err(mistakes) => {
            Contents::Broken(mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))
        }
    }
}

fn read_saved(copy_path: &Path) -> Option<SavedValues> {
    serde_json::from_slice(&fs::read(copy_path).ok()?).ok()
}

/// Whether a process that this one can see has the file open for writing. It is false on a system with no `/proc`.
fn is_open_for_writing(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else { return false };
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        for descriptor in fs::read_dir(process.path().join("fd")).into_iter().flatten().flatten() {
            // A descriptor is a link to its file, and the link's own permissions say how that was opened.
            if fs::read_link(descriptor.path()).is_ok_and(|target| target == path)
                && descriptor.metadata().is_ok_and(|link| !link.permissions().readonly())
            {
                return true;
            }
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use fusebox_shared::{Name, lever::Position};
    use tempfile::TempDir;

    use super::*;
    use crate::running::Running;

    const BOTH: &str = "# An outage.\nswitches:\n  a: killed\n  b: 25%\n";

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
            assert_eq!(rig.read(READS_TO_SETTLE), [100, 25], "{:?}", &BOTH[..length]);
        }
    }

    #[test]
    fn a_new_value_applies_at_once_and_an_omitted_switch_ends_when_the_file_has_settled() {
        let mut rig = Rig::new();
        fs::write(&rig.path, "switches:\n  b: killed\n").unwrap();
        assert_eq!(rig.read(1), [100, 100]);
        assert_eq!(rig.read(READS_TO_SETTLE), [0, 100]);
        assert_eq!(rig.state.board.position("b"), Position::KILLED);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_has_not_settled_while_its_writer_has_it_open() {
        let mut rig = Rig::new();
        let mut writer = fs::File::create(&rig.path).unwrap();
        writer.write_all(b"switches:\n  b: 25%\n").unwrap();
        let _reader = fs::File::open(&rig.path).unwrap();
        assert_eq!(rig.read(READS_TO_SETTLE + 3), [100, 25]);
        drop(writer);
        assert_eq!(rig.read(1), [0, 25]);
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
