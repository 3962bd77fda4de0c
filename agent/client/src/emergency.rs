//! The emergency file lets an operator set switches on one machine when the server cannot be used.
//! The agent must never lift a switch just because it read that file in the middle of a rewrite.
//!
//! `command > emergency.yaml` empties the file and then fills it line by line, and an editor may
//! move it away for a moment. So what the file says is obeyed at once, but what it does not say is
//! treated with care:
//!
//! - A file that is empty or has a mistake keeps the last values.
//! - A switch that the file no longer names keeps its value until the file is known to be complete.
//!   A file shows that by its last line, `...`. Someone who has never written that line is taken to
//!   have finished when the file has settled, so that deleting a line in an editor works too.
//! - A file must be missing at two reads in a row to count as removed.
//!
//! The values are also kept beside the disk copy, for an instance that restarts during a rewrite.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use fusebox_engine::{AgentState, Positions, WarningTopic};
use fusebox_shared::{Name, emergency, limits::POLICY_BYTES};
use serde::{Deserialize, Serialize};

use crate::files;

/// The file has settled when this many reads, a second apart, have found it unchanged and nobody is
/// writing to it.
const READS_TO_SETTLE: u32 = 10;

pub struct EmergencyFile {
    path: PathBuf,
    /// Where the values in force are kept for a restart.
    copy_path: Option<PathBuf>,
    in_force: Positions,
    /// Whether the values in force came from a file that ended with `...`. A file without that line
    /// is then unfinished, however long it stays that way, because its writer may have died.
    expects_end_marker: bool,
    last_read: FileRead,
    /// How many reads in a row have found the same as the one before.
    unchanged_reads: u32,
}

/// The file's contents, None if there is no such file, or what is wrong with it.
type FileRead = Result<Option<emergency::Contents>, String>;

#[derive(Serialize, Deserialize)]
struct SavedValues {
    file: PathBuf,
    switches: Positions,
    expects_end_marker: bool,
}

impl EmergencyFile {
    pub fn new(path: PathBuf, disk_copy: Option<&Path>) -> Self {
        let copy_path = disk_copy.map(|disk_copy| disk_copy.with_extension("emergency"));
        let saved = copy_path
            .as_deref()
            .and_then(read_saved)
            .filter(|saved| saved.file == path);
        let expects_end_marker = saved.as_ref().is_some_and(|saved| saved.expects_end_marker);
        let in_force = saved.map(|saved| saved.switches).unwrap_or_default();
        Self {
            path,
            copy_path,
            in_force,
            expects_end_marker,
            last_read: Ok(None),
            unchanged_reads: 0,
        }
    }

    /// Reads the file once for an agent. Returns whether any switch moved.
    pub(crate) fn load(&mut self, state: &AgentState) -> bool {
        let (positions, warning) = self.poll();
        let has_moved = state.set_emergency(positions);
        state.set_warning(WarningTopic::Emergency, warning);
        has_moved
    }

    /// Reads the file once, which should happen every second. Returns the values in force, and what is
    /// wrong with the file, if anything.
    pub fn poll(&mut self) -> (Positions, Option<String>) {
        let read = read(&self.path);
        self.unchanged_reads = if read == self.last_read {
            self.unchanged_reads.saturating_add(1)
        } else {
            0
        };
        self.last_read = read;

        let mut next = self.in_force.clone();
        let mut expects_end_marker = self.expects_end_marker;
        let mut warning = None;
        match &self.last_read {
            Ok(None) if self.unchanged_reads > 0 => next.clear(),
            Ok(None) => {}
            Ok(Some(contents)) if contents.is_complete => {
                next = contents.switches.clone();
                expects_end_marker = true;
            }
            Ok(Some(contents)) => {
                next.extend(contents.switches.clone());
                let omits_some = next != contents.switches;
                if omits_some && !contents.switches.is_empty() && self.has_settled() {
                    next = contents.switches.clone();
                } else {
                    warning = self.warning_about_omitted(&contents.switches);
                }
            }
            Err(why) => {
                warning = Some(format!(
                    "The emergency file keeps its last good values: {why}"
                ))
            }
        }
        expects_end_marker &= !next.is_empty();

        if next != self.in_force || expects_end_marker != self.expects_end_marker {
            self.in_force = next;
            self.expects_end_marker = expects_end_marker;
            if let Err(error) = self.save() {
                tracing::warn!(%error, "the emergency file's values cannot be kept for a restart");
            }
        }
        (self.in_force.clone(), warning)
    }

    fn has_settled(&self) -> bool {
        !self.expects_end_marker
            && self.unchanged_reads >= READS_TO_SETTLE
            && !is_open_for_writing(&self.path)
    }

    fn warning_about_omitted(&self, named: &Positions) -> Option<String> {
        let omitted = self
            .in_force
            .keys()
            .filter(|switch| !named.contains_key(*switch));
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
        let Some(copy_path) = &self.copy_path else {
            return Ok(());
        };
        if self.in_force.is_empty() {
            return fs::remove_file(copy_path);
        }
        let values = SavedValues {
            file: self.path.clone(),
            switches: self.in_force.clone(),
            expects_end_marker: self.expects_end_marker,
        };
        files::write_json(copy_path, &values)
    }
}

