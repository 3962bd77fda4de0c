//! An instance that restarts while the server is down must get its kill switches back. So the agent
//! keeps a copy of its snapshot on disk.
//!
//! Several instances may share a state folder. Each locks a file name of its own for as long as it
//! runs: `SERVICE@ENVIRONMENT.json` for the first, `SERVICE@ENVIRONMENT@2.json` for the second, and
//! so on. The names do not depend on the instance's name, because a container often gets a new host
//! name at each start. An instance starts from the newest copy in the folder, whoever wrote it.

use std::{
    cmp::Reverse,
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
};

use fusebox_engine::{AgentState, Tick, WarningTopic};
use fusebox_shared::{
    Name,
    limits::SNAPSHOT_BYTES,
    protocol::{Origin, Snapshot},
};
use serde::{Deserialize, Serialize};

use crate::files::{read_text, write_json};

const MAX_INSTANCES_PER_FOLDER: usize = 1000;

/// The file that this instance writes.
pub struct DiskCache {
    pub path: PathBuf,
    instance: Name,
    /// This is `None` if the folder cannot be written, or its file system has no locks.
    _lock: Option<File>,
}

/// What a disk copy holds. It is a valid bootstrap file too.
#[derive(Serialize, Deserialize)]
struct Contents {
    #[serde(flatten)]
    snapshot: Snapshot,
    /// The instance that wrote it. During a rollout, two instances can run different policies under
    /// one revision.
    instance: Option<Name>,
}

impl DiskCache {
    /// Gives `state` the newest copy in the folder, and takes a file name that no running instance
    /// has. A copy that is damaged is reported and passed over.
    pub fn open(
        state: &AgentState,
        folder: &Path,
        environment: &Name,
        service: &Name,
        instance: &Name,
        now: Tick,
    ) -> Self {
        let stem = format!("{service}@{environment}");
        let pass_over = |path: &Path, why: String| {
            let warning = format!("The disk copy {} was passed over: {why}", path.display());
            state.set_warning(WarningTopic::DiskCopy, Some(warning));
        };
        let mut copies = Vec::new();
        for path in existing_copies(folder, &stem) {
            match read(&path) {
                Ok(contents) => copies.push((path, contents)),
                Err(why) => pass_over(&path, why),
            }
        }

        // Among copies of one revision, this instance's own comes first. After that, the stable
        // policy comes before a candidate.
        let is_own = |contents: &Contents| contents.instance.as_ref() == Some(instance);
        copies.sort_by_key(|(_, contents)| {
            let Snapshot {
                revision, policy, ..
            } = &contents.snapshot;
            (
                Reverse(revision.number),
                !is_own(contents),
                policy["version"].as_u64(),
            )
        });
        for (path, contents) in &copies {
            match state.restore(&contents.snapshot, Origin::Disk, now) {
                Ok(_) => break,
                Err(why) => pass_over(path, why),
            }
        }

        let own_paths = copies
            .iter()
            .filter(|(_, contents)| is_own(contents))
            .map(|(path, _)| path.clone());
        let all_paths =
            (1..=MAX_INSTANCES_PER_FOLDER).map(|number| numbered_path(folder, &stem, number));
        // If this fails, so does every write, and that is reported.
        let _ = fs::create_dir_all(folder);
        let (path, lock) = match lock_first_free(own_paths.chain(all_paths)) {
            Some((path, lock)) => (path, Some(lock)),
            None => (numbered_path(folder, &stem, 1), None),
        };
        Self {
            path,
            instance: instance.clone(),
            _lock: lock,
        }
    }

    pub fn write(&self, snapshot: Snapshot) -> io::Result<()> {
        write_json(
            &self.path,
            &Contents {
                snapshot,
                instance: Some(self.instance.clone()),
            },
        )
    }
}

fn numbered_path(folder: &Path, stem: &str, number: usize) -> PathBuf {
    if number == 1 {
        folder.join(format!("{stem}.json"))
    } else {
        folder.join(format!("{stem}@{number}.json"))
    }
}

fn existing_copies(folder: &Path, stem: &str) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let number = name
            .strip_prefix(stem)
            .and_then(|rest| rest.strip_suffix(".json"));
        if number.is_some_and(|number| number.is_empty() || number.starts_with('@')) {
            paths.push(entry.path());
        }
    }
    paths
}

/// The lock is on a file beside the copy, because the copy itself is replaced at each write.
fn lock_first_free(paths: impl Iterator<Item = PathBuf>) -> Option<(PathBuf, File)> {
    for path in paths {
        let lock_path = path.with_extension("lock");
        let lock = match File::options().create(true).append(true).open(&lock_path) {
            Ok(lock) => lock,
            // It belongs to an instance that runs as another user.
            Err(_) if lock_path.exists() => continue,
            Err(_) => return None,
        };
        match lock.try_lock() {
            Ok(()) => return Some((path, lock)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(_)) => return None,
        }
    }
    None
}

fn read(path: &Path) -> Result<Contents, String> {
    let text = read_text(path, SNAPSHOT_BYTES).map_err(|error| error.to_string())?;
    serde_json::from_str(&text).map_err(|error| format!("it is not a snapshot ({error})"))
}
