//! Snapshots in files: the disk copy, and the bootstrap file.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use fusebox_shared::{
    Name,
    limits::{MIB, SNAPSHOT_BYTES},
    protocol::{Origin, Snapshot},
};

use crate::state::{State, Topic};

/// A file's text without its byte-order mark. Reading stops at `most` bytes.
pub fn read_text(path: &Path, most: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(most as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > most {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", most / MIB)));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// One file for each service and environment, so that several can share a folder.
pub fn disk_copy_path(state_dir: &Path, environment: &Name, service: &Name) -> PathBuf {
    state_dir.join(format!("{service}@{environment}.json"))
}

/// Starts from the disk copy, else from the bootstrap file. A bad one is reported and passed over.
pub fn restore(state: &State, disk_copy: Option<&Path>, bootstrap: Option<&Path>) {
    let load = |path: &Path, origin| {
        let text = read_text(path, SNAPSHOT_BYTES).map_err(|error| error.to_string())?;
        let snapshot =
            serde_json::from_str(&text).map_err(|error| format!("it is not a snapshot ({error})"))?;
        state.restore(&snapshot, origin)
    };
    let sources = [
        (disk_copy.filter(|path| path.exists()), Origin::Disk, Topic::DiskCopy, "disk copy"),
        (bootstrap, Origin::Bootstrap, Topic::Bootstrap, "bootstrap file"),
    ];
    for (path, origin, topic, what) in sources {
        let Some(path) = path else { continue };
        match load(path, origin) {
            Ok(()) => return,
            Err(why) => {
                state.warn(topic, Some(format!("The {what} {} was passed over: {why}", path.display())))
            }
        }
    }
}

/// Replaces the disk copy so that a crash at any moment leaves the old one or the new one.
pub fn write(path: &Path, snapshot: &Snapshot) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(snapshot)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The rename is durable only once its folder is.
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}
