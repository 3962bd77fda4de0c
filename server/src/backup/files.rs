//! The modes and owners of the files that a backup or a restore leaves behind. All of them hold secrets.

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
const ENDINGS: [&str; 7] = ["", "-wal", "-shm", ".history", ".history-wal", ".history-shm", ".lock"];

/// A shell makes the file of `fusebox backup - > FILE` readable by everyone.
pub fn make_standard_output_private() -> io::Result<()> {
    let output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    if output.metadata()?.is_file() {
        output.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    Ok(())
}

/// Makes a SQLite database's files private, and gives those that root has made to the user whom the server runs as.
///
/// That user is the owner of the folder. If root owns the folder too, it is the owner of the files that the server left.
pub fn hand_over(database: &Path) -> io::Result<()> {
    let database = std::path::absolute(database)?;
    let folder = fs::metadata(database.parent().unwrap_or(&database))?;
    let mut files = Vec::new();
    for ending in ENDINGS {
        let mut path = database.clone().into_os_string();
        path.push(ending);
        // Links are not followed: they could lead root to a file that has nothing to do with the database.
        if let Some(metadata) = fs::symlink_metadata(&path).ok().filter(Metadata::is_file) {
            files.push((path, metadata));
        }
    }

    let mut clues = vec![&folder];
    // Where everyone may write, anyone could have left a file of such a name.
    if folder.mode() & 0o002 == 0 {
        clues.extend(files.iter().map(|(_, metadata)| metadata));
    }
    let owner = clues.into_iter().find(|clue| clue.uid() != ROOT);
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
