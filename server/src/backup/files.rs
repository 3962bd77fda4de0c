//! Sets the modes and owners of the files that a backup or a restore leaves behind.
//!
//! All of them hold secrets, so only their owner may read them.

use std::{
    fs::{self, File, Metadata, Permissions},
    io,
    os::{
        fd::AsFd,
        unix::fs::{MetadataExt, PermissionsExt, lchown},
    },
    path::Path,
};

const ROOT: u32 = 0;
const OWNER_ONLY: u32 = 0o600;

/// What follows the database's name in the name of each file that belongs to it.
const SUFFIXES: [&str; 7] = [
    "",
    "-wal",
    "-shm",
    ".history",
    ".history-wal",
    ".history-shm",
    ".lock",
];

/// Restricts the file of `fusebox backup - > FILE`, which a shell creates readable by everyone.
pub fn make_standard_output_private() -> io::Result<()> {
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if output.metadata()?.is_file() {
        output.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    Ok(())
}

/// Makes a SQLite database's files private, and gives those that root owns to the server's user.
///
/// The server's user is taken to be the owner of the folder. If root owns the folder too, it is the
/// owner of the files that the server left there.
pub fn hand_over(database: &Path) -> io::Result<()> {
    let database = std::path::absolute(database)?;
    let folder = fs::metadata(database.parent().unwrap_or(&database))?;
    let mut files = Vec::new();
    for suffix in SUFFIXES {
        let mut path = database.clone().into_os_string();
        path.push(suffix);
        // Links are not followed, because they could lead root to change an unrelated file.
        if let Some(metadata) = fs::symlink_metadata(&path).ok().filter(Metadata::is_file) {
            files.push((path, metadata));
        }
    }

    let mut candidates = vec![&folder];
    // If everyone may write to the folder, anyone could have left such a file, so its owner proves
    // nothing.
    if folder.mode() & 0o002 == 0 {
        candidates.extend(files.iter().map(|(_, metadata)| metadata));
    }
    let owner = candidates
        .into_iter()
        .find(|metadata| metadata.uid() != ROOT);
    for (path, metadata) in &files {
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(path, Permissions::from_mode(OWNER_ONLY))?;
        }
        if let Some(owner) = owner.filter(|_| metadata.uid() == ROOT) {
            lchown(path, Some(owner.uid()), Some(owner.gid()))?;
        }
    }
    Ok(())
}
