//! The agent's files may be huge, damaged, or caught in a crash. These helpers read them within a
//! limit, and replace them atomically.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use fusebox_shared::limits::MIB;
use serde::Serialize;

/// Returns a file's text, without any byte-order mark.
pub fn read_text(path: &Path, max_bytes: usize) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)?;
    if bytes.len() > max_bytes {
        return Err(io::Error::other(format!(
            "it is over the limit of {} MiB",
            max_bytes / MIB
        )));
    }
    let text = String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// Replaces a file so that a crash at any moment leaves the old one or the new one.
pub fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let folder = path.parent().unwrap_or(Path::new("."));
    fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(value)?)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    // The rename is durable only once its folder is.
    #[cfg(unix)]
    File::open(folder)?.sync_all()?;
    Ok(())
}