fn read(path: &Path) -> FileRead {
    let text = match files::read_text(path, POLICY_BYTES) {
        Ok(text) => text,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(format!("{}: {error}", path.display())),
    };
    match emergency::parse(&path.display().to_string(), &text) {
        Ok(contents) => Ok(Some(contents)),
        Err(mistakes) => Err(mistakes
            .iter()
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join("; ")),
    }
}

fn read_saved(copy_path: &Path) -> Option<SavedValues> {
    serde_json::from_slice(&fs::read(copy_path).ok()?).ok()
}

/// Whether a process that this one can see has the file open for writing. It is false on a system
/// with no `/proc`.
fn is_open_for_writing(path: &Path) -> bool {
    let Ok(path) = path.canonicalize() else {
        return false;
    };
    for process in fs::read_dir("/proc").into_iter().flatten().flatten() {
        for descriptor in fs::read_dir(process.path().join("fd"))
            .into_iter()
            .flatten()
            .flatten()
        {
            // A descriptor is a link to its file, and the link's own permissions say how that was
            // opened.
            if fs::read_link(descriptor.path()).is_ok_and(|target| target == path)
                && descriptor
                    .metadata()
                    .is_ok_and(|link| !link.permissions().readonly())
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

    use fusebox_engine::{Identity, Tick};
    use fusebox_shared::limits::SWITCHES;
    use tempfile::TempDir;

    use super::*;

    const BOTH: &str = "# An outage.\nswitches:\n  a: killed\n  b: 25%\n...\n";

    /// An agent that has read [`BOTH`]. Each call of `read` stands for a second.
    struct Rig {
        state: AgentState,
        file: EmergencyFile,
        path: PathBuf,
        _folder: TempDir,
    }

    impl Rig {
        fn new() -> Self {
            Self::reading(BOTH)
        }

        fn reading(text: &str) -> Self {
            let folder = TempDir::new().unwrap();
            let path = folder.path().join("emergency.yaml");
            let identity = Identity {
                environment: Name::production(),
                service: "checkout".parse().unwrap(),
                boot: "boot".parse().unwrap(),
            };
            let state = AgentState::new(identity, Positions::new());
            let mut rig = Self {
                state,
                file: EmergencyFile::new(path.clone(), None),
                path,
                _folder: folder,
            };
            fs::write(&rig.path, text).unwrap();
            assert_eq!(rig.read(1), [100, 25]);
            rig
        }

        fn read(&mut self, times: u32) -> [u8; 2] {
            for _ in 0..times {
                self.file.load(&self.state);
            }
            ["a", "b"].map(|switch| self.state.switches.position(switch).percent)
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
    fn an_omitted_switch_ends_only_when_the_file_is_complete() {
        let mut rig = Rig::new();
        fs::write(&rig.path, "switches:\n  b: killed\n").unwrap();
        assert_eq!(rig.read(1), [100, 100]);
        assert_eq!(rig.read(30), [100, 100]);
        assert!(
            rig.state.status(|| Tick::START).warnings[0].ends_with("keep their last values: a")
        );

        fs::write(&rig.path, "switches:\n  b: killed\n...\n").unwrap();
        assert_eq!(rig.read(1), [0, 100]);
        assert!(rig.state.status(|| Tick::START).warnings.is_empty());
    }

    #[test]
    fn with_no_end_marker_a_deleted_line_counts_once_the_file_has_settled() {
        let mut rig = Rig::reading("switches:\n  a: killed\n  b: 25%\n");
        fs::write(&rig.path, "").unwrap();
        assert_eq!(rig.read(30), [100, 25]);

        fs::write(&rig.path, "switches:\n  b: 25%\n").unwrap();
        assert_eq!(rig.read(READS_TO_SETTLE), [100, 25]);
        assert_eq!(rig.read(1), [0, 25]);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_file_has_not_settled_while_its_writer_has_it_open() {
        let mut rig = Rig::reading("switches:\n  a: killed\n  b: 25%\n");
        let mut writer = fs::File::create(&rig.path).unwrap();
        writer.write_all(b"switches:\n  b: 25%\n").unwrap();
        assert_eq!(rig.read(30), [100, 25]);
        drop(writer);
        assert_eq!(rig.read(1), [0, 25]);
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
        assert_eq!(rig.state.status(|| Tick::START).emergency.len(), SWITCHES);
    }

    #[test]
    fn removing_the_file_or_writing_no_switches_hands_control_back() {
        let mut rig = Rig::new();
        fs::remove_file(&rig.path).unwrap();
        assert_eq!(
            rig.read(1),
            [100, 25],
            "an editor may be about to put it back"
        );
        assert_eq!(rig.read(1), [0, 0]);

        let mut rig = Rig::new();
        fs::write(&rig.path, "switches: {}").unwrap();
        assert_eq!(rig.read(1), [0, 0]);
    }
}
